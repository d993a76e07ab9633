"""Validation of the images, states and actions that a program gives to an `EpisodeWriter`."""

from typing import Any

import numpy as np

from pes_ros.core.actions import SI_UNITS, Robot
from pes_ros.core.array_types import Array, ImageArray
from pes_ros.core.cartesian_space import GRIPPER, POSITION, QUATERNION
from pes_ros.core.size_limits import MAX_FRAME_PIXELS, require_within_limit
from pes_ros.errors import PesError

_MAX_REACH_M = 5.0
_MAX_JOINT_POSITION_RAD = 4 * np.pi
_OPENING_TOLERANCE = 0.01


def validate_image(slot: str, value: Any, expected_shape: tuple[int, ...] | None) -> ImageArray:
    """Return `value` as a contiguous RGB image. `expected_shape` is that of the slot's first."""
    name = f"`images`[{slot!r}]"
    image = np.ascontiguousarray(value)
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise PesError(
            f"{name} must be a uint8 RGB array (height, width, 3), got {image.dtype} with shape "
            f"{image.shape}."
        )
    require_within_limit(f"Pixels in {name}", image.size // 3, MAX_FRAME_PIXELS)
    if expected_shape and image.shape != expected_shape:
        raise PesError(
            f"{name} has shape {image.shape}, and the episode's first had {expected_shape}."
        )
    return image


def validate_depth(slot: str, value: Any, image: ImageArray) -> Array:
    """Return `value` as depths in meters that are aligned with `image`, with 0 for no reading."""
    depth_m = np.asarray(value)
    if depth_m.dtype.kind != "f" or depth_m.shape != image.shape[:2]:
        raise PesError(
            f"`depths`[{slot!r}] must be floating-point meters with shape {image.shape[:2]}, got "
            f"{depth_m.dtype} with shape {depth_m.shape}."
        )
    return np.where(depth_m > 0, depth_m.astype(float), 0)


def validate_vector(parameter: str, value: Any, robot: Robot) -> Array:
    """Return a state or action as a float64 vector (axes,) in the action space of `robot`."""
    space = robot.action_space
    expectation = f"`{parameter}` must be {len(space.axes)} numbers ({', '.join(space.axes)})"
    try:
        vector = np.asarray(value).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise PesError(f"{expectation}, got {value!r}.") from None
    if vector.shape != (len(space.axes),):
        raise PesError(f"{expectation}, got shape {vector.shape}.")
    if not np.isfinite(vector).all():
        raise PesError(f"`{parameter}` must be finite, got {vector.tolist()}.")
    if robot.joints:
        _validate_joint_positions(parameter, vector, robot)
    else:
        _validate_cartesian_vector(parameter, vector, robot)
    return vector


def _validate_joint_positions(parameter: str, positions: Array, robot: Robot) -> None:
    if not robot.action_space.is_valid(positions):
        raise PesError(f"`{parameter}` is too large for joint positions: {positions.tolist()}.")
    for joint, position in zip(robot.joints, positions, strict=True):
        is_si_arm_joint = robot.units == SI_UNITS and joint not in robot.grippers
        if is_si_arm_joint and abs(position) > _MAX_JOINT_POSITION_RAD:
            raise PesError(
                f"`{parameter}` puts {joint} at {position:g}, which is over two turns in radians. "
                "Convert it to radians, or set `units` to 'unstated'."
            )


def _validate_cartesian_vector(parameter: str, vector: Array, robot: Robot) -> None:
    distance_m = np.linalg.norm(vector[POSITION])
    if distance_m > _MAX_REACH_M:
        raise PesError(
            f"`{parameter}` is {distance_m:g} m from {robot.base_frame}, over the limit of "
            f"{_MAX_REACH_M:g} m. Positions must be in meters."
        )
    if not -_OPENING_TOLERANCE <= vector[GRIPPER] <= 1 + _OPENING_TOLERANCE:
        raise PesError(
            f"The gripper opening of `{parameter}` must be in [0, 1], got {vector[GRIPPER]:g}."
        )
    if not robot.action_space.is_valid(vector):
        raise PesError(
            f"The quaternion (x, y, z, w) of `{parameter}` must have unit length, got "
            f"{np.linalg.norm(vector[QUATERNION]):g}."
        )
