"""Offline trials of one policy's monitors and recovery, on episodes that it was not trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.policies.real_faults import RealFault, list_families
from benchmarks.policies.real_folds import TestEpisode, load_test_episodes
from pes_ros.config.monitor import MONITOR_OFF, MONITOR_WARN, MonitorSettings
from pes_ros.core.synchronization.synchronizer import Observation
from pes_ros.runtime.inference_pipeline import InferenceOutput, InferencePipeline
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints

MAX_DELAY_S = 0.5
RECOVERY_FAMILIES = "crack", "tape", "mud", "drops", "defocus", "channel_swap", "photograph", "bump"
NO_RECOVERY = MonitorSettings(MONITOR_OFF, realign=False)
_WARN = MonitorSettings(MONITOR_WARN)
_ERROR_FRAME_COUNT = 200
_LEAD_IN_S = 1.0


class FoldTrials:
    """Runs the policy in `policy_directory` on the episodes of `dataset`, as `pes eval` does."""

    def __init__(self, policy_directory: Path, dataset: Path) -> None:
        self.policy = PolicyCheckpoints.from_directory(policy_directory)
        self.episodes = load_test_episodes(dataset, self.policy)

    def find_false_alarms(self) -> list[str | None]:
        """Return the first alarm of each clean episode, if it has one."""
        return [
            next(filter(None, map(_get_fault, self._run(episode, _WARN))), None)
            for episode in self.episodes
        ]

    def measure_detection(self, first_seed: int, count: int) -> Iterator[dict[str, Any]]:
        """Yield the error increase and the alarm delay of `count` faults per family and slot."""
        stride = (
            1 + sum(len(episode.scored_rows) for episode in self.episodes) // _ERROR_FRAME_COUNT
        )
        clean_error = self._compute_mean_error(None, stride)
        for family in list_families():
            for slot_index, slot in enumerate(self.policy.encoders):
                for index in range(count):
                    fault = RealFault(family, slot, first_seed + slot_index * count + index)
                    increase = self._compute_mean_error(fault, stride) / clean_error - 1
                    delay_s = self._measure_delay(fault)
                    yield {**vars(fault), "increase": round(increase, 3), "delay_s": delay_s}

    def measure_recovery(self, first_seed: int, count: int) -> Iterator[dict[str, Any]]:
        """Yield an episode's errors under one fault, for `count` faults per family and slot."""
        recovery = _WARN.with_recovery()
        for family_index, family in enumerate(RECOVERY_FAMILIES):
            for slot in self.policy.encoders:
                for index in range(count):
                    episode = self.episodes[(family_index * count + index) % len(self.episodes)]
                    fault = RealFault(family, slot, first_seed + index)
                    outputs = list(self._run(episode, recovery, fault))
                    steps = [output.camera_status[slot].step.value for output in outputs]
                    yield {
                        **vars(fault),
                        "episode": episode.episode.info.id,
                        "step": max(set(steps), key=steps.count),
                        "recovery": _compute_error(episode, outputs),
                        **self.measure_controls(episode, fault),
                    }

    def measure_controls(self, episode: TestEpisode, fault: RealFault) -> dict[str, float]:
        """Return the errors with clean cameras, with no recovery, and without the fault's camera.

        A policy that cannot spare the camera holds, which is scored as repeating the state.
        """
        images = {slot: frames for slot, frames in episode.images.items() if slot != fault.slot}
        without_camera = self._run(replace(episode, images=images), _WARN.with_recovery())
        return {
            "clean": self.compute_episode_error(episode),
            "no_recovery": self.compute_episode_error(episode, fault),
            "without_camera": _compute_error(episode, list(without_camera)),
        }

    def compute_episode_error(self, episode: TestEpisode, fault: RealFault | None = None) -> float:
        """Return the mean action error with no monitor and no recovery."""
        return _compute_error(episode, list(self._run(episode, NO_RECOVERY, fault)))

    def _compute_mean_error(self, fault: RealFault | None, stride: int) -> float:
        """Return the error over every `stride`th scored frame of all episodes."""
        errors = []
        for episode in self.episodes:
            rows = episode.scored_rows[::stride]
            outputs = self._run(episode, NO_RECOVERY, fault, rows.tolist())
            chunks = np.array([output.chunk.actions for output in outputs if output.chunk])
            space = episode.episode.action_space
            errors.append(space.compute_distance(chunks, episode.demonstrated_actions[::stride]))
        return float(np.concatenate(errors).mean())

    def _measure_delay(self, fault: RealFault) -> float | None:
        """Start `fault` in a random frame, and return the time to an alarm within the limit."""
        rng = np.random.default_rng([fault.seed, *fault.family.encode(), 1])
        episode = self.episodes[int(rng.integers(len(self.episodes)))]
        rate_hz = episode.episode.info.rate_hz
        frame_count = int(MAX_DELAY_S * rate_hz) + 1
        rows = episode.scored_rows
        onset = int(rng.choice(rows[rows + frame_count <= len(episode.episode)]))
        first = max(0, onset - round(_LEAD_IN_S * rate_hz))
        outputs = list(self._run(episode, _WARN, fault, range(first, onset + frame_count), onset))
        alarms = [output.camera_status[fault.slot].alarm for output in outputs[onset - first :]]
        return next(
            (round(index / rate_hz, 3) for index, alarm in enumerate(alarms) if alarm), None
        )

    def _run(
        self,
        episode: TestEpisode,
        settings: MonitorSettings,
        fault: RealFault | None = None,
        rows: Sequence[int] | None = None,
        onset: int = 0,
    ) -> Iterator[InferenceOutput]:
        """Process the frames `rows`, by default all, with `fault` from the frame `onset` on."""
        cameras = {slot: encoder.info.camera for slot, encoder in self.policy.encoders.items()}
        pipeline = InferencePipeline(self.policy.decoder, self.policy.encoders, cameras, settings)
        effects = {fault.slot: fault.create_effect(*cameras[fault.slot].shape[:2])} if fault else {}
        recording = episode.episode
        for row in range(len(recording)) if rows is None else rows:
            images = {slot: frames[row] for slot, frames in episode.images.items()}
            if row >= onset:
                images |= {slot: effect(images[slot]) for slot, effect in effects.items()}
            stamp_ns = int(recording.stamps_ns[row])
            yield pipeline.process_observation(Observation(stamp_ns, images, recording.states[row]))


def _get_fault(output: InferenceOutput) -> str | None:
    statuses = output.camera_status.items()
    return "; ".join(f"{slot}: {status.alarm}" for slot, status in statuses if status.alarm) or None


def _compute_error(episode: TestEpisode, outputs: Sequence[InferenceOutput]) -> float:
    """Return the mean error of an episode's `outputs`. A hold repeats the robot's state."""
    recording = episode.episode
    chunks = np.empty_like(episode.demonstrated_actions)
    for index, row in enumerate(episode.scored_rows):
        chunk = outputs[row].chunk
        chunks[index] = chunk.actions if chunk else recording.states[row]
    errors = recording.action_space.compute_distance(chunks, episode.demonstrated_actions)
    return round(float(errors.mean()), 5)
