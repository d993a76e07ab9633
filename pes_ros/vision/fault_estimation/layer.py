"""The transmission and glare that turn clean references into the faulty images.

One scene gives one equation for these two unknowns in each pixel: gray on a white table is either
a shadow or a cover. The contrast of the scene's edges decides where there are any, and so does
motion. Elsewhere, the samples differ.
"""

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.vision.fault_estimation.filters import (
    compute_gradients,
    sample_segments,
    smooth_image,
    to_gray,
)
from pes_ros.vision.fault_estimation.matching import SATURATED_LEVEL, apply_gains, estimate_lighting

_RATIO_OFFSET = 16.0
_DAMAGE_LEVELS = 8.0, 30.0
"""From the first to the second deviation from smooth lighting, a pixel may become opaque."""
_COVER_CHROMA_LEVELS = 8.0, 25.0
_COVER_LUMINANCE_LEVELS = 70.0, 150.0
_COVER_PROBABILITIES = 0.15, 0.95
_PRIOR_ENERGY = 1500.0
"""The weight of the prior on a segment's contrast, as a sum of squared gradients."""
_TEMPORAL_WEIGHT = 0.05
_NOISE_LEVEL = 5.0
_EVIDENCE_THRESHOLDS = -0.1, 0.4
"""A negative threshold keeps every residual, since a cover can have the colors of the scene."""
_FILL_WINDOWS_PX = 41, 9


class LayerEstimate:
    """Samples layers for faulty `images` and clean `references`, both (scenes, height, width, 3).

    Where the `evidence` of `compute_damage_evidence` is low, a layer continues its surroundings.

    Attributes:
        guide: A uint8 image of the fault alone, whose edges bound its regions.
    """

    def __init__(self, images: Array, references: Array, evidence: Array | None = None) -> None:
        self._images = images
        self._references = references
        self._evidence = np.ones(images.shape[1:3]) if evidence is None else evidence
        lighting = np.median(list(map(estimate_lighting, images, references)), axis=0)
        lit = apply_gains(references, lighting)
        differences = images - lit
        changes = differences - differences.clip(-_NOISE_LEVEL, _NOISE_LEVEL)
        # This is the highest transmission for which the glare is neither negative nor too bright.
        headroom = np.where(changes < 0, lit, 255 - lit) + _RATIO_OFFSET
        limits = 1 - (np.abs(changes) / headroom).max(-1, keepdims=True)
        self._max_transmission = np.median(limits, axis=0) * lighting

        deviations = np.median(differences, axis=0)
        self.guide: ImageArray = (128 + deviations).clip(0, 255).astype(np.uint8)
        self._damage = np.interp(np.abs(deviations).max(-1), _DAMAGE_LEVELS, (0, 1))
        self._cover_probability = np.maximum(
            np.interp(np.ptp(deviations, axis=-1), _COVER_CHROMA_LEVELS, _COVER_PROBABILITIES),
            np.interp(np.abs(to_gray(deviations)), _COVER_LUMINANCE_LEVELS, _COVER_PROBABILITIES),
        )
        self._products, self._energies = self._measure_contrast()

    def sample_layer(self, rng: np.random.Generator) -> Array:
        """Return the transmission and the glare (2, height, width, 3) of an `OpticalModel`."""
        labels = sample_segments(self.guide, rng)

        def sum_segments(values: Array | float) -> Array:
            return np.bincount(labels.ravel(), (self._damage * values).ravel())

        cover_probabilities = sum_segments(self._cover_probability) / (sum_segments(1) + 1e-6)
        is_cover = rng.random() < cover_probabilities
        priors = np.where(
            is_cover, 0.3 * rng.random() ** 6, 1 - 0.5 * rng.random(len(is_cover)) ** 3
        )
        contrasts = (sum_segments(self._products) + _PRIOR_ENERGY * priors) / (
            sum_segments(self._energies) + _PRIOR_ENERGY
        )
        factors = 1 - self._damage * (1 - contrasts.clip(0, 1)[labels])
        transmission = (self._max_transmission * factors[..., None]).astype(np.float32)
        glares = self._images - transmission * self._references
        glare = np.median(np.where(self._images < SATURATED_LEVEL, glares, glares.clip(0)), axis=0)
        is_scene = self._evidence < rng.uniform(*_EVIDENCE_THRESHOLDS)
        return np.array([_fill_region(plane, is_scene) for plane in (transmission, glare)])

    def _measure_contrast(self) -> tuple[Array, Array]:
        """Return the sums that regress the images' changes on the references', by pixel."""
        observed, expected = to_gray(self._images), to_gray(self._references)
        transmission = smooth_image(to_gray(self._max_transmission), 1)
        observed_changes, expected_changes = (
            np.concatenate(
                [
                    *(compute_gradients(plane, 0.8) for plane in planes),
                    _TEMPORAL_WEIGHT**0.5 * (planes - planes.mean(0)),
                ]
            )
            for planes in (observed, expected)
        )
        expected_changes *= transmission
        # The outline of a cover is an edge too, which a reference may have been chosen to match.
        expected_changes *= cv2.erode(self._damage, np.ones((5, 5), np.uint8)) > 0.5
        return (observed_changes * expected_changes).sum(0), (expected_changes**2).sum(0)


def _fill_region(plane: Array, mask: Array) -> Array:
    """Return `plane` (height, width, 3) as float32, with the values in `mask` interpolated."""
    weights = np.dstack([plane, np.ones(mask.shape)]).astype(np.float32) * ~mask[..., None]
    filled = np.median(plane[::4, ::4], axis=(0, 1))
    for window_px in _FILL_WINDOWS_PX:
        sums = cv2.blur(weights, (window_px, window_px))
        filled = (sums[..., :3] + 0.02 * filled) / (sums[..., 3:] + 0.02)
    return np.where(mask[..., None], filled, plane).astype(np.float32)
