"""Clean training frames under an estimated fault, with the clean policy's features as targets."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.data.samples.frame_store import FrameStore
from pes_ros.learn.adaptation.teacher import DistillationBatch, TeacherPolicy
from pes_ros.learn.training.augmentation import center_crop
from pes_ros.runtime.recovery.adaptation import AdaptationRefusedError
from pes_ros.vision.color_jitter import apply_color_jitter
from pes_ros.vision.fault_estimation.estimator import FaultEstimate

_BATCH_SIZE = 24
_JITTERED_COUNT = 4
"""The number of a batch's frames that also get other lighting."""
_MIN_CHANGE_LEVEL = 16
_VALIDATION_RUN_LENGTH = 10
"""Validation frames come in runs with one fault each, as a monitor needs them."""
_MAX_VALIDATION_RUN_COUNT = 20
_MIN_EPISODES_PER_VALIDATION_EPISODE = 5


class SyntheticSet:
    """Applies samples of `estimate` to the images of `slot` in `store`.

    Attributes:
        validation_runs: Sequences of uncropped faulty images, of episodes that are not trained on.
        validation_images: Those sequences, concatenated.
        validation_rows: Their rows in `store`.
        validation: The batch of their center crops.
    """

    def __init__(
        self,
        teacher: TeacherPolicy,
        store: FrameStore,
        slot: str,
        estimate: FaultEstimate,
        lighting: float,
        rng: np.random.Generator,
    ) -> None:
        self._images = store.images[slot]
        self._estimate = estimate
        self._lighting = lighting
        self._device = teacher.device
        self._features = {
            name: teacher.compute_features(name, images) for name, images in store.images.items()
        }
        self._states = teacher.compute_state_features(store.states)
        self._instructions = teacher.cycle_instructions(len(store.states))
        self._training_rows, runs = _split_rows(store.episode_indices)
        self.validation_rows = np.concatenate(runs)
        self.validation_runs: Sequence[ImageArray] = [
            np.array(list(map(estimate.sample_fault(rng), self._images[run]))) for run in runs
        ]
        self.validation_images = np.concatenate(self.validation_runs)
        self.validation = self._create_batch(self.validation_images, self.validation_rows)

    def compute_changed_fraction(self) -> float:
        """Return the fraction of the validation images' values that the fault clearly changes."""
        changes = self.validation_images.astype(np.int16) - self._images[self.validation_rows]
        return float((np.abs(changes) > _MIN_CHANGE_LEVEL).mean())

    def sample_batch(self, rng: np.random.Generator) -> DistillationBatch:
        """Return random training frames, each under another sample of the fault."""
        rows = rng.choice(self._training_rows, _BATCH_SIZE)
        images = self._images[rows]
        apply_color_jitter(images[:_JITTERED_COUNT], self._lighting, rng)
        faulty_images = np.array([self._estimate.sample_fault(rng)(image) for image in images])
        return self._create_batch(faulty_images, rows)

    def _create_batch(self, images: ImageArray, rows: Array) -> DistillationBatch:
        crops: Tensor = center_crop(torch.from_numpy(images))
        return DistillationBatch(
            crops=crops.to(self._device),
            features={name: values[rows] for name, values in self._features.items()},
            states=self._states[rows],
            instructions=None if self._instructions is None else self._instructions[rows],
        )


def _split_rows(episode_indices: Array) -> tuple[Array, list[Array]]:
    """Return the training rows, and runs of validation rows from other episodes.

    Held-out frames of the same episodes would not reveal that an encoder overfits to few episodes.
    """
    episodes = np.unique(episode_indices)
    if len(episodes) < 2:
        raise AdaptationRefusedError(
            "the training frames are from 1 episode; at least 2 are needed"
        )
    stride = max(_MIN_EPISODES_PER_VALIDATION_EPISODE, len(episodes) // _MAX_VALIDATION_RUN_COUNT)
    is_held_out = np.isin(episode_indices, episodes[::stride])
    rows = np.flatnonzero(is_held_out)
    runs = np.array_split(rows, max(1, len(rows) // _VALIDATION_RUN_LENGTH))
    return np.flatnonzero(~is_held_out), runs[:: max(1, len(runs) // _MAX_VALIDATION_RUN_COUNT)]
