import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pes_ros.core import rotations

RNG = np.random.default_rng(0)
EDGE_CASES = np.array([[0, 0, 0, 1], [0, 0, 0, -1], [1, 0, 0, 1e-12], [1e-12, 0, 0, 1]])
FIRST = np.vstack([RNG.normal(size=(200, 4)), EDGE_CASES])
SECOND = np.vstack([RNG.normal(size=(200, 4)), EDGE_CASES[[0] * 4]])
ROTVECS = np.vstack([RNG.normal(size=(202, 3)) * 2, np.zeros(3), np.full(3, 1e-12)])
SCIPY_FIRST = Rotation.from_quat(FIRST)
SCIPY_SECOND = Rotation.from_quat(SECOND)
SCIPY_DIFFERENCE = SCIPY_FIRST * SCIPY_SECOND.inv()
SCIPY_ROTATED = Rotation.from_rotvec(ROTVECS) * SCIPY_FIRST


@pytest.mark.parametrize(
    ("function", "arguments", "expected"),
    [
        (rotations.compute_rotvec_between, (FIRST, SECOND), SCIPY_DIFFERENCE.as_rotvec()),
        (rotations.apply_rotvec, (FIRST, ROTVECS), SCIPY_ROTATED.as_quat()),
        (rotations.compose_quaternions, (FIRST, SECOND), (SCIPY_FIRST * SCIPY_SECOND).as_quat()),
        (rotations.invert_quaternion, (FIRST,), SCIPY_FIRST.inv().as_quat()),
        (rotations.to_rotation_matrix, (FIRST,), SCIPY_FIRST.as_matrix()),
    ],
)
def test_batched_and_single_results_match_scipy(function, arguments, expected):
    assert function(*arguments) == pytest.approx(expected, abs=1e-12)
    assert np.array(list(map(function, *arguments))) == pytest.approx(expected, abs=1e-12)


def test_the_angle_matches_scipy():
    angles_rad = list(map(rotations.compute_angle_between, FIRST, SECOND))
    assert angles_rad == pytest.approx(SCIPY_DIFFERENCE.magnitude(), abs=1e-12)
