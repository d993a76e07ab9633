"""The benchmarks' results files, and the selection of stages from the command line."""

import json
import os
import platform
import re
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pes_ros.errors import require_known
from pes_ros.system.atomic_io import write_atomically

RESULTS_DIRECTORY = Path(__file__).parent / "results"


def describe_machine() -> dict[str, Any]:
    """Return the CPU and the library versions that a result is measured with."""
    cpu_info = Path("/proc/cpuinfo").read_text()
    return {
        "cpu": re.findall(r"model name\s*: (.*)", cpu_info)[0],
        "bfloat16": "avx512_bf16" in cpu_info,
        "cores": len(os.sched_getaffinity(0)),
        "python": platform.python_version(),
        **{library: version(library) for library in ("robosuite", "mujoco", "onnxruntime")},
    }


def select_stages(*stages: Callable[..., Any]) -> list[Callable[..., Any]]:
    """Return the functions that the command line names, or all. An unknown name is an error."""
    stages_by_name = {stage.__name__: stage for stage in stages}
    for name in sys.argv[1:]:
        require_known("stage", name, stages_by_name)
    return [stages_by_name[name] for name in sys.argv[1:] or stages_by_name]


def load_results(name: str) -> Any:
    """Return the content of results/`name`.json, or an empty dict if there is no such file."""
    path = RESULTS_DIRECTORY / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def save_results(name: str, results: dict[str, Any]) -> None:
    """Write `results` and the machine's description to results/`name`.json."""
    content = json.dumps({"machine": describe_machine(), **results}, indent=1)
    with write_atomically(RESULTS_DIRECTORY / f"{name}.json") as temporary_path:
        temporary_path.write_text(content + "\n")
