"""Initial encoder weights, from `pes pretrain` or from a public ResNet-18."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from pes_ros.errors import PesError, require_known
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.networks.encoders import ImageEncoder, load_matching_weights
from pes_ros.learn.networks.resnet import load_resnet18_weights
from pes_ros.runtime.checkpoint import Checkpoint, read_checkpoint, read_checkpoint_kind
from pes_ros.system.paths import resolve_path
from pes_ros.vision.preprocessing import Camera

PRETRAINED_KIND = "pretrained encoders"


@dataclass(frozen=True)
class PretrainedInfo:
    """The header of a file of pretrained encoders."""

    cameras: dict[str, Camera]
    encoder: str
    feature_width: int
    provenance: dict[str, Any]


def read_pretrained_checkpoint(config: TrainingConfig) -> Checkpoint | None:
    """Read `config.pretrained`. Return None if it is empty or names public ResNet-18 weights."""
    if not config.pretrained:
        return None
    path = resolve_path(config.pretrained)
    if path.is_file() and not read_checkpoint_kind(path):
        if config.encoder == "resnet18":
            return None
        raise PesError(
            f"`pes pretrain` did not write {path}. Public weights are for `encoder` resnet18, "
            f"got {config.encoder}."
        )
    return read_checkpoint(path, PRETRAINED_KIND)


def match_pretrained_config(
    config: TrainingConfig, checkpoint: Checkpoint, cameras: Mapping[str, Camera]
) -> TrainingConfig:
    """Return `config` with the architecture of the pretrained encoders in `checkpoint`."""
    info = checkpoint.parse_info(PretrainedInfo)
    if config.encoder not in (TrainingConfig.encoder, info.encoder):
        raise PesError(
            f"{checkpoint.path} holds {info.encoder} encoders, but `encoder` is {config.encoder}."
        )
    for slot, camera in cameras.items():
        require_known(f"slot in {checkpoint.path}:", slot, info.cameras)
        expected_shape = info.cameras[slot].shape
        if camera.shape != expected_shape:
            raise PesError(
                f"{checkpoint.path} takes {slot} images of shape {expected_shape}, "
                f"got {camera.shape}."
            )
    return replace(config, encoder=info.encoder, feature_width=info.feature_width, language=True)


def initialize_encoders(encoders: Mapping[str, ImageEncoder], config: TrainingConfig) -> None:
    """Load the weights of `config.pretrained`, if it is set, into the `encoders` by slot."""
    if checkpoint := read_pretrained_checkpoint(config):
        for slot, encoder in encoders.items():
            arrays = checkpoint.get_tensor_group(slot)
            weights = {name: torch.tensor(array) for name, array in arrays.items()}
            load_matching_weights(encoder, weights)
            if not config.unfreeze:
                encoder.freeze_early_stages()
    elif config.pretrained:
        resnet_weights = load_resnet18_weights(resolve_path(config.pretrained))
        weights = {f"trunk.{name}": weight for name, weight in resnet_weights.items()}
        for encoder in encoders.values():
            load_matching_weights(encoder, weights)
