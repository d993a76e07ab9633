"""Input from the controlling terminal, which a node keeps under `ros2 launch`, unlike stdin."""

import os
import select
import signal
import termios
import tty


class Keyboard:
    """A non-blocking key reader that leaves Ctrl-C working. With no terminal, it raises OSError."""

    def __init__(self) -> None:
        self._terminal = os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK)
        self._original_attributes = termios.tcgetattr(self._terminal)
        # A background job that accesses its terminal would otherwise be suspended.
        for number in (signal.SIGTTIN, signal.SIGTTOU):
            signal.signal(number, signal.SIG_IGN)
        self._is_cbreak = False

    def read(self) -> str:
        """Return the keys typed since the last call, or "" while the job is in the background."""
        if not self._is_in_foreground():
            return ""
        if termios.tcgetattr(self._terminal)[tty.LFLAG] & termios.ICANON or not self._is_cbreak:
            # TCSAFLUSH also discards input that was meant for another job.
            tty.setcbreak(self._terminal, termios.TCSAFLUSH)
            self._is_cbreak = True
        readable, _, _ = select.select([self._terminal], [], [], 0)
        return os.read(self._terminal, 4096).decode(errors="replace") if readable else ""

    def close(self) -> None:
        if self._is_cbreak and self._is_in_foreground():
            termios.tcsetattr(self._terminal, termios.TCSAFLUSH, self._original_attributes)
        os.close(self._terminal)

    def _is_in_foreground(self) -> bool:
        try:
            return os.tcgetpgrp(self._terminal) == os.getpgrp()
        except OSError:  # The terminal has hung up.
            return False
