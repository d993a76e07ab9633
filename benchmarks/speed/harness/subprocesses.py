"""Run `pes` commands and the peers' programs as subprocesses."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

PES_COMMAND = sys.executable, "-m", "pes_ros.cli"
PEERS_DIRECTORY = Path(__file__).parents[1] / "peers"

_MALLOC_VARIABLES = (
    f"MALLOC_MMAP_THRESHOLD_={32 * 2**20}",
    f"MALLOC_TRIM_THRESHOLD_={512 * 2**20}",
)


def create_peer_command(
    peer: Literal["robomimic", "lerobot", "openvino"],
    script_name: str,
    *arguments: object,
    tune_malloc: bool = True,
) -> list[str]:
    """Return the command that runs a script of `peers/` with the Python in PES_<PEER>_PYTHON.

    With `tune_malloc`, the process retains freed memory, as the pes_ros nodes do.
    """
    variable = f"PES_{peer.upper()}_PYTHON"
    if variable not in os.environ:
        raise SystemExit(f"Set {variable} to the peer's Python. See benchmarks/README.md.")
    # The peer's environment must not load this environment's ROS libraries.
    command = ["env", "-u", "LD_LIBRARY_PATH", "-u", "_ROS_WHEELS_BOOTSTRAP_COMPLETE"]
    if tune_malloc:
        command += _MALLOC_VARIABLES
    script_path = PEERS_DIRECTORY / f"{script_name}.py"
    return [*command, os.environ[variable], str(script_path), *map(str, arguments)]


def run_json_command(command: Sequence[str]) -> Any:
    """Run `command`, and parse the last line of its output as JSON."""
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def run_pes_process(*arguments: object) -> Any:
    """Run `pes` with `arguments` in a new process, and return its JSON result."""
    return run_json_command([*PES_COMMAND, *map(str, arguments), "--json"])


def time_pes_process(*arguments: object) -> tuple[float, Any]:
    """Return the duration in seconds, including startup, and the result of a `pes` command."""
    start_s = time.perf_counter()
    result = run_pes_process(*arguments)
    return time.perf_counter() - start_s, result


@contextmanager
def run_in_background(command: Sequence[str]) -> Iterator["subprocess.Popen[bytes]"]:
    """Run `command` until the context exits, and then terminate it."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()
