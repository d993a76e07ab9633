"""Feature-wise linear modulation (FiLM) of feature maps by instruction embeddings."""

import math

import torch
from torch import Tensor, nn

_MIN_EMBEDDING_SCALE = 0.3
_MIXING_STD = 0.15
_ISOTROPIC_NOISE_NORM = 0.5


class ConditionedModule(nn.Module):
    """A module whose `forward` takes feature maps and instruction embeddings (n, width) or None."""


class FiLM(ConditionedModule):
    """Scales and shifts each channel by a linear function of the instruction embedding.

    The layer is initialized to the identity. With an `instruction_width` of 0 it has no weights.
    """

    def __init__(self, instruction_width: int, channel_count: int) -> None:
        super().__init__()
        self.weight: Tensor | None = None
        if instruction_width:
            self.weight = nn.Parameter(torch.zeros(instruction_width, 2 * channel_count))

    def forward(self, feature_maps: Tensor, instructions: Tensor | None) -> Tensor:
        if self.weight is None or instructions is None:
            return feature_maps
        modulation = (instructions @ self.weight).to(feature_maps.dtype)
        gamma, beta = modulation[..., None, None].chunk(2, 1)
        return torch.addcmul(beta, feature_maps, 1 + gamma)


class ConditionedSequential(nn.Sequential, ConditionedModule):
    """A sequence of layers that passes the instructions to each `ConditionedModule`."""

    def forward(self, feature_maps: Tensor, instructions: Tensor | None = None) -> Tensor:
        for layer in self:
            if isinstance(layer, ConditionedModule):
                feature_maps = layer(feature_maps, instructions)
            else:
                feature_maps = layer(feature_maps)
        return feature_maps


class InstructionNormalizer(nn.Module):
    """Centers and scales instruction embeddings, which for one robot are nearly parallel."""

    mean: Tensor
    scale: Tensor

    def __init__(self, instruction_width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(instruction_width))
        self.register_buffer("scale", torch.ones(()))

    def fit(self, task_embeddings: Tensor) -> None:
        """Compute the statistics of `task_embeddings` (tasks, instruction_width)."""
        self.mean = task_embeddings.mean(0)
        distances = (task_embeddings - self.mean).norm(dim=1)
        self.scale = distances.mean().clamp(min=_MIN_EMBEDDING_SCALE)

    def forward(self, instructions: Tensor) -> Tensor:
        return (instructions - self.mean) / self.scale


def perturb_instructions(instructions: Tensor, task_embeddings: Tensor) -> Tensor:
    """Add noise that imitates paraphrases to `instructions` (n, width).

    The noise is a random combination of the centered `task_embeddings` plus an isotropic term.
    """
    task_count, width = task_embeddings.shape
    deviations = task_embeddings - task_embeddings.mean(0)
    weights = _MIXING_STD * torch.randn(len(instructions), task_count, device=deviations.device)
    isotropic_noise = torch.randn_like(instructions) * _ISOTROPIC_NOISE_NORM / math.sqrt(width)
    return instructions + weights @ deviations * math.sqrt(2 / task_count) + isotropic_noise
