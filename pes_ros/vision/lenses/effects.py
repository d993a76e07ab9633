"""Synthetic lens effects.

Lengths are those of the Perception Stitching paper at 84 pixels, and scale with the image.
Another package adds a lens by registering a `LensFactory` in the entry-point group
`pes_ros.lenses`.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.errors import PesError, require_known
from pes_ros.system.plugins import Registry
from pes_ros.validation.field_types import Interval, NonNegativeInt
from pes_ros.validation.parser import validate_argument
from pes_ros.vision.lenses.canvas import PatternCanvas
from pes_ros.vision.lenses.families import FAULT_FAMILIES
from pes_ros.vision.lenses.held_out import HELD_OUT_FAMILIES
from pes_ros.vision.lenses.impact_fracture import create_impact_fracture
from pes_ros.vision.lenses.optics import REFERENCE_SIZE_PX, OpticalModel

LensEffect = Callable[[ImageArray], Array]
"""Returns a uint8 RGB image (height, width, 3) as seen through a lens, without modifying it."""
LensFactory = Callable[["Lens", int, int], LensEffect]
"""Takes a `Lens`, a height and a width. It is called once for each camera and episode."""
LensStrength = Annotated[float, Interval(ge=0, le=3)]


@dataclass(frozen=True)
class Lens:
    """A named lens effect. A `strength` of 0 changes nothing, and 1 is the standard effect."""

    name: str = "none"
    strength: LensStrength = 1.0
    seed: NonNegativeInt = 0
    """The random seed of the fault's pattern, or of the samples of `noise` and `flicker`."""

    def __post_init__(self) -> None:
        require_known("lens", self.name, LENSES)
        validate_argument("lens_strength", self.strength, LensStrength)
        validate_argument("lens_seed", self.seed, NonNegativeInt)

    @classmethod
    def from_text(cls, text: str) -> "Lens":
        """Parse `NAME[:STRENGTH[:SEED]]`."""
        name, *numbers = text.split(":", 2)
        try:
            strength = float(numbers[0]) if numbers else cls.strength
            seed = int(numbers[1]) if len(numbers) > 1 else cls.seed
            return cls(name, strength, seed)
        except ValueError:
            raise PesError(f"Expected a lens as NAME[:STRENGTH[:SEED]], got {text!r}.") from None

    def __str__(self) -> str:
        return self.name if self == Lens(self.name) else f"{self.name}:{self.strength}:{self.seed}"

    def create_effect(self, height: int, width: int) -> LensEffect:
        """Return a function that applies this lens to one uint8 image (height, width, 3)."""
        create_lens_effect = LENSES[self.name]
        if not self.strength:
            return _create_identity(self, height, width)
        effect = create_lens_effect(self, height, width)
        return effect if self.name in _BUILTIN_LENSES else partial(self._apply_plugin, effect)

    def _apply_plugin(self, effect: LensEffect, image: ImageArray) -> Array:
        # The image may be a view of a frame that is recorded, so the plugin gets a copy.
        output = np.asarray(effect(image.copy()))
        if output.shape != image.shape or output.dtype != np.uint8:
            raise PesError(
                f"The lens {self.name!r} must return a uint8 array of shape {image.shape}, got "
                f"{output.dtype} of shape {output.shape}."
            )
        return output


def _create_identity(lens: Lens, height: int, width: int) -> LensEffect:
    return lambda image: image


def _create_fisheye(lens: Lens, height: int, width: int) -> LensEffect:
    x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
    radius_squared = x**2 + y**2
    stretch = 1 + 0.5 * lens.strength * radius_squared

    def compute_source_positions(coordinates: Array, size: int) -> Array:
        stretched = (coordinates * stretch).clip(-1, 1)
        normalized = np.where(radius_squared > 1, np.sign(coordinates), stretched)
        return np.interp(normalized, (-1, 1), (0, size - 1))

    return _create_warp(compute_source_positions(x, width), compute_source_positions(y, height))


