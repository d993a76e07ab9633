"""Measure how a job's time and memory grow from a small input to a large one."""

import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import psutil

from benchmarks.speed.harness.comparison import SpeedComparison
from benchmarks.speed.harness.subprocesses import PES_COMMAND
from benchmarks.speed.usage import get_process_tree

Measurements = dict[str, float]
SHORT_TRAINING_FLAGS = "--steps", 100, "--overwrite"

_SizeT = TypeVar("_SizeT")
_MEMORY_SAMPLING_PERIOD_S = 0.1


def measure_command(*arguments: object) -> Measurements:
    """Return a `pes` command's duration, and its processes' peak memory without mapped files."""
    command = [*PES_COMMAND, *map(str, arguments)]
    start_s = time.perf_counter()
    peak_bytes = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                sizes = [member.memory_info() for member in get_process_tree(process.pid)]
                peak_bytes = max(peak_bytes, sum(size.rss - size.shared for size in sizes))
            with suppress(subprocess.TimeoutExpired):
                process.wait(_MEMORY_SAMPLING_PERIOD_S)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {"seconds": time.perf_counter() - start_s, "memory_mb": peak_bytes / 1e6}


def compare_growth(
    name: str,
    measure: Callable[[_SizeT], Measurements],
    *,
    sizes: tuple[_SizeT, _SizeT],
    size_ratio: float,
) -> SpeedComparison:
    """Compare the largest growth factor among the measurements with the input's `size_ratio`."""
    small, large = (
        {key: round(value, 2) for key, value in measure(size).items()} for size in sizes
    )
    return SpeedComparison(
        name=f"growth, {name}",
        ours=max(large[key] / small[key] for key in small if key != "missed"),
        peer=size_ratio,
        goal=1,
        unit="times",
        beside="the job's growth",
        details={"small": small, "large": large},
    )
