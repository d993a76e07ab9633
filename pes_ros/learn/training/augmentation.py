"""Image augmentation: camera faults, random crops, color jitter and holes in the depth."""

import math
import warnings
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.learn.networks.encoders import compute_window_size
from pes_ros.vision.color_jitter import apply_color_jitter, sample_jitter_tables
from pes_ros.vision.lenses.sampler import FaultDistribution, FaultSampler
from pes_ros.vision.preprocessing import compute_shift_margin

_MAX_HOLE_FRACTION_PER_SCALE = 0.2
_BACKGROUND_FRAME_COUNT = 100


def center_crop(images: Tensor) -> Tensor:
    """Crop `images` (n, height, width, channels) to the window that an encoder takes."""
    height, width = map(int, images.shape[1:3])
    margin = compute_shift_margin(height, width)
    return images[:, margin : height - margin, margin : width - margin]


def iterate_center_crops(
    images: Tensor | ImageArray,
    instructions: Tensor | None,
    batch_size: int = 128,
    indices: Array | None = None,
) -> Iterator[tuple[Tensor, Tensor | None]]:
    """Yield an encoder's arguments for uncropped `images`, or for their `indices`, in batches.

    `instructions` has a row for each yielded image.
    """
    indices = np.arange(len(images)) if indices is None else indices
    for start in range(0, len(indices), batch_size):
        rows = slice(start, start + batch_size)
        crops = center_crop(torch.as_tensor(images[indices[rows]]))
        yield crops, None if instructions is None else instructions[rows]


def compute_background(images: ImageArray) -> ImageArray:
    """Return the median (height, width, channels) of at most 100 evenly spaced `images`."""
    samples = images[:: 1 + len(images) // _BACKGROUND_FRAME_COUNT]
    return np.asarray(np.median(samples, axis=0), np.uint8)


class RandomCropper:
    """Samples augmented crops of one camera's `images` (n, height, width, 3 or 4).

    `faults` are applied on the host. Without them, images that fit on the GPU are stored and
    augmented there.
    """

    def __init__(
        self,
        images: ImageArray,
        jitter_strength: float,
        device: torch.device,
        faults: FaultDistribution | None = None,
    ) -> None:
        _, height, width, channel_count = images.shape
        self._images = images
        self._fault_sampler = None
        if faults:
            self._fault_sampler = FaultSampler(height, width, faults, compute_background(images))
        window_height, window_width = compute_window_size(height, width)
        self._jitter_strength = jitter_strength
        self._device = device
        self._channel_count = channel_count
        self._window_size = (window_height, window_width)
        self._offset_count = height - window_height + 1
        with warnings.catch_warnings():
            # PyTorch warns about a read-only memory map, which is never written here.
            warnings.simplefilter("ignore")
            pixels = torch.from_numpy(images)
        is_on_device = not faults and _fits_on_device(device, images.nbytes)
        if is_on_device:
            pixels = pixels.to(device)
        # With the channel axis folded into the columns, each cropped row is one contiguous copy.
        windows = pixels.flatten(2).unfold(1, window_height, 1)
        windows = windows.unfold(2, channel_count * window_width, 1)
        # On a CPU, NumPy and OpenCV are several times faster at this than PyTorch.
        self._windows = windows if is_on_device else windows.numpy()

    def __call__(
        self, frame_indices: Array, rng: np.random.Generator, sequence_length: int = 1
    ) -> Tensor:
        """Return a uint8 crop (height, width, channels) for each of `frame_indices`.

        Each run of `sequence_length` frames has one fault.
        """
        crop_count = len(frame_indices)
        channel_count = self._channel_count
        top, left = rng.integers(self._offset_count, size=(2, crop_count))
        crops: Tensor | Array
        if self._fault_sampler:
            height, width = self._window_size
            crops = np.empty((crop_count, height, width, channel_count), np.uint8)
            for row, frame_index in enumerate(frame_indices):
                if row % sequence_length == 0:
                    apply_fault = self._fault_sampler.sample_fault(rng)
                image = apply_fault(self._images[frame_index])
                crops[row] = image[top[row] :, left[row] :][:height, :width]
        else:
            crops = self._windows[frame_indices, top, channel_count * left]
            crops = crops.reshape(-1, *self._window_size, channel_count)
        if self._jitter_strength and isinstance(crops, Tensor):
            tables = sample_jitter_tables(crop_count, channel_count, self._jitter_strength, rng)
            device_tables = torch.from_numpy(tables).to(self._device)
            crops = device_tables.gather(1, crops.flatten(1, 2).long()).view(crops.shape)
        elif self._jitter_strength and isinstance(crops, np.ndarray):
            apply_color_jitter(crops, self._jitter_strength, rng)
        images = torch.as_tensor(crops, device=self._device)
        if channel_count == 4:
            hole_mask = _sample_depth_holes(crop_count, self._window_size, rng)
            images[..., 3] *= torch.from_numpy(~hole_mask).to(self._device)
        return images


def _fits_on_device(device: torch.device, size_bytes: int) -> bool:
    """Return whether `size_bytes` is less than a third of a GPU's free memory."""
    return device.type == "cuda" and 3 * size_bytes < torch.cuda.mem_get_info(device)[0]


def _sample_depth_holes(count: int, size: tuple[int, int], rng: np.random.Generator) -> Array:
    """Return masks (count, *size) of speckles and patches, like a real depth camera's holes."""
    hole_fractions = _MAX_HOLE_FRACTION_PER_SCALE * rng.random((count, 1, 1))
    hole_mask = np.zeros((count, *size), bool)
    side_px = max(size)
    for cell_px in (2, max(2, side_px // 8)):
        cells_per_side = math.ceil(side_px / cell_px)
        cell_mask = rng.random((count, cells_per_side, cells_per_side)) < hole_fractions
        hole_mask |= cell_mask.repeat(cell_px, 1).repeat(cell_px, 2)[:, : size[0], : size[1]]
    return hole_mask
