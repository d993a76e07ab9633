"""Hindsight goals, and the frames at which only a camera can tell the goal.

A frame's goal is the arm's pose at the next grasp. Soon after a demonstrator starts to move, the
pose itself reveals that goal, so a network that is fitted to all frames alike learns to extrapolate
the motion instead of using the images. It then fails at the few frames in which it must choose.
"""

import numpy as np
from scipy.spatial import KDTree

from pes_ros.core.action_space import Normalization
from pes_ros.core.array_types import Array

_MIN_SCALE_IN_NOISE_STDS = 4.0
_NEIGHBOR_COUNT = 5
_MAX_REFERENCE_COUNT = 20_000
_MAX_RELATIVE_WEIGHT = 10.0


def standardize_poses(state_features: Array, normalization: Normalization) -> Array:
    """Return the arm's columns of `state_features` (n, features), and zeros for the grippers'.

    A column that varies little more than the state's noise is not amplified.
    """
    noise = normalization.state_noise
    scale = np.maximum(normalization.state_scale, _MIN_SCALE_IN_NOISE_STDS * noise)
    return np.asarray((state_features - normalization.state_mean) / scale * (noise > 0), np.float32)


def find_open_grippers(gripper_commands: Array, segment_indices: Array) -> Array:
    """Return a mask (n, grippers) of the `gripper_commands` that are more than half open.

    A dataset does not declare which end of a gripper is open, so it is taken to be the end at which
    most segments start.
    """
    is_start = np.diff(segment_indices, prepend=-1) != 0
    is_low = gripper_commands < np.percentile(gripper_commands, [2, 98], axis=0).mean(0)
    return np.asarray(is_low == (is_low[is_start].mean(0) > 0.5))


def compute_goals(poses: Array, gripper_commands: Array, segment_indices: Array) -> Array:
    """Return the row of `poses` (n, features) at each frame's next grasp, or NaN if it has none.

    A grasp is a frame at which one of `gripper_commands` (n, grippers) ceases to be open. A frame
    has no goal while all grippers are closed.
    """
    is_open = find_open_grippers(gripper_commands, segment_indices)
    is_grasp = (is_open[:-1] & ~is_open[1:]).any(1) & (np.diff(segment_indices) == 0)
    grasps = 1 + np.flatnonzero(is_grasp)
    next_grasps = np.append(grasps, -1)[np.searchsorted(grasps, np.arange(len(poses)), "right")]
    has_goal = (next_grasps >= 0) & (segment_indices[next_grasps] == segment_indices)
    return np.where((has_goal & is_open.any(1))[:, None], poses[next_grasps], np.nan)


def compute_ambiguity_weights(poses: Array, goals: Array, episode_indices: Array) -> Array:
    """Return weights (n,) of mean 1, in proportion to the goal's variance given the pose alone.

    The variance is estimated from the frames with the nearest `poses` in other episodes.
    """
    has_goal = ~np.isnan(goals).any(1)
    rows, neighbors = find_other_episodes_neighbors(
        poses, has_goal, episode_indices, _NEIGHBOR_COUNT
    )
    if not len(rows):
        return np.ones(len(poses))
    variances = np.zeros(len(poses))
    variances[rows] = np.square(goals[neighbors] - goals[rows, None]).mean((1, 2)) + 1e-9
    weights = np.minimum(variances, _MAX_RELATIVE_WEIGHT * variances[has_goal].mean())
    return np.asarray(weights / weights.mean())


def find_other_episodes_neighbors(
    points: Array, mask: Array, episode_indices: Array, count: int
) -> tuple[Array, Array]:
    """Return the rows (m,) in `mask`, and the rows (m, count) of their nearest `points`.

    The neighbors are in `mask` too, but in the other half of the episodes. Both results are empty
    if a half has fewer than `count` rows.
    """
    is_even = np.unique(episode_indices, return_inverse=True)[1] % 2 == 0
    halves = np.flatnonzero(mask & is_even), np.flatnonzero(mask & ~is_even)
    if min(map(len, halves)) < count:
        return np.empty(0, int), np.empty((0, count), int)
    neighbors = []
    for queries, references in (halves, halves[::-1]):
        references = references[:: 1 + len(references) // _MAX_REFERENCE_COUNT]
        neighbors.append(references[KDTree(points[references]).query(points[queries], count)[1]])
    return np.concatenate(halves), np.concatenate(neighbors)
