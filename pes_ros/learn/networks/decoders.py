"""The action decoder: an MLP on one observation, or an LSTM on a history of observations."""

import torch
from torch import Tensor, nn

from pes_ros.core.action_space import ActionSpace, Normalization
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.networks.heads import GaussianMixtureHead, LaplaceHead

_STEP_WEIGHT_DECAY = 0.7
"""The decay of the loss weight along a chunk with clean labels. Noisy labels get uniform weights,
because a human's next action is mostly momentum, which a single frame cannot show."""


class ActionDecoder(nn.Module):
    """Maps decoder features (n, slots * latent_width) and state features to relative chunks.

    The n rows are sequences of `sequence_length` consecutive observations.
    """

    state_mean: Tensor
    state_scale: Tensor
    action_mean: Tensor
    action_scale: Tensor
    _step_weights: Tensor

    def __init__(self, slot_count: int, config: TrainingConfig, action_space: ActionSpace) -> None:
        super().__init__()
        state_width = action_space.feature_width
        action_width = action_space.relative_width
        for name, width in (("state", state_width), ("action", action_width)):
            self.register_buffer(f"{name}_mean", torch.zeros(width))
            self.register_buffer(f"{name}_scale", torch.ones(width))
        decay = 1.0 if config.labels == "noisy" else _STEP_WEIGHT_DECAY
        step_weights = decay ** torch.arange(config.action_count)
        self.register_buffer("_step_weights", step_weights / step_weights.sum(), persistent=False)

        head_class = GaussianMixtureHead if config.head == "gmm" else LaplaceHead
        self.head = head_class(config.action_count, action_width)
        self._is_blind = config.blind
        input_width = slot_count * config.latent_width + state_width
        hidden_width = config.decoder_width
        layer_count = config.decoder_layer_count
        self.layers = nn.Sequential()
        self.lstm: nn.LSTM | None = None
        if config.decoder == "lstm":
            self.lstm = nn.LSTM(input_width, hidden_width, layer_count, batch_first=True)
        else:
            for width in (input_width, *[hidden_width] * (layer_count - 1)):
                self.layers.extend([nn.Linear(width, hidden_width), nn.ReLU()])
        self.layers.append(nn.Linear(hidden_width, self.head.width))

    def set_normalization(self, normalization: Normalization) -> None:
        """Store the training set's state and action statistics in the buffers."""
        for name in ("state_mean", "state_scale", "action_mean", "action_scale"):
            setattr(self, name, self.state_mean.new_tensor(getattr(normalization, name)))

    def forward(self, features: Tensor, states: Tensor, sequence_length: int = 1) -> Tensor:
        parameters = self.compute_distribution_parameters(features, states, sequence_length)
        return self.decode_chunks(parameters)

    def normalize_states(self, states: Tensor) -> Tensor:
        """Standardize state features (n, state features) with the training set's statistics."""
        return (states - self.state_mean) / self.state_scale

    def compute_distribution_parameters(
        self, features: Tensor, states: Tensor, sequence_length: int = 1
    ) -> Tensor:
        """Return the parameters (n, head.width) of the distribution over chunks."""
        if self._is_blind:
            features = 0 * features
        inputs = torch.cat([features, self.normalize_states(states)], 1)
        if self.lstm:
            sequences = inputs.reshape(-1, sequence_length, inputs.shape[1])
            inputs = self.lstm(sequences)[0].flatten(0, 1)
        parameters: Tensor = self.layers(inputs)
        return parameters

    def decode_chunks(self, parameters: Tensor) -> Tensor:
        """Return the most likely relative chunks (n, chunk_length, relative_width)."""
        return self.head.compute_mode(parameters) * self.action_scale + self.action_mean

    def compute_nll(self, parameters: Tensor, chunks: Tensor) -> Tensor:
        """Return the negative log-likelihood (n,) of the demonstrated relative `chunks`."""
        normalized_chunks = (chunks - self.action_mean) / self.action_scale
        return self.head.compute_nll(parameters, normalized_chunks, self._step_weights)
