"""The image-formation model that all static lens faults share."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray

REFERENCE_SIZE_PX = 84
"""Lengths in pixels refer to an image with this shorter side, and scale with the image."""


@dataclass(frozen=True, kw_only=True)
class OpticalModel:
    """A static fault of a camera with images (height, width, 3). All arrays are float32.

    The stages apply in the order of the fields. A stage whose field is None or 0 is skipped.
    """

    source: Array | None = None
    """(height, width, 2): the x and y in the clean image that each pixel shows."""
    blur_sigma_px: float = 0.0
    blur_weight: Array | None = None
    """(height, width): each pixel's share of the blurred image. By default, 1."""
    transmission: Array | None = None
    """(height, width, 3): the factor on each value."""
    glare: Array | None = None
    """(height, width, 3): the term that is then added, from 0 to 255."""
    color_matrix: Array | None = None
    """(3, 3), or (3, 4) with an offset: the linear map of each pixel's RGB."""

    def __call__(self, image: ImageArray) -> ImageArray:
        """Return the uint8 `image` as the faulty camera sees it. The argument is not modified."""
        result: Array = image
        if self.source is not None:
            result = cv2.remap(
                result, self.source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
            )
        if self.blur_sigma_px:
            blurred = apply_gaussian_blur(result, self.blur_sigma_px)
            if self.blur_weight is not None:
                blurred = cv2.blendLinear(blurred, result, self.blur_weight, 1 - self.blur_weight)
            result = blurred
        if self.transmission is not None:
            transmitted = np.multiply(result, self.transmission)
            glare = np.zeros_like(transmitted) if self.glare is None else self.glare
            result = cv2.add(transmitted, glare, dtype=cv2.CV_8U)
        if self.color_matrix is not None:
            result = cv2.transform(result, self.color_matrix)
        return result


def apply_gaussian_blur(image: Array, sigma_px: float) -> Array:
    """Blur `image`. On uint8, this is several times faster than OpenCV's bit-exact Gaussian."""
    kernel = cv2.getGaussianKernel(2 * math.ceil(2.5 * sigma_px) + 1, sigma_px, cv2.CV_32F)
    return cv2.sepFilter2D(image, -1, kernel, kernel)


def create_pixel_grid(height: int, width: int) -> Array:
    """Return the `OpticalModel.source` (height, width, 2) that moves no pixel."""
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)


def create_layer_model(opacity: Array, color: Array, **stages: Any) -> OpticalModel:
    """Return a layer with `opacity` (height, width) and `color` (3,) or (height, width, 3)."""
    alpha = np.repeat(opacity.clip(0, 1)[..., None], 3, 2).astype(np.float32)
    glare = (alpha * np.clip(color, 0, 255)).astype(np.float32)
    return OpticalModel(transmission=1 - alpha, glare=glare, **stages)
