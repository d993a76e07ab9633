"""Estimation of the homography between two views, from pairs of images of similar scenes.

The images of a pair come from different episodes, and the views may differ by any rotation and by
a factor of two in scale, so features cannot be matched. The estimate instead maximizes the
correlation of what varies from pair to pair.

Coordinates are relative to an image's center, in units of half its geometric-mean side length. A
homography maps those of the old view to those of the new view.
"""

import math
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate, pad

_MIN_ENERGY_FRACTION = 0.1
_ANGLE_COUNT = 24
_SCALES = 0.5, 0.63, 0.8, 1.0, 1.25, 1.6, 2.0
_CANDIDATE_COUNT = 4
_REFINEMENT_STEP_COUNT = 30
_REFINEMENT_LEARNING_RATE = 0.03
_EPSILON = 1e-6


@dataclass(frozen=True)
class Registration:
    """A homography (3, 3), and the correlation of the two views' images under it."""

    homography: Tensor
    correlation: float


@dataclass(frozen=True)
class ImagePairs:
    """Single-channel images of the new view, each with candidates for its match in the old view."""

    old_images: Tensor
    """(pairs, candidates, height, width)"""
    new_images: Tensor
    """(pairs, new height, new width)"""
    weights: Tensor
    """The weight (height, width) of each pixel of the old view."""

    def shrink(self, size_px: int) -> "ImagePairs":
        """Return the images with about `size_px` squared pixels, and sides divisible by 4."""

        def resize(images: Tensor) -> Tensor:
            factor = size_px / math.sqrt(math.prod(_get_size(images)))
            size = [4 * max(1, round(factor * length / 4)) for length in _get_size(images)]
            resized: Tensor = interpolate(images, size, mode="bilinear", antialias=True)
            return resized

        return ImagePairs(
            old_images=resize(self.old_images),
            new_images=resize(self.new_images[None])[0],
            weights=resize(self.weights[None, None])[0, 0],
        )


def compute_sampling_grid(
    homography: Tensor, output_size: tuple[int, int], input_size: tuple[int, int]
) -> Tensor:
    """Return the `grid_sample` grid (1, *output_size, 2) of a map from the output to the input.

    A point behind the camera lands far outside the input.
    """
    points = pad(_compute_pixel_coordinates(output_size), (0, 1), value=1.0)
    projected = points[None] @ homography.T
    return projected[..., :2] / projected[..., 2:].clamp(min=1e-3) / _compute_extent(input_size)


def warp_images(
    images: Tensor, homography: Tensor, size: tuple[int, int], padding: str = "zeros"
) -> Tensor:
    """Sample `images` (n, channels, height, width) at the `homography` of each output pixel."""
    grid = compute_sampling_grid(homography, size, _get_size(images))
    channels = images.flatten(0, 1)[None]
    warped = grid_sample(channels, grid, padding_mode=padding, align_corners=False)
    return warped.view(*images.shape[:2], *size)


def register_views(pairs: ImagePairs, search_size_px: int, foreshortening: float) -> Registration:
    """Search all rotations and scales for the homography that best correlates `pairs`.

    Args:
        pairs: The images.
        search_size_px: The side length to which the images are shrunk for the search.
        foreshortening: The assumed vertical compression of the registered plane in both views.
    """
    coarse_pairs = pairs.shrink(search_size_px)
    candidates = _search_affine_maps(coarse_pairs, foreshortening)
    refined = [refine_registration(coarse_pairs, candidate) for candidate in candidates]
    best = max(refined, key=lambda registration: registration.correlation)
    return refine_registration(pairs, best.homography)


@torch.enable_grad()
def refine_registration(pairs: ImagePairs, homography: Tensor) -> Registration:
    """Maximize the correlation by gradient ascent from `homography`."""
    weights = pairs.weights
    # The update acts about the weighted region, so that its parameters have similar effects.
    center, radius = _measure_region(weights)
    to_image = torch.tensor([[radius, 0, center[0]], [0, radius, center[1]], [0, 0, 1]])
    parameter_scales = torch.tensor([[1, 1, 1], [1, 1, 1], [radius / 2, radius / 2, 0]])
    update = torch.zeros(3, 3, requires_grad=True)
    optimizer = torch.optim.Adam([update])
    templates = _normalize_templates(pairs.old_images, weights)
    for step in range(_REFINEMENT_STEP_COUNT):
        local_update = torch.eye(3) + update * parameter_scales
        current = homography @ to_image @ local_update @ to_image.inverse()
        warped = warp_images(pairs.new_images[:, None], current, _get_size(weights), "border")
        warped = _subtract_mean(warped, weights)
        products = (templates * warped).sum((2, 3)).amax(1)
        correlation = products.sum() / ((warped.square() * weights).sum() + _EPSILON).sqrt()
        decay = 1 - step / _REFINEMENT_STEP_COUNT
        optimizer.param_groups[0]["lr"] = _REFINEMENT_LEARNING_RATE * decay
        optimizer.zero_grad()
        (-correlation).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
    return Registration(current.detach(), correlation.item())


