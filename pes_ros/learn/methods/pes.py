"""Perception Stitching and the paper's two ablations of it."""

import torch
from torch import Tensor, nn

from pes_ros.learn.methods.relative import RelativeMethod

_L1_L2_WEIGHT = 0.001


def compute_disentanglement_loss(latents: Tensor) -> Tensor:
    """Return the mean absolute off-diagonal entry of the covariance of `latents` (n, width)."""
    covariance = torch.cov(latents.T).abs()
    width = latents.shape[1]
    return (covariance.sum() - covariance.trace()) / (width * (width - 1))


class _CosineSimilarity(nn.Module):
    def forward(self, latents: Tensor, anchor_latents: Tensor) -> Tensor:
        return latents @ anchor_latents.T


class CosineMethod(RelativeMethod):
    """The ablation that publishes cosine similarities and has no disentanglement loss."""

    def create_similarity(self, width: int) -> nn.Module:
        return _CosineSimilarity()


class PesMethod(CosineMethod):
    """Perception Stitching: cosine similarities with the disentanglement loss."""

    def compute_penalty(self, latents: Tensor) -> Tensor:
        if self.config.disentanglement == "correlation":
            latents = latents / (latents.var(0) + 1e-12).sqrt()
        return self.config.disentanglement_weight * compute_disentanglement_loss(latents)


class PesL1L2Method(PesMethod):
    """The ablation that adds L1 and L2 terms to the disentanglement loss, as the paper's code does.

    The latents have unit length, so the L2 term is a constant.
    """

    def compute_penalty(self, latents: Tensor) -> Tensor:
        norm_penalty = (latents.abs() + latents.square()).mean()
        return super().compute_penalty(latents) + _L1_L2_WEIGHT * norm_penalty
