"""Similarities under the anchors' own covariance: latent translation (Maiorca et al.).

With H the centered anchor embeddings, the encoder publishes a frame's embedding h as
r = H (HᵀH + λI)⁻¹ (h - mean). The decoder computes Zᵀr + mean from its own encoder's anchor
features Z. That is ridge regression from the encoder's wide embedding to the decoder's narrow
features, so it undoes any affine difference between two encoders. Training is the same as for
`devin`.

A camera with images of only some anchors regresses on those. It adds a term to r that shifts the
decoder's mean to the mean of those anchors.
"""

import torch
from torch import Tensor, nn

from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.methods.base import LatentProjection
from pes_ros.learn.methods.devin import DevinMethod

_DEFAULT_RIDGE_FRACTION = 1e-3
"""λ, as a fraction of the mean eigenvalue of HᵀH."""
_MIN_REPLAY_RIDGE_FRACTION = 0.3
"""Replayed anchors need more regularization: they are few, and their objects were reset by hand."""


class _WhitenedSimilarities(nn.Module):
    mean: Tensor
    projection: Tensor
    mean_correction: Tensor

    def __init__(
        self, anchor_embeddings: Tensor, valid_mask: Tensor, ridge_fraction: float
    ) -> None:
        super().__init__()
        self.register_buffer("mean", anchor_embeddings[valid_mask].mean(0))
        self.register_buffer("mean_correction", valid_mask / valid_mask.sum() - 1 / len(valid_mask))
        centered = ((anchor_embeddings - self.mean) * valid_mask[:, None]).double()
        scatter = centered.T @ centered
        if not valid_mask.all():
            ridge_fraction = max(ridge_fraction, _MIN_REPLAY_RIDGE_FRACTION)
        ridge = (ridge_fraction * scatter.diagonal().mean() + 1e-12) * torch.eye(len(scatter))
        self.register_buffer("projection", torch.linalg.solve(scatter + ridge, centered.T).float())

    def forward(self, embeddings: Tensor) -> Tensor:
        return (embeddings - self.mean) @ self.projection + self.mean_correction


class WhitenedMethod(DevinMethod):
    """Publishes the ridge-regression coefficients of an embedding on the anchor embeddings."""

    def __init__(self, config: TrainingConfig, anchor_count: int) -> None:
        super().__init__(config, anchor_count)
        self._ridge_fraction = config.ridge or _DEFAULT_RIDGE_FRACTION

    def build_projection(self, anchor_embeddings: Tensor, valid_mask: Tensor) -> LatentProjection:
        anchor_features = self.latent(anchor_embeddings)
        mean = anchor_features[valid_mask].mean(0)
        return LatentProjection(
            sender=_WhitenedSimilarities(anchor_embeddings, valid_mask, self._ridge_fraction),
            reader=(anchor_features - mean) * valid_mask[:, None],
            offset=mean,
        )
