"""Measure the CPU time and the memory of a process tree."""

from collections import defaultdict
from pathlib import Path

import psutil


def get_process_tree(process_id: int) -> list[psutil.Process]:
    """Return the process and all of its descendants."""
    root = psutil.Process(process_id)
    return [root, *root.children(recursive=True)]


def measure_cpu_s(process_id: int) -> float:
    """Return the tree's CPU time from schedstat. The sampled counters miss short bursts."""
    total_ns = sum(
        int(path.read_text().split()[0])
        for process in get_process_tree(process_id)
        for path in Path(f"/proc/{process.pid}").glob("task/*/schedstat")
    )
    return total_ns / 1e9


def measure_anonymous_mb(process_id: int) -> float:
    """Return one process's anonymous memory. A shared page is divided among its processes."""
    fields = Path(f"/proc/{process_id}/smaps_rollup").read_text().split()
    return 1024 * int(fields[fields.index("Pss_Anon:") + 1]) / 1e6


def measure_memory_mb(process_id: int) -> float:
    """Return the tree's anonymous memory, plus each mapped file's largest resident size."""
    processes = get_process_tree(process_id)
    resident_bytes_by_path = defaultdict[str, int](int)
    for process in processes:
        for mapping in process.memory_maps():
            resident_bytes_by_path[mapping.path] = max(
                resident_bytes_by_path[mapping.path], mapping.rss - mapping.anonymous
            )
    anonymous_mb = sum(measure_anonymous_mb(process.pid) for process in processes)
    return anonymous_mb + sum(resident_bytes_by_path.values()) / 1e6
