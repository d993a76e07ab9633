"""Exponential backoff, which keeps an intermittent fault from toggling a step of recovery."""

import math

_MAX_FACTOR = 32


class RelapseBackoff:
    """A factor on the fault-free time that is required before an input is trusted again.

    It doubles at each failure within `stable_duration` of a recovery, and a later failure resets
    it to 1. Times are in any one unit.
    """

    def __init__(self, stable_duration: float) -> None:
        self.factor = 1
        self._stable_duration = stable_duration
        self._recovery_time = -math.inf

    def record_recovery(self, time: float) -> None:
        self._recovery_time = time

    def record_failure(self, time: float) -> None:
        is_relapse = time - self._recovery_time < self._stable_duration
        self.factor = min(2 * self.factor, _MAX_FACTOR) if is_relapse else 1
