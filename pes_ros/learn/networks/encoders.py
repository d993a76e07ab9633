"""The base class of image encoders, and the operations that all encoders share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from pes_ros.errors import PesError
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.networks.film import InstructionNormalizer
from pes_ros.learn.registry import ENCODERS
from pes_ros.vision.preprocessing import Camera, compute_shift_margin


def compute_window_size(height: int, width: int) -> tuple[int, int]:
    """Return the size of an encoder's input: a random crop in training, else the center crop."""
    margin = compute_shift_margin(height, width)
    return height - 2 * margin, width - 2 * margin


def to_channels_first(images: Tensor) -> Tensor:
    """Convert uint8 images (n, height, width, c) to floats (n, c, height, width) in [0, 1)."""
    device_type = images.device.type
    is_autocast = torch.is_autocast_enabled(device_type)
    dtype = torch.get_autocast_dtype(device_type) if is_autocast else torch.float32
    return images.permute(0, 3, 1, 2).to(dtype) * (1 / 256)


def find_last_convolution(module: nn.Module) -> nn.Conv2d:
    """Return the last registered `nn.Conv2d` of `module`."""
    convolutions = [layer for layer in module.modules() if isinstance(layer, nn.Conv2d)]
    if not convolutions:
        raise PesError(f"Grad-CAM needs an nn.Conv2d layer, and {type(module).__name__} has none.")
    return convolutions[-1]


class ImageEncoder(nn.Module, ABC):
    """The base class of image encoders. A subclass defines its layers and `forward`."""

    input_weight_name = ""
    """The state-dict key of the convolution weight whose second axis is the image's channels."""
    int8_submodule = ""
    """The name of the submodule that is exported in int8, if any."""

    def __init__(self, camera: Camera, config: TrainingConfig) -> None:
        super().__init__()
        self.pooled_width = config.feature_width
        """The width of the result of `compute_pooled_features`."""
        instruction_width = config.instruction_width
        self.instruction_normalizer = (
            InstructionNormalizer(instruction_width) if instruction_width else None
        )
        self._frozen_layers: list[nn.Module] = []

    @abstractmethod
    def forward(self, images: Tensor, instructions: Tensor | None = None) -> Tensor:
        """Map uint8 crops (n, height, width, 3 or 4) to embeddings (n, feature_width).

        `instructions` (n, instruction_width) are given if the policy is language-conditioned.
        """

    def compute_pooled_features(self, images: Tensor) -> Tensor:
        """Return the features (n, pooled_width) that pretraining optimizes."""
        return self.forward(images)

    def get_early_stages(self) -> list[nn.Module]:
        """Return the submodules that stay frozen after pretraining."""
        return []

    def get_saliency_layer(self) -> nn.Module:
        """Return the convolution whose output Grad-CAM weights. By default, it is the last."""
        return find_last_convolution(self)

    def freeze_early_stages(self) -> None:
        """Freeze the early stages' weights and batch statistics, except for their FiLM layers."""
        self._frozen_layers = [
            layer
            for stage in self.get_early_stages()
            for layer in stage.modules()
            if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)
        ]
        for layer in self._frozen_layers:
            layer.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "ImageEncoder":
        super().train(mode)
        for layer in self._frozen_layers:
            layer.eval()
        return self


def create_encoder(camera: Camera, config: TrainingConfig) -> ImageEncoder:
    """Create a randomly initialized encoder of the kind `config.encoder` for `camera`."""
    return ENCODERS[config.encoder](camera, config)


def load_matching_weights(encoder: ImageEncoder, weights: Mapping[str, Tensor]) -> None:
    """Load the `weights` whose names and shapes match the encoder's.

    Some shapes depend on the aspect ratio. The weights of an added depth channel start at zero.
    """
    state = encoder.state_dict()
    matching_weights = {
        name: weight
        for name, weight in weights.items()
        if name in state and weight.shape == state[name].shape
    }
    if name := encoder.input_weight_name:
        padded_weight = nn.functional.pad(weights[name], (0, 0, 0, 0, 0, 1))
        matching_weights[name] = padded_weight[:, : state[name].shape[1]]
    encoder.load_state_dict(state | matching_weights)
