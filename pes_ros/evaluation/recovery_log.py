"""The alarms, recovery steps and holds of one episode, in simulation or on a recording."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pes_ros.config.monitor import RecoveryStep
from pes_ros.evaluation.fault_plan import EpisodeFaults
from pes_ros.runtime.recovery.status import MonitorStatus


class RecoveryLog:
    """Accumulates the cameras' status in an episode that has the faults `applied`."""

    def __init__(self, applied: EpisodeFaults) -> None:
        self._applied = applied
        self._onset_s: float | None = None
        self._faults: dict[str, str] = {}
        self._swaps: dict[str, Path] = {}
        self._steps: dict[str, list[str]] = {}
        self._first_alarm_s: dict[str, float] = {}
        self._latencies_s: dict[str, float] = {}
        self._first_hold_s: float | None = None

    def record_frame(
        self, time_s: float, camera_status: Mapping[str, MonitorStatus], is_held: bool
    ) -> None:
        """Record the status of each slot, `time_s` after the start of the episode."""
        if self._onset_s is None and self._applied.has_started(time_s):
            self._onset_s = time_s
        if is_held and self._first_hold_s is None:
            self._first_hold_s = time_s
        for slot, status in camera_status.items():
            if status.alarm:
                self._faults.setdefault(slot, status.alarm)
                self._first_alarm_s.setdefault(slot, time_s)
                if self._onset_s is not None:
                    self._latencies_s.setdefault(slot, round(time_s - self._onset_s, 6))
            is_adapted = status.encoder == self._applied.adapted_encoders.get(slot)
            if status.step == RecoveryStep.SWAP and not is_adapted:
                self._swaps[slot] = status.encoder
            if status.step != RecoveryStep.NONE:
                steps = self._steps.setdefault(slot, [])
                if status.step.value not in steps:
                    steps.append(status.step.value)

    def summarize_events(self) -> dict[str, Any]:
        """Return the fields of `EpisodeEvents`."""
        applied_faults = {} if self._onset_s is None else self._applied.describe_slots()
        return {
            "applied_faults": applied_faults,
            "faults": self._faults,
            "swaps": self._swaps,
            "recovery_steps": self._steps,
            "first_alarm_s": self._first_alarm_s,
            "detection_latency_s": self._latencies_s if applied_faults else {},
            "first_hold_s": self._first_hold_s,
        }
