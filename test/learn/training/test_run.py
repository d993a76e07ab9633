import numpy as np
import pytest
import torch
from rich.console import Console
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pes_ros.errors import PesError
from pes_ros.learn.training import bc_trainer, loss_log, trainer
from pes_ros.learn.training.loss_log import LossLog
from pes_ros.learn.training.run import STATE_FILE_NAME
from pes_ros.runtime.checkpoint import read_checkpoint
from pes_ros.runtime.monitor.scoring import MONITOR_TENSOR_GROUP
from pes_ros.runtime.signatures import find_incompatibility

PERIOD_NS = 50_000_000


def read_logged_losses(policy_directory):
    (log_directory,) = (policy_directory / "logs").iterdir()
    events = EventAccumulator(str(log_directory)).Reload().Scalars("train/loss")
    return [(event.step, event.value) for event in events]


def backdate_event_file(policy_directory):
    """TensorBoard reads files in the order of their names, whose timestamps have whole seconds."""
    (path,) = policy_directory.glob("logs/*/events.*")
    path.rename(path.with_name("events.out.tfevents.0"))


def test_an_lstm_uses_its_history_except_after_a_gap(train_small_policy, predict_actions):
    policy = train_small_policy(decoder="lstm", steps=3)
    actions_without_history = predict_actions(policy, 30)
    for gap_periods, uses_history in ((1, True), (5, False), (-1, False)):
        predict_actions(policy, 3, 100 * PERIOD_NS)
        actions = predict_actions(policy, 30, (100 + gap_periods) * PERIOD_NS)
        assert np.array_equal(actions, actions_without_history) != uses_history


def test_a_blind_policy_ignores_its_images_and_learns_from_the_state(
    train_small_policy, predict_actions, training_set
):
    policy = train_small_policy(blind=True)
    other_images = {slot: images[::-1] for slot, images in training_set.images.items()}
    assert np.array_equal(
        predict_actions(policy, 3), predict_actions(policy, 3, images=other_images)
    )
    displacements = [
        predict_actions(policy, index)[0, :3] - training_set.states[index, :3] for index in (3, 30)
    ]
    assert np.abs(np.subtract(*displacements)).max() > 1e-3


def test_training_fits_the_demonstrations(train_small_policy, predict_actions, training_set):
    policy = train_small_policy(steps=250)
    expected_positions = training_set.action_chunks[:, 0, :3]
    errors = [
        predict_actions(policy, index)[0, :3] - expected_positions[index]
        for index in range(0, len(expected_positions), 3)
    ]
    stationary_errors = expected_positions - training_set.states[:, :3]
    assert np.abs(errors).mean() < 0.5 * np.abs(stationary_errors).mean()


def test_an_interrupted_run_resumes_to_identical_weights(train_small_policy, tmp_path, monkeypatch):
    monkeypatch.setattr(bc_trainer, "select_device", lambda: torch.device("cpu"))
    uninterrupted_policy = train_small_policy("uninterrupted")
    run_step = trainer.Trainer.run_step
    started_steps = []

    def interrupt_once(self, step):
        started_steps.append(step)
        if len(started_steps) == 26:
            raise KeyboardInterrupt
        return run_step(self, step)

    monkeypatch.setattr(trainer, "SAVE_INTERVAL_S", 0)
    monkeypatch.setattr(trainer.Trainer, "run_step", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        train_small_policy("resumed")
    with pytest.raises(PesError, match="interrupted run with other data or settings"):
        train_small_policy("resumed", seed=1)
    backdate_event_file(tmp_path / "resumed")
    resumed_policy = train_small_policy("resumed")
    assert started_steps == [*range(26), *range(25, 40)]
    for name, path in uninterrupted_policy.files.items():
        # The last bit of OpenCV's sums for the monitor depends on the arrays' memory alignment.
        expected = read_checkpoint(path).compute_digest_without(MONITOR_TENSOR_GROUP)
        checkpoint = read_checkpoint(resumed_policy.files[name])
        assert checkpoint.compute_digest_without(MONITOR_TENSOR_GROUP) == expected
    assert not (tmp_path / "resumed" / STATE_FILE_NAME).exists()
    expected_losses = read_logged_losses(tmp_path / "uninterrupted")
    assert [step for step, _ in expected_losses] == list(range(40))
    assert read_logged_losses(tmp_path / "resumed") == expected_losses


def test_the_log_drops_the_steps_that_a_resumed_run_repeats(tmp_path):
    with LossLog("Training", 0, 5, tmp_path / "logs/run") as log:
        log.add_losses([9.0, 8.0, 7.0, 6.0])
    backdate_event_file(tmp_path)
    with LossLog("Training", 2, 5, tmp_path / "logs/run") as log:
        log.add_losses([5.0, 4.0, 3.0])
    assert read_logged_losses(tmp_path) == list(enumerate([9.0, 8.0, 5.0, 4.0, 3.0]))


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_loss_is_shown_on_standard_error_during_training(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(loss_log, "_LINE_INTERVAL_S", 0)
    monkeypatch.setattr(Console, "is_terminal", is_terminal)
    with LossLog("Training", 0, 100, None) as log:
        log.add_losses([0.5, 0.25])
    output = capsys.readouterr()
    assert "step 2/100, loss 0.375" in output.err
    assert output.out == ""


def test_a_diverging_run_stops_with_the_step_and_writes_no_checkpoint(train_small_policy, tmp_path):
    with pytest.raises(PesError, match=r"not finite at step \d+. Lower `learning_rate`"):
        train_small_policy(steps=5, learning_rate=1e30)
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_finished_policy_is_replaced_only_with_overwrite(train_small_policy):
    label = train_small_policy(steps=3).encoders["wrist"].label
    assert train_small_policy(steps=3).encoders["wrist"].label == label
    with pytest.raises(PesError, match="holds another policy"):
        train_small_policy(steps=4)
    assert train_small_policy(steps=4, overwrite=True).encoders["wrist"].label != label


def test_an_encoder_without_a_decoder_is_not_overwritten(train_small_policy, tmp_path):
    encoder_path = tmp_path / "policy/wrist.safetensors"
    encoder_path.parent.mkdir()
    encoder_path.write_bytes(b"adapted")
    with pytest.raises(PesError, match="another policy's wrist"):
        train_small_policy(steps=3)
    assert encoder_path.read_bytes() == b"adapted"


def test_an_interrupted_export_leaves_the_old_policy_intact(
    train_small_policy, tmp_path, monkeypatch
):
    def read_files():
        paths = (tmp_path / "policy").glob("*.*")
        return {path.name: path.read_bytes() for path in paths if path.name != STATE_FILE_NAME}

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    train_small_policy(steps=3)
    expected_files = read_files()
    monkeypatch.setattr("pes_ros.learn.checkpoints.export._DecoderGraph", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        train_small_policy(steps=4, overwrite=True)
    assert read_files() == expected_files


@pytest.mark.slow
def test_raw_latents_from_another_seed_are_refused_by_their_probes(train_small_policy):
    base, donor = (train_small_policy(str(seed), method="devin", seed=seed) for seed in (1, 2))
    signature = donor.encoders["wrist"].signature
    assert "probes disagree" in find_incompatibility(signature, base.decoder.slot_specs["wrist"])
