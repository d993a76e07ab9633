"""The results of `evaluate_policy`."""

from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pes_ros.config.monitor import MonitorMode
from pes_ros.core.success_rate import compute_wilson_interval
from pes_ros.vision.preprocessing import Camera


@dataclass(frozen=True, kw_only=True)
class EpisodeEvents:
    """The faults, alarms and recovery of one episode. Times count from its start."""

    applied_faults: dict[str, str]
    """By slot, the faults that were applied. Empty if the episode ended before they began."""
    faults: dict[str, str]
    """By slot, the first fault that its monitor reported, whether or not it was recovered from."""
    swaps: dict[str, Path]
    """By slot, the last encoder that `auto_swap` chose."""
    recovery_steps: dict[str, list[str]]
    """By slot, which of realign, swap, without_camera and hold were used, in order of first use."""
    first_alarm_s: dict[str, float]
    """By slot, the time at which its monitor first reported a fault."""
    detection_latency_s: dict[str, float]
    """By slot, the time from the first frame with the applied faults to the next alarm."""
    first_hold_s: float | None
    """The time at which a camera's fault first held the arm, or None."""

    @property
    def has_alarm(self) -> bool:
        """Whether a monitor detected a fault, even one that was recovered from."""
        return bool(self.faults or self.swaps)

    def to_dict(self) -> dict[str, Any]:
        """Return the episode's entry in `episode_results` of `pes eval --json`."""
        return asdict(self) | {"swaps": {slot: str(path) for slot, path in self.swaps.items()}}


@dataclass(frozen=True, kw_only=True)
class EpisodeResult(EpisodeEvents):
    """The outcome of one simulated episode."""

    seed: int
    """The seed of the initial state."""
    success: bool
    """Whether the task was completed within the step limit."""
    step_count: int
    """The number of control periods until the success or the step limit."""
    held_steps: int
    """The number of control periods in which a camera's fault held the arm."""


@dataclass(frozen=True, kw_only=True)
class OfflineEpisodeResult(EpisodeEvents):
    """The errors of one recorded episode."""

    id: str
    """The episode's identifier."""
    frames: int
    """The number of frames that were scored."""
    held_frames: int
    """The number of scored frames in which a camera's fault would hold the arm."""
    action_error: float
    """The distance between the predicted and the demonstrated actions, over the whole chunk."""
    action_error_after_start: float | None
    """`action_error` from `fault_start_s` on, or None if no scored frame is that late."""


@dataclass(frozen=True, kw_only=True)
class AdaptationOutcome:
    """The adaptation of one slot to one instance of a fault."""

    slot: str
    """The slot of the damaged camera."""
    applied_fault: str
    """The fault, with any seed that was drawn."""
    refusal: str | None
    """The reason why the slot kept its encoders, or None if the adapted one was swapped in."""


@dataclass(frozen=True, kw_only=True)
class EvaluationResult:
    """The conditions and the recovery that both kinds of evaluation report."""

    episode_results: tuple[EpisodeEvents, ...]
    """The outcome of each episode."""
    monitor: MonitorMode
    """The mode of the camera monitors."""
    recover: bool
    """Whether all recovery that needs no operator was requested."""
    cameras: dict[str, Camera]
    """The camera that each slot was evaluated with, with its lens unless that was random."""
    applied_faults: dict[str, str]
    """By slot, the faults that were requested. Each episode's result has its own instances."""
    fault_start_s: float
    """The time in each episode at which the applied faults began."""
    adaptations: tuple[AdaptationOutcome, ...] = ()
    """With `adapt`: the outcome for each damaged slot of each distinct instance of the faults."""

    @property
    def faults(self) -> dict[str, str]:
        """By slot, the first fault that its monitor reported in any episode."""
        faults: dict[str, str] = {}
        for result in self.episode_results:
            faults = result.faults | faults
        return faults

    @property
    def recovery_steps(self) -> dict[str, dict[str, int]]:
        """By slot and then by step of recovery, the number of episodes that used it."""
        counts: dict[str, Counter[str]] = {}
        for result in self.episode_results:
            for slot, steps in result.recovery_steps.items():
                counts.setdefault(slot, Counter()).update(steps)
        return {slot: dict(slot_counts) for slot, slot_counts in counts.items()}

    def to_dict(self) -> dict[str, Any]:
        """Return the keys of `pes eval --json` that both kinds of evaluation have."""
        return {
            "monitor": self.monitor,
            "recover": self.recover,
            "applied_faults": self.applied_faults,
            "fault_start_s": self.fault_start_s,
            "adaptations": [asdict(outcome) for outcome in self.adaptations],
            "faults": self.faults,
            "recovery_steps": self.recovery_steps,
            "cameras": {slot: asdict(camera) for slot, camera in self.cameras.items()},
            "episode_results": [result.to_dict() for result in self.episode_results],
        }


