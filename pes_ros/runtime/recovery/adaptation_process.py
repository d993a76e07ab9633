"""The process that adapts an encoder, so that a node needs no PyTorch and keeps running.

The process reads an `AdaptationRequest` as one line of JSON, and then the raw frames. It prints
lines that begin with `MESSAGE_PREFIX`, and exits when its input is closed.
"""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from pes_ros.core.array_types import ImageArray
from pes_ros.errors import PesError
from pes_ros.runtime.encoder import Encoder

MESSAGE_PREFIX = "pes_ros adaptation: "
_WORKER_MODULE = "pes_ros.learn.adaptation.live.worker"


@dataclass(frozen=True, kw_only=True)
class AdaptationRequest:
    """The arguments of the process. All paths are absolute."""

    policy_directory: str
    slot: str
    active_encoder: str
    out: str
    steps: int
    frames_shape: tuple[int, ...]


class AdaptationProcess:
    """Runs `request` on `frames` with the interpreter `python`, by default this process's.

    Attributes:
        progress: The fraction of the training steps that have begun.
    """

    def __init__(
        self, request: AdaptationRequest, frames: ImageArray, python: str, device: str
    ) -> None:
        self.progress = 0.0
        self._python = python or sys.executable
        self._result: Encoder | PesError | None = None
        environment = dict(os.environ)
        if python:
            # A ROS 2 installation's packages are built for its own interpreter.
            environment.pop("PYTHONPATH", None)
        self._process = subprocess.Popen(
            [self._python, "-m", _WORKER_MODULE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
        )
        self._thread = threading.Thread(
            target=self._communicate, args=(request, frames, device), daemon=True
        )
        self._thread.start()

    def poll_encoder(self) -> Encoder | None:
        """Return the adapted encoder once it is loaded. Raises `PesError` if there will be none."""
        if isinstance(self._result, PesError):
            raise self._result
        return self._result

    def kill(self) -> None:
        """End the process. Its output is written atomically, so no partial file remains."""
        self._process.kill()

    def _communicate(self, request: AdaptationRequest, frames: ImageArray, device: str) -> None:
        process = self._process
        assert process.stdin and process.stdout
        error_message = last_line = ""
        # A process that fails to start breaks the pipe, and its output then has the cause.
        with suppress(BrokenPipeError), process:
            with suppress(BrokenPipeError):
                process.stdin.write(f"{json.dumps(asdict(request))}\n".encode() + frames.tobytes())
                process.stdin.flush()
            for raw_line in process.stdout:
                line = raw_line.decode(errors="replace").strip()
                if line.startswith(MESSAGE_PREFIX):
                    message = json.loads(line.removeprefix(MESSAGE_PREFIX))
                    self.progress = message.get("progress", self.progress)
                    error_message = message.get("error", error_message)
                elif line:
                    last_line = line
            process.wait()
        try:
            if process.returncode:
                raise PesError(error_message or self._describe_crash(last_line))
            self._result = Encoder(Path(request.out), device)
        except PesError as error:
            self._result = error

    def _describe_crash(self, last_line: str) -> str:
        if "No module named" in last_line:
            return (
                f"{self._python} cannot train ({last_line}). Set `adaptation_python` to an "
                "interpreter that has pes_ros[train]"
            )
        return f"{self._python} exited with status {self._process.returncode}. {last_line}".strip()
