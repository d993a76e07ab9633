"""Training batches. Each depends only on the seed and the step, so a resumed run is identical."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pes_ros.core.array_types import Array
from pes_ros.data.samples.advantages import compute_advantage_weights
from pes_ros.data.samples.frame_store import FrameStore
from pes_ros.data.samples.goals import (
    compute_ambiguity_weights,
    compute_goals,
    find_open_grippers,
    standardize_poses,
)
from pes_ros.data.samples.training_set import TrainingSet
from pes_ros.data.splits import split_training_set
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.networks.film import perturb_instructions
from pes_ros.learn.training.augmentation import RandomCropper, center_crop
from pes_ros.learn.training.sampling import WeightedSampler, compute_sampling_probabilities
from pes_ros.learn.training.state_noise import sample_noisy_frames
from pes_ros.vision.lenses.sampler import FAULT_DISTRIBUTIONS

_MAX_CLEAN_FRAME_COUNT = 2000


@dataclass(frozen=True)
class TrainingBatch:
    """The inputs and targets of n frames."""

    images: dict[str, Tensor]
    """By slot, uint8 crops (n, height, width, channels)."""
    states: Tensor
    """(n, state features)"""
    chunks: Tensor
    """Relative actions (n, chunk_length, relative_width)."""
    auxiliary_targets: Tensor
    """(n, auxiliary_width), NaN where a target is undefined."""
    goals: Tensor
    """The standardized pose (n, state features) at the next grasp, NaN where there is none."""
    instructions: Tensor | None = None
    """(n, instruction_width)"""


def compute_history_indices(frame_indices: Array, segment_indices: Array, length: int) -> Array:
    """Return the indices (n, length) of the frames that end at each of `frame_indices`.

    A history that would begin before its segment is padded with the segment's first frame.
    """
    segment_starts = np.searchsorted(segment_indices, segment_indices[frame_indices])
    unpadded_indices = frame_indices[:, None] + np.arange(1 - length, 1)
    history_indices: Array = np.maximum(unpadded_indices, segment_starts[:, None])
    return history_indices


class BatchSampler:
    """Samples batches of a training set on `device`.

    A language-conditioned policy needs `task_embeddings` (tasks, instruction_width).
    """

    def __init__(
        self,
        training_set: TrainingSet,
        config: TrainingConfig,
        device: torch.device,
        task_embeddings: Tensor | None = None,
    ) -> None:
        self._training_set = training_set
        self._config = config
        self._device = device
        self._task_embeddings = None if task_embeddings is None else task_embeddings.to(device)

        action_space = training_set.action_space
        state_features = action_space.compute_state_features(training_set.states)
        relative_chunks = action_space.to_relative(training_set.action_chunks, training_set.states)
        auxiliary_targets = action_space.compute_auxiliary_targets(
            training_set.action_chunks[:, 0], training_set.states, training_set.segment_indices
        )
        self.normalization = action_space.compute_normalization(state_features, relative_chunks)
        self.states = torch.from_numpy(state_features).to(device)
        self.chunks = torch.from_numpy(relative_chunks).float().to(device)
        self._auxiliary_targets = torch.from_numpy(auxiliary_targets).to(device)
        poses = standardize_poses(state_features, self.normalization)
        gripper_commands = training_set.action_chunks[:, 0, action_space.gripper_indices]
        goals = compute_goals(poses, gripper_commands, training_set.segment_indices)
        self._goals = torch.from_numpy(goals).float().to(device)
        is_open = find_open_grippers(gripper_commands, training_set.segment_indices)
        self._is_holding = ~is_open.all(1)
        faults = None if config.blind else FAULT_DISTRIBUTIONS[config.faults]
        self._croppers = {
            slot: RandomCropper(images, config.lighting, device, faults)
            for slot, images in training_set.images.items()
        }

        held_out_mask = split_training_set(training_set, config.held_out).held_out_mask
        self.training_indices = np.flatnonzero(~held_out_mask)
        self._held_out_indices = np.flatnonzero(held_out_mask)
        indices = self.training_indices
        frame_weights = np.ones(len(indices))
        if config.ambiguous_share:
            ambiguity_weights = compute_ambiguity_weights(
                poses[indices], goals[indices], training_set.episode_indices[indices]
            )
            frame_weights += config.ambiguous_share * (ambiguity_weights - 1)
        if config.advantage_weight:
            for task_index in range(len(training_set.tasks)):
                is_in_task = training_set.task_indices[indices] == task_index
                rows = indices[is_in_task]
                frame_weights[is_in_task] *= compute_advantage_weights(
                    poses[rows],
                    self._is_holding[rows],
                    training_set.episode_indices[rows],
                    config.advantage_weight,
                )
        self.probabilities = frame_weights / frame_weights.sum()
        """The probability of sampling each of `training_indices`."""
        if task_embeddings is not None:
            self.probabilities = compute_sampling_probabilities(
                training_set, indices, config, frame_weights
            )
        self._frame_sampler = WeightedSampler(indices, self.probabilities)

    def sample_batch(self, step: int) -> TrainingBatch:
        """Return the augmented batch of the training step `step`."""
        rng = np.random.default_rng([self._config.seed, step])
        sequence_count = math.ceil(self._config.batch_size / self._config.history_length)
        indices = self._expand_to_histories(self._frame_sampler(sequence_count, rng))
        crops = {
            slot: cropper(indices, rng, self._config.history_length)
            for slot, cropper in self._croppers.items()
        }
        batch = self._build_batch(indices, crops)
        if self._config.labels == "noisy":
            states, chunks = sample_noisy_frames(
                self._training_set,
                indices,
                self._is_holding[indices],
                self.normalization.state_noise,
                rng,
            )
            batch = replace(
                batch,
                states=batch.states.new_tensor(states),
                chunks=batch.chunks.new_tensor(chunks),
            )
        if self._task_embeddings is None or batch.instructions is None:
            return batch
        instructions = perturb_instructions(batch.instructions, self._task_embeddings)
        return replace(batch, instructions=instructions)

    def create_frame_store(self) -> FrameStore:
        """Return a sample of the training frames, with the distribution of the batches."""
        return FrameStore.from_training_set(
            self._training_set, self.training_indices, self.probabilities, self._goals.cpu().numpy()
        )

    def get_held_out_batch(self) -> TrainingBatch | None:
        """Return up to about 2,000 frames of the held-out episodes, or None if there are none."""
        if not len(self._held_out_indices):
            return None
        return self.get_clean_batch(self._held_out_indices)

    def get_clean_batch(self, frame_indices: Array) -> TrainingBatch:
        """Return up to about 2,000 evenly spaced frames of `frame_indices`, not augmented."""
        stride = 1 + len(frame_indices) * self._config.history_length // _MAX_CLEAN_FRAME_COUNT
        indices = self._expand_to_histories(frame_indices[::stride])
        crops = {
            slot: center_crop(torch.from_numpy(images[indices]))
            for slot, images in self._training_set.images.items()
        }
        return self._build_batch(indices, crops)

    def _expand_to_histories(self, indices: Array) -> Array:
        segment_indices = self._training_set.segment_indices
        return compute_history_indices(
            indices, segment_indices, self._config.history_length
        ).ravel()

    def _build_batch(self, indices: Array, crops: dict[str, Tensor]) -> TrainingBatch:
        instructions = None
        if self._task_embeddings is not None:
            instructions = self._task_embeddings[self._training_set.task_indices[indices]]
        return TrainingBatch(
            images={slot: images.to(self._device) for slot, images in crops.items()},
            states=self.states[indices],
            chunks=self.chunks[indices],
            auxiliary_targets=self._auxiliary_targets[indices],
            goals=self._goals[indices],
            instructions=instructions,
        )
