"""The timing of a playback: which recorded inputs are due, and the offset of their stamps."""

from collections.abc import Callable, Iterator
from pathlib import Path

from pes_ros.core.actions import SECOND_NS
from pes_ros.data.recording.playback import RecordedFrame, RecordedState, read_recorded_inputs
from pes_ros.messages.status import PlaybackStart

_RESTART_PAUSE_NS = SECOND_NS // 2
"""Long enough for the arm and the policy to time out the end of the previous pass."""


class PlaybackScheduler:
    """Releases an episode's inputs at their recorded intervals, on the clock `get_time_ns`."""

    def __init__(self, episode_directory: Path, get_time_ns: Callable[[], int]) -> None:
        self._episode_directory = episode_directory
        self._get_time_ns = get_time_ns
        self._inputs: Iterator[RecordedState | RecordedFrame] = iter(())
        self._next_input: RecordedState | RecordedFrame | None = None
        self.offset_ns = 0
        """The offset to add to every recorded stamp during the current pass."""
        self.pass_count = 0

    @property
    def is_playing(self) -> bool:
        return self._next_input is not None

    def start_pass_if_due(self, loop: bool) -> PlaybackStart | None:
        """Start the first pass, or with `loop` the next one, and return the message for it."""
        if self.is_playing or (self.pass_count and not loop):
            return None
        self._inputs = read_recorded_inputs(self._episode_directory)
        self._next_input = next(self._inputs, None)
        if not self._next_input:
            return None
        self.pass_count += 1
        self.offset_ns = self._get_time_ns() + _RESTART_PAUSE_NS - self._next_input.received_ns
        return PlaybackStart(self.offset_ns)

    def pop_due_input(self) -> RecordedState | RecordedFrame | None:
        """Return the next input if its time has come, else None."""
        due_input = self._next_input
        if not due_input or due_input.received_ns + self.offset_ns > self._get_time_ns():
            return None
        self._next_input = next(self._inputs, None)
        return due_input
