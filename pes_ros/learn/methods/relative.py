"""Relative representations: a latent is described by its similarities to the anchors' latents."""

from abc import abstractmethod

from torch import Tensor, nn
from torch.nn.functional import normalize

from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.methods.base import LatentProjection, StitchingMethod


class _RelativeRepresentation(nn.Module):
    anchor_latents: Tensor

    def __init__(self, latent: nn.Module, similarity: nn.Module, anchor_embeddings: Tensor) -> None:
        super().__init__()
        self.latent = latent
        self.similarity = similarity
        self.register_buffer("anchor_latents", normalize(latent(anchor_embeddings)))

    def forward(self, embeddings: Tensor) -> Tensor:
        latents = normalize(self.latent(embeddings))
        similarities: Tensor = self.similarity(latents, self.anchor_latents)
        return similarities


class RelativeMethod(StitchingMethod):
    """A method that encodes the anchors, with gradients, at every training step."""

    def __init__(self, config: TrainingConfig, anchor_count: int) -> None:
        super().__init__(config, anchor_count)
        self.config = config
        width = min(anchor_count, config.trained_anchors)
        self.training_anchor_count = width
        # As in the paper, the width of the latent equals the number of anchors.
        self.latent = nn.Linear(config.feature_width, width)
        self.similarity = self.create_similarity(width)
        self.projection = nn.Linear(width, config.latent_width, bias=False)
        self.norm = nn.BatchNorm1d(config.latent_width, affine=False)

    @abstractmethod
    def create_similarity(self, width: int) -> nn.Module:
        """Create a module that compares unit latents (n, width) with anchors' (width, width)."""

    def compute_penalty(self, latents: Tensor) -> Tensor:
        """Return the method's loss term for a batch of unit `latents` (n, width)."""
        return latents.new_zeros(())

    def forward(self, embeddings: Tensor, anchor_embeddings: Tensor) -> tuple[Tensor, Tensor]:
        sender = _RelativeRepresentation(self.latent, self.similarity, anchor_embeddings)
        features = self.norm(self.projection(sender(embeddings)))
        return features, self.compute_penalty(normalize(self.latent(embeddings)))

    def build_projection(self, anchor_embeddings: Tensor, valid_mask: Tensor) -> LatentProjection:
        mean = self.norm.running_mean
        variance = self.norm.running_var
        assert mean is not None and variance is not None
        scale = (variance + self.norm.eps).rsqrt()
        used_embeddings = anchor_embeddings[: self.training_anchor_count]
        return LatentProjection(
            sender=_RelativeRepresentation(self.latent, self.similarity, used_embeddings),
            reader=self.projection.weight.T * scale,
            offset=-mean * scale,
        )
