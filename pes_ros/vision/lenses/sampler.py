"""Fast sampling of combined random faults, for training."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.vision.alignment.homography import create_translation_matrix
from pes_ros.vision.alignment.warp import CameraWarp
from pes_ros.vision.lenses.canvas import PatternCanvas
from pes_ros.vision.lenses.families import FAULT_FAMILIES
from pes_ros.vision.lenses.optics import REFERENCE_SIZE_PX, OpticalModel

_PATTERN_SEED = 2**40
"""The first word of a training pattern's seed, which no lens has."""
_MAX_PATTERN_COUNT = 1536
_MAX_PATTERN_PIXELS = _MAX_PATTERN_COUNT * REFERENCE_SIZE_PX**2
"""Larger images get fewer patterns, so that the patterns of one size take about 250 MB."""
_MIN_PATTERN_COUNT = 64
_PLAIN_BORDER_PROBABILITY = 0.15
_LOST_BORDER_PROBABILITY = 0.5
_MAX_LOST_FRACTION = 0.24
_BORDER_LEVEL_COUNT = 5
_MAX_SHEAR = 0.05
_FLIP_CODES = None, 0, 1, -1
_DAMAGE_WEIGHTS = {
    "crack": 6,
    "scratches": 1,
    "tape": 3,
    "mud": 2.5,
    "dust": 1,
    "drops": 1.5,
    "smudge": 1,
    "defocus": 2,
    "flare": 1,
}
_COLOR_WEIGHTS = {"grayscale": 1, "channel_swap": 1, "tint": 1, "light": 1.5}


@dataclass(frozen=True, kw_only=True)
class FaultDistribution:
    """The probability and the size of each of a fault's three independent parts."""

    damage_probability: float
    damage_strengths: tuple[float, float]
    color_probability: float
    color_strengths: tuple[float, float]
    bump_probability: float
    max_shift_px: float
    """In reference pixels. The change of scale is at most 1.5% for each."""
    max_rotation_deg: float
    excluded_families: frozenset[str] = frozenset()


MILD_FAULTS = FaultDistribution(
    damage_probability=0.35,
    damage_strengths=(0.15, 1.0),
    color_probability=0.2,
    color_strengths=(0.3, 1.1),
    bump_probability=0.3,
    max_shift_px=5,
    max_rotation_deg=5,
    excluded_families=frozenset({"grayscale", "channel_swap"}),
)
"""The faults that a policy's own encoders tolerate. They keep the hues, which a task may need."""

SEVERE_FAULTS = FaultDistribution(
    damage_probability=0.75,
    damage_strengths=(0.6, 1.35),
    color_probability=0.3,
    color_strengths=(0.7, 1.3),
    bump_probability=0.3,
    max_shift_px=10,
    max_rotation_deg=10,
)
"""The faults that fallback encoders are trained on."""

FAULT_DISTRIBUTIONS = {"none": None, "mild": MILD_FAULTS, "severe": SEVERE_FAULTS}


@dataclass(frozen=True)
class FaultPattern:
    """One draw from a family, which `flip_code` mirrors as `cv2.flip` does."""

    family: str
    strength: float
    model: OpticalModel
    flip_code: int | None

    def __call__(self, image: ImageArray) -> ImageArray:
        if self.flip_code is None:
            return self.model(image)
        mirrored: Array = cv2.flip(image, self.flip_code)
        return np.asarray(cv2.flip(self.model(mirrored), self.flip_code))


@dataclass(frozen=True)
class LostBorder:
    """The part of the view that a realigned camera no longer sees, filled as at run time."""

    warp: CameraWarp

    def __call__(self, image: ImageArray) -> ImageArray:
        shift = self.warp.matrix[:2, 2].astype(int)
        return self.warp.correct_image(np.roll(image, shift[::-1], (0, 1)))


@dataclass(frozen=True)
class SampledFault:
    """A bump, then damage, then a change of color. A part that is None is absent."""

    bump: Array | None
    """An affine transform (2, 3) from the clean image to the bumped one."""
    border_color: tuple[float, ...] | None
    """The color of the pixels that a bump brings into view. By default, the nearest pixel's."""
    damage: FaultPattern | None
    color: FaultPattern | None
    lost_border: LostBorder | None = None

    def __call__(self, image: ImageArray) -> ImageArray:
        """Return the uint8 `image` (height, width, 3 or 4) with this fault. Depth only moves."""
        result: Array = self.lost_border(image) if self.lost_border else image
        if self.bump is not None:
            result = cv2.warpAffine(
                result,
                self.bump,
                image.shape[1::-1],
                borderMode=cv2.BORDER_CONSTANT if self.border_color else cv2.BORDER_REPLICATE,
                borderValue=self.border_color or (0,),
            )
        color = np.ascontiguousarray(result[..., :3])
        for pattern in (self.damage, self.color):
            if pattern:
                color = pattern(color)
        return color if image.shape[2] == 3 else np.dstack([color, result[..., 3]])


