"""Color jitter that simulates a change of lighting: random gain, gamma and tint."""

import cv2
import numpy as np

from pes_ros.core.array_types import ImageArray

_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)[None, :, None]
# Half-widths of the uniform distributions of the natural logarithms, at strength 1.
_LOG_GAIN_RANGE = 0.45
_LOG_GAMMA_RANGE = 0.2
_LOG_TINT_RANGE = 0.12


def apply_color_jitter(images: ImageArray, strength: float, rng: np.random.Generator) -> None:
    """Jitter each of `images` (n, height, width, 3 or 4) in place. Depth is not changed."""
    tables = sample_jitter_tables(len(images), images.shape[3], strength, rng)
    for image, table in zip(images, tables, strict=True):
        cv2.LUT(image, table[None], image)


def sample_jitter_tables(
    table_count: int, channel_count: int, strength: float, rng: np.random.Generator
) -> ImageArray:
    """Return random lookup tables (table_count, 256, channel_count) for uint8 pixel values."""
    samples = strength * (2 * rng.random((table_count, 1, 5), np.float32) - 1)
    gain = np.exp(_LOG_GAIN_RANGE * samples[..., :1] + _LOG_TINT_RANGE * samples[..., 2:])
    curves = _LEVELS ** np.exp(_LOG_GAMMA_RANGE * samples[..., 1:2])
    tables = np.empty((table_count, 256, channel_count), np.uint8)
    tables[..., :3] = np.minimum(255 * gain * curves + 0.5, 255)
    tables[..., 3:] = np.arange(256)[:, None]
    return tables
