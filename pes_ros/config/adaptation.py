"""The settings and the states of an adaptation from live frames."""

from dataclasses import dataclass
from enum import Enum

from pes_ros.validation.field_types import (
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)
from pes_ros.validation.parser import validate_fields

MAX_CAPTURE_DURATION_S = 10.0
DEFAULT_CAPTURE_DURATION_S = 5.0


@dataclass(frozen=True)
class LiveAdaptationSettings:
    """The settings of the fine-tuning on an estimated fault."""

    steps: PositiveInt = 200
    """The number of optimizer steps."""
    learning_rate: PositiveFloat | None = None
    """The peak learning rate. By default, one that suits the encoder's architecture."""
    lighting: NonNegativeFloat = 0.5
    """The strength of the lighting augmentation, which a part of each batch gets."""
    seed: NonNegativeInt = 0
    """The seed of the estimate's samples and of the batches."""

    def __post_init__(self) -> None:
        validate_fields(self)


class AdaptationState(str, Enum):
    """The phase or the outcome of an adaptation."""

    CAPTURING = "capturing"
    TRAINING = "training"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class AdaptationStatus:
    """The message on `<slot>/encoder/adaptation`."""

    state: AdaptationState
    detail: str
    """The progress, the new encoder's path or the reason of a failure, for display."""

    def __str__(self) -> str:
        return f"{self.state.value}: {self.detail}"