def _search_affine_maps(pairs: ImagePairs, foreshortening: float) -> list[Tensor]:
    """Return the best maps. Each rotation and scale is tried at every translation, by FFT."""
    height, width = _get_size(pairs.new_images)
    canvas_size = height * 3 // 2, width * 3 // 2
    new_images = pairs.new_images - pairs.new_images.mean((1, 2), keepdim=True)
    new_spectra = torch.fft.rfft2(new_images, canvas_size)
    square_spectrum = torch.fft.rfft2(new_images.square().sum(0), canvas_size)
    templates = _normalize_templates(pairs.old_images, pairs.weights)
    # Without a floor, a nearly constant part of the new view would correlate by chance.
    old_deviations = _subtract_mean(pairs.old_images[:, 0], pairs.weights)
    energy_floor = _MIN_ENERGY_FRACTION * (old_deviations.square() * pairs.weights).sum()
    center, _ = _measure_region(pairs.weights)
    compression = torch.diag(torch.tensor([1, foreshortening, 1]))
    from_canvas = torch.diag(torch.tensor([1.5, 1.5, 1]))
    candidates = []
    for angle_index, scale in product(range(_ANGLE_COUNT), _SCALES):
        angle = 2 * math.pi * angle_index / _ANGLE_COUNT
        cosine = scale * math.cos(angle)
        sine = scale * math.sin(angle)
        similarity = torch.tensor([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])
        centered_map = compression @ similarity @ compression.inverse() @ _translate(-center)
        to_old_view = centered_map.inverse() @ from_canvas
        spectra = torch.fft.rfft2(warp_images(templates, to_old_view, canvas_size))
        window = warp_images(pairs.weights[None, None], to_old_view, canvas_size)[0, 0]
        window_spectrum = torch.fft.rfft2(window).conj()
        products = torch.fft.irfft2(new_spectra[:, None] * spectra.conj(), canvas_size)
        sums = torch.fft.irfft2(new_spectra * window_spectrum, canvas_size)
        squares = torch.fft.irfft2(square_spectrum * window_spectrum, canvas_size)
        energies = (squares - sums.square().sum(0) / window.sum()).clamp(min=0) / scale**2
        scores = products.amax(1).sum(0) / scale**2 / (energies + energy_floor + _EPSILON).sqrt()
        # After this shift, an index is the pixel of the new view on which the region is centered.
        scores = scores.roll((canvas_size[0] // 2, canvas_size[1] // 2), (0, 1))[:height, :width]
        row, column = divmod(int(scores.argmax()), width)
        position = torch.tensor([2 * column - width, 2 * row - height]) / math.sqrt(height * width)
        candidates.append((float(scores.max()), _translate(position) @ centered_map))
    candidates.sort(key=lambda candidate: -candidate[0])
    return [homography for _, homography in candidates[:_CANDIDATE_COUNT]]


def _normalize_templates(images: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted `images`, scaled so that the sum of products is a correlation.

    A pair's candidates get the same norm, so that the largest product marks the best candidate.
    """
    deviations = _subtract_mean(images, weights)
    energies = (deviations.square() * weights).sum((2, 3), keepdim=True) + _EPSILON
    pair_energies = energies.mean(1, keepdim=True)
    return weights * deviations * (pair_energies / pair_energies.sum() / energies).sqrt()


def _subtract_mean(images: Tensor, weights: Tensor) -> Tensor:
    return images - (images * weights).sum((-2, -1), keepdim=True) / weights.sum()


def _measure_region(weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centroid (2,) of `weights`, and the root-mean-square distance from it."""
    points = _compute_pixel_coordinates(_get_size(weights))
    fractions = (weights / weights.sum())[..., None]
    center = (fractions * points).sum((0, 1))
    return center, (fractions * (points - center).square()).sum().sqrt()


def _translate(offset: Tensor) -> Tensor:
    return torch.tensor([[1, 0, offset[0]], [0, 1, offset[1]], [0, 0, 1]])


def _get_size(images: Tensor) -> tuple[int, int]:
    return images.shape[-2], images.shape[-1]


def _compute_pixel_coordinates(size: tuple[int, int]) -> Tensor:
    rows, columns = (torch.arange(1 - length, length, 2) / length for length in size)
    points = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)
    return points * _compute_extent(size)


def _compute_extent(size: tuple[int, int]) -> Tensor:
    """Return the coordinates of the lower right corner of an image of `size` (height, width)."""
    height, width = size
    return torch.tensor([width, height]) / math.sqrt(height * width)
