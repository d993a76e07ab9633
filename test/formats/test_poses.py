import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pes_ros.errors import PesError
from pes_ros.formats.poses import IDENTITY_POSE, ROTATION_FORMS
from pes_ros.formats.robomimic.osc import StoredOscConfig

RIGHT_ANGLE = np.pi / 2
OSC_CONFIG = {
    "type": "OSC_POSE",
    "input_min": -1,
    "input_max": 1,
    "output_min": [-0.05] * 3 + [-0.5] * 3,
    "output_max": [0.05] * 3 + [0.5] * 3,
}


@pytest.mark.parametrize(
    ("form", "values"),
    [
        ("quaternion_xyzw", [0.5, 0.5, 0.5, 0.5]),
        ("rotation_vector", [2 * np.pi / 3 / np.sqrt(3)] * 3),
        ("matrix", [0, 0, 1, 1, 0, 0, 0, 1, 0]),
        ("two_rows", [0, 0, 1, 1, 0, 0]),
        ("two_columns", [0, 1, 0, 0, 0, 1]),
        ("fixed_xyz", [RIGHT_ANGLE, 0, RIGHT_ANGLE]),
        ("moving_zyx", [RIGHT_ANGLE, 0, RIGHT_ANGLE]),
    ],
)
def test_each_form_represents_the_rotation_from_x_to_y_and_y_to_z(form, values):
    rotation = ROTATION_FORMS[form].to_rotations(np.array([values], float))[0]
    np.testing.assert_allclose(rotation.apply(np.eye(3)[:2]), np.eye(3)[1:], atol=1e-9)


def test_wxyz_quaternion_has_its_scalar_first():
    rotation = ROTATION_FORMS["quaternion_wxyz"].to_rotations(np.array([[1.0, 0, 0, 0]]))
    assert rotation.magnitude() == 0


def test_reflection_matrix_is_rejected():
    with pytest.raises(PesError, match="right-handed"):
        ROTATION_FORMS["matrix"].to_rotations(np.diag([1.0, 1, -1]).reshape(1, 9))


def test_zero_rotation_and_gripper_actions_keep_their_targets_before_robosuite_1_5():
    drifting_quaternions = Rotation.from_rotvec(np.outer([0, 0.1, 0.2], [0, 0, 1])).as_quat()
    states = np.c_[np.zeros((3, 3)), drifting_quaternions, np.full(3, 0.5)]
    actions = np.array([[2, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 1, 0.3], [0, 0, 0, 0, 0, 0, 0]])
    controller = StoredOscConfig.from_environment_settings({"controller_configs": OSC_CONFIG})
    targets = controller.compute_targets(actions, states, IDENTITY_POSE)
    np.testing.assert_allclose(targets[:, 0], [0.05, 0, 0], atol=1e-9)
    np.testing.assert_allclose(Rotation.from_quat(targets[:, 3:7]).magnitude(), [0, 0.6, 0.6])
    assert targets[:, 7].tolist() == [0.5, 0, 0]


@pytest.mark.parametrize(
    ("config", "expected_message"),
    [
        (None, "no controller"),
        (OSC_CONFIG | {"type": "JOINT_VELOCITY"}, "JOINT_VELOCITY"),
        (OSC_CONFIG | {"impedance_mode": "variable_kp"}, "gains"),
        ({"type": "OSC_POSE"}, "the actions' units"),
    ],
)
def test_unsupported_or_incomplete_controller_is_rejected(config, expected_message):
    with pytest.raises(PesError, match=expected_message):
        StoredOscConfig.from_environment_settings({"controller_configs": config})
