"""Downsampled images as feature vectors for nearest-neighbor search."""

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray

_SIZE_PX = 14, 14


def compute_thumbnails(images: ImageArray) -> Array:
    """Return one vector of 14 x 14 pixels for each of `images` (n, height, width, channels)."""
    return np.array(
        [cv2.resize(image, _SIZE_PX, interpolation=cv2.INTER_AREA).ravel() for image in images]
    )
