import shutil

import numpy as np
import pytest

from pes_ros.cli.main import main
from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.data.episodes.episode import read_episode
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.monitor.anomaly_model import extract_features
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.runtime.signatures import is_comparable
from pes_ros.vision.lenses.effects import Lens
from support.checkpoints import get_shipped_checkpoint

POLICY = PolicyCheckpoints({"decoder": get_shipped_checkpoint("base", "decoder", "lift")})
SLOT_SPEC = POLICY.decoder.slot_specs["wrist"]
ORIGINAL_ENCODER = POLICY.encoders["wrist"]


def read_wrist_images(episode_directories):
    return np.array(
        [
            frames["wrist"].decode_color()
            for directory in episode_directories
            for frames in read_episode(directory).read_compressed_frames()
        ]
    )


def compute_decoder_features(encoder, images):
    return np.array(list(map(encoder, images))) @ SLOT_SPEC.projection


@pytest.fixture
def out(tmp_path):
    return tmp_path / "new.safetensors"


@pytest.fixture
def run_adapt(dataset, out):
    def run_adapt(options):
        command = f"adapt {dataset} --policy models/lift/base --out {out}"
        return main(f"{command} {options.format(dataset=dataset)}".split())

    return run_adapt


def test_an_adapted_encoder_reproduces_the_clean_features_through_the_lens(run_adapt, out, dataset):
    run_adapt("--slot wrist --lens broken --steps 120")
    encoder = Encoder(out)
    clean_images = read_wrist_images(list_episode_directories(dataset)[:2])[::4]
    cracked_images = list(map(Lens("broken").create_effect(84, 84), clean_images))
    expected = compute_decoder_features(ORIGINAL_ENCODER, clean_images)
    adapted_errors = compute_decoder_features(encoder, cracked_images) - expected
    unadapted_errors = compute_decoder_features(ORIGINAL_ENCODER, cracked_images) - expected
    assert abs(adapted_errors).mean() < 0.4 * abs(unadapted_errors).mean()
    assert is_comparable(encoder.signature, SLOT_SPEC)
    assert encoder.info.camera.lens == "broken"
    cracked_score, clean_score = (
        encoder.anomaly_model.compute_anomaly_scores(extract_features(images[3])).max()
        for images in (cracked_images, clean_images)
    )
    assert cracked_score < 1 < clean_score


@pytest.mark.parametrize(
    ("options", "view", "channel_count"),
    [
        ("--view wrist_moved --depth", "wrist_moved", 4),
        ("--occlusion {dataset} --lens mask --steps 40", "robot0_eye_in_hand", 3),
    ],
)
def test_each_frame_source_gives_a_regular_checkpoint(run_adapt, out, options, view, channel_count):
    run_adapt(f"--slot wrist --steps 3 {options}")
    encoder = Encoder(out)
    assert encoder.info.camera.view == view
    assert encoder.info.camera.shape[2] == channel_count
    assert is_comparable(encoder.signature, SLOT_SPEC)
    assert encoder.anomaly_model


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--slot wrist", "Describe the camera change with --lens"),
        ("--slot hand --lens blur", "Unknown slot"),
        ("--slot wrist --fresh a --replays b", "at most one"),
        ("--slot wrist --replays {dataset}", "0 frames"),
        ("--slot wrist --occlusion {dataset}", "no occlusion"),
    ],
)
def test_invalid_input_is_refused_and_nothing_is_written(run_adapt, out, capsys, options, message):
    assert run_adapt(options) == 1
    assert message in capsys.readouterr().err
    assert not out.exists()


def test_a_policys_own_checkpoint_is_refused_as_the_output(dataset, tmp_path, capsys):
    policy = shutil.copytree(ORIGINAL_ENCODER.path.parent, tmp_path / "policy")
    command = f"adapt {dataset} --policy {policy} --slot wrist --lens blur --overwrite --out"
    assert main([*command.split(), str(policy / "wrist.safetensors")]) == 1
    assert "part of the policy" in capsys.readouterr().err
