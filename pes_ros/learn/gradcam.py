"""Grad-CAM: the image regions that contribute to the demonstrated action's log-likelihood."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.errors import PesError
from pes_ros.learn.adaptation.teacher import TeacherPolicy
from pes_ros.learn.checkpoints.restore import load_weights, read_training_config, restore_projection
from pes_ros.learn.networks.encoders import ImageEncoder, compute_window_size, create_encoder
from pes_ros.learn.networks.model import CameraBranch
from pes_ros.learn.training.augmentation import center_crop
from pes_ros.learn.training.batches import compute_history_indices
from pes_ros.runtime.checkpoint import read_checkpoint
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import DECODER, PolicyCheckpoints
from pes_ros.runtime.text_encoder import Instruction

SALIENCY_KINDS = ("Grad-CAM", "element-wise")
_BATCH_SIZE = 64


@dataclass(frozen=True)
class _SlotNetwork:
    encoder: ImageEncoder
    head: nn.Module
    """Maps the encoder's embeddings to decoder features."""

    def compute_features(self, images: Tensor, instruction: Tensor | None) -> Tensor:
        features: Tensor = self.head(self.encoder(center_crop(images), instruction))
        return features

    def compute_activations(
        self, images: Tensor, instruction: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the decoder features, and the output of the encoder's saliency layer."""
        outputs: list[Tensor] = []
        layer = self.encoder.get_saliency_layer()
        with layer.register_forward_hook(lambda _, __, output: outputs.append(output)):
            return self.compute_features(images, instruction), outputs[0]


class PolicySaliency:
    """Computes saliency maps for a policy with its own, another policy's or adapted encoders."""

    def __init__(self, policy: PolicyCheckpoints, instruction: Instruction | None = None) -> None:
        self._instruction = torch.from_numpy(instruction.vector)[None] if instruction else None
        self._decoder_path = policy.files[DECODER]
        original_policy = PolicyCheckpoints({DECODER: self._decoder_path})
        self._teacher = TeacherPolicy(original_policy, torch.device("cpu"))
        self._networks = {
            slot: self._restore_network(slot, encoder) for slot, encoder in policy.encoders.items()
        }

    @torch.no_grad()
    def compute_decoder_features(self, images: Mapping[str, ImageArray]) -> Tensor:
        """Return the decoder's input (n, slots * latent_width) for `images` by slot."""
        slot_features = []
        for slot, network in self._networks.items():
            batches = torch.split(torch.from_numpy(images[slot]), _BATCH_SIZE)
            features = [network.compute_features(batch, self._instruction) for batch in batches]
            slot_features.append(torch.cat(features))
        return torch.cat(slot_features, 1)

    def compute_nll(
        self, features: Tensor, history_features: Tensor, states: Array, chunks: Array
    ) -> Tensor:
        """Return the negative log-likelihood (n,) of the `chunks` of one demonstration segment.

        Each frame uses its row of `features`, and `history_features` for the preceding frames.
        """
        decoder = self._teacher.model.decoder
        length = self._teacher.config.history_length
        indices = compute_history_indices(np.arange(len(states)), np.zeros(len(states)), length)
        sequences = torch.cat([history_features[indices[:, :-1]], features[:, None]], 1)
        state_features = self._teacher.compute_state_features(states[indices.ravel()])
        parameters = decoder.compute_distribution_parameters(
            sequences.flatten(0, 1), state_features, length
        )
        relative_chunks = torch.from_numpy(self._teacher.action_space.to_relative(chunks, states))
        return decoder.compute_nll(parameters[length - 1 :: length], relative_chunks.float())

    def compute_saliency_maps(
        self,
        images: Mapping[str, ImageArray],
        states: Array,
        chunks: Array,
        backgrounds: Mapping[str, ImageArray],
    ) -> dict[str, Array]:
        """Return, by slot, a map (n, 2, height, width) of each of `SALIENCY_KINDS`.

        Activations are taken relative to those for the slot's image in `backgrounds`, so that what
        is always in view is not marked. The maps are zero outside the encoder's center crop.
        """
        features = self.compute_decoder_features(images).requires_grad_()
        log_likelihood = -self.compute_nll(features, features.detach(), states, chunks).sum()
        (gradients,) = torch.autograd.grad(log_likelihood, features)
        slot_gradients = gradients.chunk(len(self._networks), 1)
        saliency_maps = {}
        for (slot, network), gradients in zip(self._networks.items(), slot_gradients, strict=True):
            image_batches = torch.split(torch.from_numpy(images[slot]), _BATCH_SIZE)
            batches = zip(image_batches, torch.split(gradients, _BATCH_SIZE), strict=True)
            background = torch.from_numpy(backgrounds[slot][None])
            baseline = network.compute_activations(background, self._instruction)[1].detach()
            maps = [
                _compute_grad_cam(network, self._instruction, baseline, *batch) for batch in batches
            ]
            saliency_maps[slot] = torch.cat(maps).numpy()
        return saliency_maps

    def _restore_network(self, slot: str, encoder: Encoder) -> _SlotNetwork:
        checkpoint = read_checkpoint(encoder.path)
        camera = encoder.info.camera
        if decoder_digest := encoder.info.provenance.get("adapted_for"):
            if decoder_digest != read_checkpoint(self._decoder_path).digest:
                raise PesError(
                    f"{encoder.path} was adapted for another policy. Explain it with that policy."
                )
            config = self._teacher.config
            image_encoder = create_encoder(camera, config).eval()
            head = nn.Linear(config.feature_width, config.latent_width)
            load_weights(nn.Sequential(OrderedDict(encoder=image_encoder, head=head)), checkpoint)
            return _SlotNetwork(image_encoder, head)
        config = read_training_config(encoder.info.provenance)
        anchor_count = len(checkpoint.get_tensor("anchor_embeddings"))
        branch = CameraBranch(camera, config, anchor_count, self._teacher.action_space).eval()
        load_weights(branch, checkpoint)
        projection = self._teacher.projections[slot]
        reader = nn.Linear(*projection.reader.shape)
        reader.load_state_dict({"weight": projection.reader.T, "bias": projection.offset})
        with torch.no_grad():
            sender = restore_projection(branch, checkpoint).sender
        return _SlotNetwork(branch.encoder, nn.Sequential(sender, reader))


def _compute_grad_cam(
    network: _SlotNetwork,
    instruction: Tensor | None,
    baseline: Tensor,
    images: Tensor,
    feature_gradients: Tensor,
) -> Tensor:
    """Backpropagate `feature_gradients`, the score's gradients at the decoder features."""
    features, activations = network.compute_activations(images, instruction)
    (gradients,) = torch.autograd.grad(features, activations, feature_gradients)
    activations = activations.detach() - baseline
    grad_cam = (gradients.mean((2, 3), keepdim=True) * activations).sum(1).relu()
    elementwise = (gradients * activations).sum(1).abs()
    window_size = compute_window_size(*images.shape[1:3])
    maps = interpolate(torch.stack([grad_cam, elementwise], 1), window_size, mode="bilinear")
    margin = (images.shape[1] - window_size[0]) // 2
    return pad(maps, [margin] * 4)
