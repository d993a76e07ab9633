"""Checks on the robot's reported state and on the clock."""

from pes_ros.control.arm.hold_reason import Hold, HoldReason
from pes_ros.control.limits.motion_limits import MotionLimits
from pes_ros.control.limits.tracking import MAX_EXCESS_LEAD_RATIO
from pes_ros.control.settings.arm import ArmSettings
from pes_ros.core.actions import CLOCK_TOLERANCE_NS, SECOND_NS, Robot
from pes_ros.core.array_types import Array
from pes_ros.core.synchronization.timing import (
    MIN_RATE_HZ,
    RATE_TOLERANCE,
    STATE_TIMEOUT_PERIODS,
    StreamTimeout,
)

_MIN_STALL_LEAD_RATIO = 0.5
_MIN_OSCILLATION_TIMEOUT_S = 1.0
_CLOCK_JUMP_NS = SECOND_NS // 10
_MAX_CLOCK_RATE = 4
_CLOCK_STALL_NS = SECOND_NS // 8
"""It exceeds the period of a /clock topic at 10 Hz."""


class StateWatchdog:
    """Stores the last valid pose, and checks the validity, age and rate of the robot's state."""

    def __init__(self, settings: ArmSettings, robot: Robot, simulated: bool = False) -> None:
        self._frame = robot.action_frame
        self._space = robot.action_space
        self.timeout = StreamTimeout(settings.state_timeout_s, STATE_TIMEOUT_PERIODS)
        self._min_rate_hz = 0.0 if simulated else compute_min_state_rate_hz(settings, robot)
        self.pose: Array | None = None
        self.stamp_ns = 0
        self._fault: Hold | None = Hold(HoldReason.STATE_MISSING, "no robot state yet")

    def update_pose(self, pose: Array, frame: str, stamp_ns: int) -> bool:
        """Record a measured pose, and return whether it is the first valid one after a timeout."""
        if frame != self._frame:
            message = f"robot state is in frame {frame!r}, not {self._frame!r}"
            self._fault = Hold(HoldReason.STATE_INVALID, message)
            return False
        if not self._space.is_valid(pose):
            message = f"robot state is not a finite {self._space.pose_name}"
            self._fault = Hold(HoldReason.STATE_INVALID, message)
            return False
        follows_timeout = abs(stamp_ns - self.stamp_ns) > self.timeout.timeout_ns
        self.timeout.add_stamp(stamp_ns)
        self.pose = pose
        self.stamp_ns = stamp_ns
        self._fault = None
        return follows_timeout

    def find_fault(self, now_ns: int) -> Hold | None:
        """Return the reason that the state cannot be used at `now_ns`, if there is one."""
        if self._fault:
            return self._fault
        if now_ns - self.stamp_ns > self.timeout.timeout_ns:
            return Hold(HoldReason.STATE_STALE, "robot state is stale")
        if self.stamp_ns - now_ns > CLOCK_TOLERANCE_NS:
            return Hold(HoldReason.STATE_INVALID, "robot state is stamped in the future")
        period_s = self.timeout.period_s
        if period_s.is_full and period_s.value * self._min_rate_hz * RATE_TOLERANCE > 1:
            message = (
                f"robot state arrives at under {self._min_rate_hz:.0f} Hz, which the speed and "
                "lead limits require. Raise its rate"
            )
            return Hold(HoldReason.STATE_TOO_SLOW, message)
        return None


def compute_min_state_rate_hz(settings: ArmSettings, robot: Robot) -> float:
    """Return the rate at which the travel between two states fits `TrackingWatchdog`'s margin."""
    max_period_s = (1 - MAX_EXCESS_LEAD_RATIO) * settings.get_motion_limits(robot).min_lead_time_s
    return max(MIN_RATE_HZ, 1 / max_period_s)


class StallDetector:
    """Detects an arm that is commanded but does not move: a collision or a protective stop.

    It also detects an arm that vibrates or oscillates about one pose, after a longer timeout.
    """

    def __init__(self, limits: MotionLimits, timeout_s: float) -> None:
        self._limits = limits
        oscillation_timeout_s = max(timeout_s, _MIN_OSCILLATION_TIMEOUT_S)
        self._checks = (
            _ProgressCheck(limits, min_lead=0.1, min_progress=0.01, timeout_s=timeout_s),
            _ProgressCheck(
                limits, min_lead=0.4, min_progress=0.25, timeout_s=oscillation_timeout_s
            ),
        )

    def find_stalled_part(
        self, target: Array, measured: Array, measured_ns: int, now_ns: int
    ) -> str | None:
        """Return the name of the tool or joint that has stalled, if any."""
        lead_ratios = self._limits.compute_part_lead_ratios(target, measured)
        parts = [
            check.find_stalled_part(lead_ratios, measured, measured_ns, now_ns)
            for check in self._checks
        ]
        return next(filter(None, parts), None)


class _ProgressCheck:
    """A part whose target leads by `min_lead` must move by `min_progress`. Both are lead ratios."""

    def __init__(
        self, limits: MotionLimits, min_lead: float, min_progress: float, timeout_s: float
    ) -> None:
        self._limits = limits
        self._min_lead = min_lead
        self._min_progress = min_progress
        self._timeout_ns = timeout_s * SECOND_NS
        self._last_progress: dict[str, tuple[int, Array]] = {}
        """By commanded part: the time at which it last moved, and the pose measured then."""

    def find_stalled_part(
        self, lead_ratios: dict[str, float], measured: Array, measured_ns: int, now_ns: int
    ) -> str | None:
        """Measure the timeout up to `measured_ns`, because a late state is not a stall."""
        compute_ratios = self._limits.compute_part_lead_ratios
        for part, lead in lead_ratios.items():
            since_ns, reference = self._last_progress.get(part, (0, None))
            if lead < self._min_lead:
                self._last_progress.pop(part, None)
            elif (
                reference is None or compute_ratios(reference, measured)[part] > self._min_progress
            ):
                self._last_progress[part] = now_ns, measured
            elif lead >= _MIN_STALL_LEAD_RATIO and measured_ns - since_ns >= self._timeout_ns:
                return part
        return None


class ClockJumpDetector:
    """Detects ROS time that jumps or stops. It may run slower or faster than real time."""

    def __init__(self) -> None:
        self._last_change: tuple[int, int] | None = None
        """The last ROS time, and the steady time at which it was first read."""

    def detect_jump(self, now_ns: int, steady_ns: int) -> bool:
        """Record one reading of both clocks, and return whether ROS time jumped or stopped."""
        previous_ns, previous_steady_ns = self._last_change or (now_ns, steady_ns)
        step_ns = now_ns - previous_ns
        elapsed_ns = steady_ns - previous_steady_ns
        if step_ns or self._last_change is None:
            self._last_change = now_ns, steady_ns
            return not -_CLOCK_JUMP_NS <= step_ns <= _MAX_CLOCK_RATE * elapsed_ns + _CLOCK_JUMP_NS
        return elapsed_ns > _CLOCK_STALL_NS
