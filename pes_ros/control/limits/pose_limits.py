"""Workspace, orientation, speed, acceleration and lead limits on the commanded tool pose."""

import math
from dataclasses import dataclass

import numpy as np

from pes_ros.control.limits.geometry import clamp_norm, clamp_rotation, compute_approach_velocity
from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import POSITION, QUATERNION, is_valid_pose
from pes_ros.core.rotations import apply_rotvec, compute_angle_between, compute_rotvec_between
from pes_ros.errors import PesError
from pes_ros.validation.field_types import PositiveFloat
from pes_ros.validation.parser import validate_fields

_POSITION_FILTER_S = 0.05
_LOOK_AHEAD_S = 0.15
_STATIONARY_RESERVE_LEAD_RATIO = 0.1
_MAX_RESERVE_LEAD_RATIO = 0.5
_HOME_HEIGHT_TOLERANCE_M = 0.001
_EPSILON = 1e-7
_MAX_GOAL_EXCESS_M = 1.0
"""An action that is further than this outside the workspace is invalid."""


@dataclass(frozen=True)
class CartesianLimits:
    """Bounds on the commanded tool pose. They depend on the rig, so none has a default."""

    workspace_min_m: tuple[float, float, float]
    """The lower x, y and z bounds of the tool, in the base frame."""
    workspace_max_m: tuple[float, float, float]
    """The upper x, y and z bounds of the tool, in the base frame."""
    max_speed_m_s: PositiveFloat
    """The target's maximum linear speed."""
    max_acceleration_m_s2: PositiveFloat
    """The target's maximum linear acceleration."""
    max_lead_m: PositiveFloat
    """The maximum distance between the target and the measured position."""
    max_angular_speed_rad_s: PositiveFloat
    """The target's maximum angular speed."""
    max_angular_acceleration_rad_s2: PositiveFloat
    """The target's maximum angular acceleration."""
    max_angular_lead_rad: PositiveFloat
    """The maximum angle between the target and the measured orientation."""
    orientation_xyzw: tuple[float, float, float, float]
    """The tool's nominal orientation, as a unit quaternion."""
    max_rotation_rad: PositiveFloat
    """The maximum angle between the tool's orientation and `orientation_xyzw`."""

    def __post_init__(self) -> None:
        validate_fields(self)
        if not np.less(self.workspace_min_m, self.workspace_max_m).all():
            raise PesError(
                f"workspace_min_m {self.workspace_min_m} must be below workspace_max_m "
                f"{self.workspace_max_m} on every axis."
            )
        if not is_valid_pose(np.array([0, 0, 0, *self.orientation_xyzw])):
            raise PesError(f"orientation_xyzw must have length 1, got {self.orientation_xyzw}.")

    @property
    def min_lead_time_s(self) -> float:
        return min(
            self.max_lead_m / self.max_speed_m_s,
            self.max_angular_lead_rad / self.max_angular_speed_rad_s,
        )

    @property
    def grasp_tolerance(self) -> float:
        return math.inf

    def create_limiter(self, pose: Array) -> "CartesianLimiter":
        return CartesianLimiter(self, pose)

    def contains(self, pose: Array) -> bool:
        angle_rad = compute_angle_between(pose[QUATERNION], np.array(self.orientation_xyzw))
        return self._compute_excess_m(pose[None]) <= 0 and angle_rad <= self.max_rotation_rad

    def clamp(self, pose: Array, reference: Array | None = None) -> Array:
        lower = np.array(self.workspace_min_m)
        upper = np.array(self.workspace_max_m)
        nominal = np.array(self.orientation_xyzw)
        max_rotation_rad = self.max_rotation_rad
        if reference is not None:
            lower = np.minimum(lower, reference[POSITION])
            upper = np.maximum(upper, reference[POSITION])
            reference_angle_rad = compute_angle_between(reference[QUATERNION], nominal)
            max_rotation_rad = max(max_rotation_rad, reference_angle_rad)
        quaternion = clamp_rotation(pose[QUATERNION], nominal, max_rotation_rad)
        return np.concatenate([pose[POSITION].clip(lower, upper), quaternion])

    def compute_lead_ratio(self, first: Array, second: Array) -> float:
        """Return the larger of the linear and the angular lead ratio between two poses (7,)."""
        distance_m = math.dist(first[POSITION].tolist(), second[POSITION].tolist())
        angle_rad = compute_angle_between(first[QUATERNION], second[QUATERNION])
        return max(distance_m / self.max_lead_m, angle_rad / self.max_angular_lead_rad)

    def compute_part_lead_ratios(self, first: Array, second: Array) -> dict[str, float]:
        return {"the tool": self.compute_lead_ratio(first, second)}

    def compute_travel_time(self, first: Array, second: Array) -> float:
        distance_m = math.dist(first[POSITION], second[POSITION])
        angle_rad = compute_angle_between(first[QUATERNION], second[QUATERNION])
        return max(distance_m / self.max_speed_m_s, angle_rad / self.max_angular_speed_rad_s)

    def compute_home_waypoint(self, target: Array, home: Array) -> tuple[Array, float]:
        """Rise to the height of `home`, then move straight to it. Both stay within the limits."""
        if target[2] < home[2] - _HOME_HEIGHT_TOLERANCE_M:
            return np.concatenate([target[:2], home[2:3], target[3:]]), 1.0
        return home, 1.0

    def exclude_grippers(self, speed_fraction: float) -> float:
        return speed_fraction

    def apply_gripper_hold(self, pose: Array, last_target: Array | None) -> Array:
        """Return `pose` unchanged, because a tool pose has no gripper axis."""
        return pose

    def is_far_outside(self, actions: Array) -> bool:
        return self._compute_excess_m(actions) > _MAX_GOAL_EXCESS_M

    def describe_excess(self, states: Array) -> str | None:
        excess_m = self._compute_excess_m(states)
        if excess_m > self.max_lead_m:
            return f"{excess_m:.2f} m outside this rig's workspace"
        return None

    def _compute_excess_m(self, rows: Array) -> float:
        axes = zip(rows.T.tolist(), self.workspace_min_m, self.workspace_max_m, strict=False)
        return float(
            max(max(lower - min(values), max(values) - upper) for values, lower, upper in axes)
        )


