"""A minimal image encoder."""

from torch import Tensor, nn

from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.networks.encoders import ImageEncoder, compute_window_size, to_channels_first
from pes_ros.vision.preprocessing import Camera

_PATCH_SIZE_PX = 8
_CHANNEL_COUNT = 8


class PatchEncoder(ImageEncoder):
    """Embeds non-overlapping patches, and projects them linearly."""

    def __init__(self, camera: Camera, config: TrainingConfig) -> None:
        super().__init__(camera, config)
        height, width = compute_window_size(*camera.shape[:2])
        patch_count = (height // _PATCH_SIZE_PX) * (width // _PATCH_SIZE_PX)
        self.patches = nn.Conv2d(camera.shape[2], _CHANNEL_COUNT, _PATCH_SIZE_PX, _PATCH_SIZE_PX)
        self.head = nn.Linear(_CHANNEL_COUNT * patch_count, config.feature_width)

    def forward(self, images: Tensor, instructions: Tensor | None = None) -> Tensor:
        """Map uint8 images (n, height, width, channels) to embeddings (n, feature_width)."""
        embeddings: Tensor = self.head(self.patches(to_channels_first(images)).relu().flatten(1))
        return embeddings
