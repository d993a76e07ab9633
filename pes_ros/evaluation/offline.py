"""A policy's action error on recorded episodes, with no robot and no simulator."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np

from pes_ros.config.monitor import (
    MONITOR_HOLD,
    MONITOR_WARN,
    MonitorMode,
    MonitorSettings,
    RecoveryStep,
)
from pes_ros.core.actions import SECOND_NS
from pes_ros.core.array_types import Array
from pes_ros.core.synchronization.synchronizer import Observation
from pes_ros.data import splits
from pes_ros.data.episodes.dataset import find_skip_reason
from pes_ros.data.episodes.discovery import find_dataset_episodes
from pes_ros.data.episodes.episode import Episode, read_episode
from pes_ros.data.samples.segments import extract_segments
from pes_ros.data.samples.views import RenderFunction
from pes_ros.errors import PesError
from pes_ros.evaluation.fault_plan import EpisodeFaults
from pes_ros.evaluation.recorded_frames import iterate_faulty_frames
from pes_ros.evaluation.recovery_log import RecoveryLog
from pes_ros.evaluation.results import EpisodeEvents, OfflineEpisodeResult
from pes_ros.runtime.inference_pipeline import InferenceOutput, InferencePipeline
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints, load_cached_policy
from pes_ros.runtime.recovery.status import MonitorStatus
from pes_ros.system.parallel import parallel_map
from pes_ros.system.progress import track_progress
from pes_ros.vision.preprocessing import Camera

_MIN_EPISODES_PER_WORKER = 4
_REST_FRAME_COUNT = 30


@dataclass(frozen=True)
class EpisodePrediction:
    """A policy's output for all n frames of an episode, and the labels of the m scored ones."""

    episode: Episode
    predicted_actions: Array
    """(n, chunk_length, axes). The robot's state, in a frame for which the policy has no output."""
    scored_rows: Array
    """(m,)"""
    demonstrated_actions: Array
    """(m, chunk_length, axes)"""
    is_held: Array
    """(n,): whether a monitor would withhold a latent, so that the prediction is never sent."""
    onset_index: int
    """The first frame with the applied faults, or n if the episode ends before they begin."""
    events: EpisodeEvents

    @property
    def has_alarm(self) -> bool:
        return self.events.has_alarm

    def to_result(self) -> OfflineEpisodeResult:
        """Return the episode's errors and events, without its arrays."""
        predicted = self.predicted_actions[self.scored_rows]
        errors = self.episode.action_space.compute_distance(predicted, self.demonstrated_actions)
        later_errors = errors[self.scored_rows >= self.onset_index]
        return OfflineEpisodeResult(
            id=self.episode.info.id,
            frames=len(predicted),
            held_frames=int(self.is_held[self.scored_rows].sum()),
            action_error=float(errors.mean()),
            action_error_after_start=float(later_errors.mean()) if len(later_errors) else None,
            **vars(self.events),
        )