@dataclass(frozen=True, kw_only=True)
class SimulationResult(EvaluationResult):
    """The result of a closed-loop evaluation in the simulator."""

    episode_results: tuple[EpisodeResult, ...]
    """The outcome of each episode, in the order of the seeds."""
    videos: tuple[Path, ...]
    """The video files that were written, failures first."""

    @property
    def episodes(self) -> int:
        """The number of episodes."""
        return len(self.episode_results)

    @property
    def successes(self) -> int:
        """The number of successful episodes."""
        return sum(result.success for result in self.episode_results)

    @property
    def success_rate(self) -> float:
        """The fraction of the episodes that succeeded."""
        return self.successes / self.episodes

    @property
    def ci95(self) -> list[float]:
        """The lower and upper bounds of the success rate's 95% Wilson score interval."""
        return compute_wilson_interval(self.successes, self.episodes)

    @property
    def failed_seeds(self) -> list[int]:
        """The seeds of the episodes that failed."""
        return [result.seed for result in self.episode_results if not result.success]

    @property
    def held_seeds(self) -> list[int]:
        """The seeds of the episodes in which a monitor held the arm."""
        return [result.seed for result in self.episode_results if result.held_steps]

    @property
    def alarm_episodes(self) -> int:
        """The number of episodes in which a monitor detected a fault."""
        return sum(result.has_alarm for result in self.episode_results)

    @property
    def swap_episodes(self) -> int:
        """The number of episodes in which an encoder was swapped automatically."""
        return sum(bool(result.swaps) for result in self.episode_results)

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `pes eval --task ... --json` prints."""
        return {
            "episodes": self.episodes,
            "successes": self.successes,
            "ci95": self.ci95,
            "failed_seeds": self.failed_seeds,
            "alarm_episodes": self.alarm_episodes,
            "held_episodes": len(self.held_seeds),
            "held_seeds": self.held_seeds,
            "swap_episodes": self.swap_episodes,
            "videos": [str(path) for path in self.videos],
            **super().to_dict(),
        }


@dataclass(frozen=True, kw_only=True)
class OfflineResult(EvaluationResult):
    """The result of an evaluation on recorded episodes. Errors are means over the scored frames."""

    episodes: int
    """The number of episodes that were scored."""
    frames: int
    """The number of frames that were scored."""
    unscored_frames: int
    """The number of frames in pauses, or without a demonstrated action."""
    action_error: float
    """The distance between the predicted and the demonstrated actions, over the whole chunk."""
    alarm_episodes: int
    """The number of episodes in which a monitor detected a fault."""
    held_episodes: int
    """The number of episodes in which a monitor would hold the arm."""
    held_frames: int
    """The number of scored frames in which a monitor would hold the arm."""
    executed_action_error: float
    """`action_error`, with the robot's state in place of the prediction in each held frame."""
    distance_unit: str
    """The unit of the errors: m, rad or the dataset's own."""
    horizon_s: float
    """The duration of a chunk."""
    error_by_step: list[float]
    """`action_error` for each step of the chunk."""
    error_by_axis: dict[str, float]
    """The absolute error of each joint, or of the position, the rotation and the gripper."""
    repeat_state_error: float
    """The `action_error` of a baseline that repeats the robot's current state."""
    repeat_state_error_by_step: list[float]
    """`repeat_state_error` for each step of the chunk."""
    episode_ids: list[str]
    """The identifiers of the scored episodes."""
    episode_results: tuple[OfflineEpisodeResult, ...]
    """The errors and the events of each scored episode."""
    skipped_training_episodes: int
    """The number of episodes that were excluded because a checkpoint was trained on them."""

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `pes eval --dataset ... --json` prints."""
        return asdict(self) | super().to_dict()
