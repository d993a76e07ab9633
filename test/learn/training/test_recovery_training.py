"""What training leaves for recovery: fallbacks, latents for missing cameras and references."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from pes_ros.core.synchronization.synchronizer import Observation
from pes_ros.errors import PesError
from pes_ros.learn.adaptation.fallback import FallbackTrainer
from pes_ros.learn.checkpoints.relink import relink_policy
from pes_ros.learn.checkpoints.restore import read_training_config
from pes_ros.learn.training import bc_trainer, trainer
from pes_ros.learn.training.camera_dropout import find_spare_slots, sample_camera_masks
from pes_ros.learn.training.run import run_training
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints, get_fallback_path
from pes_ros.runtime.signatures import BAD, assess_signature
from pes_ros.vision.lenses.effects import Lens


@pytest.fixture(scope="module")
def policy(dataset, anchors, cameras, small_config, tmp_path_factory):
    out = tmp_path_factory.mktemp("recovery")
    config = replace(small_config, steps=300, fallback=True)
    run_training(dataset, out, cameras, anchors, config, None)
    return PolicyCheckpoints.from_directory(out)


def load_fallback(policy, slot):
    return Encoder(get_fallback_path(policy.decoder.path.parent, slot))


def compute_features(policy, slot, encoder, images):
    return np.array(list(map(encoder, images))) @ policy.decoder.slot_specs[slot].projection


@pytest.mark.parametrize("slot", ["wrist", "scene"])
def test_a_fallback_is_compatible_and_less_harmed_by_new_cracks(policy, training_set, slot):
    primary, fallback = policy.encoders[slot], load_fallback(policy, slot)
    assert assess_signature(fallback.signature, policy.decoder.slot_specs[slot])[0] != BAD
    assert fallback.anomaly_model
    assert fallback.alignment_reference == primary.alignment_reference
    images = training_set.images[slot]
    cracked_images = [
        Lens("crack", seed=seed).create_effect(84, 84)(image) for seed, image in enumerate(images)
    ]
    expected = compute_features(policy, slot, primary, images)
    primary_error, fallback_error = (
        np.abs(compute_features(policy, slot, encoder, cracked_images) - expected).mean()
        for encoder in (primary, fallback)
    )
    # A fallback gets only 180 small batches here, with which its error is about 15% lower.
    assert fallback_error < 0.95 * primary_error


def test_the_policy_follows_its_data_without_a_spare_camera(policy, training_set):
    assert policy.decoder.missing_latents
    expected_positions = training_set.action_chunks[::3, 0, :3]
    stationary_error = np.abs(expected_positions - training_set.states[::3, :3]).mean()
    for missing_slot, missing_latent in policy.decoder.missing_latents.items():
        positions = []
        for index in range(0, len(training_set.states), 3):
            latents = {
                slot: encoder(training_set.images[slot][index])
                for slot, encoder in policy.encoders.items()
            }
            latents[missing_slot] = missing_latent
            chunk = policy.decoder(Observation(0, latents, training_set.states[index]))
            positions.append(chunk.actions[0, :3])
        assert np.abs(positions - expected_positions).mean() < 0.6 * stationary_error


def test_relinking_keeps_the_fallbacks_and_the_spare_cameras(
    policy, anchors, training_set, tmp_path
):
    config = read_training_config(policy.decoder.info.provenance)
    relink_policy(policy, anchors, config, None, tmp_path)
    relinked = PolicyCheckpoints.from_directory(tmp_path)
    assert relinked.decoder.missing_latents.keys() == policy.decoder.missing_latents.keys()
    images = training_set.images["wrist"][:8]
    expected, actual = (
        compute_features(item, "wrist", load_fallback(item, "wrist"), images)
        for item in (policy, relinked)
    )
    assert actual == pytest.approx(expected, abs=0.05)


@pytest.mark.slow
def test_an_interruption_among_the_fallbacks_repeats_no_step(
    train_small_policy, tmp_path, monkeypatch
):
    monkeypatch.setattr(bc_trainer, "select_device", lambda: torch.device("cpu"))
    run_step = trainer.Trainer.run_step
    started_steps = []

    def interrupt_once(self, step):
        started_steps.append((isinstance(self, FallbackTrainer), step))
        if len(started_steps) == 7:
            raise KeyboardInterrupt
        return run_step(self, step)

    monkeypatch.setattr(trainer, "SAVE_INTERVAL_S", 0)
    monkeypatch.setattr(trainer.Trainer, "run_step", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        train_small_policy(steps=5, fallback=True, faults="mild")
    assert not list(tmp_path.rglob("*.safetensors"))
    train_small_policy(steps=5, fallback=True, faults="mild")
    assert started_steps[5:] == [(True, 0), (True, 1), (True, 1), (True, 2)]
    assert not list(tmp_path.rglob("*.state"))

    for path in (tmp_path / "policy").glob("*.safetensors"):
        path.unlink()
    with pytest.raises(PesError, match="another policy's fallback/wrist"):
        train_small_policy(steps=3)
    replaced = train_small_policy(steps=3, camera_dropout=0, overwrite=True)
    assert not list(tmp_path.glob("policy/fallback/*"))
    assert not replaced.decoder.missing_latents


@pytest.mark.parametrize("slot_count", [2, 3, 5])
def test_each_dropout_case_lacks_its_camera_and_keeps_another(slot_count):
    for _ in range(50):
        masks, weights = sample_camera_masks(slot_count, 0.3)
        assert masks[0].all() and not masks[-1].any()
        assert not masks[1:-1].diagonal().any() and masks[1:-1].any(1).all()
        assert weights[1:].sum() == pytest.approx(0.3) and weights.sum() == pytest.approx(1)


def test_a_camera_whose_loss_is_nearly_as_bad_as_losing_all_is_not_spare():
    assert find_spare_slots(torch.tensor([0.2, 0.3, 0.55, 0.6])) == [0]
