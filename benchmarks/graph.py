"""Success rate, cycle rate and latency of the simulated graph, and 100 swaps while it runs."""

import time
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

import numpy as np

from benchmarks.commands import run_pes
from benchmarks.result_files import save_results
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.config.rig import SimSettings, load_sim_rig
from pes_ros.core.actions import POLICY
from pes_ros.core.array_types import Array
from pes_ros.core.success_rate import summarize_outcomes
from pes_ros.messages import codecs, images, topics
from pes_ros.ros.bringup.graph import describe_graph
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.ros.client.graph_client import GraphClient
from pes_ros.ros.framework.node import RECORDING_QOS
from pes_ros.runtime.policy_checkpoints import get_checkpoint_path
from pes_ros.system.paths import get_shipped_policy_path
from pes_ros.system.progress import track_progress

INITIAL_STATE_SEEDS = range(FIRST_TEST_SEED, FIRST_TEST_SEED + 100)
SWAP_COUNT = 100
_SLOTS = "wrist", "scene"
_MIN_RESET_GAP_MS = 250


class CycleLatencyRecorder:
    """Records each wrist frame's stamp, and the time of the first command computed from it."""

    def __init__(self, client: GraphClient) -> None:
        self._client = client
        self._frame_stamps_ns: list[int] = []
        self._command_ns_by_stamp: dict[int, int] = {}
        client.subscribe(topics.IMAGE.with_prefix("wrist"), self._on_image, RECORDING_QOS)
        client.subscribe(topics.EXECUTED_ACTION, self._on_command, RECORDING_QOS)

    def summarize_since(self, start_ns: int) -> dict[str, Any]:
        """Return the statistics of the frames from `start_ns` until now."""
        stamps_ns = [stamp_ns for stamp_ns in self._frame_stamps_ns if stamp_ns > start_ns]
        # The last frames' commands are still in flight.
        self._client.spin_for(0.3)
        latencies_ms = [
            (self._command_ns_by_stamp[stamp_ns] - stamp_ns) / 1e6
            for stamp_ns in stamps_ns
            if stamp_ns in self._command_ns_by_stamp
        ]
        intervals_ms = np.diff(stamps_ns) / 1e6
        # The simulator publishes nothing while it resets between episodes.
        periods_ms = intervals_ms[intervals_ms < _MIN_RESET_GAP_MS]
        return {
            "cycles": len(stamps_ns),
            "missed_cycles": len(stamps_ns) - len(latencies_ms),
            "pauses": len(intervals_ms) - len(periods_ms),
            "rate_hz": round(1000 / periods_ms.mean(), 2),
            "period_ms": compute_percentiles(periods_ms),
            "stamp_to_command_ms": compute_percentiles(latencies_ms),
        }

    def _on_image(self, raw: bytes) -> None:
        header, _ = images.decode_image(raw)
        self._frame_stamps_ns.append(header.stamp_ns)

    def _on_command(self, raw: bytes) -> None:
        command = codecs.decode_chunk(raw)
        if command.source == POLICY:
            self._command_ns_by_stamp.setdefault(command.stamp_ns, int(command.times_ns[0]))


def compute_percentiles(values: Array | list[float]) -> dict[str, float]:
    percentiles = np.percentile(values, [50, 99, 100]).round(1).tolist()
    return dict(zip(("p50", "p99", "max"), percentiles, strict=True))


def measure_live_swaps(client: GraphClient, latencies: CycleLatencyRecorder) -> dict[str, Any]:
    """Alternate the `mask` and `base` encoders in each slot, with clean cameras."""
    swaps = [(slot, policy_name) for policy_name in ("mask", "base") for slot in _SLOTS]
    for slot in _SLOTS:
        client.set_remote_parameter(f"{slot}/encoder", "monitor", "warn")
    client.start_episode(FIRST_TEST_SEED)
    client.spin_for(0.4)
    start_ns = client.get_time_ns()
    durations_ms = []
    for slot, policy_name in islice(cycle(swaps), SWAP_COUNT):
        request_s = time.perf_counter()
        path = get_checkpoint_path(get_shipped_policy_path("stack", policy_name), slot)
        client.set_remote_parameter(f"{slot}/encoder", "checkpoint", str(path))
        durations_ms.append(1000 * (time.perf_counter() - request_s))
        client.spin_for(0.03)
    return {
        "swaps": len(durations_ms),
        "request_to_reply_ms": compute_percentiles(durations_ms),
        **latencies.summarize_since(start_ns),
    }


def main() -> None:
    rig = replace(load_sim_rig(), sim=SimSettings(auto_reset=False))
    with start_graph(describe_graph(rig), separate_processes=True) as graph:
        client = graph.client
        latencies = CycleLatencyRecorder(client)
        client.wait_until_moving()
        client.spin_for(2)
        start_ns = client.get_time_ns()
        seeds = track_progress(INITIAL_STATE_SEEDS, "Running episodes in the graph")
        outcomes = [client.run_episode(seed) for seed in seeds]
        results = {
            "through_ros": summarize_outcomes(outcomes),
            "running": latencies.summarize_since(start_ns),
            "swapping": measure_live_swaps(client, latencies),
        }
    lockstep_results = run_pes(
        f"eval --task stack --policy {get_shipped_policy_path('stack', 'base')} "
        f"--episodes {len(INITIAL_STATE_SEEDS)} --seed {INITIAL_STATE_SEEDS[0]}"
    )
    results["pes_eval"] = {key: lockstep_results[key] for key in results["through_ros"]}
    save_results("graph", results)
    print(results)


if __name__ == "__main__":
    main()
