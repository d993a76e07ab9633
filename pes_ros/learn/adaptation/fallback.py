"""Fallback encoders: copies of a policy's encoders, distilled under severe random faults."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from pes_ros.core.array_types import Array
from pes_ros.data.anchors.anchor_set import AnchorImages
from pes_ros.data.samples.training_set import TrainingSet
from pes_ros.learn.adaptation.loss import DistillationLoss
from pes_ros.learn.adaptation.student import StudentEncoder
from pes_ros.learn.adaptation.teacher import TeacherPolicy
from pes_ros.learn.checkpoints.calibration import EncoderCalibration
from pes_ros.learn.checkpoints.export import export_adapted_encoder
from pes_ros.learn.checkpoints.restore import load_weights
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.training.augmentation import RandomCropper, iterate_center_crops
from pes_ros.learn.training.batches import BatchSampler
from pes_ros.learn.training.precision import select_device
from pes_ros.learn.training.sampling import WeightedSampler
from pes_ros.learn.training.trainer import ResumableRun, Trainer
from pes_ros.runtime.checkpoint import read_checkpoint
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints, get_fallback_path
from pes_ros.vision.lenses.sampler import SEVERE_FAULTS

_STEP_FRACTION = 0.6
"""The number of steps, as a fraction of the policy's."""
_FEATURE_WEIGHT = 0.3
_ALL_DAMAGED_WEIGHT = 0.5
_STATE_NOISE_FACTOR = 0.5
_MAX_FRAME_COUNT = 100_000


class FallbackTrainer(Trainer):
    """Fits a `StudentEncoder` for each slot to the policy's actions for the undamaged images.

    Unlike the demonstrated actions, those targets have no noise. Each student is decoded beside the
    other slots' own encoders, and all students are also decoded together.
    """

    description = "Training fallbacks"

    def __init__(
        self,
        teacher: TeacherPolicy,
        training_set: TrainingSet,
        sampler: BatchSampler,
        config: TrainingConfig,
    ) -> None:
        self._teacher = teacher
        self._config = config
        self._frame_indices, probabilities = _select_frames(training_set, sampler, config)
        self._row_sampler = WeightedSampler(np.arange(len(probabilities)), probabilities)
        self._states = sampler.states[self._frame_indices]
        self._state_noise = _STATE_NOISE_FACTOR * self._states.new_tensor(
            sampler.normalization.state_noise
        )
        self._instructions = teacher.cycle_instructions(len(self._frame_indices))
        self._features = {}
        self._croppers = {}
        self.students = {}
        torch.manual_seed(config.seed)
        for slot, images in training_set.images.items():
            self._features[slot] = teacher.compute_features(slot, images, self._frame_indices)
            # The faults include changes of light, so there is no further color jitter.
            self._croppers[slot] = RandomCropper(images, 0, teacher.device, SEVERE_FAULTS)
            self.students[slot] = StudentEncoder(teacher, slot, training_set.cameras[slot])
        module = nn.ModuleList(self.students.values()).to(teacher.device)
        step_count = max(1, round(_STEP_FRACTION * config.steps))
        super().__init__(module, config.learning_rate, step_count, config.seed)

    def compute_loss(self, step: int) -> Tensor:
        rng = np.random.default_rng([self.seed, step, 1])
        rows = self._row_sampler(self._config.batch_size, rng)
        instructions = None if self._instructions is None else self._instructions[rows]
        states = self._states[rows]
        states = states + self._state_noise * torch.randn_like(states)
        clean = {slot: features[rows] for slot, features in self._features.items()}
        damaged = {
            slot: student(self._croppers[slot](self._frame_indices[rows], rng), instructions)
            for slot, student in self.students.items()
        }
        criterion = DistillationLoss(self._teacher, clean, states)
        loss = _ALL_DAMAGED_WEIGHT * criterion.compute_action_error(damaged)
        for slot, features in damaged.items():
            loss = loss + criterion.compute_slot_loss(slot, features, _FEATURE_WEIGHT)
        return loss


