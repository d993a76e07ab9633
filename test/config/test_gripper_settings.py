from dataclasses import replace

import pytest

from pes_ros.control.settings.driver import GripperSettings
from support.virtual_rig import create_rig


def test_a_gripper_whose_value_rises_as_it_closes_is_converted_in_both_directions():
    gripper = GripperSettings(
        open_value=0,
        closed_value=0.8,
        state_topic="/joint_states",
        joint="knuckle",
        open_position=0,
        closed_position=0.8,
    )
    assert gripper.compute_command(0.25, None) == pytest.approx(0.6)
    assert gripper.compute_opening({"elbow": 1.0, "knuckle": 0.6}) == pytest.approx(0.25)
    assert gripper.compute_opening({"elbow": 1.0}) is None


def test_a_binary_gripper_has_hysteresis():
    gripper = GripperSettings(binary=True)
    command = None
    commands = []
    for opening in (0.9, 0.45, 0.55, 0.3, 0.55, 0.7):
        command = gripper.compute_command(opening, command)
        commands.append(command)
    assert commands == [1, 1, 1, 0, 0, 1]


def test_a_reversed_calibration_is_detected():
    gripper = create_rig("pose").driver.gripper
    uncalibrated = GripperSettings("GripperCommand", "/hand", open_value=0.04, closed_value=0.0)
    assert not gripper.is_calibration_reversed
    assert not uncalibrated.is_calibration_reversed
    assert replace(gripper, open_position=0.8, closed_position=0.0).is_calibration_reversed
