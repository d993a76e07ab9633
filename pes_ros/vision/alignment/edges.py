"""The edge field of an image: a representation that is nearly invariant to lighting."""

import math

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray

FIELD_SIZE_PX = 84
"""The side length of a square with a field's pixel count. Lengths in pixels refer to a field."""
CHANCE_MATCH = 0.3
"""The mean of `compute_match` that a search can reach on unrelated content."""
_LOG_INTENSITIES = np.log(np.arange(256, dtype=np.float32) + 24)
_NOISE_GRADIENT = 0.03
"""The gradient of log intensity, per pixel, below which the normalization fades out."""


def compute_field_shape(height: int, width: int) -> tuple[int, int]:
    """Return the height and width of the edge field of an image of that size."""
    scale = FIELD_SIZE_PX / math.sqrt(height * width)
    if abs(scale - 1) < 0.05:
        return height, width
    return round(height * scale), round(width * scale)


def resize_to_field(image: ImageArray) -> ImageArray:
    """Return `image` (height, width, 3 or 4) at the size of its edge field."""
    shape = compute_field_shape(*image.shape[:2])
    if shape == image.shape[:2]:
        return image
    interpolation = cv2.INTER_AREA if shape[0] < image.shape[0] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, shape[::-1], interpolation=interpolation))


def to_gray(image: ImageArray) -> ImageArray:
    """Return the intensity of `image` (height, width, 3 or 4), at the size of its edge field."""
    return np.asarray(cv2.cvtColor(resize_to_field(image), cv2.COLOR_RGB2GRAY))


def compute_edge_field(image: ImageArray) -> Array:
    """Return the gradient of log intensity, divided by its local RMS, as complex64 x + iy.

    `image` is uint8 (height, width, 3 or 4). The magnitude is about 1 on any distinct edge.
    """
    log_gray = cv2.LUT(to_gray(image), _LOG_INTENSITIES)
    gradient_x = cv2.Sobel(log_gray, -1, 1, 0, scale=1 / 8, borderType=cv2.BORDER_REPLICATE)
    gradient_y = cv2.Sobel(log_gray, -1, 0, 1, scale=1 / 8, borderType=cv2.BORDER_REPLICATE)
    energy = cv2.GaussianBlur(gradient_x * gradient_x + gradient_y * gradient_y, (5, 5), 0)
    rms = np.sqrt(energy + np.float32(_NOISE_GRADIENT**2))
    field = cv2.merge([gradient_x / rms, gradient_y / rms])
    return np.asarray(field.view(np.complex64)[..., 0])


def sample_field(field: Array, positions: Array) -> Array:
    """Interpolate `field` at complex64 `positions` x + iy of any shape. Outside, it is zero."""
    rows = positions.reshape(-1, positions.shape[-1])
    samples = cv2.remap(to_channels(field), to_channels(rows), None, cv2.INTER_LINEAR)
    return np.asarray(samples.view(np.complex64).reshape(positions.shape))


def to_channels(values: Array) -> Array:
    """Return complex `values` as float32 with a last axis of 2, which is OpenCV's layout."""
    return np.ascontiguousarray(values, np.complex64)[..., None].view(np.float32)


def compute_match(samples: Array, normals: Array) -> Array:
    """Return how well each sample of a field shows an edge with that unit normal, from 0 to 1."""
    rotated = samples * normals.conj()
    return np.asarray(np.clip(1.6 * (rotated.real - np.abs(rotated.imag)) - 0.2, 0, 1))
