"""The faults that are applied to real recordings: every lens, and five other kinds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import count

import cv2
import numpy as np

from benchmarks.policies.droid import get_droid_directory
from pes_ros.core.array_types import Array, ImageArray
from pes_ros.formats.video import read_video_frames
from pes_ros.vision.lenses.effects import LENSES, Lens, LensEffect
from pes_ros.vision.lenses.optics import create_layer_model

FROZEN = "frozen"


@dataclass(frozen=True)
class RealFault:
    """One random instance of a family, in one slot."""

    family: str
    slot: str
    seed: int

    def create_effect(self, height: int, width: int) -> LensEffect:
        """Return the fault's function for preprocessed frames, from its first frame on."""
        rng = np.random.default_rng([self.seed, *self.family.encode()])
        if self.family in _EFFECT_FACTORIES:
            return _EFFECT_FACTORIES[self.family](height, width, rng)
        return Lens(self.family, rng.uniform(0.3, 1.5), self.seed).create_effect(height, width)


def list_families() -> list[str]:
    return [*(name for name in LENSES if name != "none"), *_EFFECT_FACTORIES]


@cache
def _load_photographs() -> list[ImageArray]:
    """Return the first frames of DROID scenes that no policy here is trained on."""
    paths = sorted(get_droid_directory().glob("droid_subset/videos/val/*/*.mp4"))
    return [next(read_video_frames(path, np.zeros(1), 5)) for path in paths]


def _sample_photograph(height: int, width: int, rng: np.random.Generator) -> Array:
    photographs = _load_photographs()
    photograph = photographs[int(rng.integers(len(photographs)))]
    return cv2.resize(photograph, (width, height), interpolation=cv2.INTER_AREA)


def _create_photograph_overlay(height: int, width: int, rng: np.random.Generator) -> LensEffect:
    """Composite one photograph over the frames, where another is bright."""
    brightness = _sample_photograph(height, width, rng).mean(2)
    opacity = (brightness - np.quantile(brightness, rng.uniform(0.4, 0.95))) / 20
    colors = _sample_photograph(height, width, rng)
    return create_layer_model(opacity.clip(0, 1) * rng.uniform(0.6, 1), colors)


def _create_other_view(height: int, width: int, rng: np.random.Generator) -> LensEffect:
    """Show another scene, with noise so that it is not a frozen frame too."""
    photograph = _sample_photograph(height, width, rng)
    return lambda _: cv2.add(photograph, rng.integers(3, size=photograph.shape, dtype=np.uint8))


def _create_bump(height: int, width: int, rng: np.random.Generator) -> LensEffect:
    transform: Array = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-10, 10), 1)
    transform[:, 2] += rng.uniform(-0.12, 0.12, 2) * (width, height)
    size = width, height
    return lambda image: cv2.warpAffine(image, transform, size, borderMode=cv2.BORDER_REFLECT)


def _create_dropouts(height: int, width: int, rng: np.random.Generator) -> LensEffect:
    """Make every second frame much darker, as a loose cable or a fighting exposure control does."""
    gain = rng.uniform(0, 0.5)
    indices = count(1)
    return lambda image: (image * gain).astype(np.uint8) if next(indices) % 2 else image


def _create_freeze(height: int, width: int, rng: np.random.Generator) -> LensEffect:
    first_images: dict[None, ImageArray] = {}
    return lambda image: first_images.setdefault(None, image)


_EFFECT_FACTORIES: dict[str, Callable[[int, int, np.random.Generator], LensEffect]] = {
    "photograph": _create_photograph_overlay,
    "other_view": _create_other_view,
    "bump": _create_bump,
    "dropouts": _create_dropouts,
    FROZEN: _create_freeze,
}