def _create_zoom(lens: Lens, height: int, width: int) -> LensEffect:
    visible_fraction = (60 / REFERENCE_SIZE_PX) ** lens.strength

    def compute_source_positions(size: int) -> Array:
        center = (size - 1) / 2
        max_offset = (size * visible_fraction - 1) / 2
        offsets = (np.arange(size) - center) * visible_fraction
        return np.asarray(center + offsets.clip(-max_offset, max_offset))

    source_x, source_y = np.meshgrid(
        compute_source_positions(width), compute_source_positions(height)
    )
    return _create_warp(source_x, source_y)


def _create_mask(lens: Lens, height: int, width: int) -> LensEffect:
    side_px = round(14 * lens.strength * min(height, width) / REFERENCE_SIZE_PX)

    def apply_mask(image: ImageArray) -> Array:
        masked = image.copy()
        masked[:side_px, :side_px] = 0
        return masked

    return apply_mask


def _create_blur(lens: Lens, height: int, width: int) -> LensEffect:
    sigma = 2 * lens.strength * min(height, width) / REFERENCE_SIZE_PX
    kernel_size = 2 * max(1, round(sigma)) + 1
    return lambda image: cv2.GaussianBlur(image, (kernel_size, kernel_size), sigma)


def _create_noise(lens: Lens, height: int, width: int) -> LensEffect:
    sigma = 0.03 * 255 * lens.strength
    frame_indices = itertools.count()

    def add_noise(image: ImageArray) -> Array:
        # The index restarts in each episode, so the pixel sum keeps the noise from repeating.
        rng = np.random.default_rng([lens.seed, next(frame_indices), int(image.sum())])
        noise = sigma * rng.standard_normal(image.shape, dtype=np.float32)
        return cv2.add(image, noise, dtype=cv2.CV_8U)

    return add_noise


def _create_flicker(lens: Lens, height: int, width: int) -> LensEffect:
    """Vary the brightness between frames, by up to 35% at strength 1, in bands across the rows."""
    rng = np.random.default_rng(lens.seed)
    amplitude = lens.strength * rng.uniform(0.2, 0.35)
    row_phases_rad = np.linspace(0, rng.choice([0, rng.uniform(2, 14)]), height)[:, None, None]
    phases_rad = itertools.count(rng.uniform(0, 2 * np.pi), rng.uniform(0.4, 1) * np.pi)

    def apply_flicker(image: ImageArray) -> Array:
        gains = 1 + amplitude * np.sin(next(phases_rad) + row_phases_rad)
        return np.asarray((image * gains.astype(np.float32)).round().clip(0, 255), np.uint8)

    return apply_flicker


def _create_broken(lens: Lens, height: int, width: int) -> LensEffect:
    return create_impact_fracture(height, width, lens.strength, lens.seed)


def _create_random_fault(lens: Lens, height: int, width: int) -> LensEffect:
    canvas = PatternCanvas(height, width, np.random.default_rng(lens.seed))
    return _RANDOM_FAMILIES[lens.name](canvas, lens.strength)


def _create_warp(source_x: Array, source_y: Array) -> LensEffect:
    return OpticalModel(source=np.dstack([source_x, source_y]).astype(np.float32))


_RANDOM_FAMILIES: dict[str, Callable[[PatternCanvas, float], LensEffect]] = {
    **FAULT_FAMILIES,
    **HELD_OUT_FAMILIES,
}
_BUILTIN_LENSES: dict[str, LensFactory] = {
    "none": _create_identity,
    "fisheye": _create_fisheye,
    "broken": _create_broken,
    "mask": _create_mask,
    "zoom": _create_zoom,
    "blur": _create_blur,
    "noise": _create_noise,
    "flicker": _create_flicker,
    **dict.fromkeys(_RANDOM_FAMILIES, _create_random_fault),
}
LENSES: Registry[LensFactory] = Registry("lens", "pes_ros.lenses", _BUILTIN_LENSES)
