"""Drawing of random patterns, such that one seed gives one pattern at every resolution."""

import math
from functools import cached_property

import cv2
import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.vision.lenses.optics import REFERENCE_SIZE_PX, apply_gaussian_blur, create_pixel_grid

_MIN_DRAWING_SIZE_PX = 3 * REFERENCE_SIZE_PX
_FRACTION_BITS = 4


class PatternCanvas:
    """The frame of an image, in coordinates from (0, 0) at the top left to (1, 1)."""

    def __init__(self, height: int, width: int, rng: np.random.Generator) -> None:
        self.height = height
        self.width = width
        self.rng = rng
        self.pixel_scale = min(height, width) / REFERENCE_SIZE_PX
        """The number of this image's pixels in one reference pixel."""
        self._supersampling = math.ceil(_MIN_DRAWING_SIZE_PX / min(height, width))

    @cached_property
    def points(self) -> Array:
        """The coordinates (height, width, 2) of the pixels' centers."""
        size = np.array([self.width, self.height], np.float32)
        return np.asarray((create_pixel_grid(self.height, self.width) + 0.5) / size)

    def sample_direction(self) -> Array:
        """Return a random unit vector (2,)."""
        return to_unit_vector(self.rng.uniform(0, 2 * np.pi))

    def sample_noise(self, cell_count: int) -> Array:
        """Return smooth noise (height, width) of about unit variance, on a grid of `cell_count`."""
        coarse = self.rng.standard_normal((cell_count, cell_count), np.float32)
        return cv2.resize(coarse, (self.width, self.height), interpolation=cv2.INTER_CUBIC)

    def compute_distances(self, center: Array, radii: Array | float = 1.0) -> Array:
        """Return each pixel's distance (height, width) from `center`, in units of `radii`."""
        offsets = ((self.points - center) / radii).astype(np.float32)
        return np.asarray(cv2.magnitude(offsets[..., 0], offsets[..., 1]))

    def create_drawing(self) -> Array:
        """Return an empty supersampled uint8 mask for `draw_path` and `fill_polygon`."""
        factor = self._supersampling
        return np.zeros((factor * self.height, factor * self.width), np.uint8)

    def draw_path(self, drawing: Array, path: Array, width_px: float, level: float = 1.0) -> None:
        """Draw a line through `path` (n, 2), with a width in reference pixels."""
        thickness = max(1, round(width_px * self.pixel_scale * self._supersampling))
        corners = [_to_fixed_point(drawing, path)]
        color = (255 * level,)
        cv2.polylines(drawing, corners, False, color, thickness, cv2.LINE_8, _FRACTION_BITS)

    def fill_polygon(self, drawing: Array, corners: Array) -> None:
        """Fill the polygon with the `corners` (n, 2)."""
        cv2.fillPoly(drawing, [_to_fixed_point(drawing, corners)], (255,), shift=_FRACTION_BITS)

    def to_coverage(self, drawing: Array) -> Array:
        """Return the fraction (height, width) of each pixel that `drawing` covers."""
        mask = cv2.resize(drawing, (self.width, self.height), interpolation=cv2.INTER_AREA)
        return np.asarray(mask / np.float32(255))

    def blur(self, layer: Array, sigma_px: float) -> Array:
        """Blur a float32 `layer`, with a standard deviation in reference pixels."""
        return apply_gaussian_blur(layer, sigma_px * self.pixel_scale)

    def to_source(self, displacement: Array) -> Array:
        """Convert a `displacement` (height, width, 2) to an `OpticalModel.source`."""
        pixels = (self.points + displacement) * (self.width, self.height) - 0.5
        return np.asarray(pixels, np.float32)


def to_unit_vector(angle_rad: float | Array) -> Array:
    """Return the unit vectors (..., 2) at the angles `angle_rad` (...)."""
    return np.stack([np.cos(angle_rad), np.sin(angle_rad)], axis=-1)


def _to_fixed_point(drawing: Array, points: Array) -> Array:
    return np.asarray(np.rint((points * drawing.shape[::-1] - 0.5) * 2**_FRACTION_BITS), np.int32)
