"""Anchor images from replays: the order of episodes to replay, and the matching of their frames."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from pes_ros.core.actions import REPLAY, SECOND_NS
from pes_ros.core.array_types import Array, ImageArray
from pes_ros.data.anchors.anchor_set import AnchorSet, read_anchor_images
from pes_ros.data.episodes.bag_writer import KEPT
from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.data.episodes.episode import Episode, extract_first_actions, read_episode
from pes_ros.vision.preprocessing import Camera

# The tolerances between a replayed state and the recorded one.
MAX_POSITION_ERROR_M = 0.008
MAX_ROTATION_ERROR_RAD = 0.06
MAX_GRIPPER_ERROR_FRACTION = 0.15

_SEARCH_WINDOW_NS = SECOND_NS // 2
_MIN_FEATURE_SCALE = 0.05


@dataclass(frozen=True)
class ReplayedAnchors:
    """An anchor set with the images that replays captured."""

    anchors: AnchorSet
    counts: dict[str, int]
    """The number of captured `anchors` and `probes`, and of timesteps `rejected` for their pose."""


def find_finished_replays(directory: Path) -> dict[str, Path]:
    """Return the directory of each finished replay, by the id of the episode that it replays."""
    return {
        replay.info.replay_of: replay.directory
        for replay in map(read_episode, list_episode_directories(directory))
        if replay.info.replay_of and replay.outcome == KEPT
    }


def sort_by_anchor_coverage(anchors: AnchorSet, episodes: Iterable[Episode]) -> list[Episode]:
    """Return the anchors' source episodes, greedily ordered to cover the anchors' robot states."""
    sources = list(anchors.find_source_episodes(episodes))
    if not sources:
        return []
    episode_features = [
        episode.action_space.compute_state_features(
            episode.states[anchors.find_frame_indices(episode, indices)]
        )
        for episode, indices in sources
    ]
    all_features = np.concatenate(episode_features)
    scale = all_features.std(0).clip(min=_MIN_FEATURE_SCALE)
    # The distance (episodes, timesteps) from each timestep to the nearest one of each episode.
    distances = np.array(
        [cdist(all_features / scale, features / scale).min(1) for features in episode_features]
    )
    order: list[int] = []
    nearest_distances = distances.max(0)
    while len(order) < len(sources):
        costs = np.minimum(distances, nearest_distances).sum(1)
        costs[order] = np.inf
        order.append(int(costs.argmin()))
        nearest_distances = np.minimum(nearest_distances, distances[order[-1]])
    return [sources[index][0] for index in order]


def match_replay_frames(original: Episode, frame_indices: Array, replay: Episode) -> Array:
    """Return the index of the replay's frame at the pose of each original frame, or -1 for none."""
    replayed_chunks = [chunk for chunk in replay.executed_chunks if chunk.source == REPLAY]
    if not replayed_chunks or not len(replay):
        return np.full(len(frame_indices), -1)
    space = original.action_space
    expected_states = original.states[frame_indices, None]
    # An error (frames, replay frames) of 1 is the tolerance.
    errors = space.compute_pose_mismatch(
        replay.states, expected_states, MAX_POSITION_ERROR_M, MAX_ROTATION_ERROR_RAD
    )
    gripper_errors = np.abs(replay.states - expected_states)[..., space.gripper_indices]
    gripper_tolerances = MAX_GRIPPER_ERROR_FRACTION * space.compute_gripper_travel(original.actions)
    errors = np.maximum(errors, (gripper_errors / gripper_tolerances).max(-1, initial=0))

    replay_times_ns, _ = extract_first_actions(replayed_chunks, space)
    original_times_ns, _ = extract_first_actions(original.executed_chunks, space)
    start_offset_ns = replay_times_ns[0] - original_times_ns[0]
    lags_ns = replay.stamps_ns - start_offset_ns - original.stamps_ns[frame_indices, None]
    errors[(np.abs(lags_ns) > _SEARCH_WINDOW_NS) | (replay.sources != REPLAY)] = np.inf
    return np.where(errors.min(1) <= 1, errors.argmin(1), -1)


def add_replayed_images(
    anchors: AnchorSet, pairs: Iterable[tuple[Episode, Episode]], cameras: Mapping[str, Camera]
) -> ReplayedAnchors:
    """Give `anchors` the images of `cameras`, from `pairs` of an original and its replay."""
    images: dict[str, dict[int, ImageArray]] = {slot: {} for slot in cameras}
    counts = {"anchors": 0, "probes": 0, "rejected": 0}
    indices_by_episode = anchors.group_indices_by_episode()
    for original, replay in pairs:
        indices = indices_by_episode[original.info.id]
        original_frames = anchors.find_frame_indices(original, indices)
        replay_frames = match_replay_frames(original, original_frames, replay)
        timestep_frames = {}
        for index, frame_index in zip(indices, replay_frames.tolist(), strict=True):
            if frame_index < 0:
                counts["rejected"] += 1
            else:
                counts["anchors" if index < anchors.info.count else "probes"] += 1
                timestep_frames[index] = frame_index
        for slot, slot_images in read_anchor_images(replay, timestep_frames, cameras).items():
            images[slot] |= slot_images
    for slot, camera in cameras.items():
        anchors = anchors.replace_images(camera, images[slot])
    return ReplayedAnchors(anchors, counts)
