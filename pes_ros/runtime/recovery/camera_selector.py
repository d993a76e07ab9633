"""The decision of which cameras the policy runs without."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from pes_ros.core.actions import SECOND_NS
from pes_ros.core.synchronization.frame_buffer import MAX_CAMERA_PERIOD_NS
from pes_ros.core.synchronization.timing import ACTION_TIMEOUT_PERIODS, StreamTimeout
from pes_ros.runtime.recovery.backoff import RelapseBackoff

_MIN_TIMEOUT_NS = 150_000_000
_FIRST_LATENT_TIMEOUT_NS = SECOND_NS // 2
_RECOVERY_TIMEOUT_NS = SECOND_NS
"""Applies while an encoder reports that it tries other steps, in case its node exits meanwhile."""
_PROBATION_NS = SECOND_NS
_STABLE_DURATION_NS = 10 * SECOND_NS


@dataclass
class _SlotState:
    """The health of one slot's stream of latents."""

    stream: StreamTimeout = field(
        default_factory=lambda: StreamTimeout(None, ACTION_TIMEOUT_PERIODS)
    )
    backoff: RelapseBackoff = field(default_factory=lambda: RelapseBackoff(_STABLE_DURATION_NS))
    last_stamp_ns: int | None = None
    uptime_ns: int = 0
    """The total time for which it has sent latents."""
    idle_times_ns: dict[str, float] = field(default_factory=dict)
    """By other slot, the time for which that slot has sent latents since this one's last."""
    is_absent: bool = False
    is_unusable: bool = False
    is_holding: bool = False
    probation_end_ns: int | None = None
    """After a failure, the `uptime_ns` at which the slot is trusted again."""

    @property
    def has_failed(self) -> bool:
        return self.is_absent or self.is_unusable

    @property
    def is_blocking(self) -> bool:
        return self.is_absent or (self.is_unusable and self.is_holding)

    @property
    def is_recovering(self) -> bool:
        return self.is_holding and not self.is_unusable

    @property
    def timeout_ns(self) -> float:
        if self.is_recovering:
            return _RECOVERY_TIMEOUT_NS
        if self.last_stamp_ns is None:
            return _FIRST_LATENT_TIMEOUT_NS
        return max(_MIN_TIMEOUT_NS, self.stream.timeout_ns)

    def start_probation(self) -> None:
        if self.last_stamp_ns is None:
            # A camera that only starts later than the others has not failed.
            return
        if self.probation_end_ns is None:
            self.backoff.record_failure(self.uptime_ns)
        self.probation_end_ns = self.uptime_ns + _PROBATION_NS * self.backoff.factor


class CameraSelector:
    """Detects the slots that send no usable latents, and keeps each out until it is stable again.

    A slot's timeout runs on the other slots' frames and not on a clock. It is therefore the same
    in simulated time, and a difference in latency or a pause of all cameras does not count.
    """

    def __init__(self, slots: Sequence[str]) -> None:
        self._states = {slot: _SlotState() for slot in slots}

    def is_absent(self, slot: str) -> bool:
        """Return whether `slot` has timed out, or was reported absent, since its last latent."""
        return self._states[slot].is_absent

    def record_latent(self, slot: str, stamp_ns: int) -> None:
        """Record the arrival of a latent, which advances the timeouts of the other slots."""
        state = self._states[slot]
        if state.last_stamp_ns is not None:
            state.uptime_ns += min(max(0, stamp_ns - state.last_stamp_ns), MAX_CAMERA_PERIOD_NS)
        state.last_stamp_ns = stamp_ns
        state.stream.add_stamp(stamp_ns)
        if state.is_unusable:
            state.start_probation()
        state.is_absent = False
        state.idle_times_ns.clear()
        if state.probation_end_ns is not None and state.uptime_ns >= state.probation_end_ns:
            state.probation_end_ns = None
            state.backoff.record_recovery(state.uptime_ns)
        period_ns = min(state.stream.period_s.value * SECOND_NS, MAX_CAMERA_PERIOD_NS)
        for other_slot, other in self._states.items():
            if other is not state:
                # The first frame may be simultaneous with the other slot's last.
                other.idle_times_ns[slot] = other.idle_times_ns.get(slot, -period_ns) + period_ns
                if other.idle_times_ns[slot] > other.timeout_ns:
                    self.record_absence(other_slot)

    def record_absence(self, slot: str) -> None:
        """Treat `slot` as dead until its next latent, without waiting for its timeout."""
        state = self._states[slot]
        state.is_absent = True
        state.start_probation()

    def set_condition(self, slot: str, *, is_unusable: bool, is_holding: bool) -> None:
        """Set whether no encoder can use the frames, and whether their latents are withheld."""
        state = self._states[slot]
        if state.is_recovering and not is_holding:
            # The latent that ends a hold may arrive after the report of its end.
            state.idle_times_ns.clear()
        state.is_unusable = is_unusable
        state.is_holding = is_holding
        if is_unusable:
            state.start_probation()

    def select_missing_slots(self, optional_slots: Collection[str]) -> frozenset[str]:
        """Return the subset of `optional_slots` to run without. It is never all of the slots.

        If the policy cannot run otherwise, it uses a slot on probation, and then an unusable one
        whose monitor only warns.
        """
        failed_slots = self._find_failed_slots()
        unstable_slots = {
            slot
            for slot, state in self._states.items()
            if state.probation_end_ns is not None and slot in optional_slots
        }
        blocking_slots = {slot for slot in failed_slots if self._states[slot].is_blocking}
        for slots in (failed_slots | unstable_slots, failed_slots, blocking_slots):
            if self._can_replace(slots, optional_slots):
                return frozenset(slots)
        return frozenset()

    def can_replace_failed_slots(self, optional_slots: Collection[str]) -> bool:
        """Return whether a slot has failed, and the policy could run without all that have."""
        return self._can_replace(self._find_failed_slots(), optional_slots)

    def _find_failed_slots(self) -> set[str]:
        return {slot for slot, state in self._states.items() if state.has_failed}

    def _can_replace(self, slots: set[str], optional_slots: Collection[str]) -> bool:
        return 0 < len(slots) < len(self._states) and slots.issubset(optional_slots)
