"""Checks that the measured robot stays within its position limits and follows its target."""

from pes_ros.control.arm.hold_reason import Hold, HoldReason
from pes_ros.control.limits.motion_limits import MotionLimits
from pes_ros.core.array_types import Array

MAX_EXCESS_LEAD_RATIO = 0.5
"""The tolerance outside the position limits. The other half covers travel between two states."""
_MIN_FURTHER_EXCESS_LEAD_RATIO = 0.1
_MIN_DIVERGING_LEAD_RATIO = 0.4
"""A part that is nearer than this to its target may only be sagging or braking."""
_MAX_DIVERGENCE_LEAD_RATIO = 0.6


class TrackingWatchdog:
    """Detects a robot that leaves its position limits or moves away from its target.

    A robot that starts outside the limits may move back towards them, but no further out.
    """

    def __init__(self, limits: MotionLimits) -> None:
        self._limits = limits
        self._innermost_pose: Array | None = None
        self._previous_pose: Array | None = None
        self._divergences: dict[str, float] = {}

    def find_fault(self, target: Array | None, measured: Array) -> Hold | None:
        """Check a new `measured` pose against the limits and the last commanded `target`."""
        if measured is self._previous_pose:
            return None
        previous = self._previous_pose
        self._previous_pose = measured
        if part := self._find_out_of_bounds_part(measured):
            message = f"stopped: {part} is leaving its position limits"
            return Hold(HoldReason.OUT_OF_BOUNDS, message)
        if target is None or previous is None:
            return None
        if part := self._find_diverging_part(target, previous, measured):
            message = (
                f"stopped: {part} is moving away from its target (a push, a wrong payload, or a "
                "controller with other axes)"
            )
            return Hold(HoldReason.TRACKING_ERROR, message)
        return None

    def _find_out_of_bounds_part(self, measured: Array) -> str | None:
        limits = self._limits
        if limits.contains(measured):
            self._innermost_pose = measured
            return None
        reference = measured if self._innermost_pose is None else self._innermost_pose
        self._innermost_pose = limits.clamp(measured, reference)
        accepted = limits.compute_part_lead_ratios(
            self._innermost_pose, limits.clamp(self._innermost_pose)
        )
        for part, excess in limits.compute_part_lead_ratios(measured, self._innermost_pose).items():
            if excess > max(_MIN_FURTHER_EXCESS_LEAD_RATIO, MAX_EXCESS_LEAD_RATIO - accepted[part]):
                return part
        return None

    def _find_diverging_part(self, target: Array, previous: Array, measured: Array) -> str | None:
        """Sum the robot's steps away from the target, because the limiter bounds the distance."""
        previous_leads = self._limits.compute_part_lead_ratios(target, previous)
        for part, lead in self._limits.compute_part_lead_ratios(target, measured).items():
            step = lead - max(previous_leads[part], _MIN_DIVERGING_LEAD_RATIO)
            is_far = lead > _MIN_DIVERGING_LEAD_RATIO
            divergence = self._divergences.get(part, 0.0) + step if is_far else 0.0
            self._divergences[part] = max(0.0, divergence)
            if divergence > _MAX_DIVERGENCE_LEAD_RATIO:
                return part
        return None
