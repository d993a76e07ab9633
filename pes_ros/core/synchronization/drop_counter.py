"""Counts the messages that a periodic stream has lost, from its stamps alone."""

import statistics
from collections import deque

from pes_ros.core.actions import SECOND_NS

_MIN_INTERVAL_COUNT = 5
_PERIOD_WINDOW_SIZE = 31
_RATE_TOLERANCE_FRACTION = 0.02
_RATE_TOLERANCE_MESSAGES = 2


class DropCounter:
    """Counts the gaps relative to a stream's median period, and its shortfall from `rate_hz`.

    A long interval is jitter, not a gap, if the next interval is correspondingly short or if it
    is below `min_gap_ns`.
    """

    def __init__(self, min_gap_ns: int = 0, rate_hz: float | None = None) -> None:
        self.rate_hz = rate_hz
        self.gap_count = 0
        self._min_gap_ns = min_gap_ns
        self._intervals_ns: deque[int] = deque(maxlen=_PERIOD_WINDOW_SIZE)
        self._pending_intervals_ns: deque[int] = deque()
        self._last_stamp_ns: int | None = None
        self._duration_ns = 0
        self._interval_count = 0
        self._lost_in_gaps_count = 0

    @property
    def lost_count(self) -> int:
        """The number of messages missing in gaps, or the shortfall from `rate_hz` if larger."""
        expected_count = self._duration_ns * (self.rate_hz or 0) / SECOND_NS
        shortfall = round(expected_count) - self._interval_count
        tolerance = _RATE_TOLERANCE_MESSAGES + _RATE_TOLERANCE_FRACTION * expected_count
        return max(self._lost_in_gaps_count, shortfall if shortfall > tolerance else 0)

    def add_stamp(self, stamp_ns: int) -> None:
        previous_ns = self._last_stamp_ns
        self._last_stamp_ns = stamp_ns
        if previous_ns is None or stamp_ns <= previous_ns:
            return
        interval_ns = stamp_ns - previous_ns
        self._duration_ns += interval_ns
        self._interval_count += 1
        self._intervals_ns.append(interval_ns)
        self._pending_intervals_ns.append(interval_ns)
        if len(self._intervals_ns) >= _MIN_INTERVAL_COUNT:
            self._classify_intervals(keep_count=1)

    def close(self, *idle_durations_ns: int) -> None:
        """Classify the pending intervals, and the durations with no message at either end."""
        self._duration_ns += sum(idle_durations_ns)
        self._pending_intervals_ns.extend(idle_durations_ns)
        if self._intervals_ns:
            self._classify_intervals(keep_count=0)
        else:
            self.gap_count += len(idle_durations_ns)

    def _classify_intervals(self, keep_count: int) -> None:
        period_ns = statistics.median(self._intervals_ns)
        pending_ns = self._pending_intervals_ns
        while len(pending_ns) > keep_count:
            interval_ns = pending_ns.popleft()
            jitter_ns = max(0, period_ns - pending_ns[0]) if pending_ns else 0
            missing_count = round((interval_ns - jitter_ns) / period_ns) - 1
            if missing_count > 0 and interval_ns >= self._min_gap_ns:
                self.gap_count += 1
                self._lost_in_gaps_count += missing_count
