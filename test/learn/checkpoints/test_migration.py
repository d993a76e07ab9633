import numpy as np
import pytest

from pes_ros.cli.main import parse_command
from pes_ros.core.cartesian_space import CARTESIAN
from pes_ros.learn.checkpoints.restore import read_training_config
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.networks.model import PolicyNetwork
from pes_ros.runtime.checkpoint import read_checkpoint
from pes_ros.runtime.migration import migrate_checkpoint
from pes_ros.vision.preprocessing import Camera
from support.checkpoints import get_shipped_checkpoint

OLD_WEIGHT_NAMES = [
    "encoder.standardiser.mean",
    "encoder.standardiser.spread",
    "encoder.heat.weight",
    "encoder.context_summary.bias",
    "method.compare.layers.0.0.weight",
    "method.read.weight",
    "landmarks.bias",
    "memory.weight_ih_l0",
    "state_mean",
]


def migrate_weight_names(provenance):
    tensors = {f"weights/{name}": np.zeros(1) for name in OLD_WEIGHT_NAMES}
    _, tensors = migrate_checkpoint("encoder", {"provenance": provenance}, tensors)
    return [name.removeprefix("weights/") for name in tensors]


def test_old_weight_names_become_the_networks_keys():
    config = TrainingConfig(method="cannistraci-nonlinear", decoder="lstm", instruction_width=4)
    model = PolicyNetwork({"wrist": Camera("view")}, config, 8, CARTESIAN)
    keys = {*model.branches["wrist"].state_dict(), *model.decoder.state_dict()}
    names = set(migrate_weight_names({"recipe": {}}))
    assert len(names) == len(OLD_WEIGHT_NAMES)
    assert names <= keys


def test_a_current_checkpoint_keeps_a_plugins_weight_names():
    assert migrate_weight_names({"config": {}}) == OLD_WEIGHT_NAMES


def test_the_settings_of_a_shipped_policy_are_read():
    provenance = read_checkpoint(get_shipped_checkpoint("base", "decoder", "lift")).header[
        "provenance"
    ]
    config = read_training_config(provenance)
    assert (config.seed, config.auxiliary_weight) == (1, 1)


@pytest.mark.parametrize("flag", ["--auxiliary-weight", "--landmark-weight"])
def test_the_released_flag_of_a_renamed_setting_is_accepted(flag):
    command = parse_command("train", ["data", "--out", "policy", flag, "0.5"])
    assert command.settings.auxiliary_weight == 0.5
