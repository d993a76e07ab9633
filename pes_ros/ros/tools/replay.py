"""Replay recorded episodes on a rig, so that a new camera captures the anchor images."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pes_ros.config.rig import Rig
from pes_ros.core.actions import SI_UNITS
from pes_ros.data.anchors.anchor_set import ANCHORS_FILE_NAME, AnchorSet
from pes_ros.data.anchors.replay_plan import (
    add_replayed_images,
    find_finished_replays,
    sort_by_anchor_coverage,
)
from pes_ros.data.episodes.bag_writer import EpisodeInfo
from pes_ros.data.episodes.dataset import fit_cameras_to_dataset, iterate_usable_episodes
from pes_ros.data.episodes.episode import Episode, extract_first_actions, read_episode
from pes_ros.errors import PesError, require_known
from pes_ros.messages.topics import RECORDER_SERVICES
from pes_ros.ros.bringup.rig_policy import NO_POLICY
from pes_ros.ros.client.rig_session import RigSession, RigSessionOptions, open_rig_session
from pes_ros.ros.tools.reference_overlay import ReferenceOverlay
from pes_ros.runtime.policy_checkpoints import DECODER
from pes_ros.runtime.signatures import MIN_SHARED_PROBES
from pes_ros.sim.tasks.registry import parse_scene_name
from pes_ros.system.outputs import reserve_output_directory
from pes_ros.system.paths import resolve_path
from pes_ros.system.progress import print_status
from pes_ros.vision.camera_overrides import override_cameras
from pes_ros.vision.preprocessing import Camera

OVERLAY_FILE_NAME = "ghost.png"

_DEFAULT_EPISODE_FRACTION = 0.1


@dataclass(frozen=True)
class ReplayResult:
    """The anchor set that the replays produced."""

    anchors_path: Path
    episode_count: int
    """The number of replays, including those of earlier runs."""
    anchor_count: int
    probe_count: int
    rejected_count: int
    """The anchors and probes at which the replayed pose did not match the original pose."""

    @property
    def has_enough_probes(self) -> bool:
        """Whether an encoder that is trained on these anchors can be checked for compatibility."""
        return self.probe_count >= MIN_SHARED_PROBES


def replay_dataset(
    data: Path,
    out: Path,
    options: RigSessionOptions,
    *,
    anchors: Path | None = None,
    episodes: int | None = None,
    slots: Sequence[str] = (),
    views: Mapping[str, str] | None = None,
) -> ReplayResult:
    """Replay the episodes that best cover the anchors, and save the new cameras' anchor images.

    Args:
        data: The dataset from which the anchors were selected.
        out: The directory for the replays and the new anchor set. Existing replays are reused.
        options: The rig, and how its session runs.
        anchors: The anchor set. By default, the dataset's own.
        episodes: The total number of replays. By default, a tenth of the dataset.
        slots: The slots whose camera is new. By default, those whose view is not in the dataset.
        views: Views that replace the rig's, by slot.
    """
    if out.resolve() == data.resolve():
        raise PesError(f"`out` must be a different directory from the dataset, got {out}.")
    with reserve_output_directory(out.absolute()) as output_directory:
        originals = list(iterate_usable_episodes(data))
        anchor_set = AnchorSet.load(resolve_path(anchors or data / ANCHORS_FILE_NAME))
        _require_resumable_output(output_directory, anchor_set)
        candidates = sort_by_anchor_coverage(anchor_set, originals)
        if not candidates:
            raise PesError(f"The anchors were not selected from the episodes in {data}.")
        rig = _load_matching_rig(options, candidates[0].info)
        rig = replace(rig, cameras=override_cameras(rig.cameras, view=views))
        cameras = _select_new_cameras(rig, candidates[0].info, slots)
        episode_count = episodes or math.ceil(_DEFAULT_EPISODE_FRACTION * len(originals))
        _replay_episodes(rig, options, candidates, episode_count, output_directory)
        return _save_replayed_anchors(anchor_set, candidates, cameras, output_directory)


def _require_resumable_output(output_directory: Path, anchors: AnchorSet) -> None:
    """Protect an anchor set in `output_directory` that replays of `anchors` did not produce."""
    path = output_directory / ANCHORS_FILE_NAME
    if not path.exists():
        return
    if not find_finished_replays(output_directory) or AnchorSet.load(path).hash != anchors.hash:
        raise PesError(f"{path} is not from replays of these anchors. Choose another `out`.")


def _load_matching_rig(options: RigSessionOptions, info: EpisodeInfo) -> Rig:
    recorded_task, _ = parse_scene_name(info.sim_task or "")
    rig = options.load_rig(default_task=recorded_task, joints=bool(info.robot.joints))
    if rig.robot != info.robot:
        hint = " Import them with joint_conversions." if info.robot.units != SI_UNITS else ""
        raise PesError(
            f"The episodes were recorded on {info.robot}, but this rig has {rig.robot}.{hint}"
        )
    if rig.sim and info.seed is None:
        raise PesError("The episodes have no seed, so the simulator cannot reproduce their scenes.")
    return rig


def _select_new_cameras(rig: Rig, info: EpisodeInfo, slots: Sequence[str]) -> dict[str, Camera]:
    for slot in slots:
        require_known("slot", slot, rig.cameras)
    new_slots = slots or [
        slot for slot, camera in rig.cameras.items() if camera.view not in info.views.values()
    ]
    if not new_slots:
        raise PesError("The dataset has all of this rig's views. Set `slot` to the new camera's.")
    return {slot: rig.cameras[slot] for slot in new_slots}


def _replay_episodes(
    rig: Rig,
    options: RigSessionOptions,
    candidates: Sequence[Episode],
    episode_count: int,
    output_directory: Path,
) -> None:
    """Replay `candidates` in order, until `output_directory` has `episode_count` of them."""
    finished_replays = find_finished_replays(output_directory)
    remaining = [episode for episode in candidates if episode.info.id not in finished_replays]
    finished_count = len(candidates) - len(remaining)
    if finished_count >= episode_count or not remaining:
        return
    rig = replace(rig, models={DECODER: NO_POLICY})
    overlay_path = output_directory / OVERLAY_FILE_NAME
    with open_rig_session(rig, options, record_directory=output_directory) as session:
        overlay = ReferenceOverlay(session.client, rig.cameras, overlay_path)
        for episode in remaining:
            instruction = (
                f"Replay {finished_count + 1} of {episode_count}: place the objects as in the "
                f"reference overlay ({overlay_path})."
            )
            is_ready = _restore_initial_state(session, overlay, episode, instruction)
            if is_ready and _record_replay(session, episode):
                finished_count += 1
            if finished_count >= episode_count:
                break


def _restore_initial_state(
    session: RigSession, overlay: ReferenceOverlay, episode: Episode, instruction: str
) -> bool:
    """Move to the episode's first pose, and wait for the operator. Return False on a skip."""
    limits = session.rig.arm.get_motion_limits(session.rig.robot)
    if excess := limits.describe_excess(episode.states):
        raise PesError(f"Episode {episode.info.id} goes {excess}.")
    session.move_home(episode.info.seed)
    session.player.move_to_pose(episode.states[0])
    first_frames = next(episode.read_compressed_frames())
    references = {slot: frame.decode_color() for slot, frame in first_frames.items()}
    overlay.show(references, "Place the objects as in the reference")
    is_ready = session.wait_for_scene_reset(instruction, allow_skip=True)
    overlay.hide()
    return is_ready


