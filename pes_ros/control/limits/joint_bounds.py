"""Checks on the joints of a robot that is commanded by tool poses."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from pes_ros.control.arm.hold_reason import Hold, HoldReason
from pes_ros.core.actions import SECOND_NS
from pes_ros.core.synchronization.timing import STATE_TIMEOUT_PERIODS, StreamTimeout
from pes_ros.errors import PesError
from pes_ros.validation.field_types import PositiveFloat
from pes_ros.validation.parser import validate_fields

_MIN_SPEED_INTERVAL_NS = SECOND_NS // 25
"""Speed is measured over at least this time, so that stamp jitter does not count."""
_MAX_APPROACH_FRACTION = 0.1
"""The fraction of the margin by which a joint that starts within it may approach its limit."""


@dataclass(frozen=True)
class JointBound:
    """One joint's position and speed bounds, in radians, or meters for a prismatic joint."""

    min_position: float
    """The joint's lower position limit."""
    max_position: float
    """The joint's upper position limit."""
    max_speed: PositiveFloat
    """The arm stops when the joint moves faster than this."""
    margin: PositiveFloat = 0.1
    """The arm stops when the joint comes this near to a position limit."""

    def __post_init__(self) -> None:
        validate_fields(self)
        if self.max_position - self.min_position <= 2 * self.margin:
            raise PesError(
                f"max_position must be over two margins of {self.margin:g} above min_position, "
                f"got {self.max_position:g} and {self.min_position:g}."
            )


class _JointWatchdog:
    def __init__(self, name: str, bound: JointBound, timeout_s: float | None) -> None:
        self._name = name
        self._bound = bound
        self.timeout = StreamTimeout(timeout_s, STATE_TIMEOUT_PERIODS)
        self.stamp_ns = -SECOND_NS
        self.max_clearance = -math.inf
        """The largest distance from the position limits since the arm was enabled."""
        self._reference: tuple[int, float] | None = None

    def update(self, position: float, stamp_ns: int) -> str | None:
        bound = self._bound
        self.stamp_ns = stamp_ns
        self.timeout.add_stamp(stamp_ns)
        speed = self._estimate_speed(position, stamp_ns)
        clearance = min(position - bound.min_position, bound.max_position - position)
        self.max_clearance = max(self.max_clearance, clearance)
        max_approach = _MAX_APPROACH_FRACTION * bound.margin
        if clearance < min(bound.margin, self.max_clearance - max_approach):
            return (
                f"{self._name} is at {position:.2f}, near the end of its range of "
                f"{bound.min_position:g} to {bound.max_position:g}"
            )
        if speed > bound.max_speed:
            return f"{self._name} moves at {speed:.2f}, over its max_speed of {bound.max_speed:g}"
        return None

    def _estimate_speed(self, position: float, stamp_ns: int) -> float:
        reference_ns, reference = self._reference or (-SECOND_NS, position)
        interval_ns = stamp_ns - reference_ns
        if 0 <= interval_ns < _MIN_SPEED_INTERVAL_NS:
            return 0.0
        self._reference = stamp_ns, position
        if not 0 < interval_ns <= self.timeout.timeout_ns + _MIN_SPEED_INTERVAL_NS:
            return 0.0
        return abs(position - reference) * SECOND_NS / interval_ns


class JointBoundsWatchdog:
    """Reads each joint of `arm.joint_bounds` by name, from any number of publishers."""

    def __init__(self, bounds: Mapping[str, JointBound], timeout_s: float | None) -> None:
        self._joints = {
            name: _JointWatchdog(name, bound, timeout_s) for name, bound in bounds.items()
        }

    def reset(self) -> None:
        """Allow a joint that is currently within its margin to move back out of it."""
        for joint in self._joints.values():
            joint.max_clearance = -math.inf

    def update_positions(self, positions: Mapping[str, float], stamp_ns: int) -> Hold | None:
        problems = [
            joint.update(positions[name], stamp_ns)
            for name, joint in self._joints.items()
            if math.isfinite(positions.get(name, math.nan))
        ]
        problem = next(filter(None, problems), None)
        return Hold(HoldReason.JOINT_LIMIT, f"stopped: {problem}") if problem else None

    def find_stale_hold(self, now_ns: int) -> Hold | None:
        for name, joint in self._joints.items():
            if abs(now_ns - joint.stamp_ns) > joint.timeout.timeout_ns:
                message = f"no recent position of {name} on driver.joint_states_topic"
                return Hold(HoldReason.STATE_STALE, message)
        return None
