"""Selects the goals for a gripper's action server, and interprets their results."""

from enum import Enum, auto

from pes_ros.control.arm.hold_reason import Hold, HoldReason
from pes_ros.control.settings.driver import GripperSettings
from pes_ros.core.actions import SECOND_NS

_MIN_CHANGE_FRACTION = 0.1
"""A fraction of the gripper's travel. Each goal restarts the motion, so small ones stall it."""
_RESULT_TIMEOUT_NS = 10 * SECOND_NS


class GripperGoalResult(Enum):
    """The terminal state of a gripper goal."""

    SUCCEEDED = auto()
    STALLED = auto()
    """Aborted, with the result's `stalled` flag set."""
    CANCELED = auto()
    ABORTED = auto()
    REJECTED = auto()


class GripperGoalTracker:
    """Keeps at most one goal in flight, because some servers queue goals instead of preempting."""

    def __init__(self, gripper: GripperSettings) -> None:
        self._gripper = gripper
        self._travel = gripper.closed_value - gripper.open_value
        self._goal: float | None = None
        """The value of the last goal, unless it failed or the arm was disabled since."""
        self._is_closing = False
        self._sent_ns: int | None = None
        """None while no goal is in flight."""
        self._is_canceling = False
        self._failure: str | None = None

    @property
    def is_in_flight(self) -> bool:
        return self._sent_ns is not None

    def start_goal(self, value: float, now_ns: int) -> bool:
        """Return whether to send `value` as a goal now."""
        if self.is_in_flight or self._failure or not self._is_significant_change(value):
            return False
        start = self._gripper.open_value if self._goal is None else self._goal
        self._is_closing = (value - start) / self._travel > 0
        self._goal = value
        self._sent_ns = now_ns
        self._is_canceling = False
        return True

    def start_cancel(self, value: float) -> bool:
        """Return whether to cancel the goal in flight, because `value` reverses it."""
        if self._sent_ns is None or self._goal is None or self._is_canceling:
            return False
        is_closing = (value - self._goal) / self._travel > 0
        self._is_canceling = self._is_significant_change(value) and is_closing != self._is_closing
        return self._is_canceling

    def finish_goal(self, result: GripperGoalResult) -> None:
        self._sent_ns = None
        # Fingers that stall while closing hold an object.
        is_grasp = result is GripperGoalResult.STALLED and self._is_closing
        if not (result is GripperGoalResult.SUCCEEDED or is_grasp or self._is_canceling):
            self._goal = None
            self._failure = f"was {result.name.lower()}"
        elif result is not GripperGoalResult.SUCCEEDED and not is_grasp:
            self._goal = None

    def clear_last_goal(self) -> None:
        """Send the next value even if it equals the last, because the gripper may have moved."""
        self._goal = None

    def pop_failure(self, now_ns: int) -> Hold | None:
        """Return and clear the hold for a goal that failed or timed out."""
        if self._sent_ns is not None and abs(now_ns - self._sent_ns) > _RESULT_TIMEOUT_NS:
            self._goal = None
            self._sent_ns = None
            self._failure = f"had no result after {_RESULT_TIMEOUT_NS // SECOND_NS} s"
        failure = self._failure
        self._failure = None
        if not failure:
            return None
        message = f"stopped: a goal for {self._gripper.command} {failure}"
        return Hold(HoldReason.GRIPPER_FAILURE, message)

    def _is_significant_change(self, value: float) -> bool:
        min_change = _MIN_CHANGE_FRACTION * abs(self._travel)
        return self._goal is None or abs(value - self._goal) > min_change
