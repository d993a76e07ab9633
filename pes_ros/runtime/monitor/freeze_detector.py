"""Detection of a camera that repeats one frame while the arm moves."""

from collections import deque

import numpy as np

from pes_ros.core.actions import SECOND_NS, SI_UNITS
from pes_ros.core.array_types import Array
from pes_ros.runtime.decoder import Decoder

FROZEN_DESCRIPTION = "the image is frozen: it has not changed while the arm moved"

_MIN_DURATION_NS = SECOND_NS // 4
"""A camera that is slower than the control loop repeats frames for less than this."""
_MAX_OUT_OF_VIEW_NS = 2 * SECOND_NS
_MIN_RESPONSE_RATIO = 0.5
_HISTORY_LENGTH = 40
_MIN_HISTORY_LENGTH = 4
_MIN_TRAVEL_M = 0.015
_MIN_TRAVEL_RAD = 0.1
_MIN_TRAVEL_RANGE_FRACTION = 0.02
"""Replaces `_MIN_TRAVEL_RAD` if the units are unstated: a fraction of the median joint range."""


class FreezeDetector:
    """Compares one slot's consecutive latents, which are identical only for identical images.

    Repeated frames alone are no fault, because a simulated scene has no sensor noise. It also
    stays the same while the arm moves outside the view, so a freeze that follows a fading change
    must last longer.
    """

    def __init__(self, decoder: Decoder) -> None:
        self._action_space = decoder.robot.action_space
        self._min_rotation = _MIN_TRAVEL_RAD
        if decoder.robot.units != SI_UNITS:
            ranges = [high - low for low, high in decoder.info.joint_ranges.values()]
            self._min_rotation = _MIN_TRAVEL_RANGE_FRACTION * float(np.median(ranges or [np.inf]))
        self._changes: deque[tuple[Array, Array]] = deque(maxlen=_HISTORY_LENGTH)
        """The latest distinct latents, each with the state in which it first arrived."""
        self._change_stamp_ns = 0
        self._has_moved = False

    def update(self, vector: Array, state: Array, stamp_ns: int) -> bool:
        """Return whether the camera is frozen, given its latent and the robot's `state`."""
        if not self._changes or not np.array_equal(vector, self._changes[-1][0]):
            self._changes.append((vector, state))
            self._change_stamp_ns = stamp_ns
            self._has_moved = False
            return False
        self._has_moved |= bool(self._compute_travel(state, self._changes[-1][1]) > 1)
        duration_ns = stamp_ns - self._change_stamp_ns
        if not self._has_moved or duration_ns < _MIN_DURATION_NS:
            return False
        return duration_ns >= _MAX_OUT_OF_VIEW_NS or not self._has_arm_left_view()

    def _has_arm_left_view(self) -> bool:
        """Return whether the last change of the latent was unusually small for the arm's travel."""
        if len(self._changes) < _MIN_HISTORY_LENGTH:
            return False
        vectors, states = map(np.array, zip(*self._changes, strict=True))
        changes = np.linalg.norm(np.diff(vectors, axis=0), axis=1)
        travels = self._compute_travel(states[1:], states[:-1])
        return bool(changes[-1] * travels.sum() < _MIN_RESPONSE_RATIO * changes.sum() * travels[-1])

    def _compute_travel(self, first: Array, second: Array) -> Array:
        """Return the distance between states, as a multiple of the least that counts as motion."""
        return self._action_space.compute_pose_mismatch(
            first, second, _MIN_TRAVEL_M, self._min_rotation
        )
