"""Fault families that only evaluate. No training draws them, and nothing is tuned on them."""

from collections.abc import Callable

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.vision.lenses.canvas import PatternCanvas, to_unit_vector
from pes_ros.vision.lenses.optics import OpticalModel, create_layer_model

_HAIR_POINT_COUNT = 40


def create_fog(canvas: PatternCanvas, strength: float) -> OpticalModel:
    """Condensation: a grainy veil that scatters light, and is thickest at the rim of the lens."""
    rng = canvas.rng
    distances = canvas.compute_distances(rng.uniform(0.35, 0.65, 2), 0.6)
    density = strength * (rng.uniform(0.5, 0.9) + rng.uniform(0.4, 1.2) * distances**2)
    density *= np.exp(0.2 * canvas.sample_noise(5) + 0.12 * canvas.sample_noise(40))
    scattered_fraction = (1 - np.exp(-density)).astype(np.float32)
    return create_layer_model(
        0.75 * scattered_fraction,
        rng.uniform(160, 225) + np.array([-6, 0, 6]),
        blur_sigma_px=rng.uniform(4, 8) * canvas.pixel_scale,
        blur_weight=0.8 * scattered_fraction,
    )


def create_hair(canvas: PatternCanvas, strength: float) -> OpticalModel:
    """A tangle of curled strands, from black to blond, in front of the lens."""
    rng = canvas.rng
    drawing = canvas.create_drawing()
    center = rng.uniform(0.25, 0.75, 2)
    for _ in range(rng.integers(6, 14)):
        curvatures = rng.normal(0, 0.1) + rng.normal(0, 0.03, _HAIR_POINT_COUNT).cumsum()
        path = 0.03 * to_unit_vector(rng.uniform(0, 2 * np.pi) + curvatures.cumsum()).cumsum(0)
        path += rng.normal(center, 0.15) - path.mean(0)
        canvas.draw_path(drawing, path, rng.uniform(0.8, 2.2))
    opacity = 1.2 * strength * canvas.blur(canvas.to_coverage(drawing), rng.uniform(0.4, 1))
    return create_layer_model(opacity, rng.uniform(10, 170) * np.array([1, 0.8, 0.55]))


def create_ghosting(canvas: PatternCanvas, strength: float) -> Callable[[ImageArray], Array]:
    """A double image, as from a loose lens element or a reflection in a protective window."""
    rng = canvas.rng
    displacement = rng.uniform(0.05, 0.12) * canvas.sample_direction()
    displacement = displacement + rng.uniform(-0.1, 0.1) * (canvas.points - 0.5)
    displace = OpticalModel(source=canvas.to_source(displacement))
    weight = min(0.5, strength * rng.uniform(0.3, 0.45))
    return lambda image: cv2.addWeighted(image, 1 - weight, displace(image), weight, 0)


HELD_OUT_FAMILIES: dict[str, Callable[[PatternCanvas, float], Callable[[ImageArray], Array]]] = {
    "fog": create_fog,
    "hair": create_hair,
    "ghosting": create_ghosting,
}
