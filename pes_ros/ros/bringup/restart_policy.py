"""Which nodes the supervisor restarts, and after what delay."""

from dataclasses import dataclass

SIMULATED_ROBOTS = "sim", "playback"
"""These executables exit when they detect a real robot, and the whole graph must then stop."""

_MIN_DELAY_S = 1.0
"""A real arm disables itself after a shorter hold than this, so a restart never resumes motion."""
_MAX_DELAY_S = 30.0
STABLE_UPTIME_S = 5.0
"""A node that ran for this long is restarted after the minimum delay."""


def should_restart(executable: str, exit_code: int) -> bool:
    """Return whether to restart a node. `exit_code` is negative if a signal killed it."""
    if executable in SIMULATED_ROBOTS:
        return exit_code < 0
    # A new arm node would have neither the previous hold reason nor the robot's motion since then.
    return executable != "arm"


@dataclass
class RestartBackoff:
    """One node's restart delay, which doubles while the node keeps exiting soon after its start."""

    delay_s: float = 0.0

    def compute_next_delay_s(self, uptime_s: float) -> float:
        """Update and return the delay, for a node that exited after `uptime_s`."""
        unclipped_delay_s = 0.0 if uptime_s >= STABLE_UPTIME_S else 2 * self.delay_s
        self.delay_s = min(max(unclipped_delay_s, _MIN_DELAY_S), _MAX_DELAY_S)
        return self.delay_s
