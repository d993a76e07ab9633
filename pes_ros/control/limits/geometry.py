"""Bounded vectors, rotations and velocities, for the limiters and the twist back end."""

import math

from pes_ros.core.array_types import Array
from pes_ros.core.rotations import apply_rotvec, compute_angle_between, compute_rotvec_between


def compute_approach_velocity(
    error: Array,
    velocity: Array,
    dt_s: float,
    max_speed: float,
    max_acceleration: float,
    time_constant_s: float = 0.0,
) -> Array:
    """Return the next velocity (3,) that reduces `error` (3,) and can still brake in time.

    The speed is at most that which would remove the error in `time_constant_s`.
    """
    max_change = max_acceleration * dt_s
    distance = math.hypot(*error.tolist())
    braking_speed = math.sqrt(max_change**2 / 4 + 2 * max_acceleration * distance) - max_change / 2
    desired = clamp_norm(error / max(dt_s, time_constant_s), min(max_speed, braking_speed))
    result: Array = velocity + clamp_norm(desired - velocity, max_change)
    return result


def clamp_norm(vector: Array, max_norm: float) -> Array:
    """Scale `vector` down to `max_norm`. A shorter vector is returned as the same object."""
    norm = math.hypot(*vector.tolist())
    return vector if norm <= max_norm else vector * (max_norm / norm)


def clamp_rotation(quaternion: Array, center: Array, max_angle_rad: float) -> Array:
    """Return the orientation (4,) nearest to `quaternion` within `max_angle_rad` of `center`.

    A quaternion that is already within that angle is returned as the same object.
    """
    if compute_angle_between(quaternion, center) <= max_angle_rad:
        return quaternion
    rotation_vector = compute_rotvec_between(quaternion, center)
    return apply_rotvec(center, clamp_norm(rotation_vector, max_angle_rad))
