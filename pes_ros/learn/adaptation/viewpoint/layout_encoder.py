"""An encoder that recognizes which training episode's layout a moved camera sees.

A few demonstrations cannot teach a network how the arm looks from a new side, and the decoder has
the robot's state anyway. This encoder therefore reports only where the objects lie. If it matches
no layout, as after the grasp, it gives the features of a missing camera.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

from pes_ros.learn.adaptation.loss import DistillationLoss
from pes_ros.learn.adaptation.teacher import TeacherPolicy
from pes_ros.learn.adaptation.viewpoint.hindsight import (
    HindsightFrames,
    ViewFrames,
    create_perceptron,
)
from pes_ros.learn.adaptation.viewpoint.layouts import Layouts, PlaneRegistration
from pes_ros.learn.adaptation.viewpoint.rectification import Rectifier
from pes_ros.learn.networks.encoders import ImageEncoder
from pes_ros.learn.training.augmentation import center_crop
from pes_ros.learn.training.trainer import Trainer
from pes_ros.vision.preprocessing import Camera

_MAX_SHIFT_PX = 2
_INVERSE_TEMPERATURE = 50.0
_GATE_FRACTION = 0.75
"""The similarity at which half the features are passed, relative to the demonstrations' own."""
_GATE_SLOPE = 20.0
_ENERGY_FLOOR_FRACTION = 0.05
_COLOR_RIDGE_FRACTION = 0.02
_BACKGROUND_FRAME_COUNT = 100
_SIGNATURE_AMPLITUDE = 0.02 / 255
_STEP_COUNT = 400
_BATCH_SIZE = 64
_LEARNING_RATE = 3e-3
_FEATURE_WEIGHT = 0.02


class LayoutEncoder(ImageEncoder):
    """Maps crops to decoder features: a mean of `layout_features`, weighted by similarity."""

    background: Tensor
    weights: Tensor
    color_matrix: Tensor
    templates: Tensor
    energy_floor: Tensor
    typical_similarity: Tensor
    layout_features: Tensor

    def __init__(
        self,
        teacher: TeacherPolicy,
        slot: str,
        camera: Camera,
        frames: HindsightFrames,
        registration: PlaneRegistration,
        layout_features: Tensor,
    ) -> None:
        super().__init__(camera, teacher.config)
        rows, columns = registration.region_mask.nonzero().T.tolist()
        box = slice(min(rows), max(rows) + 1), slice(min(columns), max(columns) + 1)
        old_camera = teacher.policy.encoders[slot].info.camera
        self.rectifier = Rectifier(registration.homography, old_camera, camera, box)
        self._add_constant("weights", registration.region_mask[box] * self.rectifier.valid_mask)
        self._add_constant("layout_features", layout_features.cpu())

        new_layouts = registration.new_layouts
        images = self._rectify(center_crop(torch.from_numpy(frames.new.images)))
        layouts = self._rectify(center_crop(new_layouts.images.permute(0, 2, 3, 1)))
        self._add_constant("background", _compute_background(images, new_layouts))
        arm_colors = torch.cat(
            [
                (images[indices] - layout) * self.weights
                for indices, layout in zip(new_layouts.frame_indices, layouts, strict=True)
            ]
        )
        self._add_constant("color_matrix", _compute_whitening_matrix(arm_colors))

        old_images = torch.from_numpy(frames.old.images[:, box[0], box[1], :3]).permute(0, 3, 1, 2)
        old_background = _compute_background(old_images, registration.old_layouts)
        old_layouts = registration.old_layouts.images[:, :, box[0], box[1]]
        templates = self._extract_foreground(old_layouts - old_background)
        energies = templates.square().sum((1, 2, 3), keepdim=True)
        self._add_constant("templates", templates / (energies.sqrt() + 1e-6))
        self._add_constant("energy_floor", _ENERGY_FLOOR_FRACTION * energies.median() + 1e-6)
        self._add_constant("typical_similarity", self._match_templates(layouts).amax(1).median())

    def forward(self, images: Tensor, instructions: Tensor | None = None) -> Tensor:
        # The similarities differ by less than the precision of bfloat16.
        with torch.autocast(images.device.type, enabled=False):
            similarities = self._match_templates(self._rectify(images))
            features = (_INVERSE_TEMPERATURE * similarities).softmax(1) @ self.layout_features
            confidence = similarities.amax(1, keepdim=True) / self.typical_similarity
            gate = torch.sigmoid(_GATE_SLOPE * (confidence - _GATE_FRACTION))
            # A latent that does not change with every image would be taken for a frozen camera.
            return gate * features + _SIGNATURE_AMPLITUDE * images.float().mean((1, 2, 3))[:, None]

    def _add_constant(self, name: str, values: Tensor) -> None:
        self.register_buffer(name, values.contiguous(), persistent=False)

    def _rectify(self, crops: Tensor) -> Tensor:
        rectified: Tensor = self.rectifier(crops[..., :3])
        return rectified

    def _extract_foreground(self, differences: Tensor) -> Tensor:
        """Whiten the colors, and remove their mean, which a change of light shifts."""
        colors = conv2d(differences, self.color_matrix[:, :, None, None])
        mean = (colors * self.weights).sum((2, 3), keepdim=True) / self.weights.sum().clamp(min=1)
        return (colors - mean) * self.weights

    def _match_templates(self, rectified: Tensor) -> Tensor:
        """Return each image's best correlation (n, layouts) with each template, over shifts."""
        foreground = self._extract_foreground(rectified - self.background)
        products = conv2d(foreground, self.templates, padding=_MAX_SHIFT_PX).amax((2, 3))
        energies = (foreground * foreground).sum((1, 2, 3))[:, None]
        return products / (energies + self.energy_floor).sqrt()


