"""The verdict on an adapted encoder, from the change that it causes in its decoder's actions.

Such an encoder may keep only what the decoder needs, and leave to the other cameras what it cannot
see. Its latents can then be far from the original encoder's, although the actions are not.
"""

from dataclasses import astuple, dataclass

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.errors import PesError

ACTION_ERRORS_TENSOR = "action_errors"

_MAX_GOOD_POLICY_RATIO = 0.35
_MAX_POLICY_RATIO = 0.7
"""Swaps have lost few episodes up to the first ratio, and most beyond the second."""
_MAX_GOOD_SLOT_RATIO = 0.95
_MAX_SLOT_RATIO = 1.15
_MIN_ERROR = 1e-9


@dataclass(frozen=True, kw_only=True)
class ActionErrors:
    """Mean differences from the actions with the original cameras, on held-out frames."""

    slot_digest: int
    """The `SlotSpec.compute_digest` of the decoder's slot. Another decoder has other errors."""
    encoder: float
    """With the adapted encoder in its slot."""
    without_camera: float
    """With the mean features in that slot, which stand for a missing camera."""
    without_any_camera: float
    """With the mean features in all slots."""

    @classmethod
    def from_array(cls, values: Array) -> "ActionErrors":
        """Invert `to_array`. Raises `PesError` unless there are four non-negative numbers."""
        if values.shape != (4,) or not (np.isfinite(values) & (values >= 0)).all():
            raise PesError("action_errors must be four non-negative numbers")
        slot_digest, encoder, without_camera, without_any_camera = values.tolist()
        return cls(
            slot_digest=int(slot_digest),
            encoder=encoder,
            without_camera=without_camera,
            without_any_camera=without_any_camera,
        )

    def to_array(self) -> Array:
        return np.array(astuple(self), np.float64)

    @property
    def slot_ratio(self) -> float:
        """The encoder's error, as a fraction of that without its camera."""
        return self.encoder / max(self.without_camera, _MIN_ERROR)

    @property
    def policy_ratio(self) -> float:
        """The encoder's error, as a fraction of that without any camera."""
        return self.encoder / max(self.without_any_camera, _MIN_ERROR)

    def __str__(self) -> str:
        text = f"its action error is {self.slot_ratio:.2f} of that without this camera"
        if self.without_camera == self.without_any_camera:
            return text
        return f"{text}, and {self.policy_ratio:.2f} of that without any camera"

    def find_defect(self) -> str | None:
        """Return why the encoder must be refused, or None."""
        if self.policy_ratio > _MAX_POLICY_RATIO:
            return f"{self} (limit {_MAX_POLICY_RATIO}), so the policy would be nearly blind"
        if self.slot_ratio > _MAX_SLOT_RATIO and self.policy_ratio > _MAX_GOOD_POLICY_RATIO:
            return f"{self}, so it misleads the policy"
        return None

    def find_doubt(self) -> str | None:
        """Return why an encoder with no defect may still lower the success rate, or None."""
        if self.slot_ratio > _MAX_GOOD_SLOT_RATIO:
            return f"{self}, so it adds nothing to the other cameras"
        if self.policy_ratio > _MAX_GOOD_POLICY_RATIO:
            return f"{self}, so some episodes may fail"
        return None