@dataclass(frozen=True)
class OfflineEvaluator:
    """Runs every frame of an episode through the encoders, their monitors and the decoder."""

    files: Mapping[str, Path]
    """The checkpoints, as `PolicyCheckpoints` takes them."""
    cameras: Mapping[str, Camera]
    render: RenderFunction | None = None
    blind_slots: tuple[str, ...] = ()
    keep_idle: bool = False
    """Score the demonstrator's pauses too. By default they are cut out, as in training."""
    instruction: str = ""
    """By default, each episode's task text."""
    monitor_mode: MonitorMode = MONITOR_HOLD
    recover: bool = False
    """Enable every step of recovery that needs no operator."""

    def predict_episode(
        self, directory: Path, faults: EpisodeFaults | None = None
    ) -> EpisodePrediction | None:
        """Return None if the episode has no demonstrated frame to score."""
        episode = read_episode(directory)
        policy = load_cached_policy(self.files)
        if find_skip_reason(episode):
            return None
        _bind_episode(policy, episode)
        segments = list(extract_segments(episode, policy.decoder.info.chunk_length, self.keep_idle))
        if not any(len(segment.frame_indices) for segment in segments):
            return None
        faults = faults or EpisodeFaults()
        times_s = ((episode.stamps_ns - episode.stamps_ns[0]) / SECOND_NS).tolist()
        onset_index = sum(not faults.has_started(time_s) for time_s in times_s)
        log = RecoveryLog(faults)
        chunks = []
        is_held = []
        for index, output in enumerate(self._run_pipeline(policy, episode, faults, onset_index)):
            camera_status = self._mark_holds(output.camera_status)
            is_held.append(not output.chunk or any(s.is_holding for s in camera_status.values()))
            log.record_frame(times_s[index], camera_status, is_held[-1])
            repeated_state = np.tile(episode.states[index], (policy.decoder.info.chunk_length, 1))
            chunks.append(output.chunk.actions if output.chunk else repeated_state)
        return EpisodePrediction(
            episode=episode,
            predicted_actions=np.array(chunks),
            scored_rows=np.concatenate([segment.frame_indices for segment in segments]),
            demonstrated_actions=np.concatenate([segment.action_chunks for segment in segments]),
            is_held=np.array(is_held),
            onset_index=onset_index,
            events=EpisodeEvents(**log.summarize_events()),
        )

    def capture_outputs(self, directory: Path, faults: EpisodeFaults) -> Iterator[InferenceOutput]:
        """Yield outputs for the episode's first frame, as if the arm held there.

        An adaptation to the later frames would have seen the frames that it is scored on.
        """
        episode = read_episode(directory)
        policy = load_cached_policy(self.files)
        _bind_episode(policy, episode)
        return self._run_pipeline(policy, episode, faults, onset_index=0, is_at_rest=True)

    def _run_pipeline(
        self,
        policy: PolicyCheckpoints,
        episode: Episode,
        faults: EpisodeFaults,
        onset_index: int,
        is_at_rest: bool = False,
    ) -> Iterator[InferenceOutput]:
        # The action error covers every frame, so the monitors must not withhold a latent.
        mode = MONITOR_WARN if self.monitor_mode == MONITOR_HOLD else self.monitor_mode
        monitoring = MonitorSettings(mode)
        pipeline = InferencePipeline(
            policy.decoder,
            policy.encoders,
            self.cameras,
            monitoring.with_recovery() if self.recover else monitoring,
            blind_slots=self.blind_slots,
            allow_incompatible=True,
        )
        pipeline.instruction = policy.decoder.resolve_task_instruction(
            episode.info.task_text, self.instruction
        )
        cameras = {
            slot: camera for slot, camera in self.cameras.items() if slot not in self.blind_slots
        }
        all_frames = iterate_faulty_frames(
            episode, cameras, faults.camera_faults, onset_index, self.render
        )
        rows = [(0, next(all_frames))] * _REST_FRAME_COUNT if is_at_rest else enumerate(all_frames)
        for step, (index, frames) in enumerate(rows):
            if step == onset_index:
                faults.apply_to_pipeline(pipeline)
            images = pipeline.preprocess_frames(frames)
            observation = Observation(int(episode.stamps_ns[index]), images, episode.states[index])
            yield pipeline.process_observation(observation)

    def _mark_holds(self, camera_status: dict[str, MonitorStatus]) -> dict[str, MonitorStatus]:
        """Return the status that `monitor_mode` would give, from that of monitors that warn."""
        if self.monitor_mode != MONITOR_HOLD:
            return camera_status
        return {
            slot: replace(status, step=RecoveryStep.HOLD)
            if status.fault and status.step != RecoveryStep.WITHOUT_CAMERA
            else status
            for slot, status in camera_status.items()
        }


