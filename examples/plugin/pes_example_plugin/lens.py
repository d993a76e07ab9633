"""A lens effect that darkens the image towards its corners."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pes_ros.vision.lenses.effects import Lens

Image = NDArray[np.uint8]


def create_vignette(lens: Lens, height: int, width: int) -> Callable[[Image], Image]:
    """Return the effect for RGB images (height, width, 3). It is called once for each episode."""
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    gain = np.exp(-lens.strength * (x**2 + y**2))[..., None]
    return lambda image: (image * gain).astype(np.uint8)
