"""Position, speed, acceleration and tracking-error limits on each commanded joint."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pes_ros.control.arm.gripper_hold import GRASP_TOLERANCE_FRACTION
from pes_ros.core.actions import Robot
from pes_ros.core.array_types import Array
from pes_ros.errors import PesError, require_known
from pes_ros.validation.field_types import PositiveFloat
from pes_ros.validation.parser import validate_fields

_GOAL_LEAD_FRACTION = 0.9
"""The fraction of `max_tracking_error` that a goal may use. The rest absorbs sensor noise."""
_MAX_GOAL_EXCESS = 1.0
"""An action that is further than this outside the position limits, in rad or m, is invalid."""
_EPSILON = 1e-9


@dataclass(frozen=True, kw_only=True)
class JointLimit:
    """One joint's limits, in radians, or meters for a prismatic joint. None has a default."""

    min_position: float | None = None
    """The lowest position that may be commanded."""
    max_position: float | None = None
    """The highest position that may be commanded. `arm.urdf` can supply both positions."""
    max_speed: PositiveFloat
    """The target's maximum speed, in radians or meters per second."""
    max_acceleration: PositiveFloat
    """The target's maximum acceleration, in radians or meters per second squared."""
    max_tracking_error: PositiveFloat
    """The maximum distance between the commanded and the measured position."""

    def __post_init__(self) -> None:
        validate_fields(self)
        lower, upper = self.get_range()
        if lower >= upper:
            raise PesError(f"min_position must be below max_position, got {lower} and {upper}.")

    def get_range(self) -> tuple[float, float]:
        """Return both position limits, or raise `PesError` if one is missing."""
        if self.min_position is None or self.max_position is None:
            raise PesError(
                "min_position and max_position must be given, or read from arm.urdf; there is no "
                "default."
            )
        return self.min_position, self.max_position


class JointSpaceLimits:
    """The `MotionLimits` of a joint-space robot, as vectors in the order of its joints.

    A gripper that holds an object never reaches its target. Its tracking error is therefore
    bounded, which bounds its force, but is neither a stall nor a fault.
    """

    def __init__(self, robot: Robot, limits: Mapping[str, JointLimit]) -> None:
        for name in limits:
            require_known("joint in arm.joint_limits:", name, robot.joints)
        missing = [name for name in robot.joints if name not in limits]
        if missing:
            raise PesError(
                f"arm.joint_limits must be given for {', '.join(missing)}; there is no default."
            )
        ordered = [limits[name] for name in robot.joints]
        self.names = robot.joints
        self.is_arm_joint = np.array([name not in robot.grippers for name in robot.joints])
        self.min_position, self.max_position = np.array([limit.get_range() for limit in ordered]).T
        self.max_speed = np.array([limit.max_speed for limit in ordered])
        self.max_acceleration = np.array([limit.max_acceleration for limit in ordered])
        self.max_lead = np.array([limit.max_tracking_error for limit in ordered])
        self.min_lead_time_s = float((self.max_lead / self.max_speed)[self.is_arm_joint].min())
        tolerance = GRASP_TOLERANCE_FRACTION * (self.max_position - self.min_position)
        self.grasp_tolerance = np.where(self.is_arm_joint, np.inf, tolerance)

    def create_limiter(self, pose: Array) -> "JointLimiter":
        return JointLimiter(self, pose)

    def contains(self, pose: Array) -> bool:
        return not (self._compute_excess(pose[None]) > 0).any()

    def clamp(self, pose: Array, reference: Array | None = None) -> Array:
        if reference is None:
            return pose.clip(self.min_position, self.max_position)
        lower = np.minimum(self.min_position, reference)
        upper = np.maximum(self.max_position, reference)
        return pose.clip(lower, upper)

    def compute_lead_ratio(self, first: Array, second: Array) -> float:
        return max(self.compute_part_lead_ratios(first, second).values())

    def compute_part_lead_ratios(self, first: Array, second: Array) -> dict[str, float]:
        lead_ratios = (np.abs(first - second) / self.max_lead).tolist()
        joints = zip(self.names, lead_ratios, self.is_arm_joint.tolist(), strict=True)
        return {name: lead for name, lead, is_arm_joint in joints if is_arm_joint}

    def compute_travel_time(self, first: Array, second: Array) -> float:
        return float((np.abs(first - second) / self.max_speed)[self.is_arm_joint].max())

    def compute_home_waypoint(self, target: Array, home: Array) -> tuple[Array, Array]:
        """Move along a straight line in joint space, with the grippers unchanged."""
        goal = np.where(self.is_arm_joint, home, target)
        travel_times = np.abs(goal - target) / self.max_speed
        return goal, travel_times / (travel_times.max() + _EPSILON)

    def exclude_grippers(self, speed_fraction: float) -> Array:
        return np.where(self.is_arm_joint, speed_fraction, 1.0)

    def apply_gripper_hold(self, pose: Array, last_target: Array | None) -> Array:
        if last_target is None:
            return pose
        held = last_target.clip(pose - self.max_lead, pose + self.max_lead)
        return np.where(self.is_arm_joint, pose, held)

    def is_far_outside(self, actions: Array) -> bool:
        return bool((self._compute_excess(actions) > _MAX_GOAL_EXCESS).any())

    def describe_excess(self, states: Array) -> str | None:
        excess = self._compute_excess(states)
        index = int((excess / self.max_lead).argmax())
        if excess[index] <= self.max_lead[index]:
            return None
        return f"{excess[index]:.2f} outside the position limits of {self.names[index]}"

    def _compute_excess(self, rows: Array) -> Array:
        positions = rows[:, : len(self.names)]
        excess = np.maximum(self.min_position - positions, positions - self.max_position)
        return np.asarray(excess.max(0))


