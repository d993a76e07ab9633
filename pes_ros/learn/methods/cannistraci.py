"""The paper's baselines after Cannistraci et al., which combine four similarity measures."""

import torch
from torch import Tensor, nn

from pes_ros.learn.methods.relative import RelativeMethod

_MEASURE_COUNT = 4


def compute_similarity_measures(latents: Tensor, anchor_latents: Tensor) -> list[Tensor]:
    """Return the cosine similarity and the L1, L2 and L-infinity distances, each (n, anchors).

    Both arguments have rows of unit length.
    """
    cosine = latents @ anchor_latents.T
    differences = (latents[:, None] - anchor_latents).abs()
    l2_distance = (2 - 2 * cosine).clamp(min=1e-8).sqrt()
    return [cosine, differences.sum(2), l2_distance, differences.max(2).values]


class _WeightedSum(nn.Module):
    def forward(self, latents: Tensor, anchor_latents: Tensor) -> Tensor:
        cosine, l1, l2, l_infinity = compute_similarity_measures(latents, anchor_latents)
        return 0.75 * cosine + 0.1 * l1 + 0.1 * l2 + 0.05 * l_infinity


class _LearnedSum(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.Tanh())
            for _ in range(_MEASURE_COUNT)
        )

    def forward(self, latents: Tensor, anchor_latents: Tensor) -> Tensor:
        measures = compute_similarity_measures(latents, anchor_latents)
        terms = [layer(measure) for layer, measure in zip(self.layers, measures, strict=True)]
        return torch.stack(terms).sum(0)


class CannistraciLinearMethod(RelativeMethod):
    """Adds the four measures with fixed weights."""

    def create_similarity(self, width: int) -> nn.Module:
        return _WeightedSum()


class CannistraciNonlinearMethod(RelativeMethod):
    """Passes each measure through a learned layer, and adds the results.

    As in the paper's code, those layers belong to the encoder and are swapped with it.
    """

    def create_similarity(self, width: int) -> nn.Module:
        return _LearnedSum(width)
