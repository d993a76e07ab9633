"""Hindsight goals and the weights of ambiguous frames."""

import numpy as np
import pytest

from pes_ros.data.samples.goals import compute_ambiguity_weights, compute_goals


@pytest.mark.parametrize("open_command", [0.0, 100.0])
def test_a_goal_is_the_next_grasp_of_the_same_segment_whichever_end_is_open(open_command):
    is_open = np.array([1, 1, 0, 1, 0, 1, 1, 1, 1, 1, 0], bool)
    commands = np.where(is_open, open_command, 100 - open_command)[:, None]
    segment_indices = np.array([0] * 6 + [1] * 2 + [2] * 3)
    goals = compute_goals(np.arange(11.0)[:, None], commands, segment_indices)
    nan = np.nan
    np.testing.assert_array_equal(goals[:, 0], [2, 2, nan, 4, nan, nan, nan, nan, 10, 10, nan])


def test_frames_before_the_demonstrations_diverge_have_the_highest_weights():
    targets = np.linspace(-1, 1, 60)
    poses = (targets[:, None] * np.linspace(0, 1, 10)).reshape(-1, 1)
    episode_indices = np.repeat(np.arange(60), 10)
    progress = np.tile(np.linspace(0, 1, 10), 60)[:, None]
    weights = compute_ambiguity_weights(
        np.hstack([poses, 3 * progress]), targets[episode_indices, None], episode_indices
    ).reshape(60, 10)
    assert weights.mean() == pytest.approx(1)
    assert weights[:, 0].mean() > 20 * weights[:, 3:].mean()


@pytest.mark.parametrize("gripper_count", [0, 1])
def test_a_task_without_grasps_has_no_goals_and_uniform_weights(gripper_count):
    poses = np.random.default_rng(0).random((40, 3))
    indices = np.arange(40) // 10
    goals = compute_goals(poses, np.ones((40, gripper_count)), indices)
    assert np.isnan(goals).all()
    assert (compute_ambiguity_weights(poses, goals, indices) == 1).all()
