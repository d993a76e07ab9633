"""The blur of a faulty image, from the sharpness of the edges that a clean reference also has."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.vision.fault_estimation.filters import (
    compute_edge_agreement,
    compute_gradients,
    smooth_image,
    to_gray,
)

_SIGMAS_PX = np.array([0, 0.6, 1.0, 1.5, 2.2, 3.0, 4.0, 5.5])
_MIN_SIGMA_PX = 0.7
_SCALES_PX = 0.5, 2.5
"""Sharpness is the ratio of the gradients' energies after these two smoothings."""
_WINDOW_SIGMA_PX = 8.0
_GLOBAL_WEIGHT = 0.1


@dataclass(frozen=True)
class BlurEstimate:
    """The blur stage of an `OpticalModel`."""

    sigma_px: float = 0.0
    weight: Array | None = None


def estimate_blur(images: Sequence[Array], references: Sequence[Array]) -> BlurEstimate:
    """Compare each faulty RGB image with the clean reference of its scene."""
    energies = np.sum(
        [_compute_edge_energies(*pair) for pair in zip(images, references, strict=True)], axis=0
    )
    # The global mean stands in where there are no shared edges.
    energies += _GLOBAL_WEIGHT * energies.mean((2, 3), keepdims=True) + 1e-6
    sharpness = np.log(energies[:, 0] / energies[:, 1])
    observed, expected = sharpness[0], np.minimum.accumulate(sharpness[1:])
    fractions = (expected[:-1] - observed) / (expected[:-1] - expected[1:] + 1e-6)
    sigmas_px = np.tensordot(np.diff(_SIGMAS_PX), fractions.clip(0, 1), 1)
    sigma_px = float(np.quantile(sigmas_px, 0.7))
    if sigma_px < _MIN_SIGMA_PX:
        return BlurEstimate()
    weight = np.interp(sigmas_px / sigma_px, (0.2, 0.7), (0, 1))
    return BlurEstimate(sigma_px, weight.astype(np.float32))


def _compute_edge_energies(image: Array, reference: Array) -> Array:
    """Return (1 + sigmas, scales, height, width), for `image` and each blur of `reference`."""
    planes = [to_gray(image), *(smooth_image(to_gray(reference), sigma) for sigma in _SIGMAS_PX)]
    weights = compute_edge_agreement(smooth_image(image, 1), smooth_image(reference, 2))
    return np.array(
        [
            [
                smooth_image(
                    weights * (compute_gradients(plane, scale) ** 2).sum(0), _WINDOW_SIGMA_PX
                )
                for scale in _SCALES_PX
            ]
            for plane in planes
        ]
    )
