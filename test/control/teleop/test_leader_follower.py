import numpy as np
import pytest

from pes_ros.control.settings.teleop import LeaderArmSettings, TeleopSettings
from pes_ros.control.teleop.leader_follower import LeaderFollower
from pes_ros.core.joint_mapping import JointConversion
from support.virtual_rig import JOINT_RIG

MS = 1_000_000
MEASURED = np.array([0.0, 1.0, -0.5, 0.2, 0.5])
LEADER_NAMES = {name: f"lead_{name}" for name in JOINT_RIG.robot.joints}


class LeaderHarness:
    """A leader that reports degrees under other names, and a robot that stays at `MEASURED`."""

    def __init__(self):
        joints = {
            name: JointConversion(source=source, scale=np.pi / 180)
            for name, source in LEADER_NAMES.items()
        }
        settings = TeleopSettings(leaders={"arm": LeaderArmSettings("/leader", joints)})
        self.follower = LeaderFollower(settings, JOINT_RIG.arm, JOINT_RIG.robot)
        self.follower.engaged = True
        self.now_ns = 1000 * MS

    def run_cycles(self, count, leader, is_deadman_held=True):
        """Run `count` cycles of 20 ms, and return their actions (count, joints)."""
        velocity_command = np.zeros(6) if is_deadman_held else None
        actions = []
        for _ in range(count):
            self.now_ns += 20 * MS
            self.follower.update_pose(MEASURED, self.now_ns)
            if leader is not None:
                positions = dict(zip(LEADER_NAMES.values(), np.degrees(leader), strict=True))
                self.follower.update_leader("/leader", positions, self.now_ns)
            actions.append(self.follower.compute_chunk(velocity_command, self.now_ns).actions[0])
        return np.array(actions)


def test_an_initial_offset_is_removed_slowly_and_the_leader_is_then_followed_exactly():
    harness = LeaderHarness()
    leader = np.array([0.4, 0.7, -0.5, 0.0, 0.5])
    actions = harness.run_cycles(200, leader)
    assert actions[0] == pytest.approx(MEASURED)
    assert actions[-1] == pytest.approx(leader)
    assert np.abs(np.diff(actions, axis=0)).max() == pytest.approx(0.25 * 0.5 * 0.02)
    assert harness.run_cycles(1, leader + 0.05)[0, :4] == pytest.approx(leader[:4] + 0.05)


def test_the_arm_moves_only_while_the_deadman_switch_is_held():
    harness = LeaderHarness()
    leader = MEASURED + np.eye(5)[0]
    actions = harness.run_cycles(20, leader, is_deadman_held=False)
    assert actions == pytest.approx(np.tile(MEASURED, (20, 1)))
    assert harness.run_cycles(20, leader)[-1, 0] > 0.04
    assert harness.run_cycles(1, leader, is_deadman_held=False)[0] == pytest.approx(MEASURED)
    assert harness.run_cycles(1, leader + 0.1)[0] == pytest.approx(MEASURED)


@pytest.mark.parametrize("failed_leader", [None, np.full(5, np.nan)], ids=["timeout", "nan"])
def test_a_failed_leader_stops_the_arm_and_is_reported(failed_leader):
    harness = LeaderHarness()
    harness.run_cycles(20, MEASURED + np.eye(5)[0])
    assert harness.run_cycles(14, failed_leader)[-1] == pytest.approx(MEASURED)
    problem = harness.follower.find_problem(harness.now_ns)
    assert problem == "no position of lead_shoulder on /leader"


def test_a_takeover_keeps_the_grasp_until_the_leaders_gripper_moves():
    harness = LeaderHarness()
    leader = np.append(MEASURED[:4], 0.0)
    harness.follower.record_command(np.append(MEASURED[:4], 0.8))
    assert harness.run_cycles(100, leader)[:, 4] == pytest.approx(np.full(100, 0.8))
    gripper_targets = harness.run_cycles(50, leader + 0.1 * np.eye(5)[4])[:, 4]
    assert gripper_targets[0] > 0.75
    assert gripper_targets[-1] == pytest.approx(0.1)
