"""The image filters that the estimators share. Lengths are in pixels of the working size."""

import cv2
import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.vision.lenses.optics import apply_gaussian_blur

_MIN_EDGE_SLOPE = 4.0
"""The gradient, in levels per pixel, at which an edge feature is about half saturated."""
_MIN_GRADIENT_ENERGY = 4.0


def smooth_image(image: Array, sigma_px: float) -> Array:
    """Return a float32 copy of `image`, which is blurred unless `sigma_px` is 0."""
    values = image.astype(np.float32)
    return apply_gaussian_blur(values, sigma_px) if sigma_px else values


def to_gray(image: Array) -> Array:
    """Return the float32 mean of the three channels, which does not depend on their order."""
    return np.asarray(image @ np.full(3, 1 / 3, np.float32), np.float32)


def compute_gradients(plane: Array, sigma_px: float) -> Array:
    """Return the x and y gradients (2, height, width) of the smoothed `plane`, per pixel."""
    smoothed = smooth_image(plane, sigma_px)
    return np.array([cv2.Sobel(smoothed, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1))])


def compute_edge_features(plane: Array, sigma_px: float) -> Array:
    """Return gradients (2, height, width) of a length below 1, so that contrast matters little."""
    gradients = compute_gradients(plane, sigma_px)
    return np.asarray(gradients / np.sqrt((gradients**2).sum(0) + _MIN_EDGE_SLOPE**2))


def compute_edge_agreement(image: Array, other_image: Array) -> Array:
    """Return weights (height, width): 1 near an edge that both RGB images have, and else 0."""
    first, second = (compute_gradients(to_gray(item), 1.2) for item in (image, other_image))
    product, first_energy, second_energy = (
        smooth_image((left * right).sum(0), 2)
        for left, right in ((first, second), (first, first), (second, second))
    )
    correlation = product / (np.sqrt(first_energy * second_energy) + _MIN_GRADIENT_ENERGY)
    return np.asarray(((correlation - 0.6) / 0.25).clip(0, 1))


def sample_segments(guide: Array, rng: np.random.Generator) -> Array:
    """Return the labels (height, width) of a random partition along the edges of `guide`.

    `guide` is a uint8 image (height, width, 3). There are 6 to 48 segments, numbered from 0.
    """
    count = round(6 * 8 ** rng.random())
    markers = np.zeros((guide.shape[0] + 2, guide.shape[1] + 2), np.int32)
    rows, columns = (1 + rng.integers(length, size=count) for length in guide.shape[:2])
    markers[rows, columns] = 1 + np.arange(count)
    # The watershed gives its boundaries and the outermost pixels the label -1.
    cv2.watershed(cv2.copyMakeBorder(guide, 1, 1, 1, 1, cv2.BORDER_REPLICATE), markers)
    labels = markers[1:-1, 1:-1].clip(0).astype(np.uint8)
    labels = np.where(labels, labels, cv2.dilate(labels, np.ones((3, 3), np.uint8)))
    return np.asarray(labels.clip(1) - 1, np.intp)
