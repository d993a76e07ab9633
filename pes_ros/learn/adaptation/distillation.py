"""Distillation of a frozen policy's encoder into an encoder for a new camera."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pes_ros.core.array_types import Array
from pes_ros.data.samples.adaptation_pairs import NEW_CAMERA_SLOT, AdaptationPairs
from pes_ros.data.splits import TRAINING_EPISODES, split_episodes
from pes_ros.learn.adaptation.loss import DistillationLoss
from pes_ros.learn.adaptation.student import StudentEncoder, export_student
from pes_ros.learn.adaptation.teacher import DistillationBatch, DistillationFrames, TeacherPolicy
from pes_ros.learn.adaptation.validation import Validation, create_validation_batch
from pes_ros.learn.checkpoints.calibration import EncoderCalibration
from pes_ros.learn.config import AdaptationConfig
from pes_ros.learn.training.augmentation import RandomCropper
from pes_ros.learn.training.precision import select_device
from pes_ros.learn.training.trainer import Trainer
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.vision.preprocessing import Camera

BATCH_SIZE = 32
_COMPARED_ACTION_COUNT = 3
_MAX_EPOCHS = 80
_DEFAULT_STEP_COUNT = 2000
_DEFAULT_LEARNING_RATE = 6e-3
_MIN_REFIT_FRAME_FRACTION = 0.12
"""If more of the frames are held out than this, they are trained on after the validation."""
_REFIT_STEP_FRACTION = 0.3
_REFIT_LEARNING_RATE_FRACTION = 0.5


class DistillationTrainer(Trainer):
    """Fits `student` to the teacher's decoder features for `slot`, and to its actions.

    `feature_weight` and `action_count` are those of `DistillationLoss`.
    """

    description = "Adapting"

    def __init__(
        self,
        teacher: TeacherPolicy,
        slot: str,
        student: StudentEncoder,
        sample_batch: Callable[[np.random.Generator], DistillationBatch],
        *,
        step_count: int,
        learning_rate: float,
        seed: int,
        feature_weight: float = 1.0,
        action_count: int | None = _COMPARED_ACTION_COUNT,
    ) -> None:
        self._teacher = teacher
        self._slot = slot
        self._student = student.to(teacher.device)
        self._sample_batch = sample_batch
        self._feature_weight = feature_weight
        self._action_count = action_count
        super().__init__(student, learning_rate, step_count, seed)

    def compute_loss(self, step: int) -> Tensor:
        batch = self._sample_batch(np.random.default_rng([self.seed, step]))
        features = self._student(batch.crops, batch.instructions)
        loss = DistillationLoss(self._teacher, batch.features, batch.states, self._action_count)
        return loss.compute_slot_loss(self._slot, features, self._feature_weight)


def fit_student(
    student: StudentEncoder,
    teacher: TeacherPolicy,
    slot: str,
    *,
    frames: DistillationFrames,
    sample_batch: Callable[[Array, np.random.Generator], DistillationBatch],
    config: AdaptationConfig,
    feature_weight: float = 1.0,
    action_count: int | None = _COMPARED_ACTION_COUNT,
) -> Validation:
    """Train `student`, and return its errors on episodes of `frames` that were held out.

    `sample_batch` takes the indices of the `frames` that it may use. `config` must have `steps` and
    `learning_rate`.
    """
    assert config.steps and config.learning_rate
    training_indices, held_out_indices = split_episodes(frames.episode_indices)
    needs_refit = len(held_out_indices) > _MIN_REFIT_FRAME_FRACTION * len(frames.images)
    refit_step_count = int(_REFIT_STEP_FRACTION * config.steps) if needs_refit else 0

    def train_student(indices: Array, step_count: int, learning_rate: float, seed: int) -> None:
        DistillationTrainer(
            teacher,
            slot,
            student,
            partial(sample_batch, indices),
            step_count=step_count,
            learning_rate=learning_rate,
            seed=seed,
            feature_weight=feature_weight,
            action_count=action_count,
        ).fit()

    step_count = config.steps - refit_step_count
    train_student(training_indices, step_count, config.learning_rate, config.seed)
    batch = create_validation_batch(frames, held_out_indices)
    validation = Validation.from_student(student, teacher, slot, batch)
    if refit_step_count:
        all_indices = np.arange(len(frames.images))
        learning_rate = _REFIT_LEARNING_RATE_FRACTION * config.learning_rate
        train_student(all_indices, refit_step_count, learning_rate, config.seed + 1)
    return validation


def distill_encoder(
    policy: PolicyCheckpoints,
    slot: str,
    camera: Camera,
    pairs: AdaptationPairs,
    config: AdaptationConfig,
    calibration: EncoderCalibration,
    out: Path,
) -> dict[str, Any]:
    """Train an encoder for `camera`, write it to `out`, and return its provenance.

    `pairs` must have the images of `camera` and of all the policy's own cameras.
    """
    torch.manual_seed(config.seed)
    teacher = TeacherPolicy(policy, select_device())
    images = pairs.images[NEW_CAMERA_SLOT]
    frames = DistillationFrames(
        images=images,
        features={
            name: teacher.compute_features(name, pairs.images[name]) for name in policy.encoders
        },
        states=teacher.compute_state_features(pairs.states),
        instructions=teacher.cycle_instructions(len(images)),
        episode_indices=pairs.episode_indices,
    )
    cropper = RandomCropper(images, config.lighting, teacher.device)

    def sample_batch(allowed_indices: Array, rng: np.random.Generator) -> DistillationBatch:
        indices = rng.choice(allowed_indices, BATCH_SIZE)
        return frames.create_batch(cropper(indices, rng), indices)

    step_count = min(config.steps or _DEFAULT_STEP_COUNT, _MAX_EPOCHS * len(images) // BATCH_SIZE)
    config = replace(config.with_defaults(step_count, _DEFAULT_LEARNING_RATE), steps=step_count)
    student = StudentEncoder(teacher, slot, camera)
    validation = fit_student(
        student, teacher, slot, frames=frames, sample_batch=sample_batch, config=config
    )
    return export_student(
        student,
        teacher,
        slot,
        camera=camera,
        validation=validation,
        images=images,
        calibration=calibration,
        provenance={"config": asdict(config), **describe_pairs(pairs)},
        path=out,
    )


def describe_pairs(pairs: AdaptationPairs) -> dict[str, Any]:
    """Return the keys of a checkpoint's provenance that describe its training data."""
    return {
        "episodes": len(pairs.episode_ids),
        "frames": len(pairs.states),
        TRAINING_EPISODES: list(pairs.episode_ids),
        "minutes": round(pairs.duration_s / 60, 2),
    }
