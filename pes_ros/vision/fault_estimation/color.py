"""The color matrix of a fault, by robust regression of faulty images on clean references."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.vision.fault_estimation.filters import compute_edge_agreement, smooth_image, to_gray
from pes_ros.vision.fault_estimation.matching import SATURATED_LEVEL, estimate_local_gains

_ITERATION_COUNT = 6
_ERROR_SCALE = 12.0
_FLAT_WEIGHT = 0.02
"""The weight of a pixel that is near no shared edge, and may thus show a cover or an object."""
_COLOR_BIN_WIDTH = 24
_MIN_BIN_COUNT = 15
_RIDGE = 3.0**2
_MIXING_ERROR_RATIOS = 0.55, 0.8
"""From the second to the first fraction of the error of gains alone, mixing becomes certain."""
_DISPLACEMENT_DISCOUNT = 0.8
_MIXING_PRIOR_STD = 0.4


@dataclass(frozen=True)
class ColorEstimate:
    """A distribution of color matrices: gains alone, or a Gaussian that mixes the channels."""

    gains: Array
    """(3, 3), diagonal."""
    mixing: Array
    """(3, 3)"""
    deviation: Array
    """(3, 3): a square root of the covariance of a row of `mixing`, wide for an unseen hue."""
    mixing_probability: float

    @property
    def matrix(self) -> Array:
        """The most likely matrix."""
        return self.mixing if self.mixing_probability > 0.5 else self.gains

    def sample_matrix(self, rng: np.random.Generator) -> Array:
        """Return a matrix (3, 3)."""
        if rng.random() >= self.mixing_probability:
            return self.gains
        return np.asarray(self.mixing + rng.standard_normal((3, 3)) @ self.deviation)


def estimate_color(
    images: Sequence[Array], references: Sequence[Array], displacement_probability: float
) -> ColorEstimate:
    """Compare each faulty RGB image with the clean reference of its scene.

    In a displaced image, objects are often matched wrongly, so other hues are weaker evidence.
    """
    samples = [_extract_samples(*pair) for pair in zip(images, references, strict=True)]
    inputs, targets, weights = map(np.concatenate, zip(*samples, strict=True))
    # Each color counts about equally, because the small objects have most of the hues.
    bins = (inputs // _COLOR_BIN_WIDTH) @ (1, 16, 256)
    bin_indices = np.unique(bins, return_inverse=True)[1]
    bin_weights = np.bincount(bin_indices, weights.max(1))[bin_indices, None]
    weights = weights / np.sqrt(bin_weights + _MIN_BIN_COUNT)
    weights /= weights.max(1).sum() + 1e-9

    gains, gain_error = _fit_matrix(inputs, targets, weights, np.eye(3), is_diagonal=True)
    matrix, error = _fit_matrix(inputs, targets, weights, gains, is_diagonal=False)
    probability = np.interp(error / gain_error, _MIXING_ERROR_RATIOS, (1, 0))
    probability *= 1 - _DISPLACEMENT_DISCOUNT * displacement_probability
    variances, directions = np.linalg.eigh((weights.max(1) * inputs.T) @ inputs)
    stds = _MIXING_PRIOR_STD * np.sqrt(_RIDGE / (variances + _RIDGE))
    # A deviation changes no gray.
    deviation = (directions * stds).T @ (np.eye(3) - 1 / 3)
    return ColorEstimate(gains, matrix, deviation, float(probability))


def _extract_samples(image: Array, reference: Array) -> tuple[Array, Array, Array]:
    """Return clean colors, faulty colors without their local gain, and weights, each (n, 3)."""
    weights = compute_edge_agreement(image, reference) + _FLAT_WEIGHT
    gains = to_gray(estimate_local_gains(image, reference))
    targets = smooth_image(image, 1) * (np.median(gains) / gains)[..., None]
    is_valid = smooth_image(image >= SATURATED_LEVEL, 1) < 0.2
    arrays = smooth_image(reference, 1), targets, weights[..., None] * is_valid
    inputs, targets, weights = (array.reshape(-1, 3) for array in arrays)
    return inputs, targets, weights


def _fit_matrix(
    inputs: Array, targets: Array, weights: Array, prior: Array, is_diagonal: bool
) -> tuple[Array, float]:
    """Return the matrix under a Cauchy loss, and the mean loss of the errors in hue."""
    matrix = prior.copy()
    robust_weights = weights
    for _ in range(_ITERATION_COUNT):
        for channel in range(3):
            columns = [channel] if is_diagonal else [0, 1, 2]
            weighted = robust_weights[:, channel] * inputs[:, columns].T
            matrix[channel, columns] = np.linalg.solve(
                weighted @ inputs[:, columns] + _RIDGE * np.eye(len(columns)),
                weighted @ targets[:, channel] + _RIDGE * prior[channel, columns],
            )
        errors = ((inputs @ matrix.T).clip(0, 255) - targets) * (weights > 0) / _ERROR_SCALE
        robust_weights = weights / (1 + (errors**2).mean(1, keepdims=True))
        robust_weights /= robust_weights.max(1).sum() + 1e-9
    hue_errors = np.log1p(4 * errors.var(1))
    return matrix, float(weights.max(1) @ hue_errors) + 0.02
