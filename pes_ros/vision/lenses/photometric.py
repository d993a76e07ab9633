"""Random faults of focus, color and illumination."""

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.vision.lenses.canvas import PatternCanvas
from pes_ros.vision.lenses.optics import OpticalModel, create_layer_model

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])
_CHANNEL_ORDERS = (2, 1, 0), (1, 0, 2), (0, 2, 1), (1, 2, 0), (2, 0, 1)


def create_defocus(canvas: PatternCanvas, strength: float) -> OpticalModel:
    """A Gaussian blur, with a standard deviation of 1.2 to 3 reference pixels at strength 1."""
    return OpticalModel(blur_sigma_px=strength * canvas.rng.uniform(1.2, 3) * canvas.pixel_scale)


def create_grayscale(canvas: PatternCanvas, strength: float) -> OpticalModel:
    """A loss of saturation, which is complete at strength 1, as in a camera's night mode."""
    return _blend_color_matrix(np.tile(_LUMA_WEIGHTS, (3, 1)), min(strength, 1))


def create_channel_swap(canvas: PatternCanvas, strength: float) -> OpticalModel:
    """A wrong order of the color channels, which half of the time is BGR instead of RGB."""
    index = canvas.rng.choice(len(_CHANNEL_ORDERS), p=[0.5, *[0.125] * 4])
    return _blend_color_matrix(np.eye(3)[list(_CHANNEL_ORDERS[index])], min(strength, 1))


def create_tint(canvas: PatternCanvas, strength: float) -> OpticalModel:
    """A wrong white balance. At strength 1, the largest gain is 1.5 to 2.5 times the least."""
    rng = canvas.rng
    log_gains = rng.permutation([-0.6, rng.uniform(-0.6, 0.4), 0.4]) * np.log(rng.uniform(1.5, 2.5))
    return _blend_color_matrix(np.diag(np.exp(strength * log_gains)), 1)


def create_light(canvas: PatternCanvas, strength: float) -> OpticalModel:
    """Changed light: dimmer or brighter, warmer or colder, uneven, and with a shadow's edge."""
    rng = canvas.rng
    log_gain = np.log(rng.uniform(0.35, 0.7) if rng.random() < 0.6 else rng.uniform(1.2, 1.7))
    offsets = canvas.points - 0.5
    gradient = offsets @ canvas.sample_direction() * rng.uniform(0, 0.7)
    edge_distances = offsets @ canvas.sample_direction() + rng.uniform(-0.4, 0.4)
    shadow = np.tanh(edge_distances / rng.uniform(0.02, 0.15)) * rng.uniform(0, 0.25)
    warmth = rng.uniform(-0.2, 0.2) * np.array([1, 0, -1])
    log_transmission = (log_gain + gradient + shadow)[..., None] + warmth
    return OpticalModel(transmission=np.exp(strength * log_transmission).astype(np.float32))


def create_flare(canvas: PatternCanvas, strength: float) -> OpticalModel:
    """A light source in the view: a saturated spot, and a veil over the rest of the image."""
    rng = canvas.rng
    distances = canvas.compute_distances(rng.random(2), rng.uniform(0.12, 0.28))
    opacity = strength * (1.2 / (1 + distances**2) + rng.uniform(0, 0.2))
    return create_layer_model(opacity, 255 - rng.uniform(0, 1) * np.array([0, 20, 60]))


def _blend_color_matrix(matrix: Array, fraction: float) -> OpticalModel:
    blended = (1 - fraction) * np.eye(3) + fraction * matrix
    return OpticalModel(color_matrix=blended.astype(np.float32))
