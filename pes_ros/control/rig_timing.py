"""Checks that a rig can run at full speed with its declared or measured rates and latencies."""

from collections.abc import Mapping
from dataclasses import dataclass

from pes_ros.control.arm.watchdogs import compute_min_state_rate_hz
from pes_ros.control.settings.arm import ArmSettings
from pes_ros.core.actions import Robot
from pes_ros.core.synchronization.timing import (
    ACTION_TIMEOUT_PERIODS,
    MIN_RATE_HZ,
    RATE_TOLERANCE,
    STATE_TIMEOUT_PERIODS,
    find_horizon_problem,
    find_timeout_problem,
)
from pes_ros.errors import PesError

_INFERENCE_TIME_S = 0.02


@dataclass(frozen=True)
class RigTiming:
    """The rates of a rig's streams, and the latency of its cameras."""

    camera_rates_hz: Mapping[str, float]
    camera_latency_s: float
    """The largest latency of any camera, from the exposure to the frame's arrival."""
    state_rate_hz: float | None = None
    """None if it is unknown, as it is before the driver runs."""

    def validate(self, arm: ArmSettings, robot: Robot) -> None:
        """Raise `PesError` if a stream is too slow for the arm's limits or timeouts."""
        slot = min(self.camera_rates_hz, key=self.camera_rates_hz.__getitem__)
        if self.camera_rates_hz[slot] < RATE_TOLERANCE * MIN_RATE_HZ:
            raise PesError(
                f"the {slot} camera runs at {self.camera_rates_hz[slot]:.0f} Hz. Raise its rate to "
                f"at least {MIN_RATE_HZ} Hz."
            )
        _raise_problem(
            find_timeout_problem(
                "action_timeout_s",
                arm.action_timeout_s,
                ACTION_TIMEOUT_PERIODS,
                self._frame_period_s,
            )
        )
        if self.state_rate_hz:
            self._validate_state_rate(self.state_rate_hz, arm, robot)

    def validate_policy(self, chunk_length: int, rate_hz: float) -> None:
        """Raise `PesError` if a policy's chunks would end before the next ones arrive."""
        # A frame waits for the other cameras' frames, and for the robot state that follows it.
        pairing_s = 0.5 / max(self.camera_rates_hz.values())
        state_period_s = 1 / self.state_rate_hz if self.state_rate_hz else 0.0
        latency_s = max(self.camera_latency_s + pairing_s, state_period_s) + _INFERENCE_TIME_S
        _raise_problem(find_horizon_problem(chunk_length, rate_hz, latency_s, self._frame_period_s))

    @property
    def _frame_period_s(self) -> float:
        return 1 / min(self.camera_rates_hz.values())

    def _validate_state_rate(self, rate_hz: float, arm: ArmSettings, robot: Robot) -> None:
        min_rate_hz = compute_min_state_rate_hz(arm, robot)
        if rate_hz < RATE_TOLERANCE * min_rate_hz:
            raise PesError(
                f"the robot's state arrives at {rate_hz:.0f} Hz, and the speed and lead limits "
                f"require {min_rate_hz:.0f} Hz. Raise its rate, or lower the speed limits."
            )
        _raise_problem(
            find_timeout_problem(
                "state_timeout_s", arm.state_timeout_s, STATE_TIMEOUT_PERIODS, 1 / rate_hz
            )
        )


def _raise_problem(problem: str | None) -> None:
    if problem:
        raise PesError(f"{problem}.")
