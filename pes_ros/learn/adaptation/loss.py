"""The loss of an encoder that stands in for one of a frozen policy's encoders."""

from collections.abc import Mapping

from torch import Tensor

from pes_ros.learn.adaptation.teacher import TeacherPolicy


class DistillationLoss:
    """Compares substitutes with the `features` (n, latent_width) of each slot's own encoder.

    Only the first `action_count` actions of a chunk are compared, or all if it is None.
    """

    def __init__(
        self,
        teacher: TeacherPolicy,
        features: Mapping[str, Tensor],
        states: Tensor,
        action_count: int | None = None,
    ) -> None:
        self._teacher = teacher
        self._features = dict(features)
        self._states = states
        self._action_count = action_count
        self._expected_actions = teacher.predict_actions(features, states)

    def compute_action_error(self, substitutes: Mapping[str, Tensor]) -> Tensor:
        """Return the mean absolute change of the actions, if `substitutes` replace their slots."""
        actions = self._teacher.predict_actions({**self._features, **substitutes}, self._states)
        return (actions - self._expected_actions)[:, : self._action_count].abs().mean()

    def compute_slot_loss(self, slot: str, substitute: Tensor, feature_weight: float) -> Tensor:
        """Return the action error of one slot's `substitute`, plus its weighted feature error."""
        feature_error = (substitute - self._features[slot]).abs().mean()
        return self.compute_action_error({slot: substitute}) + feature_weight * feature_error
