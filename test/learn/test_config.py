import pytest

from pes_ros.config.rig import load_sim_rig
from pes_ros.learn.config import TrainingConfig


def test_noisy_labels_get_fewer_steps_than_scripted_labels(training_set):
    config = TrainingConfig()
    assert training_set.is_scripted
    assert config.resolve_for_dataset(16_000, is_scripted=True).steps == 10_000
    step_counts = [
        config.resolve_for_dataset(frame_count, is_scripted=False).steps
        for frame_count in (100, 16_000, 10**6)
    ]
    assert step_counts == [2500, 4500, 10_000]
    assert TrainingConfig(steps=5).resolve_for_dataset(100, is_scripted=False).steps == 5


def test_only_noisy_cartesian_labels_get_advantage_weights_unless_they_are_disabled():
    resolve = TrainingConfig().resolve_for_dataset
    assert resolve(100, is_scripted=False).advantage_weight == 1.5
    assert not resolve(100, is_scripted=True).advantage_weight
    assert not resolve(100, is_scripted=False, is_joint_space=True).advantage_weight
    assert not TrainingConfig(advantage_weight=0).resolve_for_dataset(100, False).advantage_weight


def test_noisy_joint_labels_get_a_larger_ridge():
    config = TrainingConfig()
    assert config.resolve_for_dataset(100, is_scripted=True, is_joint_space=True).ridge is None
    assert config.resolve_for_dataset(100, is_scripted=False, is_joint_space=True).ridge == 0.1


@pytest.mark.parametrize(
    ("settings", "rate_hz", "expected_length"),
    [
        ({"labels": "clean"}, 20, 8),
        ({"labels": "noisy"}, 20, 16),
        ({"labels": "noisy"}, 30, 24),
        ({"labels": "noisy"}, 5, 8),
        ({"labels": "auto"}, 20, 16),
        ({"labels": "noisy", "chunk_length": 3}, 20, 3),
    ],
)
def test_noisy_cartesian_labels_get_longer_chunks(settings, rate_hz, expected_length):
    config = TrainingConfig(**settings).resolve_chunk_length(load_sim_rig().robot, rate_hz)
    assert config.chunk_length == expected_length
