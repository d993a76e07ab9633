"""A buffer of stamped samples whose capacity is a duration."""

import statistics
from bisect import bisect_left
from itertools import pairwise
from typing import Generic, TypeVar

from pes_ros.core.stamp_search import find_nearest_index

Sample = TypeVar("Sample")

_PERIOD_WINDOW_SIZE = 16


class TimeSeries(Generic[Sample]):
    """Samples in strictly increasing stamp order, covering the last `duration_ns`."""

    def __init__(self, duration_ns: int) -> None:
        self._duration_ns = duration_ns
        self.stamps_ns: list[int] = []
        self.samples: list[Sample] = []

    def __len__(self) -> int:
        return len(self.stamps_ns)

    def append(self, stamp_ns: int, sample: Sample) -> list[Sample]:
        """Add a sample and return the expired ones. It replaces any at or after `stamp_ns`."""
        index = bisect_left(self.stamps_ns, stamp_ns)
        self.stamps_ns[index:] = [stamp_ns]
        self.samples[index:] = [sample]
        return self.pop_before(stamp_ns - self._duration_ns)

    def pop_before(self, stamp_ns: int) -> list[Sample]:
        """Remove and return the samples older than `stamp_ns`."""
        count = bisect_left(self.stamps_ns, stamp_ns)
        removed = self.samples[:count]
        del self.stamps_ns[:count], self.samples[:count]
        return removed

    def find_nearest(self, stamp_ns: int) -> int:
        """Return the index of the sample nearest to `stamp_ns`. The series must not be empty."""
        return find_nearest_index(self.stamps_ns, stamp_ns)

    def has_reached(self, stamp_ns: int) -> bool:
        """Return whether the newest sample is at or after `stamp_ns`."""
        return bool(self.stamps_ns) and self.stamps_ns[-1] >= stamp_ns

    def estimate_period_ns(self) -> int | None:
        """Return the median of the latest intervals, or None with fewer than two samples."""
        intervals_ns = [b - a for a, b in pairwise(self.stamps_ns[-_PERIOD_WINDOW_SIZE:])]
        return statistics.median_low(intervals_ns) if intervals_ns else None
