"""The interface through which the arm controller applies the limits of either action space.

The lead is the distance between the commanded target and the measured pose. A lead ratio is a
distance divided by the maximum lead, which makes meters and radians comparable.
"""

from typing import Protocol

from pes_ros.core.array_types import Array


class TargetLimiter(Protocol):
    """A target pose that starts at rest and follows goals within the limits."""

    @property
    def pose(self) -> Array: ...

    @property
    def fault(self) -> str | None:
        """The reason that the last step violated the limits. Its pose must then not be sent."""

    def advance_target(
        self, goal: Array, measured: Array, dt_s: float, speed_fraction: float | Array = 1.0
    ) -> Array:
        """Move towards `goal` for `dt_s` at `speed_fraction` of full speed, and return the pose."""


class MotionLimits(Protocol):
    """Bounds on the position, speed, acceleration and lead of the target."""

    @property
    def min_lead_time_s(self) -> float:
        """The shortest time in which any part travels its maximum lead at full speed."""

    @property
    def grasp_tolerance(self) -> Array | float:
        """The tolerance of `GripperHold` by pose axis. It is infinite for a non-gripper axis."""

    def create_limiter(self, pose: Array) -> TargetLimiter:
        """Return a limiter whose target is at rest at `pose`."""

    def contains(self, pose: Array) -> bool:
        """Return whether `pose` is within the position limits."""

    def clamp(self, pose: Array, reference: Array | None = None) -> Array:
        """Return the nearest pose within the position limits, widened to include `reference`."""

    def compute_lead_ratio(self, first: Array, second: Array) -> float:
        """Return the distance between two poses, divided by the maximum lead."""

    def compute_part_lead_ratios(self, first: Array, second: Array) -> dict[str, float]:
        """Return the lead ratio of each part that can stall independently, by name."""

    def compute_travel_time(self, first: Array, second: Array) -> float:
        """Return the time in seconds from one pose to the other at full speed."""

    def compute_home_waypoint(self, target: Array, home: Array) -> tuple[Array, float | Array]:
        """Return the next goal from `target` towards `home`, and its speed fraction."""

    def exclude_grippers(self, speed_fraction: float) -> float | Array:
        """Return `speed_fraction` for each pose axis, except that any gripper keeps full speed."""

    def apply_gripper_hold(self, pose: Array, last_target: Array | None) -> Array:
        """Return a measured `pose` with any gripper axes set to their last commanded value."""

    def is_far_outside(self, actions: Array) -> bool:
        """Return whether any of `actions` (n, axes) is implausibly far outside the limits."""

    def describe_excess(self, states: Array) -> str | None:
        """Describe how far `states` (n, ...) exceed the position limits, if by over the lead."""
