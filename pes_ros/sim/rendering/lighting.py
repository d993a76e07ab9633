"""Lighting that is randomized for each episode."""

from dataclasses import dataclass

import numpy as np

from pes_ros.core.array_types import Array


@dataclass(frozen=True)
class SceneLighting:
    """A change to the lights of a scene."""

    color: Array
    """The RGB factor (3,) on every light."""
    direction: Array
    """The unit direction (3,) of every light except the headlight."""


def sample_lighting(seed: int) -> SceneLighting:
    """Sample 60% to 140% brightness, a tint of up to 10%, and a tilt of up to 45 degrees."""
    rng = np.random.default_rng([seed, 2])
    slope = rng.uniform(0, 1)
    azimuth_rad = rng.uniform(0, 2 * np.pi)
    direction = np.array([slope * np.cos(azimuth_rad), slope * np.sin(azimuth_rad), -1])
    color = rng.uniform(0.6, 1.4) * rng.uniform(0.9, 1.1, 3)
    return SceneLighting(color, direction / np.linalg.norm(direction))
