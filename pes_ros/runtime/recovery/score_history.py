"""The recent scores of one encoder's monitor on a camera's frames."""

from collections import deque
from collections.abc import Sequence
from itertools import islice

from pes_ros.core.array_types import ImageArray
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.monitor.scoring import DEBOUNCE_FRAMES, FrameScore, StreamScorer
from pes_ros.runtime.recovery.backoff import RelapseBackoff

_STABLE_FRAMES = 200
_RETURN_FRAMES = 20
_MAX_RETURN_SCORE = 0.8
"""The mean score that a return requires. It is below 1, so that a marginal fault causes none."""


class ScoreHistory:
    """Scores frames for `encoder`, and counts the consecutive normal and anomalous ones.

    Attributes:
        score: The last frame's score, if a frame was scored.
        backoff: Scales the number of normal frames that the encoder needs, after a relapse.
    """

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.score: FrameScore | None = None
        self.normal_count = 0
        self.anomalous_count = 0
        self.backoff = RelapseBackoff(_STABLE_FRAMES)
        self._values: deque[float] = deque(maxlen=_RETURN_FRAMES)
        self._scorer: StreamScorer | None = None
        self._frame_count = 0

    @property
    def accepts_frames(self) -> bool:
        """Whether enough frames were normal to end a hold with this encoder."""
        return self.normal_count >= DEBOUNCE_FRAMES * self.backoff.factor

    @property
    def allows_return(self) -> bool:
        """Whether enough frames were clearly normal to replace a fallback that still works."""
        return (
            self.normal_count >= _RETURN_FRAMES * self.backoff.factor
            and self.compute_mean_score(_RETURN_FRAMES) <= _MAX_RETURN_SCORE
        )

    def compute_mean_score(self, frame_count: int = DEBOUNCE_FRAMES) -> float:
        """Return the mean score of the last `frame_count` frames."""
        return sum(islice(reversed(self._values), frame_count)) / frame_count

    def update(self, recent_images: Sequence[ImageArray], frame_count: int) -> None:
        """Score those of `recent_images`, the last of `frame_count` frames, that have no score."""
        model = self.encoder.anomaly_model
        if not model:
            return
        new_count = frame_count - self._frame_count
        self._frame_count = frame_count
        if self._scorer is None or new_count > len(recent_images):
            self._scorer = model.create_scorer()
            self.normal_count = 0
            self.anomalous_count = 0
        for image in islice(recent_images, max(0, len(recent_images) - new_count), None):
            self.score = self._scorer.score_image(image)
            self._values.append(self.score.value)
            is_normal = self.score.value <= 1
            self.normal_count = self.normal_count + 1 if is_normal else 0
            self.anomalous_count = 0 if is_normal else self.anomalous_count + 1
