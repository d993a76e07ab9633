"""Depth as a fourth image channel: 0 for a hole, then 1 to 255 on a logarithmic scale."""

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.errors import PesError

_NEAR_M = 0.04
_FAR_M = 4.0


def append_depth_channel(color: ImageArray, depth_m: Array) -> ImageArray:
    """Append `depth_m` (height, width) to `color` (height, width, 3), in steps of 1.8%."""
    if depth_m.shape != color.shape[:2]:
        raise PesError(f"depth {depth_m.shape} is not aligned to the color image {color.shape[:2]}")
    is_valid = np.isfinite(depth_m) & (depth_m > 0)
    # In-place operations avoid temporary arrays, which dominate the time on a large frame.
    ratios = np.where(is_valid, depth_m, _FAR_M)
    np.clip(ratios, _NEAR_M, _FAR_M, out=ratios)
    ratios /= _NEAR_M
    levels = np.log(ratios, out=ratios) * (254 / np.log(_FAR_M / _NEAR_M))
    levels += 1.5
    image = np.asarray(cv2.cvtColor(color, cv2.COLOR_RGB2RGBA), np.uint8)
    image[..., 3] = levels.astype(np.uint8) * is_valid
    return image


def resize_depth(channel: ImageArray, size_px: tuple[int, int]) -> ImageArray:
    """Resize a depth channel to `size_px` (width, height), averaging only the valid pixels.

    An output pixel is a hole if more than half of its area is invalid.
    """
    mean, valid_fraction = (
        cv2.resize(plane.astype(np.float32), size_px, interpolation=cv2.INTER_AREA)
        for plane in (channel, channel > 0)
    )
    valid_mean = np.rint(mean / np.maximum(valid_fraction, 0.5))
    return np.where(valid_fraction >= 0.5, valid_mean, 0).astype(np.uint8)
