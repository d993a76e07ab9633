"""Prompt the operator on the terminal, while the graph's client keeps spinning."""

import math
import os
import select
import sys
import termios
from collections.abc import Collection

from pes_ros.errors import PesError
from pes_ros.ros.client.graph_client import GraphClient
from pes_ros.system.progress import print_status

_READ_SIZE_BYTES = 4096


class OperatorPrompter:
    """Reads the operator's answers from standard input without blocking the executor."""

    def __init__(self, client: GraphClient) -> None:
        self._client = client
        self._input_fd = sys.stdin.fileno()
        self._input_buffer = b""

    def ask(self, question: str, valid_answers: Collection[str]) -> str:
        """Repeat `question` until the answer is in `valid_answers`. Enter alone gives ""."""
        while True:
            self.discard_pending_input()
            print_status(question)
            self._client.wait_until(self.has_input_line, "an answer", math.inf)
            answer = self._pop_line().decode(errors="replace").strip().lower()
            if answer in valid_answers:
                return answer

    def discard_pending_input(self) -> None:
        """Flush the terminal, so that an early Enter cannot start the arm during a scene reset."""
        if os.isatty(self._input_fd):
            termios.tcflush(self._input_fd, termios.TCIFLUSH)
            self._input_buffer = b""

    def has_input_line(self) -> bool:
        """Read any available input, and return whether a complete line is buffered."""
        if b"\n" not in self._input_buffer and select.select([self._input_fd], [], [], 0)[0]:
            data = os.read(self._input_fd, _READ_SIZE_BYTES)
            if not data:
                raise PesError("Standard input is closed, but this command needs operator input.")
            self._input_buffer += data
        return b"\n" in self._input_buffer

    def consume_input_line(self) -> bool:
        """Discard one complete line of input, and return whether there was one."""
        if not self.has_input_line():
            return False
        self._pop_line()
        return True

    def _pop_line(self) -> bytes:
        line, _, self._input_buffer = self._input_buffer.partition(b"\n")
        return line
