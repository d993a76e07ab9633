"""Conversion of other tools' values to poses in the base frame, and plausibility checks.

A pose is a position in meters and a quaternion (x, y, z, w).
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Final, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from pes_ros.core.actions import SECOND_NS
from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import CARTESIAN, POSITION, QUATERNION
from pes_ros.errors import PesError

IDENTITY_POSE = np.array([0.0, 0, 0, 0, 0, 0, 1])
ROTATION_VECTOR: Final = "rotation_vector"
QUATERNION_XYZW: Final = "quaternion_xyzw"
_MAX_NORM_ERROR = 0.02
_MAX_ORTHOGONALITY_ERROR = 0.05
_MIN_REACH_M = 0.01
_MAX_REACH_M = 5.0
_MAX_MEDIAN_LEAD_M = 0.25
_MAX_MEDIAN_LEAD_RAD = 1.2
_MIN_JUMP_M = 0.02
_MIN_JUMP_SPEED_M_S = 3.0
_MAX_REVERSAL_COUNT = 4


class RotationForm(NamedTuple):
    """A representation of rotations. One with three values holds angles in radians."""

    value_count: int
    to_rotations: Callable[[Array], Rotation]
    """Converts values (n, value_count)."""


def _parse_quaternions(values: Array, xyzw_indices: list[int]) -> Rotation:
    norms = np.linalg.norm(values, axis=1)
    norm_errors = np.abs(norms - 1)
    if (norm_errors > _MAX_NORM_ERROR).any():
        raise PesError(
            f"expected unit quaternions, got one of length {norms[norm_errors.argmax()]:.3g}."
        )
    return Rotation.from_quat(values[:, xyzw_indices])


def _parse_matrices(values: Array) -> Rotation:
    matrices = values.reshape(-1, 3, 3)
    errors = matrices @ matrices.transpose(0, 2, 1) - np.eye(3)
    if np.abs(errors).max() > _MAX_ORTHOGONALITY_ERROR or (np.linalg.det(matrices) < 0).any():
        raise PesError(
            "expected rotation matrices, got axes that are not orthonormal and right-handed."
        )
    return Rotation.from_matrix(matrices)


def _parse_two_rows(values: Array) -> Rotation:
    return _parse_matrices(np.hstack([values, np.cross(values[:, :3], values[:, 3:])]))


_EULER_SEQUENCES = [
    "".join(axes) for axes in product("xyz", repeat=3) if axes[0] != axes[1] != axes[2]
]
ROTATION_FORMS = {
    QUATERNION_XYZW: RotationForm(4, partial(_parse_quaternions, xyzw_indices=[0, 1, 2, 3])),
    "quaternion_wxyz": RotationForm(4, partial(_parse_quaternions, xyzw_indices=[1, 2, 3, 0])),
    ROTATION_VECTOR: RotationForm(3, Rotation.from_rotvec),
    "matrix": RotationForm(9, _parse_matrices),
    "two_rows": RotationForm(6, _parse_two_rows),
    "two_columns": RotationForm(6, lambda values: _parse_two_rows(values).inv()),
    **{
        f"fixed_{axes}": RotationForm(3, partial(Rotation.from_euler, axes))
        for axes in _EULER_SEQUENCES
    },
    **{
        f"moving_{axes}": RotationForm(3, partial(Rotation.from_euler, axes.upper()))
        for axes in _EULER_SEQUENCES
    },
}


def get_rotations(poses: Array) -> Rotation:
    """Return the orientations of `poses` (..., 7)."""
    return Rotation.from_quat(poses[..., QUATERNION])


def transform_poses(frame_pose: Array, positions: Array, rotations: Rotation) -> Array:
    """Return poses (n, 7) in the base frame, for `positions` (n, 3) and `rotations` in another.

    `frame_pose` is the pose of that other frame in the base frame, (7,) or (n, 7).
    """
    frame_rotation = get_rotations(frame_pose)
    base_positions = frame_pose[..., POSITION] + frame_rotation.apply(positions)
    return np.hstack([base_positions, (frame_rotation * rotations).as_quat()])


def invert_poses(poses: Array) -> Array:
    """Return the inverse transforms of `poses`, (7,) or (n, 7)."""
    rotations = get_rotations(poses).inv()
    return np.hstack([-rotations.apply(poses[..., POSITION]), rotations.as_quat()])


def apply_deltas(
    poses: Array, frame_pose: Array, translations: Array, rotations: Rotation
) -> Array:
    """Return `poses` (n, 7) after `translations` (n, 3) and `rotations` about the tool point.

    Both are expressed in the axes of the frame whose pose is `frame_pose`, (7,) or (n, 7).
    """
    frame_rotation = get_rotations(frame_pose)
    positions = poses[:, POSITION] + frame_rotation.apply(translations)
    orientations = frame_rotation * rotations * frame_rotation.inv() * get_rotations(poses)
    return np.hstack([positions, orientations.as_quat()])


def forward_fill(values: Array, is_valid: Array, initial_value: Array) -> Array:
    """Replace each invalid row of `values` by the last valid one, or else by `initial_value`."""
    last_valid_indices = np.maximum.accumulate(np.where(is_valid, np.arange(len(is_valid)), -1))
    has_valid_row = (last_valid_indices >= 0).reshape(-1, *[1] * (values.ndim - 1))
    return np.where(has_valid_row, values[last_valid_indices], initial_value)


def require_finite(values: Array, name: str) -> None:
    """Reject `values` (n, ...) with a NaN or an infinity, naming the first such row."""
    is_finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    if not is_finite.all():
        raise PesError(f"{name} is not a finite number in row {is_finite.argmin()}.")


def require_single_trajectory(topic: str, stamps_ns: Array, poses: Array) -> None:
    """Reject `poses` (n, 7) that alternate between two positions faster than an arm can move."""
    displacements = np.diff(poses[:, POSITION], axis=0)
    intervals_s = np.abs(np.diff(stamps_ns)) / SECOND_NS
    distances_m = np.linalg.norm(displacements, axis=1)
    is_jump = distances_m > _MIN_JUMP_M
    is_fast = distances_m > _MIN_JUMP_SPEED_M_S * intervals_s
    is_opposed = (displacements[:-1] * displacements[1:]).sum(axis=1) < 0
    is_reversal = is_jump[:-1] & is_jump[1:] & is_opposed
    reversal_count = (is_reversal & (is_fast[:-1] | is_fast[1:])).sum()
    if reversal_count > _MAX_REVERSAL_COUNT:
        raise PesError(
            f"the poses on {topic} jump back and forth {reversal_count} times. Two nodes "
            "published on that topic, or the recorder's clock was set back."
        )


def require_plausible_actions(states: Array, actions: Array) -> None:
    """Reject Cartesian `actions` (n, 8) that an arm at `states` (n, 7+) cannot have tracked."""
    reach_m = np.linalg.norm(states[:, POSITION], axis=1).max()
    if not _MIN_REACH_M < reach_m < _MAX_REACH_M:
        raise PesError(
            f"after conversion, the tool is at most {reach_m:.3g} m from the robot's base; "
            f"expected {_MIN_REACH_M:g} to {_MAX_REACH_M:g} m. Check the state's unit and frame."
        )
    leads = CARTESIAN.to_relative(actions[:, None], states)[:, 0]
    lead_m, lead_rad = np.median(np.linalg.norm(leads[:, :6].reshape(-1, 2, 3), axis=2), axis=0)
    if lead_m > _MAX_MEDIAN_LEAD_M or lead_rad > _MAX_MEDIAN_LEAD_RAD:
        raise PesError(
            f"after conversion, the median action is {lead_m:.3g} m and "
            f"{np.degrees(lead_rad):.0f} degrees from the measured pose. Check the action's kind, "
            "frame, units and form."
        )
