import numpy as np
import pytest

from pes_ros.core.cartesian_space import CARTESIAN, POSITION
from pes_ros.learn.training.state_noise import sample_noisy_frames


@pytest.mark.parametrize("is_holding", [False, True])
def test_only_a_tool_that_holds_an_object_keeps_its_absolute_targets(training_set, is_holding):
    indices = np.arange(100)
    states = training_set.states.copy()
    stds = np.array([0.01] * 9 + [0.0] * 2)
    features, chunks = sample_noisy_frames(
        training_set, indices, np.full(100, is_holding), stds, np.random.default_rng(0)
    )
    offsets = features[:, POSITION] - states[indices, POSITION]
    changes = chunks - CARTESIAN.to_relative(training_set.action_chunks[indices], states[indices])
    assert offsets.std() == pytest.approx(0.01, rel=0.2)
    assert changes[:, -1, POSITION] == pytest.approx(-offsets * is_holding, abs=1e-6)
    assert changes[..., 3:6].any() == is_holding
    assert not changes[..., 6].any()
    assert (training_set.states == states).all()
