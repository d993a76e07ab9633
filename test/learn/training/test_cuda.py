"""Behavior that needs a real GPU. On a machine with one, the other training tests use it too."""

import numpy as np
import pytest
import torch

from pes_ros import train_policy
from pes_ros.cli.main import main
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.training import augmentation, precision, trainer
from pes_ros.learn.training.bc_trainer import BehaviorCloningTrainer
from pes_ros.runtime.encoder import Encoder

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.mark.parametrize("fits_on_device", [True, False])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_resumed_run_has_the_saved_weights(
    training_set, anchors, cameras, tmp_path, monkeypatch, dtype, fits_on_device
):
    monkeypatch.setattr(precision, "get_autocast_dtype", lambda _: dtype)
    monkeypatch.setattr(augmentation, "_fits_on_device", lambda *_: fits_on_device)
    monkeypatch.setattr(trainer, "SAVE_INTERVAL_S", 0)
    config = TrainingConfig(steps=100, batch_size=16)
    anchor_images = anchors.get_encoder_images(cameras, None)
    original = BehaviorCloningTrainer(training_set, anchor_images, 48, config)
    resumed = BehaviorCloningTrainer(training_set, anchor_images, 48, config)
    initial_error = resumed.compute_held_out_error()
    run = trainer.ResumableRun("run", tmp_path / "state", tmp_path / "logs")
    original.fit(run)
    resumed.fit(run)
    assert original.device.type == "cuda"
    assert original.compute_held_out_error() < 0.8 * initial_error
    assert all(map(torch.equal, original.model.parameters(), resumed.model.parameters()))


def test_an_encoder_is_adapted_through_an_lstm_decoder(dataset, tmp_path):
    policy = tmp_path / "policy"
    out = tmp_path / "new.safetensors"
    assert main(f"train {dataset} --decoder lstm --steps 200 --out {policy}".split()) == 0
    options = f"--policy {policy} --slot wrist --lens blur --steps 200 --out {out}"
    assert main(f"adapt {dataset} {options}".split()) == 0
    encoder = Encoder(out)
    assert encoder.info.provenance["device"] == "cuda"
    assert np.isfinite(encoder(np.zeros(encoder.info.camera.shape, np.uint8))).all()


def test_training_leaves_the_cuda_generator_unchanged(dataset_copy, anchors_path, tmp_path):
    expected_state = torch.cuda.get_rng_state()
    result = train_policy(dataset_copy, tmp_path / "policy", anchors=anchors_path, steps=3)
    assert result.provenance["device"] == "cuda"
    assert torch.cuda.get_rng_state().equal(expected_state)