def _record_replay(session: RigSession, episode: Episode) -> bool:
    """Execute the episode's actions while recording. Return whether the replay was kept."""
    client = session.client
    times_ns, actions = extract_first_actions(episode.executed_chunks, episode.action_space)
    if not session.rig.sim:
        session.player.set_gripper(actions[0])
    client.set_remote_parameter("recorder", "task_text", episode.info.task_text)
    client.set_remote_parameter("recorder", "replay_of", episode.info.id)
    client.wait_for_recorder()
    is_complete = session.player.play(
        times_ns,
        actions,
        on_start=partial(client.call_trigger, RECORDER_SERVICES["start"]),
        should_stop=session.is_stop_requested,
    )
    print_status(client.call_trigger(RECORDER_SERVICES["keep" if is_complete else "discard"]))
    return is_complete


def _save_replayed_anchors(
    anchors: AnchorSet,
    originals: Sequence[Episode],
    cameras: Mapping[str, Camera],
    output_directory: Path,
) -> ReplayResult:
    replay_paths = find_finished_replays(output_directory)
    episode_pairs = [
        (original, read_episode(replay_paths[original.info.id]))
        for original in originals
        if original.info.id in replay_paths
    ]
    if episode_pairs:
        cameras = fit_cameras_to_dataset(output_directory, cameras)
    replayed = add_replayed_images(anchors, episode_pairs, cameras)
    anchors_path = output_directory / ANCHORS_FILE_NAME
    replayed.anchors.save(anchors_path)
    return ReplayResult(
        anchors_path=anchors_path,
        episode_count=len(episode_pairs),
        anchor_count=replayed.counts["anchors"],
        probe_count=replayed.counts["probes"],
        rejected_count=replayed.counts["rejected"],
    )
