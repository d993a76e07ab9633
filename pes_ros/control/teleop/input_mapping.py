"""Maps a Joy device or the keyboard to velocity commands and requests.

A velocity command is six values in [-1, 1]: x, y, z, roll, pitch and yaw. It is None while the
deadman switch is released. Any other input is a request, named like a field of `ButtonBindings`.
"""

from collections.abc import Sequence

import numpy as np

from pes_ros.control.settings.teleop import AXIS_TERM_PATTERN, TeleopSettings
from pes_ros.core.actions import SECOND_NS
from pes_ros.core.array_types import Array

MOTION_KEYS = "ws", "ad", "rf", "lj", "ik", "qe"
"""For each axis, the keys of the positive and the negative direction."""
REQUEST_KEYS = {
    "g": "gripper",
    "t": "rotation",
    "b": "start",
    "y": "success",
    "n": "failure",
    "v": "keep",
    "x": "discard",
    "u": "undo",
    "o": "go",
    " ": "halt",
    "h": "home",
}

# Inputs expire, because neither an unplugged gamepad nor a terminal reports a release.
_JOY_TIMEOUT_NS = SECOND_NS // 4
_KEY_TIMEOUT_NS = SECOND_NS // 10
_KEY_DEFLECTION = 0.5
_KEY_REPEAT_NS = SECOND_NS * 3 // 4
"""It exceeds the auto-repeat delay, so that a held key makes only one request."""
_NEUTRAL_THRESHOLD = 0.25
_IGNORED_BUTTON_REPORT_NS = 5 * SECOND_NS


class JoyReader:
    """Reads Joy messages. Motion is allowed only after the device has been seen in neutral."""

    def __init__(self, settings: TeleopSettings) -> None:
        self._axis_terms = [
            AXIS_TERM_PATTERN.findall(expression) for expression in settings.get_axis_expressions()
        ]
        self._button_indices = settings.get_button_indices()
        self._dead_zone = settings.dead_zone
        self._received_ns: int | None = None
        self._held_buttons: set[str] = set()
        self._velocity_command = np.zeros(6)
        self._is_armed = False
        self._button_ignored_ns: int | None = None
        self.problem: str | None = None

    def process_message(
        self, axes: Sequence[float], buttons: Sequence[int], now_ns: int
    ) -> list[str]:
        """Update the velocity command, and return the requests of the newly pressed buttons."""
        held = {
            name for name, index in self._button_indices.items() if any(buttons[index : index + 1])
        }
        is_fresh = self._is_fresh(now_ns)
        # After a timeout, a button may have been held throughout. Only a halt is safe to act on.
        pressed = sorted(held - self._held_buttons if is_fresh else held & {"halt"})
        follows_timeout = not is_fresh and self._received_ns is not None
        self._held_buttons = held
        self._received_ns = now_ns

        deflections = np.array([_sum_terms(terms, axes, buttons) for terms in self._axis_terms])
        # A layout whose triggers rest at 1, or a stuck stick, must never move the arm.
        self._is_armed = (self._is_armed and is_fresh) or (
            "deadman" not in held and bool((np.abs(deflections) < _NEUTRAL_THRESHOLD).all())
        )
        if not np.isfinite(deflections).all():
            self._is_armed = False
            self.problem = "the Joy message lacks a mapped axis"
            return [name for name in pressed if name == "halt"]

        self.problem = None if self._is_armed else "release the sticks and the deadman switch"
        if follows_timeout and held - {"halt"}:
            self._button_ignored_ns = now_ns
        ignored_ns = self._button_ignored_ns
        if ignored_ns is not None and now_ns - ignored_ns < _IGNORED_BUTTON_REPORT_NS:
            self.problem = (
                "a button was ignored because the Joy topic had timed out; set the driver's "
                "autorepeat_rate to 20 or more"
            )
        beyond_dead_zone = (np.abs(deflections).clip(max=1) - self._dead_zone).clip(min=0)
        self._velocity_command = np.copysign(beyond_dead_zone / (1 - self._dead_zone), deflections)
        return [name for name in pressed if self._is_armed or name not in ("deadman", "gripper")]

    def get_velocity_command(self, now_ns: int) -> Array | None:
        """Return the command (6,), or None unless a recent message has the deadman switch held."""
        is_active = self._is_armed and "deadman" in self._held_buttons and self._is_fresh(now_ns)
        return self._velocity_command if is_active else None

    def _is_fresh(self, now_ns: int) -> bool:
        return self._received_ns is not None and 0 <= now_ns - self._received_ns < _JOY_TIMEOUT_NS


def _sum_terms(
    terms: list[tuple[str, str, str]], axes: Sequence[float], buttons: Sequence[int]
) -> float:
    """Evaluate an axis expression. A missing axis is NaN, and a missing button is 0."""
    total = 0.0
    for sign, kind, digits in terms:
        index = int(digits)
        values, default = (axes, np.nan) if kind == "a" else (buttons, 0.0)
        value = values[index] if index < len(values) else default
        total += -value if sign == "-" else value
    return total


class KeyReader:
    """Reads characters from a terminal. A motion key also acts as the deadman switch."""

    def __init__(self) -> None:
        self._velocity_command = np.zeros(6)
        self._motion_key_ns: int | None = None
        self._last_key = ""
        self._last_key_ns = 0

    def process_keys(self, text: str, now_ns: int) -> list[str]:
        """Update the velocity command from the characters of one read, and return any request.

        Several different characters are pasted text or an escape sequence. Only a halt counts then.
        """
        keys = set(text.lower())
        if len(keys) != 1:
            return ["halt"] if " " in keys else []
        (key,) = keys
        is_repeat = key == self._last_key and now_ns - self._last_key_ns < _KEY_REPEAT_NS
        self._last_key = key
        self._last_key_ns = now_ns
        for axis, key_pair in enumerate(MOTION_KEYS):
            if key in key_pair:
                sign = 1 if key == key_pair[0] else -1
                self._velocity_command = np.eye(6)[axis] * (_KEY_DEFLECTION * sign)
                self._motion_key_ns = now_ns
                return ["deadman"]
        if key not in REQUEST_KEYS or (is_repeat and key != " "):
            return []
        return [REQUEST_KEYS[key]]

    def get_velocity_command(self, now_ns: int) -> Array | None:
        """Return the command (6,), or None if no motion key was read recently."""
        pressed_ns = self._motion_key_ns
        is_active = pressed_ns is not None and 0 <= now_ns - pressed_ns < _KEY_TIMEOUT_NS
        return self._velocity_command if is_active else None
