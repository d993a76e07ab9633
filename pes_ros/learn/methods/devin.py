"""The paper's baseline after Devin et al."""

import torch
from torch import Tensor, nn

from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.methods.base import LatentProjection, StitchingMethod


class DevinMethod(StitchingMethod):
    """Publishes the decoder's features directly, without reference to the anchors."""

    def __init__(self, config: TrainingConfig, anchor_count: int) -> None:
        super().__init__(config, anchor_count)
        self._latent_width = config.latent_width
        self.latent = nn.Sequential(
            nn.Linear(config.feature_width, config.latent_width, bias=False),
            nn.BatchNorm1d(config.latent_width, affine=False),
        )

    def forward(self, embeddings: Tensor, anchor_embeddings: Tensor) -> tuple[Tensor, Tensor]:
        return self.latent(embeddings), embeddings.new_zeros(())

    def build_projection(self, anchor_embeddings: Tensor, valid_mask: Tensor) -> LatentProjection:
        return LatentProjection(
            sender=self.latent,
            reader=torch.eye(self._latent_width),
            offset=torch.zeros(self._latent_width),
        )
