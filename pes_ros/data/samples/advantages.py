"""Advantage weights, which favor the demonstrations that need no corrective motion.

Demonstrators often undershoot the target pose and then correct. A policy with an L1 loss reproduces
the median undershoot, but corrects it less reliably. A frame's advantage is the mean number of
remaining frames at similar poses in other episodes, minus its own number of remaining frames.
"""

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.data.samples.goals import find_other_episodes_neighbors

_NEIGHBOR_COUNT = 60
_PHASE_DISTANCE = 3.0
"""The distance between frames after different numbers of grasps, in the units of the poses."""
_MIN_ADVANTAGE_SPREAD_FRAMES = 4.0
_LOG_WEIGHT_RANGE = -3.0, 1.5
_MAX_WEIGHT = 5.0


def compute_advantage_weights(
    poses: Array, is_holding: Array, episode_indices: Array, strength: float
) -> Array:
    """Return weights (n,) relative to those of similar poses. They are 1 unless `is_holding`.

    The logarithm of a weight is `strength` times the advantage, divided by the mean magnitude of
    all advantages. Before a grasp, the remaining time depends mostly on the object's pose.
    """
    remaining_counts = np.searchsorted(episode_indices, episode_indices, "right")
    remaining_counts -= np.arange(len(poses))
    grasp_counts = (np.diff(is_holding, prepend=0) > 0).cumsum()
    grasp_counts -= grasp_counts[np.searchsorted(episode_indices, episode_indices)]
    keys = np.column_stack([poses, _PHASE_DISTANCE * grasp_counts])
    rows, neighbors = find_other_episodes_neighbors(
        keys, is_holding, episode_indices, _NEIGHBOR_COUNT
    )
    weights = np.ones(len(poses))
    if not len(rows):
        return weights
    advantages = remaining_counts[neighbors].mean(1) - remaining_counts[rows]
    spread = max(np.abs(advantages).mean(), _MIN_ADVANTAGE_SPREAD_FRAMES)
    weights[rows] = np.exp((strength * advantages / spread).clip(*_LOG_WEIGHT_RANGE))
    weights[rows] = np.minimum(weights[rows] / weights[neighbors].mean(1), _MAX_WEIGHT)
    return weights
