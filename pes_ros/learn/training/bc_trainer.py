"""Behavior cloning of a policy network."""

from collections.abc import Mapping

import torch
from torch import Tensor

from pes_ros.data.anchors.anchor_set import AnchorImages
from pes_ros.data.samples.training_set import TrainingSet
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.language.instructions import InstructionEmbeddings
from pes_ros.learn.networks.model import PolicyNetwork
from pes_ros.learn.training import camera_dropout
from pes_ros.learn.training.augmentation import center_crop
from pes_ros.learn.training.batches import BatchSampler
from pes_ros.learn.training.precision import select_device
from pes_ros.learn.training.trainer import Trainer
from pes_ros.learn.training.weight_init import initialize_encoders


class BehaviorCloningTrainer(Trainer):
    """Creates a `PolicyNetwork`, and fits it to the demonstrations of `training_set`."""

    def __init__(
        self,
        training_set: TrainingSet,
        anchor_images: Mapping[str, AnchorImages],
        anchor_count: int,
        config: TrainingConfig,
        instructions: InstructionEmbeddings | None = None,
    ) -> None:
        device = select_device()
        self._config = config
        task_embeddings = instructions.task_embeddings if instructions else None
        self._action_space = training_set.action_space
        self.sampler = BatchSampler(training_set, config, device, task_embeddings)
        self._anchor_crops = {
            slot: center_crop(torch.from_numpy(anchors.images)).to(device)
            for slot, anchors in anchor_images.items()
        }
        self._anchor_instructions = (
            instructions.anchor_embeddings.to(device) if instructions else None
        )

        torch.manual_seed(config.seed)
        self.model = PolicyNetwork(training_set.cameras, config, anchor_count, self._action_space)
        encoders = {slot: branch.encoder for slot, branch in self.model.branches.items()}
        initialize_encoders(encoders, config)
        for encoder in encoders.values():
            if encoder.instruction_normalizer and task_embeddings is not None:
                encoder.instruction_normalizer.fit(task_embeddings)
        self.model.decoder.set_normalization(self.sampler.normalization)
        super().__init__(self.model.to(device), config.learning_rate, config.steps, config.seed)

    def compute_loss(self, step: int) -> Tensor:
        batch = self.sampler.sample_batch(step)
        loss: Tensor = self.model(batch, self._anchor_crops, self._anchor_instructions)[1]
        return loss

    @torch.no_grad()
    def compute_held_out_error(self) -> float | None:
        """Return the mean distance between the predicted and the demonstrated next action."""
        batch = self.sampler.get_held_out_batch()
        if batch is None:
            return None
        chunks, _ = self.model(batch, self._anchor_crops, self._anchor_instructions)
        predicted_actions = chunks[:, 0].cpu().numpy()
        expected_actions = batch.chunks[:, 0].cpu().numpy()
        distances = self._action_space.compute_distance(predicted_actions, expected_actions)
        return float(distances.mean())

    @torch.no_grad()
    def find_spare_slots(self) -> list[str]:
        """Return the slots without whose camera the trained policy still follows its data."""
        slots = list(self.model.branches)
        if len(slots) == 1 or self._config.blind or not self._config.camera_dropout:
            return []
        batch = self.sampler.get_clean_batch(self.sampler.training_indices)
        features, _ = self.model.encode_images(batch, self._anchor_crops, self._anchor_instructions)
        masks = camera_dropout.create_evaluation_masks(len(slots))
        _, errors = self.model.decode_masked(features, batch.states, batch.chunks, masks)
        return [slots[index] for index in camera_dropout.find_spare_slots(errors)]
