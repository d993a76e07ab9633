"""The interface between an encoder's monitor model and the code that acts on its scores."""

from typing import NamedTuple, Protocol

from pes_ros.core.array_types import Array, ImageArray

MONITOR_TENSOR_GROUP = "monitor"
DEBOUNCE_FRAMES = 3
"""The number of consecutive frames that set or clear a fault."""


class FrameScore(NamedTuple):
    """The assessment of one frame for one encoder."""

    value: float
    """Above 1 if the frame is harmful to the encoder."""
    description: str
    """The likely cause of a `value` above 1, or an empty string."""


class StreamScorer(Protocol):
    """Scores the consecutive frames of one camera."""

    def score_image(self, image: ImageArray) -> FrameScore:
        """Score the next preprocessed uint8 `image` (height, width, 3 or 4). Depth is ignored."""


class MonitorModel(Protocol):
    """The part of an encoder checkpoint that decides which frames the encoder can use."""

    def create_scorer(self) -> StreamScorer:
        """Return a scorer with no history."""

    def to_tensors(self) -> dict[str, Array]:
        """Return the tensors by their names in an encoder checkpoint."""
