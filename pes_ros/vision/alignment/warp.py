"""The displacement of a camera's image, and its correction."""

import cmath
import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.vision.alignment.homography import (
    change_coordinates,
    create_resize_matrix,
    create_translation_matrix,
    fit_similarity,
    transform_positions,
)
from pes_ros.vision.preprocessing import Camera

_ALIGNMENT_TOLERANCE = 0.012
"""The largest corner displacement, as a fraction of the width: about one encoder input pixel."""
_GAIN_GRID_ROWS = 16
_FADE_FRACTION = 0.09
"""The decay length, as a fraction of the image's size, of the fade from the nearest visible pixel
to the background. A sharp seam changes an encoder's features more."""


@dataclass(frozen=True)
class ImageOffset:
    """The transform from the reference to the live image. Lengths are fractions of the width."""

    right: float
    down: float
    clockwise_deg: float
    zoom: float
    at_corners: float
    """The largest displacement of an image corner."""

    @classmethod
    def from_homography(cls, homography: Array, height: int, width: int) -> "ImageOffset":
        """Return the similarity that is closest to `homography` over an image of that size."""
        grid = np.linspace(0, width - 1, 5) + 1j * np.linspace(0, height - 1, 5)[:, None]
        sources = grid.ravel().astype(np.complex64)
        targets = transform_positions(homography, sources)
        shift, factor = fit_similarity(sources, targets, np.ones(len(sources)))
        displacements = shift + (factor - 1) * (sources - sources.mean())
        return cls(
            right=shift.real / width,
            down=shift.imag / width,
            clockwise_deg=math.degrees(cmath.phase(factor)),
            zoom=abs(factor),
            at_corners=float(np.abs(displacements).max()) / width,
        )

    @property
    def is_aligned(self) -> bool:
        return self.at_corners <= _ALIGNMENT_TOLERANCE

    def __str__(self) -> str:
        return (
            f"{abs(self.right):.1%} {'right' if self.right > 0 else 'left'}, "
            f"{abs(self.down):.1%} {'down' if self.down > 0 else 'up'}, "
            f"rotated {self.clockwise_deg:+.1f} deg, scale {self.zoom:.2f}"
        )


@dataclass(frozen=True, eq=False)
class CameraWarp:
    """A camera's displacement from its reference view."""

    matrix: Array
    """The homography (3, 3) from a reference pixel to a live pixel, in a preprocessed image."""
    image_shape: tuple[int, int]
    """The height and width of a preprocessed image."""
    background: ImageArray | None = None
    """The reference view at any size, into which the pixels that left the view fade.

    Without it, they repeat the nearest visible pixel.
    """

    def __str__(self) -> str:
        return str(self.offset)

    @cached_property
    def offset(self) -> ImageOffset:
        return ImageOffset.from_homography(self.matrix, *self.image_shape)

    def correct_image(self, image: ImageArray) -> ImageArray:
        """Return the preprocessed uint8 `image` (height, width, 3 or 4) in the reference view."""
        return self._image_corrector(image)

    def correct_frame(self, frame: ImageArray, camera: Camera) -> ImageArray:
        """Return the raw uint8 `frame` (height, width, 3 or 4) of `camera` in the reference view.

        The result has the shape of `frame`, including what lies outside the camera's crop.
        """
        key = frame.shape[:2], camera
        if key not in self._frame_correctors:
            region = camera.compute_region(*frame.shape[:2])
            padding_px = camera.padding_px
            inner_shape = tuple(length - 2 * padding_px for length in self.image_shape)
            to_frame = (
                create_translation_matrix(region.left, region.top)
                @ create_resize_matrix(inner_shape, (region.height, region.width))
                @ create_translation_matrix(-padding_px, -padding_px)
            )
            self._frame_correctors[key] = _Corrector(self, to_frame, frame.shape[:2])
        return self._frame_correctors[key](frame)

    @cached_property
    def _image_corrector(self) -> "_Corrector":
        return _Corrector(self, np.eye(3), self.image_shape)

    @cached_property
    def _frame_correctors(self) -> dict[tuple[tuple[int, ...], Camera], "_Corrector"]:
        return {}


class _Corrector:
    """Applies `warp` to images of `shape`, to whose pixels `transform` maps preprocessed pixels."""

    def __init__(self, warp: CameraWarp, transform: Array, shape: tuple[int, ...]) -> None:
        self._matrix = change_coordinates(warp.matrix, transform)
        self._size = shape[1], shape[0]
        self._is_visible = self._warp_plane(np.ones(shape, np.uint8))
        self._background_color: Array | None = None
        self._background_depth: Array | int = 0
        if warp.background is not None:
            background = cv2.warpPerspective(
                warp.background,
                transform @ create_resize_matrix(warp.background.shape, warp.image_shape),
                self._size,
                borderMode=cv2.BORDER_REPLICATE,
            )
            self._background_color = np.ascontiguousarray(background[..., :3])
            self._background_samples = self._sample_visible(self._background_color)
            distances_px = cv2.distanceTransform(1 - self._is_visible, cv2.DIST_L2, 3)
            fade_px = _FADE_FRACTION * math.sqrt(math.prod(warp.image_shape)) * transform[0, 0]
            live_weights = np.exp(distances_px * np.float32(-1 / fade_px))
            self._blend_weights = live_weights, 1 - live_weights
            if background.shape[2] == 4:
                self._background_depth = background[..., 3]

    def __call__(self, image: ImageArray) -> ImageArray:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        color = cv2.warpPerspective(
            image[..., :3], self._matrix, self._size, None, flags, cv2.BORDER_REPLICATE
        )
        if self._background_color is not None:
            # The median ignores the arm and the objects, which the background lacks.
            ratios = self._sample_visible(color) / self._background_samples
            gains = np.median(ratios, axis=0) if len(ratios) else np.ones(3)
            fill = cv2.transform(self._background_color, np.diag(gains))
            color = cv2.blendLinear(color, fill, *self._blend_weights)
        if image.shape[2] == 3:
            return np.asarray(color)
        depth = np.where(self._is_visible, self._warp_plane(image[..., 3]), self._background_depth)
        return np.dstack([color, depth])

    def _warp_plane(self, plane: Array) -> Array:
        """Warp without interpolation, which would invent depths beside a hole or an edge."""
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(plane, self._matrix, self._size, None, flags)

    def _sample_visible(self, color: Array) -> Array:
        """Return a grid of the visible pixels (n, 3) plus 1, which makes them safe to divide by."""
        grid = (slice(None, None, max(1, len(color) // _GAIN_GRID_ROWS)),) * 2
        return np.asarray(color[grid][self._is_visible[grid] > 0] + np.float32(1))
