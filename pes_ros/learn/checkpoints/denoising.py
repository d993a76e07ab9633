"""A linear map from the embedding of a faulty image to that of the clean image.

Stitching is fitted on clean anchors, so it amplifies the directions in which they barely vary. A
fault moves an embedding along just those directions. An encoder's own decoder has learned to
ignore them, but another policy's has not.
"""

import numpy as np
import torch
from torch import Tensor, nn

from pes_ros.core.array_types import ImageArray
from pes_ros.learn.training.augmentation import iterate_center_crops
from pes_ros.vision.lenses.sampler import FaultDistribution, FaultSampler

_FAULTS_PER_IMAGE = 4
_RIDGE_FRACTION = 1e-2
"""The pull toward the identity, as a fraction of the mean eigenvalue of the inputs' scatter."""


@torch.no_grad()
def fit_denoiser(
    encoder: nn.Module, images: ImageArray, instructions: Tensor | None, faults: FaultDistribution
) -> nn.Linear:
    """Fit the map by least squares, on uncropped `images` with and without random `faults`."""

    def embed_images(batch: ImageArray) -> Tensor:
        crops = iterate_center_crops(batch, instructions)
        return torch.cat([encoder(*arguments) for arguments in crops]).double()

    rng = np.random.default_rng(0)
    sampler = FaultSampler(images.shape[1], images.shape[2], faults)
    clean = embed_images(images)
    faulty = [
        embed_images(np.array([sampler.sample_fault(rng)(image) for image in images]))
        for _ in range(_FAULTS_PER_IMAGE)
    ]
    inputs = torch.cat([clean, *faulty])
    errors = clean.repeat(1 + _FAULTS_PER_IMAGE, 1) - inputs
    centered = inputs - inputs.mean(0)
    scatter = centered.T @ centered
    identity = torch.eye(len(scatter))
    ridge = (_RIDGE_FRACTION * scatter.diagonal().mean() + 1e-12) * identity
    correction = torch.linalg.solve(scatter + ridge, centered.T @ errors)
    denoiser = nn.Linear(*scatter.shape)
    bias = errors.mean(0) - inputs.mean(0) @ correction
    denoiser.load_state_dict({"weight": (identity + correction).T, "bias": bias})
    return denoiser
