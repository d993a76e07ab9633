"""Rotations as quaternions (x, y, z, w), for one rotation (4,) or for a batch (n, 4).

Inputs need not be normalized. The control path uses these functions instead of SciPy's
`Rotation`, which is slow to import and slow for a single rotation. Tests compare the two.
"""

import math
from typing import Any

import numpy as np

from pes_ros.core.array_types import Array

_EPSILON = 1e-150


def compute_angle_between(first: Array, second: Array) -> float:
    """Return the angle in radians between two quaternions (4,)."""
    x, y, z, w = _multiply_components(
        _split_components(first), _conjugate_components(_split_components(second))
    )
    return 2 * math.atan2(math.hypot(x, y, z), abs(w))


def compute_rotvec_between(end: Array, start: Array) -> Array:
    """Return the shortest rotation vector (..., 3) from `start` to `end`, in the base frame."""
    x, y, z, w = _multiply_components(
        _split_components(end), _conjugate_components(_split_components(start))
    )
    sine = (x * x + y * y + z * z) ** 0.5 + _EPSILON
    scale = np.copysign(2 * np.arctan2(sine, abs(w)) / sine, w)
    return np.array([x * scale, y * scale, z * scale]).T


def apply_rotvec(quaternion: Array, rotation_vector: Array) -> Array:
    """Rotate `quaternion` by `rotation_vector` (..., 3), which is in radians in the base frame."""
    x, y, z = _split_components(rotation_vector)
    half_angle = (x * x + y * y + z * z) ** 0.5 / 2 + _EPSILON
    scale = np.sin(half_angle) / half_angle / 2
    rotation = x * scale, y * scale, z * scale, np.cos(half_angle)
    return _normalize_components(_multiply_components(rotation, _split_components(quaternion)))


def compose_quaternions(outer: Array, inner: Array) -> Array:
    """Return the unit quaternion that applies `inner` and then `outer`."""
    product = _multiply_components(_split_components(outer), _split_components(inner))
    return _normalize_components(product)


def invert_quaternion(quaternion: Array) -> Array:
    """Return the unit quaternion of the inverse rotation."""
    return _normalize_components(_conjugate_components(_split_components(quaternion)))


def to_rotation_matrix(quaternion: Array) -> Array:
    """Return the rotation matrix (3, 3), or a batch of them (n, 3, 3)."""
    x, y, z, w = _split_components(quaternion)
    k = 2 / (x * x + y * y + z * z + w * w)
    columns = [
        [1 - k * (y * y + z * z), k * (x * y + z * w), k * (x * z - y * w)],
        [k * (x * y - z * w), 1 - k * (x * x + z * z), k * (y * z + x * w)],
        [k * (x * z + y * w), k * (y * z - x * w), 1 - k * (x * x + y * y)],
    ]
    return np.array(columns).T


def _split_components(values: Array) -> Any:
    """Return a batch's columns, or Python floats for one rotation: they are faster than NumPy's."""
    return values.tolist() if values.ndim == 1 else values.T


def _multiply_components(first: Any, second: Any) -> Any:
    a, b, c, d = first
    x, y, z, w = second
    return (
        d * x + a * w + b * z - c * y,
        d * y - a * z + b * w + c * x,
        d * z + a * y - b * x + c * w,
        d * w - a * x - b * y - c * z,
    )


def _conjugate_components(components: Any) -> Any:
    x, y, z, w = components
    return -x, -y, -z, w


def _normalize_components(components: Any) -> Array:
    x, y, z, w = components
    quaternion: Array = (np.array(components) / (x * x + y * y + z * z + w * w) ** 0.5).T
    return quaternion
