"""Restoration of a trainable network from a policy's checkpoints."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.methods.base import LatentProjection
from pes_ros.learn.networks.model import CameraBranch, PolicyNetwork
from pes_ros.runtime.checkpoint import Checkpoint, read_checkpoint
from pes_ros.runtime.policy_checkpoints import DECODER, PolicyCheckpoints
from pes_ros.validation.parser import parse_value


def restore_model(policy: PolicyCheckpoints, config: TrainingConfig) -> PolicyNetwork:
    """Load the weights of `policy` into a network. `config` must have the same architecture."""
    checkpoints = {name: read_checkpoint(path) for name, path in policy.files.items()}
    cameras = {slot: encoder.info.camera for slot, encoder in policy.encoders.items()}
    anchor_count = len(checkpoints[next(iter(cameras))].get_tensor("anchor_embeddings"))
    model = PolicyNetwork(cameras, config, anchor_count, policy.decoder.info.robot.action_space)
    for name, module in {DECODER: model.decoder, **model.branches}.items():
        load_weights(module, checkpoints[name])
    return model


def read_training_config(provenance: Mapping[str, Any]) -> TrainingConfig:
    """Return the settings that a checkpoint's `provenance` records."""
    return parse_value(TrainingConfig, provenance["config"])


def load_weights(module: nn.Module, checkpoint: Checkpoint) -> None:
    """Load the weights of an encoder or decoder `checkpoint` into `module`."""
    arrays = checkpoint.get_tensor_group("weights")
    module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})


def restore_projection(branch: CameraBranch, checkpoint: Checkpoint) -> LatentProjection:
    """Rebuild the projection of `branch` from the anchor embeddings in its `checkpoint`."""
    anchor_embeddings = torch.tensor(checkpoint.get_tensor("anchor_embeddings"))
    return branch.method.build_projection(anchor_embeddings.float(), anchor_embeddings.any(1))
