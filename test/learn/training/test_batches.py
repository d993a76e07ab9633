from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pes_ros.core.cartesian_space import CARTESIAN
from pes_ros.data.samples.training_set import DomainTask
from pes_ros.errors import PesError
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.training.batches import BatchSampler, compute_history_indices
from pes_ros.learn.training.sampling import compute_sampling_probabilities


def test_a_history_never_includes_another_segment():
    segment_indices = np.array([0, 0, 0, 0, 1, 1])
    history_indices = compute_history_indices(np.array([0, 3, 5]), segment_indices, 3)
    assert history_indices.tolist() == [[0, 0, 0], [1, 2, 3], [4, 4, 5]]


def test_auxiliary_targets_never_come_from_another_episode(training_set):
    targets = CARTESIAN.compute_auxiliary_targets(
        training_set.action_chunks[:, 0], training_set.states, training_set.segment_indices
    )
    last_indices = np.flatnonzero(np.diff(training_set.episode_indices, append=-1))
    assert np.isnan(targets[last_indices, :9]).all()
    assert np.isfinite(targets[0, :6]).all()
    assert np.isfinite(targets[:, 9:]).all()


def test_a_training_crop_is_a_window_of_its_own_frame(training_set, small_config):
    sampler = BatchSampler(training_set, replace(small_config, lighting=0), torch.device("cpu"))
    batch = sampler.sample_batch(0)
    frame_index = int((sampler.states == batch.states[0]).all(1).nonzero()[0])
    image = training_set.images["scene"][frame_index]
    crop = batch.images["scene"][0].numpy()
    assert any((image[y : y + 80, x : x + 80] == crop).all() for y, x in np.ndindex(5, 5))


def test_domains_and_tasks_are_sampled_by_weight_whatever_their_frame_counts():
    tasks = (DomainTask("a", False), DomainTask("b", True), DomainTask("c=d", True))
    training_set = SimpleNamespace(tasks=tasks, task_indices=np.repeat([0, 1, 2], [5, 100, 20]))

    def compute_task_probabilities(**settings):
        config = TrainingConfig(**settings)
        probabilities = compute_sampling_probabilities(
            training_set, np.arange(125), config, np.linspace(1, 9, 125)
        )
        return np.bincount(training_set.task_indices, probabilities)

    assert compute_task_probabilities() == pytest.approx([0.5, 0.25, 0.25])
    weighted = compute_task_probabilities(target_share=0.2, task_weight=("c=d=3",))
    assert weighted == pytest.approx([0.2, 0.2, 0.6])
    for weight, message in (("e=1", "Unknown task"), ("a=0", "no task"), ("a", "TEXT=WEIGHT")):
        with pytest.raises(PesError, match=message):
            compute_task_probabilities(task_weight=(weight,))
