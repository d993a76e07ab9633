import numpy as np

from pes_ros.data.samples.advantages import compute_advantage_weights


def create_episodes(correction_lengths, cycle_count=1):
    """Each cycle reaches for 10 frames, carries for 20, and corrects at the destination."""
    poses, is_holding, episode_indices = [], [], []
    for index, length in enumerate(correction_lengths):
        positions = np.concatenate([np.zeros(10), np.linspace(0, 2, 20), np.full(length, 2.0)])
        poses.append(np.tile(positions, cycle_count))
        is_holding.append(np.tile(np.arange(len(positions)) >= 10, cycle_count))
        episode_indices.append(np.full(cycle_count * len(positions), index))
    poses, is_holding, episode_indices = map(np.concatenate, (poses, is_holding, episode_indices))
    return poses[:, None], is_holding, episode_indices


def test_a_direct_placement_outweighs_one_that_needed_a_correction():
    poses, is_holding, episode_indices = create_episodes([0, 0, 20, 20] * 15)
    weights = compute_advantage_weights(poses, is_holding, episode_indices, 1.5)
    is_direct = episode_indices % 4 < 2
    is_midway = np.abs(poses[:, 0] - 1) < 0.3
    assert weights[is_midway & is_direct].min() > 5 * weights[is_midway & ~is_direct].max()
    assert (weights[~is_holding] == 1).all()


def test_a_later_cycle_of_the_task_is_not_favored():
    poses, is_holding, episode_indices = create_episodes([0] * 60, cycle_count=2)
    weights = compute_advantage_weights(poses, is_holding, episode_indices, 1.5)
    cycle_means = weights.reshape(60, 2, -1).mean((0, 2))
    assert np.ptp(cycle_means) < 0.1


def test_too_few_frames_to_compare_keep_equal_weights():
    assert (compute_advantage_weights(*create_episodes([0, 20]), 1.5) == 1).all()