def predict_dataset(
    evaluator: OfflineEvaluator,
    directories: Sequence[Path],
    max_episodes: int | None = None,
    workers: int | None = None,
    faults: Sequence[EpisodeFaults] | None = None,
) -> list[EpisodePrediction]:
    """Predict the episodes in `directories` on all cores, except those with nothing to score.

    `faults` has one item for each directory.
    """
    paths = [directory.absolute() for directory in directories]
    jobs = [
        partial(evaluator.predict_episode, path, episode_faults)
        for path, episode_faults in zip(
            paths, faults or [EpisodeFaults()] * len(paths), strict=True
        )
    ]
    results = parallel_map(methodcaller("__call__"), jobs, workers, _MIN_EPISODES_PER_WORKER)
    scored_results = filter(None, track_progress(results, "Evaluating", len(paths)))
    predictions = list(islice(scored_results, max_episodes))
    if not predictions:
        raise PesError(
            f"None of the {len(paths)} episodes has a demonstrated frame to score: each failed, "
            "was commanded by a policy, or is one long pause."
        )
    return predictions


def summarize_errors(predictions: Sequence[EpisodePrediction]) -> dict[str, Any]:
    """Return mean errors over all scored frames, in the action space's `distance_unit`."""
    first = predictions[0].episode
    space = first.action_space
    predicted = np.concatenate([p.predicted_actions[p.scored_rows] for p in predictions])
    demonstrated = np.concatenate([p.demonstrated_actions for p in predictions])
    states = np.concatenate([p.episode.states[p.scored_rows] for p in predictions])
    distances = space.compute_distance(predicted, demonstrated)
    repeat_distances = space.compute_distance(states[:, None], demonstrated)
    is_held = np.concatenate([p.is_held[p.scored_rows] for p in predictions])
    axis_errors = space.compute_errors(predicted, demonstrated).mean((0, 1))
    return {
        "episodes": len(predictions),
        "frames": len(predicted),
        "unscored_frames": sum(len(p.episode) for p in predictions) - len(predicted),
        "action_error": float(distances.mean()),
        "alarm_episodes": sum(p.has_alarm for p in predictions),
        "held_episodes": sum(bool(p.is_held.any()) for p in predictions),
        "held_frames": int(is_held.sum()),
        "executed_action_error": float(
            np.where(is_held[:, None], repeat_distances, distances).mean()
        ),
        "distance_unit": space.distance_unit,
        "horizon_s": predicted.shape[1] / first.info.rate_hz,
        "error_by_step": distances.mean(0).tolist(),
        "error_by_axis": dict(zip(space.error_axes, axis_errors.tolist(), strict=True)),
        "repeat_state_error": float(repeat_distances.mean()),
        "repeat_state_error_by_step": repeat_distances.mean(0).tolist(),
        "episode_ids": [p.episode.info.id for p in predictions],
        "episode_results": tuple(p.to_result() for p in predictions),
    }


def find_unseen_episodes(dataset: Path, policy: PolicyCheckpoints) -> list[Path]:
    """Return the episodes of `dataset` that none of `policy`'s checkpoints was trained on."""
    provenances = [encoder.info.provenance for encoder in policy.encoders.values()]
    provenances.append(policy.decoder.info.provenance)
    unseen = splits.find_unseen_episodes(dataset, provenances)
    if not unseen:
        episode_count = len(find_dataset_episodes(dataset))
        raise PesError(
            f"The policy or a swapped encoder was trained on all {episode_count} episodes in "
            f"{dataset}. Evaluate on other episodes, or hold some out of training. To measure the "
            "training error, set `include_trained`."
        )
    return unseen


def _bind_episode(policy: PolicyCheckpoints, episode: Episode) -> None:
    decoder = policy.decoder
    info = episode.info
    trained = decoder.info
    if (info.robot.units, info.rate_hz) != (trained.robot.units, trained.rate_hz):
        raise PesError(
            f"{decoder.path} was trained on {trained.robot} at {trained.rate_hz:g} Hz; episode "
            f"{info.id} has {info.robot} at {info.rate_hz:g} Hz."
        )
    decoder.bind_rig(info.robot)
