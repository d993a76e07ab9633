"""Joins stamped streams into observations, identically for a live policy and for a dataset."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from pes_ros.core.action_space import ActionSpace
from pes_ros.core.actions import SECOND_NS
from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import CARTESIAN
from pes_ros.core.synchronization.frame_buffer import (
    CLOCK_RESET_NS,
    BufferedFrame,
    DropCause,
    FrameBuffer,
)
from pes_ros.core.synchronization.state_history import MissingInput, StateHistory

View = TypeVar("View")

LIVE_BUFFER_NS = 800_000_000
"""The time for which a live frame waits for the other cameras and for the robot's state."""

_OFFLINE_BUFFER_NS = 10 * SECOND_NS
_REFERENCE_HYSTERESIS_FACTOR = 1.1
_STALE_AFTER_PERIODS = 2.5
_MAX_CONSECUTIVE_PERIODS = 1.5


@dataclass(frozen=True)
class Observation(Generic[View]):
    """One image or latent from each camera slot, and the robot's state at the same time."""

    stamp_ns: int
    """The newest of the cameras' stamps, not counting a substitute for a lost frame."""
    views: dict[str, View]
    state: Array
    """The robot's state (state_width,) at `stamp_ns`."""


class ObservationSynchronizer(Generic[View]):
    """Produces one observation for each frame of the slowest camera, called the reference.

    Every other camera adds its frame of the same time, or a neighbor if that one frame was lost.
    A failed camera ends the observations, and `blocking_reason` describes the missing input.
    An `offline` synchronizer buffers for longer, and its stamps increase even if a clock is reset.
    """

    def __init__(
        self, slots: Sequence[str], space: ActionSpace = CARTESIAN, offline: bool = False
    ) -> None:
        duration_ns = _OFFLINE_BUFFER_NS if offline else LIVE_BUFFER_NS
        self._buffers: dict[str, FrameBuffer[View]] = {s: FrameBuffer(duration_ns) for s in slots}
        self._required_buffers = self._buffers
        """Those of the slots that are part of each observation."""
        self._states = StateHistory(space, duration_ns + SECOND_NS)
        self._clock_reset_ns = math.inf if offline else CLOCK_RESET_NS
        self._reference = self._buffers[slots[0]]
        self._idle_times_ns = dict.fromkeys(slots, 0)
        """For each slot, how far the other cameras' stamps have advanced since its last frame."""
        self._last_stamp_ns = -1
        self._blocking_cause = DropCause.NO_PARTNER
        self._rejection_cause: DropCause | None = None
        """Why a reference frame was rejected since the last observation, if one was."""
        self.blocking_reason = "no input yet"
        self.drop_counts = {slot: buffer.drop_counts for slot, buffer in self._buffers.items()}
        """For each slot, the count of frames in no observation, by `DropCause` value."""

    def add_view(self, slot: str, stamp_ns: int, view: View) -> None:
        interval_ns = self._buffers[slot].add(stamp_ns, view, self._blocking_cause)
        for other_slot in self._idle_times_ns:
            self._idle_times_ns[other_slot] += interval_ns
        self._idle_times_ns[slot] = 0
        slowest = max(self._required_buffers.values(), key=_get_period_ns)
        if _get_period_ns(slowest) > _REFERENCE_HYSTERESIS_FACTOR * _get_period_ns(self._reference):
            self._reference = slowest

    def set_excluded_slots(self, slots: Collection[str]) -> None:
        """Leave `slots`, which must not be all of them, out of the following observations."""
        self._required_buffers = {
            slot: buffer for slot, buffer in self._buffers.items() if slot not in slots
        }
        if self._reference not in self._required_buffers.values():
            self._reference = max(self._required_buffers.values(), key=_get_period_ns)

    def add_pose(self, stamp_ns: int, pose: Array) -> None:
        self._states.poses.append(stamp_ns, pose)

    def add_gripper(self, stamp_ns: int, opening: float) -> None:
        self._states.openings.append(stamp_ns, opening)

    def pop_observation(self) -> Observation[View] | None:
        """Return the newest complete observation. Older ones are dropped as surplus."""
        complete = list(self._pair_frames())
        return _create_observation(*complete[-1]) if complete else None

    def pop_all_observations(self) -> list[Observation[View]]:
        """Return every complete observation, oldest first."""
        return [_create_observation(*parts) for parts in self._pair_frames()]

    def flush(self) -> None:
        """Count the frames that are still buffered as unused, at the end of the input."""
        for buffer in self._buffers.values():
            buffer.clear(self._blocking_cause)

    def _pair_frames(self) -> Iterator[tuple[int, dict[str, BufferedFrame[View]], Array]]:
        """Yield the stamp, frames and state of each pending reference frame that has them all."""
        while reference := self._reference.get_oldest_pending():
            matches = {
                slot: reference
                if buffer is self._reference
                else buffer.find_match(reference.stamp_ns)
                for slot, buffer in self._required_buffers.items()
            }
            stamp_ns = max(frame.stamp_ns for frame in matches.values() if frame)
            frames = self._add_substitutes(matches, reference.stamp_ns)
            if isinstance(frames, MissingInput):
                cause = DropCause.NO_PARTNER
                missing = frames
            elif 0 <= self._last_stamp_ns - stamp_ns <= self._clock_reset_ns:
                cause = DropCause.OUT_OF_ORDER
                missing = MissingInput("the frames' stamps do not increase", is_final=True)
            elif isinstance(state := self._states.compute_state(stamp_ns), MissingInput):
                cause = DropCause.NO_STATE
                missing = state
                # This stays its cause if its partners expire while it waits for the state.
                reference.drop_cause = cause
            else:
                self._consume_frames(stamp_ns, frames, matches)
                yield stamp_ns, frames, state
                continue
            self._blocking_cause = cause
            self.blocking_reason = missing.reason
            # The newest frame stays pending, so that `blocking_reason` continues to describe it.
            if not missing.is_final or reference is self._reference.frames.samples[-1]:
                return
            reference.drop_cause = reference.drop_cause or cause
            self._rejection_cause = reference.drop_cause
            self._reference.consumed_ns = reference.stamp_ns
        self._blocking_cause = DropCause.NO_PARTNER
        self.blocking_reason = self._describe_cameras()

    def _add_substitutes(
        self, matches: dict[str, BufferedFrame[View] | None], stamp_ns: int
    ) -> dict[str, BufferedFrame[View]] | MissingInput:
        frames = {}
        for slot, buffer in self._required_buffers.items():
            frame = matches[slot] or buffer.find_substitute(stamp_ns)
            if frame is None:
                return MissingInput(self._describe_cameras(), buffer.frames.has_reached(stamp_ns))
            frames[slot] = frame
        return frames

    def _consume_frames(
        self,
        stamp_ns: int,
        frames: dict[str, BufferedFrame[View]],
        matches: dict[str, BufferedFrame[View] | None],
    ) -> None:
        """Drop the frames that precede an observation's, and mark its matches as consumed."""
        max_interval_ns = _MAX_CONSECUTIVE_PERIODS * _get_period_ns(self._reference)
        is_consecutive = stamp_ns - self._last_stamp_ns <= max_interval_ns
        cause = DropCause.SURPLUS if is_consecutive else DropCause.NO_PARTNER
        for slot, buffer in self._buffers.items():
            if slot not in frames:
                buffer.drop_before(stamp_ns, DropCause.SURPLUS)
                continue
            buffer.drop_before(frames[slot].stamp_ns, self._rejection_cause or cause)
            frames[slot].drop_cause = DropCause.SURPLUS
            if matches[slot]:
                buffer.consumed_ns = frames[slot].stamp_ns
        self._last_stamp_ns = stamp_ns
        self._rejection_cause = None

    def _describe_cameras(self) -> str:
        stale_slots = [
            slot
            for slot, buffer in self._required_buffers.items()
            if not buffer.get_oldest_pending()
            or self._idle_times_ns[slot] > _STALE_AFTER_PERIODS * _get_period_ns(buffer)
        ]
        if stale_slots:
            return f"no new frame from {', '.join(stale_slots)}"
        newest_ns = [buffer.frames.stamps_ns[-1] for buffer in self._required_buffers.values()]
        return f"cameras are {(max(newest_ns) - min(newest_ns)) / SECOND_NS:.2f} s apart"


def _get_period_ns(buffer: FrameBuffer[View]) -> float:
    """Return infinity for a camera with fewer than two frames, so that it counts as the slowest."""
    return buffer.period_ns or math.inf


def _create_observation(
    stamp_ns: int, frames: dict[str, BufferedFrame[View]], state: Array
) -> Observation[View]:
    for frame in frames.values():
        frame.is_used = True
    return Observation(stamp_ns, {slot: frame.view for slot, frame in frames.items()}, state)
