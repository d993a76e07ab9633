"""The reason that the arm is not moving, as a machine-readable code and a message."""

from dataclasses import dataclass
from enum import Enum


class HoldReason(str, Enum):
    """The `code` in `arm/status`. docs/safety.md describes each value."""

    DISABLED = "disabled"
    HOME_REACHED = "home_reached"
    FAULT_TIMEOUT = "fault_timeout"
    SHUTDOWN = "shutdown"
    CLOCK_JUMP = "clock_jump"
    ACTIONS_MISSING = "actions_missing"
    ACTIONS_STALE = "actions_stale"
    ACTIONS_INVALID = "actions_invalid"
    STATE_MISSING = "state_missing"
    STATE_STALE = "state_stale"
    STATE_INVALID = "state_invalid"
    STATE_TOO_SLOW = "state_too_slow"
    WRENCH_STALE = "wrench_stale"
    WRENCH_LIMIT = "wrench_limit"
    WRENCH_OFFSET = "wrench_offset"
    STALLED = "stalled"
    TRACKING_ERROR = "tracking_error"
    OUT_OF_BOUNDS = "out_of_bounds"
    JOINT_LIMIT = "joint_limit"
    GRIPPER_FAILURE = "gripper_failure"
    CONTROLLER_UNAVAILABLE = "controller_unavailable"
    CONTROLLER_MISMATCH = "controller_mismatch"
    DUPLICATE_PUBLISHER = "duplicate_publisher"
    NOT_SIMULATOR = "not_simulator"


@dataclass(frozen=True)
class Hold:
    """A state in which the arm executes no actions."""

    reason: HoldReason
    message: str
    cause: HoldReason | None = None
    """For `FAULT_TIMEOUT`: the reason of the hold that lasted too long."""
