"""The progress of a move to the home pose that the operator requested."""

from pes_ros.core.actions import HOME, SECOND_NS
from pes_ros.core.synchronization.timing import MIN_TIMEOUT_S

_REQUEST_DELAY_FACTORS = 1, 3, 5
"""The times of the requests to `arm/home`, in multiples of the release delay."""
_TIMEOUT_DELAY_FACTOR = 8


class HomingTracker:
    """Schedules requests to `arm/home`, and detects arrival from the source of the arm's commands.

    The arm refuses to go home until teleop's last action has timed out, which takes longer on a
    loaded computer. The request is therefore delayed, and retried.
    """

    def __init__(self, action_timeout_s: float | None) -> None:
        self._release_delay_ns = round(1.5 * (action_timeout_s or MIN_TIMEOUT_S) * SECOND_NS)
        self._due_times_ns: list[int] = []
        """The times of the remaining requests, followed by the time at which homing is given up."""
        self._is_moving = False
        self.is_active = False
        self.is_resetting_scene = False
        """Set after arrival while the simulator resets, when command sources are ignored."""

    def start(self, now_ns: int) -> None:
        self.is_active = True
        self._due_times_ns = [
            now_ns + factor * self._release_delay_ns
            for factor in (*_REQUEST_DELAY_FACTORS, _TIMEOUT_DELAY_FACTOR)
        ]

    def stop(self) -> None:
        self.is_active = False
        self.is_resetting_scene = False
        self._is_moving = False
        self._due_times_ns = []

    def pop_due_request(self, now_ns: int) -> bool:
        """Return whether to call `arm/home` now. Homing stops if no request started the move."""
        if not (self.is_active and self._due_times_ns and now_ns >= self._due_times_ns[0]):
            return False
        self._due_times_ns.pop(0)
        if not self._due_times_ns:
            self.stop()
        return self.is_active

    def detect_arrival(self, command_source: str) -> bool:
        """Take the source of the arm's latest command, and return whether the move just ended."""
        if self.is_resetting_scene:
            return False
        if command_source == HOME:
            self._is_moving = self.is_active
            self._due_times_ns = []
            return False
        has_arrived = self._is_moving
        self._is_moving = False
        return has_arrived