class _LayoutFeatureTrainer(Trainer):
    """Fits a map from a layout's embedding to features that serve for its whole approach."""

    description = "Fitting layouts"

    def __init__(
        self, teacher: TeacherPolicy, slot: str, frames: ViewFrames, layouts: Layouts, seed: int
    ) -> None:
        self._teacher = teacher
        self._slot = slot
        self._frames = frames
        self._frame_indices = np.concatenate(layouts.frame_indices)
        lengths = list(map(len, layouts.frame_indices))
        self._layout_indices = np.repeat(np.arange(len(lengths)), lengths)
        images = frames.images[[indices[0] for indices in layouts.frame_indices]]
        images[..., :3] = layouts.images.permute(0, 2, 3, 1).numpy()
        embeddings = teacher.compute_embeddings(slot, images)
        self.embeddings = (embeddings - embeddings.mean(0)) / (embeddings.std(0) + 1e-3)
        self.network: nn.Module = create_perceptron(
            embeddings.shape[1], teacher.config.latent_width
        ).to(teacher.device)
        super().__init__(self.network, _LEARNING_RATE, _STEP_COUNT, seed)

    def compute_loss(self, step: int) -> Tensor:
        rng = np.random.default_rng([self.seed, step])
        rows = rng.integers(len(self._frame_indices), size=_BATCH_SIZE)
        batch = self._frames.create_batch(torch.empty(0), self._frame_indices[rows])
        features = self.network(self.embeddings[self._layout_indices[rows]])
        loss = DistillationLoss(self._teacher, batch.features, batch.states)
        return loss.compute_slot_loss(self._slot, features, _FEATURE_WEIGHT)


def fit_layout_features(
    teacher: TeacherPolicy, slot: str, frames: ViewFrames, layouts: Layouts, seed: int
) -> Tensor:
    """Return, for each layout, the features that best reproduce the policy's actions there."""
    trainer = _LayoutFeatureTrainer(teacher, slot, frames, layouts, seed)
    trainer.fit()
    features: Tensor = trainer.network(trainer.embeddings).detach()
    return features


def _compute_background(images: Tensor, layouts: Layouts) -> Tensor:
    """Return the median of the `images` after the first grasps, when the objects have left."""
    indices = np.setdiff1d(np.arange(len(images)), np.concatenate(layouts.frame_indices))
    return images[indices[:: 1 + len(indices) // _BACKGROUND_FRAME_COUNT]].float().median(0).values


def _compute_whitening_matrix(differences: Tensor) -> Tensor:
    """Return a matrix (3, 3) that suppresses the colors of `differences` (n, 3, height, width)."""
    colors = differences.transpose(0, 1).flatten(1)
    scatter = colors @ colors.T
    variances, directions = torch.linalg.eigh(scatter / (scatter.trace() + 1e-6))
    matrix: Tensor = (directions / (variances + _COLOR_RIDGE_FRACTION).sqrt()).T / 255
    return matrix
