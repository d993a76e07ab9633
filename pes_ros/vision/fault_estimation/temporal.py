"""The distinct scenes among live frames, and the noise and flicker within one scene."""

from dataclasses import dataclass

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.vision.fault_estimation.filters import compute_edge_features, to_gray

MAX_SCENE_COUNT = 6
_MAX_CHANGED_FRACTION = 0.01
"""Two frames show one scene if their edges differ in at most this fraction of the pixels."""
_MIN_EDGE_CHANGE = 0.8
_MAX_VARIATION_COUNT = 32
_MAX_NOISE_RATIO = 2.5
_GAIN_OFFSET = 8.0


@dataclass(frozen=True)
class FrameVariation:
    """The difference between one frame and the mean of the frames of its scene."""

    row_gains: Array
    """(height, 1, 1): the flicker."""
    residual: Array
    """(height, width, 3): the noise."""

    def __call__(self, image: ImageArray) -> ImageArray:
        """Return the uint8 `image` (height, width, 3) with this variation."""
        return np.asarray(cv2.add(image * self.row_gains, self.residual, dtype=cv2.CV_8U))


def group_scenes(frames: ImageArray) -> list[Array]:
    """Return the row indices of up to `MAX_SCENE_COUNT` scenes that differ most from each other.

    A robot at rest gives one scene. A frame that is unlike all of them is in no group.
    """
    features = np.array([compute_edge_features(to_gray(frame), 1.5) for frame in frames])
    distances = np.full(len(frames), np.inf)
    groups: list[Array] = []
    center = len(frames) - 1
    while len(groups) < MAX_SCENE_COUNT and distances[center] > _MAX_CHANGED_FRACTION:
        changes = ((features - features[center]) ** 2).sum(1) > _MIN_EDGE_CHANGE**2
        changed_fractions = changes.mean((1, 2))
        groups.append(np.flatnonzero(changed_fractions <= _MAX_CHANGED_FRACTION))
        distances = np.minimum(distances, changed_fractions)
        center = int(distances.argmax())
    return groups


def extract_variations(frames: ImageArray) -> list[FrameVariation]:
    """Return the variations of some of the `frames` (n, height, width, 3) of one scene."""
    mean = frames.mean(0, np.float32)
    variations = []
    for frame in frames[:_MAX_VARIATION_COUNT]:
        row_means = frame.mean((1, 2), np.float32, keepdims=True)
        row_gains = (row_means + _GAIN_OFFSET) / (mean.mean((1, 2), keepdims=True) + _GAIN_OFFSET)
        residual = frame - row_gains * mean
        # Noise is in most pixels, and a slight motion is in few.
        limit = _MAX_NOISE_RATIO * float(np.quantile(np.abs(residual), 0.9))
        variations.append(FrameVariation(row_gains, residual.clip(-limit, limit)))
    return variations
