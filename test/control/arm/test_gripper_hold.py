"""The gripper of a disabled arm."""

import numpy as np
import pytest

from pes_ros.control.arm.controller import ArmController
from pes_ros.core.actions import SECOND_NS, ActionChunk
from support.virtual_rig import START_NS, create_rig, get_start_pose

PERIOD_NS = SECOND_NS // 100


class GraspHarness:
    """An arm that executed `action`, which closes the gripper, and was then disabled."""

    def __init__(self, back_end, pose, action):
        self.rig = create_rig(back_end, fade_in_s=0.0)
        self.now_ns = START_NS
        self.arm = ArmController(self.rig.arm, self.rig.robot, simulated=False)
        self.arm.enable(self.now_ns)
        self.last_motion_command = self.run_cycles(pose, np.tile(action, (8, 1)))
        self.arm.disable()

    def run_cycles(self, pose, actions=None):
        for _ in range(50):
            self.now_ns += PERIOD_NS
            self.arm.update_pose(pose, self.rig.robot.action_frame, self.now_ns)
            if actions is not None:
                chunk = ActionChunk.from_rate(self.now_ns, actions, 20, self.rig.robot, "policy")
                self.arm.arbiter.submit_chunk(chunk, self.now_ns)
            command = self.arm.compute_command(self.now_ns)
        return command

    def compute_homing_command(self):
        self.arm.start_homing(self.now_ns)
        return self.arm.compute_command(self.now_ns + PERIOD_NS)


def test_the_gripper_is_not_commanded_while_disabled_or_homing():
    pose = get_start_pose("pose")
    harness = GraspHarness("pose", pose, np.append(pose, 0.0))
    assert harness.last_motion_command.gripper == 0
    assert harness.run_cycles(pose).gripper is None
    command = harness.compute_homing_command()
    assert (command.source, command.gripper) == ("home", None)


@pytest.mark.parametrize(("measured", "expected"), [(0.5, 0.8), (0.0, 0.0)], ids=["kept", "opened"])
def test_a_gripper_joint_keeps_its_grasp_unless_it_is_opened_by_hand(measured, expected):
    arm_joints = get_start_pose("joints")[:4]
    pose = np.append(arm_joints, 0.5)
    harness = GraspHarness("joints", pose, np.append(arm_joints, 0.8))
    harness.run_cycles(pose)
    hold_command = harness.run_cycles(np.append(arm_joints, measured))
    for command in (hold_command, harness.compute_homing_command()):
        assert command.pose[4] == pytest.approx(expected)
        assert not command.moves_grippers