class FaultSampler:
    """Draws faults for images of one size. A draw depends only on the generator's state.

    With the camera's median image as `background`, some bumps are drawn as if realigned.
    """

    def __init__(
        self,
        height: int,
        width: int,
        distribution: FaultDistribution,
        background: ImageArray | None = None,
    ) -> None:
        self._background = background
        self._lost_borders: dict[tuple[int, ...], LostBorder] = {}
        self._size = height, width
        self._distribution = distribution
        pattern_count = np.clip(
            _MAX_PATTERN_PIXELS // (height * width), _MIN_PATTERN_COUNT, _MAX_PATTERN_COUNT
        )
        self._damage = _get_pattern_bank(
            height, width, True, distribution.damage_strengths, distribution.excluded_families
        )
        self._color = _get_pattern_bank(
            height, width, False, distribution.color_strengths, distribution.excluded_families
        )
        self._damage_count = int(pattern_count)
        self._color_count = int(pattern_count) // 3

    def sample_fault(self, rng: np.random.Generator) -> SampledFault:
        """Return a random fault, which may change nothing."""
        distribution = self._distribution
        bump_draw, border_draw, damage_draw, color_draw, *uniforms = rng.random(8).tolist()
        bump = border_color = damage = color = lost_border = None
        if bump_draw < distribution.bump_probability:
            bump = self._sample_bump(rng)
            if border_draw < _PLAIN_BORDER_PROBABILITY:
                border_color = (255 * border_draw / _PLAIN_BORDER_PROBABILITY,) * 3
            elif border_draw > 1 - _LOST_BORDER_PROBABILITY and self._background is not None:
                lost_border = self._sample_lost_border(rng)
        if damage_draw < distribution.damage_probability:
            damage = self._damage.get_pattern(int(uniforms[0] * self._damage_count), uniforms[1])
        if color_draw < distribution.color_probability:
            color = self._color.get_pattern(int(uniforms[2] * self._color_count), uniforms[3])
        return SampledFault(bump, border_color, damage, color, lost_border)

    def _sample_lost_border(self, rng: np.random.Generator) -> LostBorder:
        levels = tuple(rng.integers(-_BORDER_LEVEL_COUNT, _BORDER_LEVEL_COUNT + 1, 2).tolist())
        if levels not in self._lost_borders:
            level_px = _MAX_LOST_FRACTION * min(self._size) / _BORDER_LEVEL_COUNT
            matrix = create_translation_matrix(*(round(level * level_px) for level in levels))
            warp = CameraWarp(matrix, self._size, self._background)
            self._lost_borders[levels] = LostBorder(warp)
        return self._lost_borders[levels]

    def _sample_bump(self, rng: np.random.Generator) -> Array:
        height, width = self._size
        max_shift_px = self._distribution.max_shift_px
        rotation, scale, *shift = rng.uniform(-1, 1, 4)
        transform: Array = cv2.getRotationMatrix2D(
            ((width - 1) / 2, (height - 1) / 2),
            rotation * self._distribution.max_rotation_deg,
            math.exp(0.015 * max_shift_px * scale),
        )
        # Parallax moves near and far parts of the view apart, which a shear imitates.
        shear = rng.uniform(-1, 1, (2, 2)) * _MAX_SHEAR
        transform[:, :2] += shear
        transform[:, 2] -= shear @ (width / 2, height / 2)
        transform[:, 2] += np.multiply(shift, max_shift_px * min(self._size) / REFERENCE_SIZE_PX)
        return transform


class _PatternBank:
    """Patterns by index, each generated when it is first used."""

    def __init__(
        self, size: tuple[int, int], weights: Mapping[str, float], strengths: tuple[float, float]
    ) -> None:
        self._size = size
        self._families = list(weights)
        self._probabilities = np.array(list(weights.values())) / sum(weights.values())
        self._strengths = strengths
        self._patterns: dict[int, tuple[str, float, OpticalModel]] = {}

    def get_pattern(self, index: int, flip_draw: float) -> FaultPattern:
        if index not in self._patterns:
            rng = np.random.default_rng([_PATTERN_SEED, index])
            family = self._families[rng.choice(len(self._families), p=self._probabilities)]
            strength = rng.uniform(*self._strengths)
            model = FAULT_FAMILIES[family](PatternCanvas(*self._size, rng), strength)
            self._patterns[index] = family, strength, model
        return FaultPattern(*self._patterns[index], _FLIP_CODES[int(flip_draw * len(_FLIP_CODES))])


@lru_cache(4)
def _get_pattern_bank(
    height: int,
    width: int,
    is_damage: bool,
    strengths: tuple[float, float],
    excluded_families: frozenset[str],
) -> _PatternBank:
    """Cameras of one size share their patterns."""
    weights = _DAMAGE_WEIGHTS if is_damage else _COLOR_WEIGHTS
    included = {name: weight for name, weight in weights.items() if name not in excluded_families}
    return _PatternBank((height, width), included, strengths)
