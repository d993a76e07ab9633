"""The parts of a harm score that depend on earlier frames."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.runtime.monitor.scoring import DEBOUNCE_FRAMES

MAX_THRESHOLD = 0.68
"""An image with no information has a harm above this, and must always be a fault."""

_MAX_ALLOWANCE = 0.35
_ALLOWANCE_PER_FRAME = 0.06
_MIN_ABRUPT_RISE = 0.25
_RECOVERY_FRACTION = 0.5
"""After a fault, the allowance grows again once the harm is below this part of the threshold."""

_FLICKER_WINDOW_FRAMES = 8
_MIN_LUMINANCE_JUMP = 0.1
"""The change of log luminance between two frames, in most cells, that counts as a jump."""
_MIN_JUMP_COUNT = 3
"""One short glitch makes two jumps."""


class AdaptiveThreshold:
    """A threshold on harm, with an allowance that follows a gradual rise.

    A fault appears at once or is there from the start. A pose that no demonstration shows can look
    like mild damage too, but the arm takes many frames to reach it.
    """

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._allowance = 0.0
        self._last_harm = 0.0
        self._exceedance_count = 0
        self._has_fault = False

    def update(self, harm: float) -> float:
        """Return the next frame's `harm` as a multiple of the current threshold."""
        if harm - self._last_harm > _MIN_ABRUPT_RISE:
            self._allowance = 0.0
        self._last_harm = harm
        ratio = harm / min(self._threshold + self._allowance, MAX_THRESHOLD)
        self._exceedance_count = self._exceedance_count + 1 if ratio > 1 else 0
        self._has_fault |= self._exceedance_count >= DEBOUNCE_FRAMES
        self._has_fault &= harm >= _RECOVERY_FRACTION * self._threshold
        growth = 0 if ratio > 1 or self._has_fault else _ALLOWANCE_PER_FRAME
        self._allowance = min(self._allowance + growth, harm, _MAX_ALLOWANCE)
        return ratio

    def detect_fault(self, harms: Iterable[float]) -> bool:
        """Return whether any `DEBOUNCE_FRAMES` consecutive `harms` exceed the threshold."""
        for harm in harms:
            self.update(harm)
            if self._has_fault:
                return True
        return False


class FlickerFilter:
    """While the luminance jumps repeatedly, raises the harm to the second highest recent one.

    Otherwise the harmless frames in between would keep a fault from being debounced.
    """

    def __init__(self) -> None:
        self._last_luminance: Array | None = None
        self._harms: deque[float] = deque(maxlen=_FLICKER_WINDOW_FRAMES)
        self._jumps: deque[bool] = deque(maxlen=_FLICKER_WINDOW_FRAMES)

    @property
    def is_flickering(self) -> bool:
        return sum(self._jumps) >= _MIN_JUMP_COUNT

    def update(self, harm: float, luminance: Array) -> float:
        """Return the filtered `harm` of the next frame, given its cells' log `luminance`."""
        self._harms.append(harm)
        if self._last_luminance is not None:
            has_changed = np.abs(luminance - self._last_luminance) > _MIN_LUMINANCE_JUMP
            self._jumps.append(2 * int(np.count_nonzero(has_changed)) > len(has_changed))
        self._last_luminance = luminance
        return max(harm, sorted(self._harms)[-2]) if self.is_flickering else harm