class JointLimiter:
    """Joint targets that start at rest at `pose` and follow goals within the limits.

    A joint that moves away from its target pulls the target along. If that would take the target
    past its position or speed limit, `fault` names the joint.
    """

    def __init__(self, limits: JointSpaceLimits, pose: Array) -> None:
        self._limits = limits
        self._velocity = np.zeros(len(pose))
        self.pose = pose
        self.fault: str | None = None

    def advance_target(
        self, goal: Array, measured: Array, dt_s: float, speed_fraction: float | Array = 1.0
    ) -> Array:
        if dt_s <= 0:
            return self.pose
        limits = self._limits
        start = self.pose
        max_goal_lead = _GOAL_LEAD_FRACTION * limits.max_lead
        goal = goal.clip(limits.min_position, limits.max_position)
        goal = goal.clip(measured - max_goal_lead, measured + max_goal_lead)
        velocity = self._compute_velocity(goal - start, dt_s, speed_fraction)
        # A target that starts outside the position limits may only move back towards them.
        lower = np.maximum(np.minimum(limits.min_position, start), start - limits.max_speed * dt_s)
        upper = np.minimum(np.maximum(limits.max_position, start), start + limits.max_speed * dt_s)
        position = (start + velocity * dt_s).clip(lower, upper)
        within_lead = position.clip(measured - limits.max_lead, measured + limits.max_lead)
        self.pose = within_lead.clip(lower, upper)
        self._velocity = (self.pose - start) / dt_s
        exceeds_lead = np.abs(self.pose - within_lead) > _EPSILON
        violations = np.flatnonzero(exceeds_lead & limits.is_arm_joint)
        self.fault = self._describe_violation(violations[0], measured) if len(violations) else None
        return self.pose

    def _compute_velocity(self, error: Array, dt_s: float, speed_fraction: float | Array) -> Array:
        """Return the next velocity that reduces `error` and can still brake in time."""
        max_change = self._limits.max_acceleration * dt_s
        single_step_speed = np.abs(error) / dt_s
        # The exact speed whose steps, each slower by `max_change`, add up to the error.
        braking_steps = np.floor((np.sqrt(1 + 8 * single_step_speed / max_change) - 1) / 2)
        braking_speed = single_step_speed / (braking_steps + 1) + max_change * braking_steps / 2
        speed = np.minimum(braking_speed, speed_fraction * self._limits.max_speed)
        change = np.copysign(speed, error) - self._velocity
        return np.asarray(self._velocity + change.clip(-max_change, max_change))

    def _describe_violation(self, index: int, measured: Array) -> str:
        return (
            f"the joint {self._limits.names[index]} is "
            f"{abs(self.pose[index] - measured[index]):.3f} from its target, over its "
            f"max_tracking_error of {self._limits.max_lead[index]:g}"
        )
