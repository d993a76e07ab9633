"""Homographies between pixel grids. A position is a complex number x + iy."""

import numpy as np

from pes_ros.core.array_types import Array


def transform_positions(homographies: Array, positions: Array) -> Array:
    """Apply `homographies` (..., 3, 3) to complex64 `positions` (..., points)."""
    homogeneous = np.ones((*positions.shape[:-1], 3, positions.shape[-1]), np.float32)
    homogeneous[..., 0, :] = positions.real
    homogeneous[..., 1, :] = positions.imag
    products = homographies.astype(np.float32) @ homogeneous
    transformed = np.empty(products[..., 0, :].shape, np.complex64)
    transformed.real = products[..., 0, :] / products[..., 2, :]
    transformed.imag = products[..., 1, :] / products[..., 2, :]
    return transformed


def transform_edges(homographies: Array, positions: Array, normals: Array) -> tuple[Array, Array]:
    """Apply `homographies` (..., 3, 3) to the positions and unit normals (..., points) of edges."""
    transformed = transform_positions(homographies, positions)
    tangents = transform_positions(homographies, positions + 1j * normals) - transformed
    return transformed, tangents * (-1j / np.maximum(np.abs(tangents), 1e-6))


def fit_similarity(sources: Array, targets: Array, weights: Array) -> tuple[complex, complex]:
    """Return the shift of the weighted centroid, and the complex factor that rotates and scales."""
    source_centroid = weights @ sources / weights.sum()
    target_centroid = weights @ targets / weights.sum()
    weighted = weights * (sources - source_centroid).conj()
    factor = weighted @ (targets - target_centroid) / (weighted @ (sources - source_centroid))
    return complex(target_centroid - source_centroid), complex(factor)


def create_resize_matrix(source_shape: tuple[int, ...], target_shape: tuple[int, ...]) -> Array:
    """Return the homography by which `cv2.resize` maps pixels between two (height, width)."""
    scale_y = target_shape[0] / source_shape[0]
    scale_x = target_shape[1] / source_shape[1]
    return np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]])


def create_translation_matrix(x: float, y: float) -> Array:
    """Return the homography that adds (`x`, `y`) to a position."""
    return np.array([[1.0, 0, x], [0, 1, y], [0, 0, 1]])


def change_coordinates(homography: Array, transform: Array) -> Array:
    """Return `homography` in the coordinates to which `transform` (3, 3) maps its own."""
    return np.asarray(transform @ homography @ np.linalg.inv(transform))
