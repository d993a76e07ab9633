"""Training of the harm model's perceptrons."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pes_ros.core.array_types import Array
from pes_ros.learn.training.trainer import Trainer
from pes_ros.runtime.monitor.fault_causes import FaultCause
from pes_ros.runtime.monitor.perceptron import Perceptron

NO_CAUSE = -1

_MIN_INPUT_STD = 1e-2
_MISS_WEIGHT = 1.7
"""The weight of an underestimate, and of any error on a clean frame."""
_CAUSE_WEIGHT = 0.01


class PerceptronTrainer(Trainer):
    """Fits a perceptron to `inputs` (n, width) on the CPU, which is the faster at this size."""

    description = "Training the monitor"
    hidden_widths: tuple[int, int]
    batch_size: int
    learning_rate: float
    input_dropout = 0.0

    def __init__(self, inputs: Array, output_width: int, step_count: int, seed: int) -> None:
        self._mean = inputs.mean(0, np.float64).astype(np.float32)
        self._std = inputs.std(0) + np.float32(_MIN_INPUT_STD)
        self._inputs = torch.from_numpy((inputs - self._mean) / self._std)
        first_width, second_width = self.hidden_widths
        torch.manual_seed(seed)
        self._network = nn.Sequential(
            nn.Dropout(self.input_dropout),
            nn.Linear(inputs.shape[1], first_width),
            nn.ReLU(),
            nn.Linear(first_width, second_width),
            nn.ReLU(),
            nn.Linear(second_width, output_width),
        )
        super().__init__(self._network, self.learning_rate, step_count, seed)

    def fit_perceptron(self) -> Perceptron:
        """Run all steps, and return the network with the standardization in its first layer."""
        self.fit()
        layers = [
            torch.cat([layer.weight.T, layer.bias[None]]).detach().numpy()
            for layer in self._network
            if isinstance(layer, nn.Linear)
        ]
        layers[0][:-1] /= self._std[:, None]
        layers[0][-1] -= self._mean @ layers[0][:-1]
        return Perceptron(tuple(layers))

    def _predict_batch(self) -> tuple[Tensor, Tensor]:
        """Return the indices of a random batch, and the outputs for it."""
        indices = torch.randint(len(self._inputs), (self.batch_size,))
        return indices, self._network(self._inputs[indices])


class DamageTrainer(PerceptronTrainer):
    """Regresses the `damage` (n, 3) of cells."""

    hidden_widths = 32, 16
    batch_size = 1024
    learning_rate = 1e-2

    def __init__(self, inputs: Array, damage: Array, step_count: int, seed: int) -> None:
        super().__init__(inputs, damage.shape[1], step_count, seed)
        self._damage = torch.from_numpy(damage)

    def compute_loss(self, step: int) -> Tensor:
        indices, outputs = self._predict_batch()
        return functional.mse_loss(outputs, self._damage[indices])


class HeadTrainer(PerceptronTrainer):
    """Regresses the square roots of `harms` (n, encoders), and classifies `causes` (n,)."""

    hidden_widths = 128, 64
    batch_size = 128
    learning_rate = 4e-3
    input_dropout = 0.1

    def __init__(
        self, summaries: Array, harms: Array, causes: Array, step_count: int, seed: int
    ) -> None:
        super().__init__(summaries, harms.shape[1] + len(FaultCause), step_count, seed)
        self._root_harms = torch.from_numpy(harms).sqrt()
        self._causes = torch.from_numpy(causes)

    def compute_loss(self, step: int) -> Tensor:
        indices, outputs = self._predict_batch()
        root_harms, logits = outputs.tensor_split([self._root_harms.shape[1]], 1)
        expected = self._root_harms[indices]
        weights = torch.where((root_harms < expected) | (expected == 0), _MISS_WEIGHT, 1)
        harm_loss = (weights * (root_harms - expected).square()).mean()
        cause_losses = functional.cross_entropy(
            logits, self._causes[indices], ignore_index=NO_CAUSE, reduction="none"
        )
        return harm_loss + _CAUSE_WEIGHT * cause_losses.mean()