class CartesianLimiter:
    """A target that starts at rest at `pose` (7,) and follows goals within the limits.

    The workspace and the maximum lead take precedence over the acceleration limit: the target
    stops at the boundary, and stays near an arm that an external force moves. If staying near
    would violate a position or speed limit, `fault` describes that.
    """

    def __init__(self, limits: CartesianLimits, pose: Array) -> None:
        self._limits = limits
        self._workspace_min = np.array(limits.workspace_min_m)
        self._workspace_max = np.array(limits.workspace_max_m)
        self._nominal_quaternion = np.array(limits.orientation_xyzw)
        self._position = pose[POSITION]
        self._quaternion = pose[QUATERNION]
        self._filtered_position: Array | None = None
        """The low-pass filtered measured position, which lags by about `_POSITION_FILTER_S`."""
        self._velocity = np.zeros(3)
        self._angular_velocity = np.zeros(3)
        self.fault: str | None = None

    @property
    def pose(self) -> Array:
        return np.concatenate([self._position, self._quaternion])

    def advance_target(
        self, goal: Array, measured: Array, dt_s: float, speed_fraction: float | Array = 1.0
    ) -> Array:
        """Move towards `goal` for `dt_s` at `speed_fraction` of full speed, and return the pose."""
        if dt_s > 0:
            self.fault = None
            fraction = float(speed_fraction)
            self._advance_position(goal[POSITION], measured[POSITION], dt_s, fraction)
            self._advance_orientation(goal[QUATERNION], measured[QUATERNION], dt_s, fraction)
        return self.pose

    def _advance_position(
        self, goal: Array, measured: Array, dt_s: float, speed_fraction: float
    ) -> None:
        limits = self._limits
        start = self._position
        offset = goal.clip(self._workspace_min, self._workspace_max) - measured
        reserve_m = self._update_lead_reserve(offset, measured, dt_s)
        goal = measured + clamp_norm(offset, limits.max_lead_m - reserve_m)
        velocity = compute_approach_velocity(
            error=goal - start,
            velocity=self._velocity,
            dt_s=dt_s,
            max_speed=speed_fraction * limits.max_speed_m_s,
            max_acceleration=limits.max_acceleration_m_s2,
        )
        # A target that starts outside the workspace may only return, within the speed limit.
        lower = np.minimum(self._workspace_min, start)
        upper = np.maximum(self._workspace_max, start)
        position = (start + velocity * dt_s).clip(lower, upper)
        self._position = _clamp_to_lead(position, measured, limits.max_lead_m, lower, upper)
        step_m = math.dist(self._position.tolist(), start.tolist())
        if self._position is not position and (
            step_m > limits.max_speed_m_s * dt_s + _EPSILON
            or math.dist(self._position.clip(lower, upper), self._position) > _EPSILON
        ):
            self._position = position
            self.fault = (
                f"the tool is {math.dist(position, measured):.3f} m from its target, over "
                f"max_lead_m of {limits.max_lead_m:g}"
            )
        self._velocity = clamp_norm((self._position - start) / dt_s, limits.max_speed_m_s)

    def _update_lead_reserve(self, offset: Array, measured: Array, dt_s: float) -> float:
        """Return the lead in meters that stays unused unless the arm is moving along `offset`.

        An arm at a joint limit or at the end of its reach drifts away from its target. Without a
        reserve, each new pose would pull the target back, past the speed and acceleration limits.
        """
        filtered = measured if self._filtered_position is None else self._filtered_position
        filter_gain = min(1.0, dt_s / _POSITION_FILTER_S)
        self._filtered_position = filtered + (measured - filtered) * filter_gain
        max_lead_m = self._limits.max_lead_m
        lead_m = math.dist(self._position.tolist(), measured.tolist())
        if lead_m < (1 - _MAX_RESERVE_LEAD_RATIO) * max_lead_m:
            return 0.0
        progress_m = float(offset @ (measured - filtered)) / (math.hypot(*offset.tolist()) or 1)
        approach_speed_m_s = progress_m / _POSITION_FILTER_S
        reserve_m = _STATIONARY_RESERVE_LEAD_RATIO * max_lead_m - approach_speed_m_s * _LOOK_AHEAD_S
        return min(max(0.0, reserve_m), _MAX_RESERVE_LEAD_RATIO * max_lead_m)

    def _advance_orientation(
        self, goal: Array, measured: Array, dt_s: float, speed_fraction: float
    ) -> None:
        limits = self._limits
        start = self._quaternion
        nominal = self._nominal_quaternion
        goal = clamp_rotation(goal, nominal, limits.max_rotation_rad)
        self._angular_velocity = compute_approach_velocity(
            error=compute_rotvec_between(goal, start),
            velocity=self._angular_velocity,
            dt_s=dt_s,
            max_speed=speed_fraction * limits.max_angular_speed_rad_s,
            max_acceleration=limits.max_angular_acceleration_rad_s2,
        )
        max_rotation_rad = max(limits.max_rotation_rad, compute_angle_between(start, nominal))
        unclamped = apply_rotvec(start, self._angular_velocity * dt_s)
        clamped = clamp_rotation(unclamped, nominal, max_rotation_rad)
        self._quaternion = clamp_rotation(clamped, measured, limits.max_angular_lead_rad)
        max_step_rad = limits.max_angular_speed_rad_s * dt_s
        if self._quaternion is not clamped and (
            compute_angle_between(self._quaternion, start) > max_step_rad + _EPSILON
            or compute_angle_between(self._quaternion, nominal) > max_rotation_rad + _EPSILON
        ):
            self._quaternion = clamped
            self.fault = (
                f"the tool is {compute_angle_between(clamped, measured):.2f} rad from its target, "
                f"over max_angular_lead_rad of {limits.max_angular_lead_rad:g}"
            )
        if self._quaternion is not unclamped:
            angular_velocity = compute_rotvec_between(self._quaternion, start) / dt_s
            self._angular_velocity = clamp_norm(angular_velocity, limits.max_angular_speed_rad_s)


def _clamp_to_lead(
    position: Array, measured: Array, max_lead_m: float, lower: Array, upper: Array
) -> Array:
    """Return the point nearest to `position` within `max_lead_m` of `measured`.

    The point lies between `lower` and `upper` if any such point does. A position that is already
    within the lead is returned as the same object.
    """
    offset = position - measured
    clamped_offset = clamp_norm(offset, max_lead_m)
    if clamped_offset is offset:
        return position
    nearest: Array = measured + clamped_offset
    if (nearest.clip(lower, upper) == nearest).all():
        return nearest
    # Bisect for the largest fraction of the offset whose projection onto the box is within lead.
    fraction = 0.0
    for step in 0.5 ** np.arange(1, 30):
        candidate = (measured + (fraction + step) * offset).clip(lower, upper)
        if math.dist(candidate, measured) <= max_lead_m:
            fraction += step
    projected = (measured + fraction * offset).clip(lower, upper)
    return np.add(measured, clamp_norm(projected - measured, max_lead_m))
