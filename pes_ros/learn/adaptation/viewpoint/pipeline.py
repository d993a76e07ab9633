"""Adaptation from new demonstrations, by the first of three methods that fits the new view."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.data.samples.adaptation_pairs import AdaptationPairs
from pes_ros.data.samples.frame_store import FrameStore
from pes_ros.data.splits import TRAINING_EPISODES
from pes_ros.learn.adaptation.distillation import BATCH_SIZE, describe_pairs, fit_student
from pes_ros.learn.adaptation.student import StudentEncoder, export_student
from pes_ros.learn.adaptation.teacher import DistillationBatch, TeacherPolicy
from pes_ros.learn.adaptation.validation import Validation, create_validation_batch
from pes_ros.learn.adaptation.viewpoint.hindsight import HindsightFrames, infer_missing_features
from pes_ros.learn.adaptation.viewpoint.layout_encoder import LayoutEncoder, fit_layout_features
from pes_ros.learn.adaptation.viewpoint.layouts import register_table_plane
from pes_ros.learn.adaptation.viewpoint.rectification import (
    RectifiedEncoder,
    register_whole_views,
    transfer_images,
)
from pes_ros.learn.checkpoints.calibration import EncoderCalibration
from pes_ros.learn.config import AdaptationConfig
from pes_ros.learn.training.augmentation import RandomCropper, compute_background
from pes_ros.learn.training.precision import select_device
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.vision.preprocessing import Camera

_MIN_EXACT_CORRELATION = 0.55
"""From here on, the transferred training frames are more accurate than the inferred targets."""
_MIN_COMPLETE_VIEW_FRACTION = 0.97
"""If the new camera sees this much of the old view, training makes the encoder no better."""
_EXACT_STEP_COUNT = 200
_MIN_STEP_COUNT = 350
_MAX_STEP_COUNT = 2000
_FRAMES_PER_STEP = 2.5
_RECTIFIED_LEARNING_RATE = 1e-3
_DIRECT_LEARNING_RATE = 4e-3
_FEATURE_WEIGHT = 0.3
_DEMONSTRATION_FRACTION = 0.4
_MAX_REGISTERED_ERROR_RATIO = 1.1
"""Above 1, because the inferred targets lack details that a correct registration shows."""
_SHRINKAGE_FACTORS = 1.0, 0.75, 0.5, 0.25, 0.1
"""None is 0, because a constant latent would be taken for a frozen camera."""


@dataclass(frozen=True)
class _Candidate:
    method: Literal["homography", "layouts", "direct"]
    student: StudentEncoder
    validation: Validation
    config: AdaptationConfig


@dataclass(frozen=True, kw_only=True)
class _ViewAdapter:
    teacher: TeacherPolicy
    slot: str
    camera: Camera
    frames: HindsightFrames
    config: AdaptationConfig

    @property
    def _is_spare(self) -> bool:
        """Whether the decoder was trained to take zero features as a missing camera."""
        return self.slot in self.teacher.policy.decoder.missing_latents

    def fit_best_candidate(self) -> _Candidate:
        """Return the first registered encoder that the validation confirms, or a direct one."""
        for fit_candidate in (self._fit_rectified, self._fit_layouts):
            candidate = fit_candidate()
            if candidate and candidate.validation.error_ratio < _MAX_REGISTERED_ERROR_RATIO:
                return candidate
        return self._fit_direct()

    def _fit_rectified(self) -> _Candidate | None:
        old_camera = self.teacher.policy.encoders[self.slot].info.camera
        if old_camera.depth != self.camera.depth:
            return None
        if not (registration := register_whole_views(self.frames)):
            return None
        student = StudentEncoder(self.teacher, self.slot, old_camera)
        student.encoder = encoder = RectifiedEncoder(
            student.encoder,
            registration.homography,
            compute_background(self.frames.old.images),
            old_camera=old_camera,
            camera=self.camera,
            config=self.teacher.config,
        )
        is_exact = registration.correlation >= _MIN_EXACT_CORRELATION
        is_complete = encoder.rectifier.valid_mask.mean() >= _MIN_COMPLETE_VIEW_FRACTION
        if is_exact and is_complete and not self.config.steps:
            validation = self._validate_student(student)
            return _Candidate("homography", student, validation, self.config)
        step_count = _EXACT_STEP_COUNT if is_exact else self._compute_step_count()
        config = self.config.with_defaults(step_count, _RECTIFIED_LEARNING_RATE)
        transferred_images = transfer_images(self.frames, registration.homography)
        fraction = 0 if is_exact else _DEMONSTRATION_FRACTION
        validation = self._fit_network(student, config, fraction, transferred_images)
        if is_exact:
            validation = self._validate_student(student)
        return _Candidate("homography", student, validation, config)

    def _fit_layouts(self) -> _Candidate | None:
        teacher = self.teacher
        if not self._is_spare or self.frames.old.instructions is not None:
            return None
        if not (registration := register_table_plane(self.frames)):
            return None
        features = fit_layout_features(
            teacher, self.slot, self.frames.old, registration.old_layouts, self.config.seed
        )
        student = StudentEncoder(teacher, self.slot, self.camera)
        student.encoder = LayoutEncoder(
            teacher, self.slot, self.camera, self.frames, registration, features
        )
        width = features.shape[1]
        student.head = nn.Linear(width, width)
        student.head.load_state_dict({"weight": torch.eye(width), "bias": torch.zeros(width)})
        return _Candidate("layouts", student, self._validate_student(student), self.config)

    def _fit_direct(self) -> _Candidate:
        student = StudentEncoder(self.teacher, self.slot, self.camera)
        config = self.config.with_defaults(self._compute_step_count(), _DIRECT_LEARNING_RATE)
        validation = self._fit_network(student, config, 1.0, self.frames.new.images[:0])
        if self._is_spare:
            validation = _shrink_features(student, validation)
        return _Candidate("direct", student, validation, config)

    def _validate_student(self, student: StudentEncoder) -> Validation:
        """Return the errors on all demonstrations, for a student that was not trained on them."""
        batch = create_validation_batch(self.frames.new)
        student.to(self.teacher.device)
        return Validation.from_student(student, self.teacher, self.slot, batch)

    def _compute_step_count(self) -> int:
        step_count = round(len(self.frames.new.images) / _FRAMES_PER_STEP)
        return min(max(step_count, _MIN_STEP_COUNT), _MAX_STEP_COUNT)

    def _fit_network(
        self,
        student: StudentEncoder,
        config: AdaptationConfig,
        demonstration_fraction: float,
        transferred_images: ImageArray,
    ) -> Validation:
        """Train on batches with that fraction of new frames, and otherwise transferred ones."""
        new = self.frames.new
        old = self.frames.old
        images = np.concatenate([new.images, transferred_images])
        cropper = RandomCropper(images, config.lighting, self.teacher.device)
        new_count = round(demonstration_fraction * BATCH_SIZE)

        def sample_batch(indices: Array, rng: np.random.Generator) -> DistillationBatch:
            new_indices = rng.choice(indices, new_count)
            old_indices = rng.integers(len(old.images), size=BATCH_SIZE - new_count)
            crops = cropper(np.append(new_indices, len(new.images) + old_indices), rng)
            return _concatenate_batches(
                new.create_batch(crops[:new_count], new_indices),
                old.create_batch(crops[new_count:], old_indices),
            )

        return fit_student(
            student,
            self.teacher,
            self.slot,
            frames=new,
            sample_batch=sample_batch,
            config=config,
            feature_weight=_FEATURE_WEIGHT,
            action_count=None,
        )


def adapt_to_demonstrations(
    policy: PolicyCheckpoints,
    slot: str,
    camera: Camera,
    pairs: AdaptationPairs,
    store: FrameStore,
    config: AdaptationConfig,
    out: Path,
) -> dict[str, Any]:
    """Fit an encoder for `camera`, write it to `out`, and return its provenance.

    `pairs` has the images of `camera` and of the other slots, but none of the slot's old camera.
    `store` has training frames of all the policy's own cameras.
    """
    torch.manual_seed(config.seed)
    teacher = TeacherPolicy(policy, select_device())
    frames = infer_missing_features(teacher, slot, store, pairs, config.seed)
    adapter = _ViewAdapter(teacher=teacher, slot=slot, camera=camera, frames=frames, config=config)
    candidate = adapter.fit_best_candidate()
    provenance = {
        "method": candidate.method,
        "config": asdict(candidate.config),
        **describe_pairs(pairs),
        TRAINING_EPISODES: [*pairs.episode_ids, *store.episode_ids],
    }
    return export_student(
        candidate.student,
        teacher,
        slot,
        camera=camera,
        validation=frames.correct_validation(candidate.validation, candidate.method != "direct"),
        images=frames.new.images,
        calibration=EncoderCalibration.from_images(
            camera, frames.new.images, frames.new.episode_indices
        ),
        provenance=provenance,
        path=out,
    )


@torch.no_grad()
def _shrink_features(student: StudentEncoder, validation: Validation) -> Validation:
    """Scale the output toward a missing camera's, as far as that lowers the held-out error."""
    scaled = {factor: validation.scale_features(factor) for factor in _SHRINKAGE_FACTORS}
    factor = min(scaled, key=lambda key: scaled[key].error_ratio)
    for parameter in student.head.parameters():
        parameter.mul_(factor)
    return scaled[factor]


def _concatenate_batches(first: DistillationBatch, second: DistillationBatch) -> DistillationBatch:
    instructions: Tensor | None = None
    if first.instructions is not None and second.instructions is not None:
        instructions = torch.cat([first.instructions, second.instructions])
    return DistillationBatch(
        crops=torch.cat([first.crops, second.crops]),
        features={
            slot: torch.cat([features, second.features[slot]])
            for slot, features in first.features.items()
        },
        states=torch.cat([first.states, second.states]),
        instructions=instructions,
    )
