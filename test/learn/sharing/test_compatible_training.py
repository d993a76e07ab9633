import json
import shutil
from dataclasses import replace

import pytest

from pes_ros import PesError, train_policy
from pes_ros.cli.main import main
from pes_ros.data.anchors.selection import AnchorSettings, select_anchors
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from support.checkpoints import get_shipped_checkpoint

SHIPPED_POLICY = get_shipped_checkpoint("base", "decoder", "lift").parent


def swap_wrist_encoder(base_directory, donor_directory):
    files = {
        "decoder": base_directory / "decoder.safetensors",
        "wrist": donor_directory / "wrist.safetensors",
    }
    policy = PolicyCheckpoints(files)
    policy.require_compatible_encoders()
    return policy.encoders["wrist"]


def test_a_policy_directory_is_enough_to_train_a_compatible_encoder(
    dataset_halves, small_settings, tmp_path
):
    first_dataset, second_dataset = dataset_halves
    # Like a real rig's, these anchors cannot be rendered in the second lab's framing.
    anchors = select_anchors(first_dataset, AnchorSettings(count=48, probes=16), 84)
    replace(anchors, snapshots=None, view_images={}).save(first_dataset / "anchors.safetensors")
    crop = (0.1, 0.1, 0.9, 0.9)
    base = train_policy(first_dataset, first_dataset / "p", crop={"wrist": crop}, **small_settings)
    shared_policy = base.policy.rename(tmp_path / "shared")
    shutil.rmtree(first_dataset)

    settings = {name: value for name, value in small_settings.items() if name != "latent_width"}
    donor = train_policy(
        second_dataset, tmp_path / "donor", compatible_with=shared_policy, seed=1, **settings
    )
    assert donor.anchor_set == base.anchor_set
    assert donor.provenance["config"]["latent_width"] == small_settings["latent_width"]
    assert donor.verdicts["wrist"][0] == "good"
    assert swap_wrist_encoder(shared_policy, donor.policy).info.camera.crop == crop


@pytest.mark.slow
def test_an_encoder_is_trained_for_a_shipped_policy(dataset_copy, tmp_path, capsys):
    options = "--compatible-with models/lift/base --without scene --steps 60 --batch-size 16"
    assert main(f"train {dataset_copy} {options} --out {tmp_path}/donor --json".split()) == 0
    assert json.loads(capsys.readouterr().out)["verdicts"] == {"wrist": "good"}
    encoder = swap_wrist_encoder(SHIPPED_POLICY, tmp_path / "donor")
    assert encoder.path.parent == tmp_path / "donor"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "pes"}, "sets `method` to whitened.* given as pes"),
        ({"image_size_px": 64}, "sets `image_size_px` to 84.* given as 64"),
        ({"language": True}, "takes no instruction"),
        ({}, "anchor set .* is not in .*Set `anchors`"),
    ],
)
def test_conflicting_settings_and_missing_anchors_are_refused(
    dataset, anchors, tmp_path, arguments, message
):
    policy = shutil.copytree(SHIPPED_POLICY, tmp_path / "base")
    anchors.save(tmp_path / "anchors.safetensors")
    with pytest.raises(PesError, match=message):
        train_policy(dataset, tmp_path / "donor", compatible_with=policy, **arguments)
    assert not (tmp_path / "donor").exists()


def test_the_base_policy_is_refused_as_the_output(dataset, tmp_path):
    policy = shutil.copytree(SHIPPED_POLICY, tmp_path / "base")
    with pytest.raises(PesError, match="`out` must differ from `compatible_with`"):
        train_policy(dataset, policy, compatible_with=policy, overwrite=True)
