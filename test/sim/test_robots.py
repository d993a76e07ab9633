from dataclasses import replace

import numpy as np
import pytest

from pes_ros.config.rig import load_sim_rig
from pes_ros.data.episodes.episode import read_episode
from pes_ros.sim.robots import create_sim_robot
from pes_ros.sim.rollouts.collection import DemonstrationRecorder
from pes_ros.sim.scene_cache import load_scene

RIG = load_sim_rig(joints=True)


def test_the_expert_stacks_with_joint_commands_which_the_episode_records(tmp_path):
    recorder = DemonstrationRecorder("stack", RIG, tmp_path)
    assert recorder(3)
    episode = read_episode(recorder.get_episode_directory(3))
    assert episode.info.robot == RIG.robot
    assert episode.actions.shape == (len(episode), 8)
    assert episode.states[:, :7] == pytest.approx(episode.snapshots[:, :7])
    assert set(episode.actions[:, 7].round(6)) == {0, 0.08}


def test_inverse_kinematics_reaches_the_goal_with_joints_in_any_order():
    environment, _ = load_scene("lift")
    environment.reset(0)
    robot = create_sim_robot(environment, replace(RIG.robot, joints=RIG.robot.joints[::-1]))
    goal = environment.get_robot_state() + np.array([0.04, -0.03, 0.02, 0, 0, 0, 0, 0])
    action = robot.convert_tool_action(goal)
    for _ in range(30):
        robot.step(action)
    assert robot.get_state() == pytest.approx(action, abs=5e-3)
    assert environment.get_robot_state()[:7] == pytest.approx(goal[:7], abs=2e-3)
