"""ResNet-18 of any width, without its classifier, with torchvision's parameter names."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from pes_ros.errors import PesError
from pes_ros.learn.networks.film import ConditionedModule, ConditionedSequential, FiLM


class _ResidualBlock(ConditionedModule):
    def __init__(
        self, in_channels: int, out_channels: int, stride: int, instruction_width: int
    ) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(out_channels)
        self.conv2 = nn.Conv2d(out_channels, out_channels, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(out_channels)
        self.film = FiLM(instruction_width, out_channels)
        self.downsample = nn.Sequential()
        if in_channels != out_channels or stride != 1:
            shortcut = nn.Conv2d(in_channels, out_channels, 1, stride, bias=False)
            self.downsample.extend([shortcut, nn.BatchNorm2d(out_channels)])

    def forward(self, feature_maps: Tensor, instructions: Tensor | None) -> Tensor:
        hidden = self.bn1(self.conv1(feature_maps)).relu_()
        residual: Tensor = self.film(self.bn2(self.conv2(hidden)), instructions)
        return residual.add(self.downsample(feature_maps)).relu_()


class ResNet(ConditionedSequential):
    """Maps images (n, in_channels, height, width) to feature maps.

    The feature maps have `width` channels and are `stride` times smaller than the images.
    """

    def __init__(
        self,
        in_channels: int = 3,
        stem_width: int = 64,
        stage_strides: Sequence[int] = (1, 2, 2, 2),
        instruction_width: int = 0,
    ) -> None:
        layers = OrderedDict(
            conv1=nn.Conv2d(in_channels, stem_width, 7, 2, 3, bias=False),
            bn1=nn.BatchNorm2d(stem_width),
            relu=nn.ReLU(inplace=True),
            maxpool=nn.MaxPool2d(3, 2, 1),
        )
        width = stem_width
        for stage_index, stride in enumerate(stage_strides):
            previous_width = width
            width = stem_width * 2**stage_index
            layers[f"layer{stage_index + 1}"] = ConditionedSequential(
                _ResidualBlock(previous_width, width, stride, instruction_width),
                _ResidualBlock(width, width, 1, instruction_width),
            )
        super().__init__(layers)
        self.width = width
        self.stride = 4 * math.prod(stage_strides)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
        self.to(memory_format=torch.channels_last)


def load_resnet18_weights(path: Path) -> dict[str, Tensor]:
    """Load ResNet-18 weights with torchvision's or timm's names from a safetensors file."""
    try:
        # Overwriting a memory-mapped file would kill the process with SIGBUS.
        weights = load_file(path, backend="pread")
    except (SafetensorError, OSError) as error:
        raise PesError(f"Expected ResNet-18 weights as safetensors at {path}: {error}") from error
    with torch.device("meta"):
        expected_shapes = {name: weight.shape for name, weight in ResNet().named_parameters()}
    for name, shape in expected_shapes.items():
        if name not in weights or weights[name].shape != shape:
            raise PesError(f"{path} is not a ResNet-18: it has no {name} of shape {tuple(shape)}.")
    return weights
