import numpy as np
import pytest

from pes_ros.config.rig import load_sim_rig
from pes_ros.control.settings.teleop import TeleopSettings
from pes_ros.control.teleop.target_generator import GripperTarget, TargetGenerator
from pes_ros.core.rotations import compute_angle_between

MS = 1_000_000
RIG = load_sim_rig()
HOME = np.array(RIG.arm.home)
FORWARD = np.eye(6)[0]


def run_generator(velocity_command, cycle_count, **settings):
    """Return the generator and its last action, for a robot that stays at `HOME`."""
    gripper_target = GripperTarget(binary=False)
    gripper_target.update_measurement(0.7)
    generator = TargetGenerator(TeleopSettings(**settings), RIG.arm, RIG.robot, gripper_target)
    generator.engaged = True
    for cycle in range(1, cycle_count + 1):
        generator.update_pose(HOME, 20 * MS * cycle)
        chunk = generator.compute_chunk(velocity_command, 20 * MS * cycle)
    return generator, chunk.actions[0]


def test_the_target_moves_at_the_configured_speed_up_to_the_max_lead():
    _, action = run_generator(FORWARD, 10)
    assert action[0] == pytest.approx(HOME[0] + 0.15 * 0.2)
    generator, action = run_generator(FORWARD, 200)
    assert action[0] == pytest.approx(HOME[0] + RIG.arm.limits.max_lead_m)
    assert action[7] == 0.7
    generator.reset_target()
    assert generator.compute_chunk(None, 4010 * MS).actions[0, :7] == pytest.approx(HOME)
    assert generator.compute_chunk(None, 4200 * MS) is None


@pytest.mark.parametrize(
    ("mode", "free_axes"), [("locked", [0, 0, 0]), ("yaw", [0, 0, 1]), ("free", [1, 1, 1])]
)
def test_the_rotation_mode_selects_the_free_axes(mode, free_axes):
    actions = [run_generator(command, 10, rotation=mode)[1] for command in np.eye(6)[3:]]
    angles_rad = [compute_angle_between(action[3:7], HOME[3:]) for action in actions]
    assert [round(angle_rad / 0.16) for angle_rad in angles_rad] == free_axes


def test_a_takeover_does_not_open_a_binary_gripper_that_may_hold_an_object():
    gripper_target = GripperTarget(binary=True)
    gripper_target.update_measurement(0.7)
    assert gripper_target.opening == 0


@pytest.mark.parametrize(("opening", "expected"), [(0.4, 0.0), (1.0, 1.0)], ids=["kept", "opened"])
def test_a_takeover_does_not_close_a_gripper_that_was_opened_by_hand(opening, expected):
    gripper_target = GripperTarget(binary=False)
    gripper_target.record_command(0.0)
    for measured in (0.7, 0.4, opening):
        gripper_target.update_measurement(measured)
    assert gripper_target.opening == expected
