"""The inputs of the harm model's two perceptrons: one for each cell, and one for the frame."""

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.runtime.monitor.cell_features import (
    CELL_COUNT,
    COLOR,
    EDGES,
    GRID_SIZE,
    RELATIVE,
    SceneReference,
    extract_cell_features,
)
from pes_ros.runtime.monitor.perceptron import Perceptron

_MIN_STD = 0.05
_Z_SCORE_RANGE = 4.0
_CONTEXT_FEATURES = [3, 6, 8]
"""The features whose normal mean and deviation tell what kind of cell it is."""
_DAMAGE_QUANTILE_INDICES = (CELL_COUNT * np.array([0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99])).astype(
    int
)


def _create_pooling_matrix(regions_per_side: int) -> Array:
    """Return the weights (cells, regions) that average over overlapping Gaussian regions."""
    positions = (np.arange(GRID_SIZE) + 0.5) * regions_per_side / GRID_SIZE - 0.5
    weights = np.exp(-2 * (positions[:, None] - np.arange(regions_per_side)) ** 2)
    weights /= weights.sum(0)
    return np.kron(weights, weights).astype(np.float32)


_MEAN_POOLING = np.full(CELL_COUNT, 1 / CELL_COUNT, np.float32)
_COARSE_POOLING = _create_pooling_matrix(3)
_FINE_POOLING = _create_pooling_matrix(6)


def compute_z_scores(cells: Array, reference: SceneReference) -> Array:
    """Return the z-scores (features, cells) that do not depend on lighting, squashed to ±1."""
    differences = cells[RELATIVE] - reference.mean[RELATIVE]
    return np.asarray(
        np.tanh(differences / (_Z_SCORE_RANGE * (reference.std[RELATIVE] + _MIN_STD)))
    )


def compute_cell_inputs(cells: Array, z_scores: Array, reference: SceneReference) -> Array:
    """Return (cells, inputs): each cell's features and z-scores, its neighbors' and its normal."""
    planes = np.concatenate([cells[RELATIVE], np.abs(z_scores)])
    grid = np.ascontiguousarray(planes.T).reshape(GRID_SIZE, GRID_SIZE, -1)
    neighborhoods = cv2.blur(grid, (3, 3)).reshape(CELL_COUNT, -1).T
    context = reference.mean[_CONTEXT_FEATURES], np.log(reference.std[_CONTEXT_FEATURES] + _MIN_STD)
    return np.concatenate([cells, z_scores, neighborhoods, *context]).T


def compute_damage(cells: Array, clean_cells: Array) -> Array:
    """Return (cells, 3): the change of each cell's luminance, color and edges, from 0 to 1."""
    changes = np.abs(cells - clean_cells)
    colors = changes[RELATIVE][COLOR]
    return np.asarray(
        np.tanh(np.column_stack([2 * colors[0], colors[1:].sum(0), changes[EDGES].sum(0)]))
    )


def summarize_frame(cells: Array, reference: SceneReference, damage_model: Perceptron) -> Array:
    """Return a vector of where and how much a frame is damaged, and of its global statistics.

    `damage_model` estimates `compute_damage` from `compute_cell_inputs`. The summary thus says
    little about the damage's appearance, which lets it generalize to new kinds.
    """
    z_scores = compute_z_scores(cells, reference)
    inputs = compute_cell_inputs(cells, z_scores, reference)
    damage = np.ascontiguousarray(damage_model(inputs).T).clip(0, 1)
    energy = (damage * damage).sum(0)
    planes = np.concatenate([cells, z_scores * z_scores, damage])
    means = planes @ _MEAN_POOLING
    parts = (
        means,
        np.sqrt(np.abs((planes * planes) @ _MEAN_POOLING - means * means)),
        cells.max(1),
        cells.min(1),
        damage.max(1),
        np.sqrt(np.sort(energy)[_DAMAGE_QUANTILE_INDICES]),
        np.sqrt(energy @ _FINE_POOLING),
        (np.concatenate([damage, z_scores]) @ _COARSE_POOLING).ravel(),
    )
    return np.concatenate(parts)


def summarize_images(
    images: ImageArray, reference: SceneReference, damage_model: Perceptron
) -> Array:
    """Return the `summarize_frame` of each of the uint8 `images`, in rows."""
    all_cells = (extract_cell_features(image, reference.template) for image in images)
    return np.array([summarize_frame(cells, reference, damage_model) for cells in all_cells])
