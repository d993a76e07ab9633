"""The choice of the frames on which to run the full search, which costs many times a check."""

import math

_BURST_LENGTH_FRAMES = 4
_EVIDENCE_DROP = 0.2
_MAX_PERIOD_FRAMES = 16
_MAX_TRACKING_PERIOD_FRAMES = 32


class SearchSchedule:
    """Searches a burst of frames when a mismatch begins or deepens, and then backs off."""

    def __init__(self, frame_index: int) -> None:
        self._burst_frame_count = 0
        self._period_frames = 2
        self._next_index = frame_index + self._period_frames
        self._burst_evidence = math.inf

    @property
    def is_in_burst(self) -> bool:
        return self._burst_frame_count > 0

    def should_search(self, frame_index: int, evidence: float, is_tracking: bool) -> bool:
        """Return whether to search this frame, and advance the schedule.

        `evidence` is that of the warp in force, or of no warp. `is_tracking` says that a warp
        still fits, in which case a search can only improve on it.
        """
        if is_tracking:
            self._burst_evidence = math.inf
        elif evidence < self._burst_evidence - _EVIDENCE_DROP:
            self._burst_frame_count = _BURST_LENGTH_FRAMES
            self._burst_evidence = evidence
            self._period_frames = 1
        if self.is_in_burst:
            self._burst_frame_count -= 1
        elif frame_index >= self._next_index:
            max_period = _MAX_TRACKING_PERIOD_FRAMES if is_tracking else _MAX_PERIOD_FRAMES
            self._period_frames = min(2 * self._period_frames, max_period)
        else:
            return False
        self._next_index = frame_index + self._period_frames
        return True
