"""A new view that is a homography of the old one: another field of view, or a turned camera."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, grid_sample

from pes_ros.core.array_types import ImageArray
from pes_ros.learn.adaptation.viewpoint.hindsight import HindsightFrames
from pes_ros.learn.adaptation.viewpoint.registration import (
    ImagePairs,
    Registration,
    compute_sampling_grid,
    register_views,
    warp_images,
)
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.networks.encoders import ImageEncoder, compute_window_size
from pes_ros.vision.preprocessing import Camera

_PAIR_COUNT = 32
_SEARCH_SIZE_PX = 32
_MIN_CORRELATION = 0.36
"""Unrelated views reach about 0.3, and views that differ only by a homography about 0.65."""
_STD_FLOOR = 5.0
_STD_RATIO_MARGIN = 1.5
_BATCH_SIZE = 200


class Rectifier(nn.Module):
    """Resamples the new camera's crops (n, height, width, c) as `box` of the old camera's images.

    `box` has the rows and columns, and `valid_mask` (rows, columns) the pixels that are in view.
    """

    grid: Tensor
    valid_mask: Tensor

    def __init__(
        self, homography: Tensor, old_camera: Camera, camera: Camera, box: tuple[slice, slice]
    ) -> None:
        super().__init__()
        height, width, _ = camera.shape
        window_height, window_width = compute_window_size(height, width)
        grid = compute_sampling_grid(homography, old_camera.shape[:2], (height, width))
        grid = grid[:, box[0], box[1]] * torch.tensor(
            [width / window_width, height / window_height]
        )
        self.register_buffer("grid", grid.clamp(-1, 1), persistent=False)
        self.register_buffer("valid_mask", (grid[0].abs() <= 1).all(2).float(), persistent=False)

    def forward(self, crops: Tensor) -> Tensor:
        """Return floats (n, c, rows, columns) in [0, 255]."""
        grid = self.grid.expand(crops.shape[0], -1, -1, -1)
        images = crops.permute(0, 3, 1, 2).float()
        return grid_sample(images, grid, padding_mode="border", align_corners=False)


class RectifiedEncoder(ImageEncoder):
    """Warps each crop to the old camera's view, and runs an `encoder` for that view on it.

    The old view's `background` (height, width, c) fills the pixels that the new camera lacks.
    """

    fill: Tensor

    def __init__(
        self,
        encoder: ImageEncoder,
        homography: Tensor,
        background: ImageArray,
        *,
        old_camera: Camera,
        camera: Camera,
        config: TrainingConfig,
    ) -> None:
        super().__init__(camera, config)
        height, width, _ = old_camera.shape
        margin = (height - compute_window_size(height, width)[0]) // 2
        box = slice(margin, height - margin), slice(margin, width - margin)
        self.instruction_normalizer = None
        self.rectifier = Rectifier(homography, old_camera, camera, box)
        self.inner = encoder
        self.int8_submodule = encoder.int8_submodule and f"inner.{encoder.int8_submodule}"
        fill = (1 - self.rectifier.valid_mask[..., None]) * torch.from_numpy(background[box])
        self.register_buffer("fill", fill, persistent=False)

    def forward(self, images: Tensor, instructions: Tensor | None = None) -> Tensor:
        rectified = self.rectifier(images).permute(0, 2, 3, 1)
        filled = torch.addcmul(self.fill, rectified, self.rectifier.valid_mask[..., None])
        embeddings: Tensor = self.inner(filled.contiguous(), instructions)
        return embeddings


def to_float_images(images: ImageArray) -> Tensor:
    """Convert uint8 images (n, height, width, c) to floats (n, c, height, width) in [0, 255]."""
    return torch.from_numpy(images).permute(0, 3, 1, 2).float()


def register_whole_views(frames: HindsightFrames) -> Registration | None:
    """Return the homography from the old view to the new one, or None if none relates them."""
    old_images, new_images = (images[:, :3].mean(1) for images in _match_images(frames))
    pairs = ImagePairs(
        old_images=(old_images - old_images.mean(0))[:, None],
        new_images=new_images - new_images.mean(0),
        weights=torch.ones(old_images.shape[1:]),
    )
    registration = register_views(pairs, _SEARCH_SIZE_PX, foreshortening=1.0)
    return registration if registration.correlation >= _MIN_CORRELATION else None


def transfer_images(frames: HindsightFrames, homography: Tensor) -> ImageArray:
    """Return the old images as the new camera would have seen them.

    Only each image's difference from the mean is warped, and it is added to the new view's mean.
    It is suppressed where the new view hardly varies, as on a part of the gripper that hides the
    scene only from the new mount.
    """
    old_images, new_images = _match_images(frames)
    size = new_images.shape[2], new_images.shape[3]
    old_mean = old_images.mean(0)
    inverse = homography.inverse()
    old_std, new_std = (
        _STD_FLOOR + avg_pool2d(images.std(0).mean(0)[None], 3, 1, 1, count_include_pad=False)
        for images in (warp_images(old_images - old_mean, inverse, size), new_images)
    )
    gain = (_STD_RATIO_MARGIN * new_std / old_std).clamp(max=1)
    new_mean = new_images.mean(0)
    transferred = np.empty((len(frames.old.images), *frames.new.images.shape[1:]), np.uint8)
    for start in range(0, len(transferred), _BATCH_SIZE):
        rows = slice(start, start + _BATCH_SIZE)
        deviations = warp_images(to_float_images(frames.old.images[rows]) - old_mean, inverse, size)
        images = deviations.mul_(gain).add_(new_mean + 0.5).clamp_(0, 255)
        transferred[rows] = images.byte().permute(0, 2, 3, 1).numpy()
    return transferred


def _match_images(frames: HindsightFrames) -> tuple[Tensor, Tensor]:
    """Return the old and new images of the closest matches, spread over the new frames."""
    distances, old_indices = KDTree(frames.old.keys).query(frames.new.keys)
    groups = np.array_split(np.arange(len(distances)), min(_PAIR_COUNT, len(distances)))
    new_indices = [group[distances[group].argmin()] for group in groups]
    return (
        to_float_images(frames.old.images[old_indices[new_indices]]),
        to_float_images(frames.new.images[new_indices]),
    )
