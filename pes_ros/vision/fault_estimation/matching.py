"""The search for the clean content of a faulty image, among clean frames of the same camera."""

from collections.abc import Sequence

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.vision.fault_estimation.filters import compute_edge_features, smooth_image, to_gray
from pes_ros.vision.lenses.optics import create_pixel_grid

SATURATED_LEVEL = 254
_MAX_CONTRAST_GAIN = 3.0
_GAIN_OFFSET = 10.0
"""It keeps the ratio of two dark pixels from being noise."""
_LOG_GAIN_STEPS = 64.0
"""OpenCV has a large median filter only for uint8, to which log gains are scaled by this."""
_GAIN_WINDOW_PX = 21
_MAX_PIXEL_ERROR = 80.0
_LIGHTING_ITERATION_COUNT = 6
_LIGHTING_ERROR_SCALE = 0.08
_LIGHTING_POWERS = [powers for powers in np.ndindex(5, 5) if sum(powers) <= 4]
_LIGHTING_RIDGE = np.diag([1e-6 + sum(powers) ** 2 / 2 for powers in _LIGHTING_POWERS])


class FrameIndex:
    """Ranks clean uint8 `frames` (n, height, width, 3) by the similarity of their edges."""

    def __init__(self, frames: ImageArray) -> None:
        self._frames = frames
        descriptors = np.array([_compute_descriptor(frame) for frame in frames])
        self._descriptors = descriptors / (np.linalg.norm(descriptors, axis=1)[:, None] + 1)

    def find_nearest(self, image: Array, count: int) -> ImageArray:
        """Return up to `count` frames, of which the first is the most similar to `image`."""
        scores = self._descriptors @ _compute_descriptor(match_contrast(image, self._frames[0]))
        return self._frames[np.argsort(-scores)[:count]]


def match_contrast(image: Array, clean_image: Array) -> Array:
    """Amplify `image` if it has less contrast than `clean_image`, so that its edges count alike."""
    gain = (to_gray(clean_image).std() + 1) / (to_gray(image).std() + 1)
    return image * np.float32(np.clip(gain, 1, _MAX_CONTRAST_GAIN))


def match_by_edges(image: Array, candidates: Sequence[ImageArray]) -> Array:
    """Return the index (height, width) of the candidate whose edges fit each part of `image`."""
    features = compute_edge_features(to_gray(match_contrast(image, candidates[0])), 1.2)
    differences = (compute_edge_features(to_gray(item), 1.2) - features for item in candidates)
    return np.argmin([smooth_image((item**2).sum(0), 3.5) for item in differences], axis=0)


def match_by_color(
    image: Array, candidates: Sequence[ImageArray], gains: Array, window_sigma_px: float
) -> Array:
    """Return the index (height, width) of the candidate that fits each part of `image`.

    `gains` are from `estimate_local_gains`. A small window attributes more of `image` to the scene.
    """
    corrected = remove_gains(image, gains)
    errors = (to_gray(cv2.absdiff(corrected, candidate)) for candidate in candidates)
    costs = [smooth_image(np.minimum(item, _MAX_PIXEL_ERROR), window_sigma_px) for item in errors]
    return np.argmin(costs, axis=0)


def compose_mosaic(candidates: Sequence[ImageArray], indices: Array) -> Array:
    """Return the float32 image that has each pixel from the candidate that `indices` names."""
    rows, columns = np.indices(indices.shape)
    return np.asarray(np.asarray(candidates)[indices, rows, columns], np.float32)


def estimate_local_gains(image: Array, reference: Array) -> Array:
    """Return the median ratio (height, width, 3) of `image` to `reference`, in a wide window."""
    log_gains = np.log((image + _GAIN_OFFSET) / (reference + _GAIN_OFFSET))
    levels = (128.5 + _LOG_GAIN_STEPS * log_gains).clip(0, 255).astype(np.uint8)
    medians = cv2.medianBlur(levels, _GAIN_WINDOW_PX).astype(np.float32)
    return np.asarray(np.exp((medians - 128) / _LOG_GAIN_STEPS))


def estimate_lighting(image: Array, reference: Array) -> Array:
    """Return gains (height, width, 3) with a polynomial logarithm that fit most of `image`."""
    grid = create_pixel_grid(*image.shape[:2])
    x, y = (grid / grid.mean((0, 1)) - 1).reshape(-1, 2).T
    basis = np.column_stack([x**x_power * y**y_power for x_power, y_power in _LIGHTING_POWERS])
    targets = np.log((image + _GAIN_OFFSET) / (reference + _GAIN_OFFSET)).reshape(-1, 3)
    # A saturated value gives only a lower bound of its gain.
    is_saturated = (image >= SATURATED_LEVEL).reshape(-1, 3)
    fitted = np.zeros_like(targets) + np.median(targets, axis=0)
    for _ in range(_LIGHTING_ITERATION_COUNT):
        is_satisfied = is_saturated & (fitted >= targets)
        errors = (targets - fitted) * ~is_satisfied
        weights = 1 / (1 + (errors**2).mean(1) / _LIGHTING_ERROR_SCALE**2) ** 2
        for channel in range(3):
            weighted = basis.T * (weights * np.where(is_satisfied[:, channel], 0.01, 1))
            fitted[:, channel] = basis @ np.linalg.solve(
                weighted @ basis + _LIGHTING_RIDGE, weighted @ targets[:, channel]
            )
    return np.asarray(np.exp(fitted).reshape(image.shape), np.float32)


def apply_gains(reference: Array, gains: Array) -> Array:
    """Return the float image that `reference` becomes under `gains`."""
    return np.asarray(((reference + _GAIN_OFFSET) * gains - _GAIN_OFFSET).clip(0, 255))


def remove_gains(image: Array, gains: Array) -> ImageArray:
    """Return the uint8 image that becomes `image` under `gains`."""
    return (apply_gains(image, 1 / gains) + 0.5).astype(np.uint8)


def _compute_descriptor(image: Array) -> Array:
    small = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return compute_edge_features(to_gray(small) / 2, 0.7).ravel()
