"""Timeouts that follow a stream's rate, and the rates and latencies at which a rig can run."""

import math
from collections import deque

from pes_ros.core.actions import SECOND_NS, ActionChunk

MIN_RATE_HZ = 10
"""The minimum rate of each camera, of the robot's state and of its wrench."""
MIN_GRIPPER_RATE_HZ = 2
MAX_CAMERA_LATENCY_S = 0.3
MIN_TIMEOUT_S = 0.11
ACTION_TIMEOUT_PERIODS = 3
"""The arm keeps moving when two consecutive frames are lost."""
STATE_TIMEOUT_PERIODS = 2
JITTER_S = 0.01
RATE_TOLERANCE = 0.95
"""A stream has a nominal rate if its measured rate is at least this fraction of it."""
_HORIZON_PERIODS = 2
_HYSTERESIS_S = 0.02
_WINDOW_LENGTH = 16


class RollingTrimmedMean:
    """The interquartile mean of the latest values.

    It ignores outliers such as lost frames, and unlike a median is stable if values alternate.
    """

    def __init__(self) -> None:
        self._values: deque[float] = deque(maxlen=_WINDOW_LENGTH)
        self.value = 0.0

    @property
    def is_full(self) -> bool:
        return len(self._values) == _WINDOW_LENGTH

    def add(self, value: float) -> None:
        self._values.append(value)
        trim_count = (len(self._values) + 1) // 4
        kept = sorted(self._values)[trim_count : len(self._values) - trim_count]
        self.value = sum(kept) / len(kept)


class StreamTimeout:
    """A configured timeout, or else `period_count` mean periods of the stream."""

    def __init__(self, configured_s: float | None = None, period_count: int = 1) -> None:
        self._configured_s = configured_s
        self._period_count = period_count
        self._last_stamp_ns: int | None = None
        self.period_s = RollingTrimmedMean()
        self.timeout_ns = compute_timeout_s(configured_s, period_count, 0.0) * SECOND_NS

    def add_stamp(self, stamp_ns: int) -> None:
        last_ns = self._last_stamp_ns
        self._last_stamp_ns = stamp_ns
        if last_ns is not None and 0 < stamp_ns - last_ns < SECOND_NS:
            self.period_s.add((stamp_ns - last_ns) / SECOND_NS)
            timeout_s = compute_timeout_s(
                self._configured_s, self._period_count, self.period_s.value
            )
            self.timeout_ns = timeout_s * SECOND_NS


class ChunkTimingMonitor:
    """Measures the rate and latency of a policy's chunks, and reports chunks that are too short.

    After the first measurement, `problem` changes only while the arm is disabled, so that a
    transient overload does not stop a task.
    """

    def __init__(self) -> None:
        self._stream = StreamTimeout()
        self._latency_s = RollingTrimmedMean()
        self.problem: str | None = None

    def update(
        self, chunk: ActionChunk, rate_hz: float, now_ns: int, is_arm_disabled: bool
    ) -> None:
        """Record a chunk that was computed by `now_ns`, and update `problem`."""
        period_s = self._stream.period_s
        was_measured = period_s.is_full
        self._stream.add_stamp(chunk.stamp_ns)
        self._latency_s.add((now_ns - chunk.stamp_ns) / SECOND_NS)
        if period_s.is_full and (is_arm_disabled or not was_measured):
            latency_s = self._latency_s.value + (_HYSTERESIS_S if self.problem else 0.0)
            self.problem = find_horizon_problem(
                len(chunk.actions), rate_hz, latency_s, period_s.value
            )


def compute_timeout_s(configured_s: float | None, period_count: int, period_s: float) -> float:
    """Return `configured_s`, or else the timeout for `period_count` periods of `period_s`."""
    derived_s = period_count * min(period_s, 1 / MIN_RATE_HZ) + JITTER_S
    return configured_s or max(MIN_TIMEOUT_S, derived_s)


def find_horizon_problem(
    chunk_length: int, rate_hz: float, latency_s: float, frame_period_s: float
) -> str | None:
    """Return what to change if a chunk would end before the next ones arrive."""
    horizon_s = chunk_length / rate_hz
    required_s = latency_s + _HORIZON_PERIODS * frame_period_s
    if horizon_s + JITTER_S >= required_s:
        return None
    # Rounded, so that the text does not change with every chunk.
    min_length = 4 * math.ceil(required_s * rate_hz / 4)
    return (
        f"a chunk covers {horizon_s:.2f} s, which is less than the cameras' latency plus two frame "
        "periods. Reduce the latency, raise the frame rate, or train with a `chunk_length` of "
        f"{min_length}"
    )


def find_timeout_problem(
    key: str, configured_s: float | None, period_count: int, period_s: float
) -> str | None:
    """Return what to change if the timeout `key` is too short for a stream's period."""
    if configured_s is None or configured_s >= period_count * period_s * RATE_TOLERANCE:
        return None
    return (
        f"arm.{key} is {configured_s:g}, and a stream at {1 / period_s:.0f} Hz requires "
        f"{period_count * period_s + JITTER_S:.2f}. Raise it, or remove it so that it follows the "
        "rate"
    )
