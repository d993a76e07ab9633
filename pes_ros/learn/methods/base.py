"""The base class of stitching methods."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor, nn

from pes_ros.learn.config import TrainingConfig


@dataclass(frozen=True)
class LatentProjection:
    """A trained method, split into the encoder's part and the decoder's part.

    The encoder publishes `latents = sender(embeddings)`. The decoder's features are
    `latents @ reader + offset`.
    """

    sender: nn.Module
    """Maps embeddings (n, feature_width) to published latents (n, width)."""
    reader: Tensor
    """(width, latent_width)"""
    offset: Tensor
    """(latent_width,)"""


class StitchingMethod(nn.Module, ABC):
    """The mapping from one camera's embeddings to the decoder's features."""

    training_anchor_count = 0
    """The number of anchors that each training step must encode."""

    @abstractmethod
    def __init__(self, config: TrainingConfig, anchor_count: int) -> None:
        super().__init__()

    @abstractmethod
    def forward(self, embeddings: Tensor, anchor_embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Return decoder features (n, latent_width) of unit variance, and a scalar loss term.

        `anchor_embeddings` has the shape (training_anchor_count, feature_width).
        """

    @abstractmethod
    def build_projection(self, anchor_embeddings: Tensor, valid_mask: Tensor) -> LatentProjection:
        """Split the trained method, given the final `anchor_embeddings` (anchors, feature_width).

        `valid_mask` (anchors,) is true for the anchors of which this camera has an image.
        """
