"""Limits on the force and torque that a sensor at the tool reports."""

import math

import numpy as np

from pes_ros.control.arm.hold_reason import Hold, HoldReason
from pes_ros.control.settings.arm import ArmSettings
from pes_ros.core.array_types import Array
from pes_ros.core.synchronization.timing import STATE_TIMEOUT_PERIODS, StreamTimeout

_MAX_OFFSET_FRACTION = 0.5
"""A reading at rest above this fraction of a limit indicates a contact or a wrong payload."""


class WrenchWatchdog:
    """Compares the wrench with the limits, after subtracting its value at the last tare."""

    def __init__(self, settings: ArmSettings) -> None:
        self._limits = settings.max_force_n, settings.max_torque_nm
        self._timeout = StreamTimeout(settings.state_timeout_s, STATE_TIMEOUT_PERIODS)
        self._wrench: Array | None = None
        self._received_ns = 0
        self._offset: Array | None = None
        self._offset_before_contact: Array | None = None

    def update(self, wrench: Array, now_ns: int) -> None:
        """Record a force and torque (6,), in N and Nm."""
        self._wrench = wrench
        self._received_ns = now_ns
        self._timeout.add_stamp(now_ns)

    def request_tare(self, may_be_in_contact: bool) -> None:
        """Take the offset from the next reading.

        If `may_be_in_contact`, the previous offset is kept where it is smaller. Otherwise a contact
        would become the offset, and each restart would raise the limit.
        """
        if self._offset is not None:
            self._offset_before_contact = self._offset if may_be_in_contact else None
        self._offset = None

    def find_stale_hold(self, now_ns: int) -> Hold | None:
        is_stale = self._wrench is None or now_ns - self._received_ns > self._timeout.timeout_ns
        if is_stale and any(self._limits):
            return Hold(HoldReason.WRENCH_STALE, "the wrench is stale")
        return None

    def find_fault(self, now_ns: int) -> Hold | None:
        if self._wrench is None or self.find_stale_hold(now_ns):
            return None
        if self._offset is None:
            offset = self._wrench
            previous = self._offset_before_contact
            if previous is not None and self._compute_load(previous) < self._compute_load(offset):
                offset = previous
            if excess := self._describe_excess(offset, _MAX_OFFSET_FRACTION):
                message = (
                    f"stopped: at rest the sensor reads {excess}. End any contact, set the "
                    "payload and zero the sensor"
                )
                return Hold(HoldReason.WRENCH_OFFSET, message)
            self._offset = offset
        if excess := self._describe_excess(self._wrench - self._offset, 1.0):
            return Hold(HoldReason.WRENCH_LIMIT, f"stopped: {excess}")
        return None

    def _compute_load(self, wrench: Array) -> float:
        parts = zip(np.split(wrench, 2), self._limits, strict=True)
        return max(math.hypot(*vector) / (limit or math.inf) for vector, limit in parts)

    def _describe_excess(self, wrench: Array, fraction: float) -> str | None:
        for name, vector, limit, unit in (
            ("force", wrench[:3], self._limits[0], "N"),
            ("torque", wrench[3:], self._limits[1], "Nm"),
        ):
            norm = math.hypot(*vector)
            # The negated comparison also rejects NaN.
            if limit and not norm <= fraction * limit:
                return (
                    f"a {name} of {norm:.1f} {unit}, over the limit of {fraction * limit:g} {unit}"
                )
        return None
