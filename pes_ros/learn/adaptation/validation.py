"""The errors of an adapted encoder on frames that it was not trained on."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from pes_ros.core.array_types import Array
from pes_ros.learn.adaptation.loss import DistillationLoss
from pes_ros.learn.adaptation.teacher import DistillationBatch, DistillationFrames, TeacherPolicy
from pes_ros.learn.training.augmentation import center_crop
from pes_ros.runtime.action_errors import ActionErrors

_MAX_FRAME_COUNT = 400


@dataclass(frozen=True, kw_only=True)
class Validation:
    """A student's output for one slot, and how it differs from the original encoder's."""

    slot: str
    features: Tensor
    """The student's decoder features (n, latent_width)."""
    feature_errors: Tensor
    """Their differences (n, latent_width) from the expected features."""
    action_errors: ActionErrors
    loss: DistillationLoss

    @classmethod
    @torch.no_grad()
    def from_student(
        cls, student: nn.Module, teacher: TeacherPolicy, slot: str, batch: DistillationBatch
    ) -> "Validation":
        """Run `student` on the center crops of `batch`."""
        features = student.eval()(batch.crops.to(teacher.device), batch.instructions)
        loss = DistillationLoss(teacher, batch.features, batch.states)
        zeros = torch.zeros_like(features)
        no_cameras = dict.fromkeys(batch.features, zeros)
        return cls(
            slot=slot,
            features=features,
            feature_errors=features - batch.features[slot],
            action_errors=ActionErrors(
                slot_digest=teacher.policy.decoder.slot_specs[slot].compute_digest(),
                encoder=float(loss.compute_action_error({slot: features})),
                without_camera=float(loss.compute_action_error({slot: zeros})),
                without_any_camera=float(loss.compute_action_error(no_cameras)),
            ),
            loss=loss,
        )

    @property
    def error_ratio(self) -> float:
        """The action error, as a fraction of that with no camera in the slot."""
        return self.action_errors.slot_ratio

    def scale_features(self, factor: float) -> "Validation":
        """Return the validation of a student whose output is multiplied by `factor`."""
        features = factor * self.features
        action_error = float(self.loss.compute_action_error({self.slot: features}))
        return replace(
            self,
            features=features,
            feature_errors=self.feature_errors + features - self.features,
            action_errors=replace(self.action_errors, encoder=action_error),
        )


def create_validation_batch(
    frames: DistillationFrames, indices: Array | None = None
) -> DistillationBatch:
    """Return a batch with the center crops of at most 400 evenly spaced `frames`, or `indices`."""
    indices = np.arange(len(frames.images)) if indices is None else indices
    count = min(len(indices), _MAX_FRAME_COUNT)
    indices = indices[np.linspace(0, len(indices) - 1, count).astype(int)]
    return frames.create_batch(center_crop(torch.from_numpy(frames.images[indices])), indices)