def train_fallbacks(
    policy_directory: Path,
    training_set: TrainingSet,
    sampler: BatchSampler,
    anchor_images: Mapping[str, AnchorImages],
    config: TrainingConfig,
    run: ResumableRun,
) -> None:
    """Train a fallback for each encoder in `policy_directory`, and write it there."""
    policy = PolicyCheckpoints.from_directory(policy_directory)
    teacher = TeacherPolicy(policy, select_device())
    trainer = FallbackTrainer(teacher, training_set, sampler, config)
    trainer.fit(run)
    for slot, student in trainer.students.items():
        calibration = EncoderCalibration.from_encoder(policy.encoders[slot])
        _export_fallback(student, policy, teacher, slot, anchor_images[slot], calibration)


def relink_fallbacks(
    old_directory: Path, policy_directory: Path, anchor_images: Mapping[str, AnchorImages]
) -> None:
    """Export the fallbacks in `old_directory` again, for the policy in `policy_directory`."""
    policy = PolicyCheckpoints.from_directory(policy_directory)
    old_paths = {slot: get_fallback_path(old_directory, slot) for slot in policy.encoders}
    old_paths = {slot: path for slot, path in old_paths.items() if path.exists()}
    if not old_paths:
        return
    teacher = TeacherPolicy(policy, torch.device("cpu"))
    for slot, path in old_paths.items():
        student = StudentEncoder(teacher, slot, policy.encoders[slot].info.camera)
        load_weights(student, read_checkpoint(path, "encoder"))
        calibration = EncoderCalibration.from_encoder(Encoder(path))
        _export_fallback(student, policy, teacher, slot, anchor_images[slot], calibration)


def _select_frames(
    training_set: TrainingSet, sampler: BatchSampler, config: TrainingConfig
) -> tuple[Array, Array]:
    """Return training frames of the target domain, and the probability of sampling each."""
    rows = np.flatnonzero(~training_set.source_domain_mask[sampler.training_indices])
    max_count = min(_MAX_FRAME_COUNT, config.steps * config.batch_size)
    rows = rows[:: 1 + len(rows) // max_count]
    return sampler.training_indices[rows], sampler.probabilities[rows]


@torch.no_grad()
def _export_fallback(
    student: StudentEncoder,
    policy: PolicyCheckpoints,
    teacher: TeacherPolicy,
    slot: str,
    anchor_images: AnchorImages,
    calibration: EncoderCalibration,
) -> None:
    student.cpu().eval()
    projection = teacher.projections[slot]
    expected_features = policy.decoder.slot_specs[slot].probe_features
    probe_rows = slice(len(anchor_images.images) - len(expected_features), None)
    probe_images = torch.from_numpy(anchor_images.images[probe_rows])
    instructions = teacher.cycle_instructions(len(probe_images))
    instructions = None if instructions is None else instructions.cpu()
    batches = iterate_center_crops(probe_images, instructions)
    features = torch.cat([student(*batch) for batch in batches])
    # The error is measured under these instructions, which may differ from the probes' own.
    errors = features - teacher.compute_features(slot, anchor_images.images[probe_rows]).cpu()
    is_valid = anchor_images.valid_mask[probe_rows]
    primary = policy.encoders[slot]
    path = get_fallback_path(policy.decoder.path.parent, slot)
    path.parent.mkdir(exist_ok=True)
    export_adapted_encoder(
        student.encoder,
        student.head,
        projection=projection,
        probe_features=(torch.tensor(expected_features) + errors) * torch.tensor(is_valid)[:, None],
        images=anchor_images.images[probe_rows][is_valid],
        instructions=None if instructions is None else instructions[is_valid],
        info=replace(primary.info, provenance=primary.info.provenance | {"fallback": True}),
        calibration=calibration,
        path=path,
    )
