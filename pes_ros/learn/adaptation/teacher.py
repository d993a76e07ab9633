"""A frozen policy as the teacher of a new encoder."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.errors import PesError
from pes_ros.learn.checkpoints.restore import (
    read_training_config,
    restore_model,
    restore_projection,
)
from pes_ros.learn.training.augmentation import iterate_center_crops
from pes_ros.learn.training.precision import embed_images
from pes_ros.runtime.checkpoint import read_checkpoint
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints


@dataclass(frozen=True)
class DistillationBatch:
    """A new camera's input at n timesteps, and the policy's own input at the same timesteps."""

    crops: Tensor
    """The new camera's uint8 crops (n, height, width, channels)."""
    features: dict[str, Tensor]
    """The decoder features (n, latent_width) of every slot's original camera."""
    states: Tensor
    """The decoder's state input (n, state features)."""
    instructions: Tensor | None = None
    """(n, instruction_width)"""


@dataclass(frozen=True, kw_only=True)
class DistillationFrames:
    """A camera's images at n timesteps in episode order, and the policy's own input at those."""

    images: ImageArray
    """The uncropped images (n, height, width, channels)."""
    features: dict[str, Tensor]
    """The decoder features (n, latent_width) of every slot's original camera."""
    states: Tensor
    """The decoder's state input (n, state features)."""
    instructions: Tensor | None
    episode_indices: Array

    def create_batch(self, crops: Tensor, indices: Array) -> DistillationBatch:
        """Return the batch of the timesteps at `indices`, with `crops` of their images."""
        return DistillationBatch(
            crops=crops,
            features={slot: features[indices] for slot, features in self.features.items()},
            states=self.states[indices],
            instructions=None if self.instructions is None else self.instructions[indices],
        )


class TeacherPolicy:
    """Computes a trained policy's decoder features and actions, with frozen weights."""

    def __init__(self, policy: PolicyCheckpoints, device: torch.device) -> None:
        provenance = policy.decoder.info.provenance
        for encoder in policy.encoders.values():
            if encoder.info.provenance != provenance:
                raise PesError(
                    f"{encoder.path} is not the encoder that the decoder was trained with."
                )
        self.policy = policy
        self.config = read_training_config(provenance)
        self.device = device
        self.action_space = policy.decoder.info.robot.action_space
        self.model = restore_model(policy, self.config).eval().requires_grad_(False)
        self.projections = {
            slot: restore_projection(branch, read_checkpoint(policy.files[slot]))
            for slot, branch in self.model.branches.items()
        }
        # cuDNN backpropagates through an LSTM only in training mode, which changes nothing else.
        self.model.to(device).decoder.train()
        self._instructions = torch.tensor(policy.decoder.instruction_embeddings, device=device)

    def cycle_instructions(self, frame_count: int) -> Tensor | None:
        """Return an instruction embedding for each frame, or None if the policy takes none.

        The known instructions are used in turn, since the teacher gives a target under any of them.
        """
        if not len(self._instructions):
            return None
        return self._instructions[torch.arange(frame_count) % len(self._instructions)]

    def compute_embeddings(
        self, slot: str, images: ImageArray, indices: Array | None = None
    ) -> Tensor:
        """Return the embeddings (n, feature_width) of uncropped `images`, or of their `indices`."""
        encoder = self.model.branches[slot].encoder
        instructions = self.cycle_instructions(len(images if indices is None else indices))
        embeddings = [
            embed_images(encoder, crops.to(self.device), batch_instructions)
            for crops, batch_instructions in iterate_center_crops(
                images, instructions, indices=indices
            )
        ]
        return torch.cat(embeddings)

    def compute_features(
        self, slot: str, images: ImageArray, indices: Array | None = None
    ) -> Tensor:
        """Return the decoder features (n, latent_width) of uncropped `images`, or of `indices`."""
        return self.compute_decoder_features(slot, self.compute_embeddings(slot, images, indices))

    def compute_decoder_features(self, slot: str, embeddings: Tensor) -> Tensor:
        """Return the decoder features (n, latent_width) of `embeddings` (n, feature_width)."""
        projection = self.projections[slot]
        latents: Tensor = projection.sender.to(self.device)(embeddings)
        return latents @ projection.reader.to(self.device) + projection.offset.to(self.device)

    def compute_state_features(self, states: Array) -> Tensor:
        """Return the decoder's state input for `states` (n, state_width)."""
        return torch.from_numpy(self.action_space.compute_state_features(states)).to(self.device)

    def predict_actions(self, features: Mapping[str, Tensor], states: Tensor) -> Tensor:
        """Return relative chunks, in units of the action scale, for decoder `features` by slot."""
        decoder = self.model.decoder
        all_features = torch.cat([features[slot] for slot in self.model.branches], 1)
        chunks: Tensor = decoder(all_features, states)
        return chunks / decoder.action_scale
