"""The density of thin lines, which tells a cracked lens from a bump.

A shard of glass shifts the part of the image behind it, so the reference edges alone cannot.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.vision.alignment.edges import to_gray

_MIN_LINE_CONTRAST = 9
"""In intensity levels."""
_MIN_LINE_LENGTH_PX = 7
_LINE_KERNEL = np.ones((3, 3), np.uint8)
_NEIGHBORHOOD_KERNEL = np.ones((9, 9), np.uint8)
"""A wide neighborhood makes lines across the image count for more than those of one object."""
_CLEAN_PERCENTILE = 95


@dataclass(frozen=True, eq=False)
class LineModel:
    """Where, and how densely, a camera's clean images show thin lines."""

    weights: ImageArray
    """The weight (height, width) of each field pixel: 255 if no line is ever near it."""
    clean_density: float
    """The weighted fraction of pixels near a line up to which an image is taken to be clean."""

    def compute_excess_density(self, image: ImageArray, homography: Array) -> float:
        """Return the density in `image` above the clean one. `homography` maps to its field."""
        weights = cv2.warpPerspective(self.weights, homography, self.weights.shape[::-1])
        return max(0.0, _compute_density(_detect_lines(image), weights) - self.clean_density)


def fit_line_model(images: ImageArray) -> LineModel:
    """Return the model of clean `images` (n, height, width, 3 or 4)."""
    masks = np.array([_detect_lines(image) for image in images])
    frequency = cv2.dilate(masks.mean(0, np.float32), np.ones((5, 5)))
    weights = np.rint(255 * (1 - frequency) ** 3).astype(np.uint8)
    densities = [_compute_density(mask, weights) for mask in masks]
    return LineModel(weights, 0.7 * float(np.percentile(densities, _CLEAN_PERCENTILE)) + 0.03)


def _detect_lines(image: ImageArray) -> Array:
    """Return a mask of the pixels that are near a thin line."""
    gray = to_gray(image)
    bright, dark = (
        cv2.morphologyEx(gray, operation, _LINE_KERNEL)
        for operation in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT)
    )
    is_thin = np.maximum(bright, dark) > _MIN_LINE_CONTRAST
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(is_thin.astype(np.uint8))
    lengths_px = statistics[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(1)
    is_line = is_thin & (lengths_px >= _MIN_LINE_LENGTH_PX)[np.asarray(labels, np.intp)]
    return cv2.dilate(is_line.astype(np.uint8), _NEIGHBORHOOD_KERNEL)


def _compute_density(mask: Array, weights: Array) -> float:
    # The constant keeps the density low in a view that has lines everywhere.
    return float((mask * weights).sum() / (weights.sum() + 5.0 * weights.size))
