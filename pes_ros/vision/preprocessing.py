"""Camera settings, and the preprocessing that converts a raw frame to an encoder's input."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.errors import PesError
from pes_ros.validation.field_types import Choices, Interval, NonNegativeInt
from pes_ros.validation.parser import validate_argument
from pes_ros.vision.depth import resize_depth
from pes_ros.vision.lenses.effects import LENSES, Lens, LensStrength

_MIN_SIZE_PX = 32
_MIN_CROP_FRACTION = 0.05
_ENCODER_STRIDE_PX = 4

ImageSize = Annotated[int, Interval(ge=_MIN_SIZE_PX, le=1024)]
_AspectRatio = Annotated[float, Interval(ge=0.02, le=50)]


def compute_shift_margin(height: int, width: int) -> int:
    """Return the border, in pixels, by which training shifts an image and inference trims it."""
    return round(math.sqrt(height * width) / 42)


class FrameRegion(NamedTuple):
    """A rectangle of a raw frame, in pixels."""

    left: int
    top: int
    width: int
    height: int
    halving_count: int
    """The number of times that preprocessing halves the region before the last resizing."""


@dataclass(frozen=True)
class Camera:
    """The camera of one slot, and the preprocessing of its frames."""

    view: str
    """The camera's name. In simulation, it selects one of the scene's cameras."""
    image_size_px: ImageSize = 84
    """The encoder input's size: the side length of a square with about the same pixel count."""
    lens: Annotated[str, Choices(LENSES)] = "none"
    """A simulated lens fault, applied to every frame."""
    lens_strength: LensStrength = Lens.strength
    """The lens fault's strength: 0 changes nothing, and 1 is the standard effect."""
    lens_seed: NonNegativeInt = Lens.seed
    """The random seed of the lens fault."""
    crop: tuple[float, float, float, float] = (0.0, 0.0, 1.0, 1.0)
    """The region of interest: left, top, right and bottom, as fractions of the frame."""
    depth: bool = False
    """Whether depth is the image's fourth channel."""
    aspect_ratio: _AspectRatio = 1.0
    """The image's width divided by its height. The crop is center-cropped to this ratio."""

    def __post_init__(self) -> None:
        # `lens` is checked when it is parsed or used, because a checkpoint's camera may name a
        # plugin that is installed only on the training machine.
        validate_argument("image_size_px", self.image_size_px, ImageSize)
        validate_argument("lens_strength", self.lens_strength, LensStrength)
        validate_argument("lens_seed", self.lens_seed, NonNegativeInt)
        validate_argument("aspect_ratio", self.aspect_ratio, _AspectRatio)
        left, top, right, bottom = self.crop
        if (
            not all(0 <= edge <= 1 for edge in self.crop)
            or min(right - left, bottom - top) < _MIN_CROP_FRACTION
        ):
            raise PesError(
                "crop must be [left, top, right, bottom] as fractions of the frame in [0, 1], at "
                f"least {_MIN_CROP_FRACTION} apart, got {list(self.crop)}."
            )

    @property
    def shape(self) -> tuple[int, int, int]:
        """The image's height, width and channel count."""
        height = width = self.image_size_px
        if self.aspect_ratio != 1:
            stride_count = self.image_size_px / _ENCODER_STRIDE_PX
            height, width = (
                max(_MIN_SIZE_PX, _ENCODER_STRIDE_PX * round(stride_count * scale))
                for scale in (self.aspect_ratio**-0.5, self.aspect_ratio**0.5)
            )
        return height, width, 4 if self.depth else 3

    @property
    def padding_px(self) -> int:
        """The width of the image's border that repeats the edge of the frame's region."""
        # An encoder trims the shift margin. Filling it with copies of the edge loses no part of
        # the frame. Square images have no such padding, as format 1 defined them.
        return 0 if self.aspect_ratio == 1 else compute_shift_margin(*self.shape[:2])

    def compute_crop_box(self, height: int, width: int) -> tuple[int, int, int, int]:
        """Return the crop's left, top, right and bottom in a frame of that size, in pixels."""
        left, top, right, bottom = map(round, np.multiply(self.crop, (width, height) * 2))
        return left, top, max(right, left + 1), max(bottom, top + 1)

    def compute_region(self, frame_height: int, frame_width: int) -> FrameRegion:
        """Return the part of a frame of that size that is resized to the image."""
        left, top, right, bottom = self.compute_crop_box(frame_height, frame_width)
        height = max(1, min(bottom - top, round((right - left) / self.aspect_ratio)))
        width = max(1, min(right - left, round((bottom - top) * self.aspect_ratio)))
        inner_height, inner_width = (length - 2 * self.padding_px for length in self.shape[:2])
        # Area interpolation is much faster at a factor of 2, which requires even side lengths.
        reduction = min(width * 3 // (4 * inner_width), height * 3 // (4 * inner_height))
        halving_count = max(0, reduction.bit_length() - 1)
        height -= height % 2**halving_count
        width -= width % 2**halving_count
        left = (left + right - width) // 2
        top = (top + bottom - height) // 2
        return FrameRegion(left, top, width, height, halving_count)

    def fit_to_frame(self, height: int, width: int) -> "Camera":
        """Return this camera with the aspect ratio that keeps all of its crop of such a frame."""
        left, top, right, bottom = self.compute_crop_box(height, width)
        return replace(self, aspect_ratio=(right - left) / (bottom - top))

    def get_lens(self) -> Lens:
        """Return the lens that `lens`, `lens_strength` and `lens_seed` describe."""
        return Lens(self.lens, self.lens_strength, self.lens_seed)

    def with_lens(self, lens: Lens) -> "Camera":
        """Return a copy of this camera with `lens`."""
        return replace(self, lens=lens.name, lens_strength=lens.strength, lens_seed=lens.seed)


class ImagePreprocessor:
    """Crops a frame to the camera's aspect ratio, resizes it and applies the lens to its color.

    A frame is uint8 RGB (height, width, 3) of any size. If the camera has depth, the frame has a
    fourth channel from `append_depth_channel`. The result has the shape `camera.shape`.
    """

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        height, width, _ = camera.shape
        self._lens_effect = camera.get_lens().create_effect(height, width)
        self._padding = camera.padding_px
        self._size = width - 2 * self._padding, height - 2 * self._padding

    def __call__(self, frame: ImageArray) -> ImageArray:
        left, top, width, height, halving_count = self.camera.compute_region(*frame.shape[:2])
        region = frame[top : top + height, left : left + width]
        pyramid_sizes = [(width >> level, height >> level) for level in range(1, halving_count + 1)]
        image: Array = region
        for size in (*pyramid_sizes, self._size):
            image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        if self.camera.depth:
            image = np.dstack([image[..., :3], resize_depth(region[..., 3], self._size)])
        if self._padding:
            padding = self._padding
            image = cv2.copyMakeBorder(
                image, padding, padding, padding, padding, cv2.BORDER_REPLICATE
            )
        return self.apply_lens(image)

    def apply_lens(self, image: ImageArray) -> ImageArray:
        """Apply the lens to an image that is already cropped and resized."""
        color = self._lens_effect(np.ascontiguousarray(image[..., :3], np.uint8))
        return np.dstack([color, image[..., 3]]) if self.camera.depth else color
