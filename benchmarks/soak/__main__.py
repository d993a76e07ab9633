"""Runs Stack while recording, injects random faults, and audits commands, episodes and memory.

Nodes are killed only in the last third, because a restart would hide a process's memory growth.
"""

import sys
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.result_files import save_results
from benchmarks.soak.command_audit import CommandAuditor
from benchmarks.soak.episode_audit import EpisodeAuditor
from benchmarks.soak.fault_injection import FaultInjector
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.config.rig import SimSettings, load_sim_rig
from pes_ros.ros.bringup.graph import GraphOptions, describe_graph
from pes_ros.ros.bringup.graph_runner import start_graph

DEFAULT_DURATION_MINUTES = 30.0


def run_soak_test(duration_minutes: float, dataset: Path) -> dict[str, Any]:
    rig = replace(load_sim_rig(), sim=SimSettings(seed=FIRST_TEST_SEED))
    options = GraphOptions(teleop=True, record_directory=dataset, record_automatically=True)
    rng = np.random.default_rng(0)
    fault_counts = Counter[str]()
    memory_mb = defaultdict[str, dict[int, float]](dict)
    with start_graph(describe_graph(rig, options), separate_processes=True) as graph:
        client = graph.client
        injector = FaultInjector(graph, rng)
        command_auditor = CommandAuditor(client, rig.arm)
        episode_auditor = EpisodeAuditor(client)
        client.wait_until_moving()
        start_s = time.monotonic()
        while (elapsed_minutes := (time.monotonic() - start_s) / 60) < duration_minutes:
            includes_kills = elapsed_minutes > duration_minutes * 2 / 3
            fault_counts[injector.inject_random_fault(includes_kills)] += 1
            client.spin_for(rng.uniform(0.5, 4))
            if not includes_kills:
                for node, process_id in graph.process_ids.items():
                    memory_mb[node.name][int(elapsed_minutes)] = measure_private_mb(process_id)
        episode_counts = {
            key: int(client.get_diagnostic("sim", key)) for key in ("episodes", "successes")
        }
    return {
        "minutes": duration_minutes,
        "acts": dict(fault_counts),
        "starts": episode_counts,
        "commands": command_auditor.audit(),
        "episodes": episode_auditor.audit(dataset, injector.recorder_kill_times_ns),
        "memory_mb_by_minute": {name: list(sizes.values()) for name, sizes in memory_mb.items()},
    }


def measure_private_mb(process_id: int) -> float:
    memory = psutil.Process(process_id).memory_info()
    return float(round((memory.rss - memory.shared) / 1e6, 1))


def main() -> None:
    duration_minutes = float(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_DURATION_MINUTES
    with tempfile.TemporaryDirectory() as dataset:
        results = run_soak_test(duration_minutes, Path(dataset))
    save_results("soak", results)
    print(results)


if __name__ == "__main__":
    main()
