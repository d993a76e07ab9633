"""Measurement of the error that a changed image causes in the decoder's input."""

from collections.abc import Iterable, Sequence

import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.text_encoder import Instruction

_MIN_FEATURE_SPREAD = 1e-3


class HarmMeter:
    """Compares decoder features with those that `encoder` gives for the clean `images`.

    Harm is the mean absolute error, divided by the mean difference between two unrelated frames.
    An image with no information has a harm of at least 0.7. The error of the actions is about
    proportional to it, but varies more between frames.

    Args:
        encoder: The slot's own encoder.
        projection: The decoder's matrix from that slot's latents to its features.
        images: The slot's clean frames.
        instructions: Each frame's instruction, if the policy takes one.
    """

    def __init__(
        self,
        encoder: Encoder,
        projection: Array,
        images: ImageArray,
        instructions: Sequence[Instruction | None],
    ) -> None:
        self.images = images
        self._projection = projection.astype(np.float32)
        self._instructions = instructions
        self._features = self._compute_features(encoder, images, range(len(images)))
        differences = self._features - np.random.default_rng(0).permutation(self._features)
        self._spread = max(float(np.abs(differences).mean()), _MIN_FEATURE_SPREAD)

    def measure_harm(self, encoder: Encoder, images: Iterable[ImageArray], rows: Array) -> float:
        """Return the mean harm if `encoder` gets `images` in place of the clean frames `rows`."""
        errors = self._compute_features(encoder, images, rows) - self._features[rows]
        return float(np.abs(errors).mean()) / self._spread

    def _compute_features(
        self, encoder: Encoder, images: Iterable[ImageArray], rows: Iterable[int]
    ) -> Array:
        # A latent can be much wider than the features.
        pairs = zip(images, rows, strict=True)
        return np.array(
            [encoder(image, self._instructions[row]) @ self._projection for image, row in pairs]
        )
