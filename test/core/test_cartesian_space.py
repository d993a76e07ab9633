import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pes_ros.core.cartesian_space import CARTESIAN


def create_random_actions(count, seed):
    rng = np.random.default_rng(seed)
    quaternions = Rotation.from_rotvec(rng.normal(size=(count, 3))).as_quat()
    return np.hstack([rng.normal(size=(count, 3)), quaternions, rng.random((count, 1))])


def test_to_absolute_inverts_to_relative():
    states = create_random_actions(1, seed=0)
    actions = create_random_actions(6, seed=1)
    relative = CARTESIAN.to_relative(actions[None], states)[0]
    restored = CARTESIAN.to_absolute(relative, states[0])
    expected = CARTESIAN.compute_state_features(actions)
    assert CARTESIAN.compute_state_features(restored) == pytest.approx(expected, abs=1e-6)


def test_a_negated_quaternion_is_the_same_rotation():
    action = np.array([0, 0, 0, 1, 0, 0, 1e-3, 1.0])
    negated = action * [1, 1, 1, -1, -1, -1, -1, 1]
    relative = CARTESIAN.to_relative(negated[None, None], action[None])
    assert relative[0, 0, 3:6] == pytest.approx(np.zeros(3))
    features = CARTESIAN.compute_state_features(action[None])
    assert features == pytest.approx(CARTESIAN.compute_state_features(negated[None]))
    mean = CARTESIAN.average(np.array([action, negated]), np.ones(2))
    assert mean == pytest.approx(action, abs=1e-6)
