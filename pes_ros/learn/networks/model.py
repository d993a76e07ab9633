"""A whole policy as one trainable module, with its loss."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from pes_ros.core.action_space import ActionSpace
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.networks.decoders import ActionDecoder
from pes_ros.learn.networks.encoders import create_encoder
from pes_ros.learn.registry import METHODS
from pes_ros.learn.training.batches import TrainingBatch
from pes_ros.learn.training.camera_dropout import sample_camera_masks
from pes_ros.learn.training.precision import embed_images
from pes_ros.vision.preprocessing import Camera

_NOISY_LABEL_NOISE_FACTOR = 2.5


class CameraBranch(nn.Module):
    """One camera's encoder, stitching method and auxiliary head."""

    def __init__(
        self, camera: Camera, config: TrainingConfig, anchor_count: int, action_space: ActionSpace
    ) -> None:
        super().__init__()
        self.encoder = create_encoder(camera, config)
        self.method = METHODS[config.method](config, anchor_count)
        self.auxiliary_head = nn.Linear(config.latent_width, action_space.auxiliary_width)

    def forward(
        self, images: Tensor, anchor_images: Tensor, instructions: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the decoder features (n, latent_width) and the method's penalty.

        `anchor_images` are center crops. `instructions` has a row for each image, and then a row
        for each anchor.
        """
        all_images = torch.cat([images, anchor_images[: self.method.training_anchor_count]])
        if instructions is not None:
            instructions = instructions[: len(all_images)]
        embeddings = embed_images(self.encoder, all_images, instructions)
        features, penalty = self.method(*embeddings.tensor_split([len(images)]))
        return features, penalty


class PolicyNetwork(nn.Module):
    """A `CameraBranch` for each slot, and the action decoder."""

    def __init__(
        self,
        cameras: Mapping[str, Camera],
        config: TrainingConfig,
        anchor_count: int,
        action_space: ActionSpace,
    ) -> None:
        super().__init__()
        self._config = config
        self.branches = {
            slot: CameraBranch(camera, config, anchor_count, action_space)
            for slot, camera in cameras.items()
        }
        # Branches are registered by index, because a slot name may equal an attribute of nn.Module.
        self.cameras = nn.ModuleList(self.branches.values())
        self.decoder = ActionDecoder(len(cameras), config, action_space)
        # These serve only in training, so that no checkpoint stores them.
        self._goal_heads = nn.ModuleList(
            nn.Linear(config.latent_width, action_space.feature_width) for _ in cameras
        )

    def forward(
        self,
        batch: TrainingBatch,
        anchor_images: Mapping[str, Tensor],
        anchor_instructions: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return the predicted relative chunks (n, chunk_length, relative_width) and the loss."""
        features, encoder_loss = self.encode_images(batch, anchor_images, anchor_instructions)
        states = batch.states
        if self.training:
            noise_factor = _NOISY_LABEL_NOISE_FACTOR if self._config.labels == "noisy" else 1
            noise_std = self._config.latent_noise * noise_factor
            features = features + noise_std * torch.randn_like(features)
        has_dropout = self.training and not self._config.blind
        masks, weights = sample_camera_masks(
            len(self.branches), self._config.camera_dropout if has_dropout else 0
        )
        parameters, action_losses = self.decode_masked(features, states, batch.chunks, masks)
        loss = action_losses @ weights.to(states.device) + encoder_loss
        return self.decoder.decode_chunks(parameters[: len(states)]), loss

    def decode_masked(
        self, features: Tensor, states: Tensor, chunks: Tensor, masks: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Decode n samples under each of the camera `masks` (cases, slots).

        Returns:
            The distribution parameters (cases * n, width), and each case's mean loss (cases,).
        """
        case_count = len(masks)
        feature_masks = masks.to(features.device).repeat_interleave(self._config.latent_width, 1)
        parameters = self.decoder.compute_distribution_parameters(
            (feature_masks[:, None] * features).flatten(0, 1),
            states.repeat(case_count, 1),
            self._config.history_length,
        )
        losses = self.decoder.compute_nll(parameters, chunks.repeat(case_count, 1, 1))
        return parameters, losses.view(case_count, -1).mean(1)

    def encode_images(
        self,
        batch: TrainingBatch,
        anchor_images: Mapping[str, Tensor],
        anchor_instructions: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """Return all slots' decoder features, and the sum of penalties and auxiliary losses."""
        instructions = batch.instructions
        if instructions is not None and anchor_instructions is not None:
            instructions = torch.cat([instructions, anchor_instructions])
        config = self._config
        slot_count = len(self.branches)
        loss = batch.states.new_zeros(())
        if config.blind:
            return loss.expand(len(batch.states), slot_count * config.latent_width), loss
        slot_features = []
        for (slot, branch), goal_head in zip(self.branches.items(), self._goal_heads, strict=True):
            features, penalty = branch(batch.images[slot], anchor_images[slot], instructions)
            errors = _compute_masked_errors(
                branch.auxiliary_head(features), batch.auxiliary_targets
            )
            goal_errors = _compute_masked_errors(goal_head(features), batch.goals)
            target_loss = (
                config.auxiliary_weight * errors.mean() + config.goal_weight * goal_errors.mean()
            )
            loss = loss + penalty + target_loss / slot_count
            slot_features.append(features)
        return torch.cat(slot_features, 1), loss


def _compute_masked_errors(predictions: Tensor, targets: Tensor) -> Tensor:
    """Return the absolute errors, which are 0 where a target is NaN."""
    return (predictions - targets.nan_to_num()).abs() * targets.isfinite()
