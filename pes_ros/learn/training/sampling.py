"""The sampling of frames when they, their tasks and their domains have weights."""

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.data.samples.training_set import TrainingSet
from pes_ros.errors import PesError, require_known
from pes_ros.learn.config import TrainingConfig


class WeightedSampler:
    """Draws from `values` with replacement, in logarithmic time."""

    def __init__(self, values: Array, probabilities: Array) -> None:
        self._values = values
        self._boundaries = (probabilities.cumsum() / probabilities.sum())[:-1]

    def __call__(self, count: int, rng: np.random.Generator) -> Array:
        return self._values.take(np.searchsorted(self._boundaries, rng.random(count), "right"))


def compute_sampling_probabilities(
    training_set: TrainingSet, frame_indices: Array, config: TrainingConfig, frame_weights: Array
) -> Array:
    """Return the probability of each of `frame_indices`.

    A domain's probability is divided among its tasks by their weights, whatever their frame counts.
    A task's probability is divided among its frames by `frame_weights`.
    """
    tasks = training_set.tasks
    weights_by_task = config.weights_by_task
    for text in weights_by_task:
        require_known("task in `task_weight`:", text, [task.text for task in tasks])
    task_indices = training_set.task_indices[frame_indices]
    task_totals = np.bincount(task_indices, frame_weights, minlength=len(tasks))
    weights = np.array([weights_by_task.get(task.text, 1.0) for task in tasks]) * (task_totals > 0)
    source_mask = np.array([task.is_source_domain for task in tasks])
    for domain_mask, domain_fraction in (
        (~source_mask, config.target_share),
        (source_mask, 1 - config.target_share),
    ):
        if domain_mask.any() and not weights[domain_mask].any():
            raise PesError("`task_weight` leaves a domain with no task of positive weight.")
        weights[domain_mask] *= domain_fraction / (weights[domain_mask].sum() or 1)
    task_probabilities = weights / weights.sum()
    return np.asarray(task_probabilities[task_indices] * frame_weights / task_totals[task_indices])
