"""Distributions over normalized action chunks, parameterized by the decoder's last layer.

`compute_nll` returns the negative log-likelihood of one action, up to a constant. It is averaged
over the chunk with `step_weights` (chunk_length,), which sum to 1.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

_COMPONENT_COUNT = 5
_MIN_STD = 0.01


class LaplaceHead:
    """A Laplace distribution of fixed scale around one chunk, which gives an L1 loss."""

    def __init__(self, chunk_length: int, action_width: int) -> None:
        self._chunk_shape = (-1, chunk_length, action_width)
        self.width = chunk_length * action_width

    def compute_mode(self, parameters: Tensor) -> Tensor:
        """Return the most likely chunks (n, chunk_length, action_width)."""
        return parameters.reshape(self._chunk_shape)

    def compute_nll(self, parameters: Tensor, chunks: Tensor, step_weights: Tensor) -> Tensor:
        """Return the negative log-likelihood (n,) of `chunks`."""
        return (self.compute_mode(parameters) - chunks).abs().mean(2) @ step_weights


class GaussianMixtureHead:
    """The papers' mixture of five diagonal Gaussians, each over a whole chunk."""

    def __init__(self, chunk_length: int, action_width: int) -> None:
        self._component_shape = (-1, _COMPONENT_COUNT, chunk_length, action_width)
        self.width = _COMPONENT_COUNT * (2 * chunk_length * action_width + 1)

    def split_parameters(self, parameters: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return logits (n, 5), and means and standard deviations (n, 5, chunk_length, width)."""
        logits = parameters[:, :_COMPONENT_COUNT]
        means, raw_stds = parameters[:, _COMPONENT_COUNT:].chunk(2, 1)
        stds = softplus(raw_stds.reshape(self._component_shape)) + _MIN_STD
        return logits, means.reshape(self._component_shape), stds

    def compute_mode(self, parameters: Tensor) -> Tensor:
        """Return the mean of the most likely component, so that the policy is deterministic."""
        logits, means, _ = self.split_parameters(parameters)
        return means[torch.arange(len(means), device=means.device), logits.argmax(1)]

    def compute_nll(self, parameters: Tensor, chunks: Tensor, step_weights: Tensor) -> Tensor:
        """Return the negative log-likelihood (n,) of `chunks`."""
        logits, means, stds = self.split_parameters(parameters)
        z_scores = (chunks[:, None] - means) / stds
        axis_nlls = z_scores.square() / 2 + stds.log() + math.log(2 * math.pi) / 2
        return -(logits.log_softmax(1) - axis_nlls.sum(3) @ step_weights).logsumexp(1)
