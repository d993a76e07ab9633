"""The built-in image encoders, which reduce feature maps to spatial-softmax keypoints."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.networks.encoders import (
    ImageEncoder,
    compute_window_size,
    find_last_convolution,
    to_channels_first,
)
from pes_ros.learn.networks.film import ConditionedSequential, FiLM
from pes_ros.learn.networks.resnet import ResNet
from pes_ros.vision.preprocessing import Camera

_COMPACT_CHANNEL_COUNT = 32
_COMPACT_KEYPOINT_COUNT = 16
_CONTEXT_CHANNEL_COUNT = 16
_CONTEXT_CELLS_PER_SIDE = 6
_RESNET_KEYPOINT_COUNT = 32


class KeypointEncoder(ImageEncoder):
    """An encoder with a convolutional trunk, whose output has the height and width `map_size`."""

    trunk: ConditionedSequential
    grid: Tensor

    def __init__(self, camera: Camera, config: TrainingConfig, map_size: Sequence[int]) -> None:
        super().__init__(camera, config)
        axes = [torch.linspace(-1, 1, length) for length in map_size]
        self.register_buffer("grid", torch.cartesian_prod(*axes).T.contiguous(), persistent=False)

    def compute_feature_maps(self, images: Tensor, instructions: Tensor | None) -> Tensor:
        """Return the trunk's output (n, channels, *map_size)."""
        if self.instruction_normalizer and instructions is not None:
            instructions = self.instruction_normalizer(instructions)
        feature_maps: Tensor = self.trunk(to_channels_first(images), instructions)
        return feature_maps

    def get_saliency_layer(self) -> nn.Module:
        # The heatmaps are unsuitable: a spatial softmax ignores a constant added to a whole map, so
        # the mean gradient at its input is zero.
        return find_last_convolution(self.trunk)

    def compute_keypoints(self, heatmaps: Tensor) -> Tensor:
        """Return the spatial softmax (n, 2 * k) of `heatmaps` (n, k, *map_size), in [-1, 1]."""
        return (self.grid @ heatmaps.permute(0, 2, 3, 1).flatten(1, 2).softmax(1)).flatten(1)


class CompactEncoder(KeypointEncoder):
    """Two convolutions, followed by keypoints and a coarse context map.

    The keypoints give precise positions. The context map gives the local appearance, which depends
    on the position under a cracked or distorted lens. Pretraining optimizes the whole embedding,
    because the receptive field is too small for globally pooled features to describe a scene.
    """

    input_weight_name = "trunk.0.0.weight"

    def __init__(self, camera: Camera, config: TrainingConfig) -> None:
        height, width, image_channel_count = camera.shape
        map_size = [length // 4 - 2 for length in compute_window_size(height, width)]
        super().__init__(camera, config, map_size)
        channel_count = _COMPACT_CHANNEL_COUNT
        keypoint_width = 2 * _COMPACT_KEYPOINT_COUNT
        self.trunk = ConditionedSequential(
            _create_conv_block(image_channel_count, channel_count, 4, 4, config.instruction_width),
            _create_conv_block(channel_count, channel_count, 3, 1, config.instruction_width),
        )
        self.heatmap = nn.Conv2d(channel_count, _COMPACT_KEYPOINT_COUNT, 1, bias=False)
        nn.init.normal_(self.heatmap.weight, std=0.3)
        self.keypoint_norm = nn.BatchNorm1d(keypoint_width)
        cell_height, cell_width = (max(1, side // _CONTEXT_CELLS_PER_SIDE) for side in map_size)
        cell_size = (cell_height, cell_width)
        cell_count = (map_size[0] // cell_height) * (map_size[1] // cell_width)
        self.context = _create_conv_block(
            channel_count, _CONTEXT_CHANNEL_COUNT, cell_size, cell_size
        )
        self.context_projection = nn.Linear(_CONTEXT_CHANNEL_COUNT * cell_count, keypoint_width)
        self.head = nn.Sequential(
            _create_dense_block(2 * keypoint_width, config.feature_width),
            _create_dense_block(config.feature_width, config.feature_width),
        )

    def get_early_stages(self) -> list[nn.Module]:
        return [self.trunk]

    def forward(self, images: Tensor, instructions: Tensor | None = None) -> Tensor:
        feature_maps = self.compute_feature_maps(images, instructions)
        heatmaps = self.heatmap(feature_maps)
        context = self.context_projection(self.context(feature_maps).flatten(1))
        # Positions need more precision than the eight significant bits of bfloat16.
        with torch.autocast(images.device.type, enabled=False):
            keypoints = self.keypoint_norm(self.compute_keypoints(3 * heatmaps.float()))
            embeddings: Tensor = self.head(torch.cat([keypoints, context.float()], 1))
        return embeddings


class ResNet18Encoder(KeypointEncoder):
    """The papers' encoder: a ResNet-18, 32 keypoints and a linear layer."""

    input_weight_name = "trunk.conv1.weight"
    stem_width = 64
    stage_strides = (1, 2, 2, 2)

    def __init__(self, camera: Camera, config: TrainingConfig) -> None:
        height, width, channel_count = camera.shape
        trunk = ResNet(channel_count, self.stem_width, self.stage_strides, config.instruction_width)
        map_size = [math.ceil(side / trunk.stride) for side in compute_window_size(height, width)]
        super().__init__(camera, config, map_size)
        self.pooled_width = trunk.width
        self.int8_submodule = "trunk" if config.int8 else ""
        self.trunk = trunk
        self.heatmap = nn.Conv2d(trunk.width, _RESNET_KEYPOINT_COUNT, 1, bias=False)
        self.head = nn.Sequential(
            nn.BatchNorm1d(2 * _RESNET_KEYPOINT_COUNT),
            nn.Linear(2 * _RESNET_KEYPOINT_COUNT, config.feature_width),
        )

    def compute_pooled_features(self, images: Tensor) -> Tensor:
        return self.compute_feature_maps(images, None).mean((2, 3))

    def get_early_stages(self) -> list[nn.Module]:
        return list(self.trunk)[:-1]

    def forward(self, images: Tensor, instructions: Tensor | None = None) -> Tensor:
        heatmaps = self.heatmap(self.compute_feature_maps(images, instructions))
        with torch.autocast(images.device.type, enabled=False):
            embeddings: Tensor = self.head(self.compute_keypoints(heatmaps.float()))
        return embeddings


class SlimResNetEncoder(ResNet18Encoder):
    """Lang4Sim2Real's encoder: a ResNet-18 with a quarter of the channels and a stride of 8."""

    stem_width = 16
    stage_strides = (2, 1, 1, 1)


def _create_conv_block(
    in_channels: int,
    out_channels: int,
    kernel_size: int | tuple[int, int],
    stride: int | tuple[int, int],
    instruction_width: int = 0,
) -> ConditionedSequential:
    return ConditionedSequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, bias=False),
        nn.BatchNorm2d(out_channels),
        FiLM(instruction_width, out_channels),
        nn.ReLU(inplace=True),
    )


def _create_dense_block(input_width: int, output_width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(input_width, output_width, bias=False), nn.BatchNorm1d(output_width), nn.SiLU()
    )
