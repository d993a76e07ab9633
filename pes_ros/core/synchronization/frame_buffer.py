"""One camera's recent frames, and the count of those that no observation used."""

import statistics
from bisect import bisect_left, bisect_right
from collections import Counter, deque
from dataclasses import dataclass
from enum import Enum
from typing import Generic, TypeVar

from pes_ros.core.synchronization.state_history import MAX_SKEW_NS
from pes_ros.core.synchronization.time_series import TimeSeries

View = TypeVar("View")

CLOCK_RESET_NS = 500_000_000
"""A stamp that goes back by more than this restarts the stream. A smaller step is dropped."""
MAX_CAMERA_PERIOD_NS = 125_000_000
"""The tolerances for pairing grow with a camera's period up to this value."""

_MATCH_TOLERANCE_PERIODS = 0.6
"""Above one half, so that jitter does not alternate between two equally near frames."""
_SUBSTITUTE_TOLERANCE_PERIODS = 1.2
_PERIOD_WINDOW_SIZE = 15


class DropCause(str, Enum):
    """The reason that a camera frame is not part of any observation."""

    SURPLUS = "surplus"
    """The camera is faster than the slowest camera, or a newer observation was ready."""
    NO_PARTNER = "no_partner"
    """Another camera has no frame near its stamp."""
    NO_STATE = "no_state"
    """The robot has no valid pose or gripper state near its stamp."""
    OUT_OF_ORDER = "out_of_order"
    """Its stamp is not later than the previous frame's."""


@dataclass
class BufferedFrame(Generic[View]):
    """A camera's image or latent, and whether an observation has used it."""

    stamp_ns: int
    view: View
    is_used: bool = False
    drop_cause: DropCause | None = None
    """Set when the frame is rejected before it leaves the buffer."""


class FrameBuffer(Generic[View]):
    """Counts each frame that leaves the buffer unused in `drop_counts`, by `DropCause` value."""

    def __init__(self, duration_ns: int) -> None:
        self.frames: TimeSeries[BufferedFrame[View]] = TimeSeries(duration_ns)
        self.drop_counts: Counter[str] = Counter()
        self.period_ns: int | None = None
        """The median of the latest intervals between frames."""
        self.consumed_ns = -1
        """Frames up to this stamp have been matched or rejected. Later ones are pending."""
        self._intervals_ns: deque[int] = deque(maxlen=_PERIOD_WINDOW_SIZE)

    def add(self, stamp_ns: int, view: View, expiry_cause: DropCause) -> int:
        """Buffer a frame, and return its interval to the previous one, or 0 if it has none."""
        interval_ns = stamp_ns - self.frames.stamps_ns[-1] if self.frames else 0
        if interval_ns > 0:
            self._intervals_ns.append(interval_ns)
            self.period_ns = statistics.median_low(self._intervals_ns)
        elif interval_ns < -CLOCK_RESET_NS:
            self.clear(DropCause.OUT_OF_ORDER)
        elif self.frames:
            self.drop_counts[DropCause.OUT_OF_ORDER.value] += 1
            return 0
        expired_frames = self.frames.append(stamp_ns, BufferedFrame(stamp_ns, view))
        self._count_drops(expired_frames, expiry_cause)
        return max(interval_ns, 0)

    def drop_before(self, stamp_ns: int, cause: DropCause) -> None:
        self._count_drops(self.frames.pop_before(stamp_ns), cause)

    def clear(self, cause: DropCause) -> None:
        if self.frames:
            self.drop_before(self.frames.stamps_ns[-1] + 1, cause)
        self.consumed_ns = -1

    def get_oldest_pending(self) -> BufferedFrame[View] | None:
        index = bisect_right(self.frames.stamps_ns, self.consumed_ns)
        return self.frames.samples[index] if index < len(self.frames) else None

    def find_match(self, stamp_ns: int) -> BufferedFrame[View] | None:
        """Return the oldest pending frame within about half a period of `stamp_ns`."""
        tolerance_ns = self._scale_period(_MATCH_TOLERANCE_PERIODS) or MAX_SKEW_NS
        stamps_ns = self.frames.stamps_ns
        index = bisect_left(stamps_ns, max(stamp_ns - tolerance_ns, self.consumed_ns + 1))
        if index < len(stamps_ns) and stamps_ns[index] <= stamp_ns + tolerance_ns:
            return self.frames.samples[index]
        return None

    def find_substitute(self, stamp_ns: int) -> BufferedFrame[View] | None:
        """Return a neighbor of the frame that was lost at `stamp_ns`, even if it is used.

        Only a later frame proves a loss, so a failed camera's last frame is never repeated.
        """
        if not self.frames.has_reached(stamp_ns):
            return None
        frame = self.frames.samples[self.frames.find_nearest(stamp_ns)]
        tolerance_ns = max(self._scale_period(_SUBSTITUTE_TOLERANCE_PERIODS), MAX_SKEW_NS)
        return frame if abs(frame.stamp_ns - stamp_ns) <= tolerance_ns else None

    def _scale_period(self, factor: float) -> int:
        return round(factor * min(self.period_ns or 0, MAX_CAMERA_PERIOD_NS))

    def _count_drops(self, frames: list[BufferedFrame[View]], cause: DropCause) -> None:
        for frame in frames:
            if not frame.is_used:
                self.drop_counts[(frame.drop_cause or cause).value] += 1
