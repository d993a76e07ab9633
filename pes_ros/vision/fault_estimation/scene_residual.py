"""The differences from a clean reference that the scene explains, and that are thus no damage.

No clean frame has the objects and the arm exactly where the live frame has them. Such a residual
has only colors that the similar clean frames have nearby. Damage also has others.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.vision.fault_estimation.filters import smooth_image
from pes_ros.vision.fault_estimation.matching import remove_gains

_MAX_OFFSET_PX = 3
_MIN_RESIDUAL_LEVEL = 12
_MIN_FOREIGN_LEVEL = 13
"""The least distance of a foreign color from every color of the clean frames."""
_WINDOW_SIGMA_PX = 4.0
_MIN_RESIDUAL_DENSITY = 0.03


def find_foreign_colors(
    image: Array, gains: Array, candidates: Sequence[ImageArray], rng: np.random.Generator
) -> Array:
    """Return a mask (height, width) of the colors that none of `candidates` has nearby."""
    corrected = remove_gains(image, gains)
    ceiling = remove_gains(np.full_like(image, 255), gains)
    distances = np.full(image.shape[:2], 255, np.uint8)
    offsets = rng.integers(-_MAX_OFFSET_PX, _MAX_OFFSET_PX + 1, (len(candidates), 2))
    for candidate, offset in zip(candidates, offsets, strict=True):
        for version in (candidate, np.roll(candidate, offset, (0, 1))):
            red, green, blue = cv2.split(cv2.absdiff(corrected, np.minimum(version, ceiling)))
            distances = np.minimum(distances, np.maximum(np.maximum(red, green), blue))
    return np.asarray(distances > _MIN_FOREIGN_LEVEL)


def compute_damage_evidence(
    images: Array, references: Array, gains: Array, foreign: Array
) -> Array:
    """Return (height, width): near a residual, the fraction of it that is foreign, and else 1.

    All arguments have a leading axis of scenes. `foreign` is from `find_foreign_colors`.
    """
    residuals = np.median(remove_gains(images, gains) - references, axis=0)
    is_residual = np.abs(residuals).max(-1) > _MIN_RESIDUAL_LEVEL
    densities = [
        smooth_image(plane, _WINDOW_SIGMA_PX)
        for plane in (is_residual * (2 * foreign.mean(0)).clip(0, 1), is_residual)
    ]
    is_near = cv2.dilate(is_residual.astype(np.uint8), np.ones((3, 3), np.uint8))
    return np.where(is_near, densities[0] / np.maximum(densities[1], _MIN_RESIDUAL_DENSITY), 1)
