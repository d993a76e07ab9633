"""The live graph: latency from image stamp to arm command, startup time, memory and idle load."""

import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed import usage
from benchmarks.speed.harness import models, relay_graph
from benchmarks.speed.harness.comparison import SpeedComparison
from benchmarks.speed.harness.mock_driver import (
    DRAIN_DURATION_S,
    SLOTS,
    MockDriver,
    launch_graph,
    start_mock_driver,
)
from benchmarks.speed.harness.subprocesses import create_peer_command, run_in_background
from pes_ros.core.array_types import Array
from pes_ros.messages import topics
from pes_ros.runtime.policy_checkpoints import DECODER, get_checkpoint_path
from pes_ros.system.paths import get_shipped_policy_path

ROUND_COUNT = 3
DURATION_S = 15
WARMUP_S = 2

ControllerLauncher = Callable[[MockDriver], AbstractContextManager[int]]
"""Starts a controller, and yields its root process ID once it commands the arm."""


@dataclass(frozen=True)
class ControllerMeasurement:
    """One run of a controller on the mock driver."""

    latencies_ms: Array
    missed_frame_count: int
    core_count: float
    """The mean number of CPU cores in use."""
    launch_s: float
    memory_mb: float


@contextmanager
def run_policy_graph(
    policy_directory: Path, driver: MockDriver, slots: Sequence[str] = SLOTS
) -> Iterator[int]:
    """Launch the graph with its defaults, and enable the arm once the policy publishes actions."""
    client = driver.client
    chunks: list[bytes] = []
    subscription = client.subscribe(topics.POLICY_ACTIONS, chunks.append)
    decoder_path = get_checkpoint_path(policy_directory, DECODER)
    with launch_graph(f"decoder={decoder_path}", slots=slots) as process:
        client.wait_until(lambda: chunks, "the policy")
        client.destroy_subscription(subscription)
        client.enable_arm(True)
        client.wait_until(lambda: driver.executed_by_stamp, "a command")
        yield process.pid


@contextmanager
def run_baseline(command: Sequence[str], driver: MockDriver) -> Iterator[int]:
    with run_in_background(command) as process:
        driver.client.wait_until(lambda: driver.executed_by_stamp, "a command")
        yield process.pid


def measure_controller(
    launch: ControllerLauncher,
    duration_s: float,
    slots: Sequence[str] = SLOTS,
    frames: Sequence[Array] = (),
) -> ControllerMeasurement:
    with start_mock_driver(slots, frames) as driver:
        start_s = time.perf_counter()
        with launch(driver) as process_id:
            launch_s = time.perf_counter() - start_s
            driver.client.spin_for(WARMUP_S)
            initial_cpu_s = usage.measure_cpu_s(process_id)
            latencies_ms, missed_frame_count = driver.measure_latencies_ms(duration_s)
            cpu_s = usage.measure_cpu_s(process_id) - initial_cpu_s
            return ControllerMeasurement(
                latencies_ms=latencies_ms,
                missed_frame_count=missed_frame_count,
                core_count=cpu_s / (duration_s + DRAIN_DURATION_S),
                launch_s=launch_s,
                memory_mb=usage.measure_memory_mb(process_id),
            )


def summarize_measurements(runs: Sequence[ControllerMeasurement]) -> dict[str, float]:
    """Return the medians over `runs`, and the percentiles of their pooled latencies."""
    latencies_ms = np.concatenate([run.latencies_ms for run in runs])
    values = {
        "cores": statistics.median(run.core_count for run in runs),
        "launch_s": statistics.median(run.launch_s for run in runs),
        "memory_mb": statistics.median(run.memory_mb for run in runs),
        "p50": float(np.percentile(latencies_ms, 50)),
        "p99": float(np.percentile(latencies_ms, 99)),
    }
    return {
        **{key: round(value, 3) for key, value in values.items()},
        "frames": len(latencies_ms),
        "missed": sum(run.missed_frame_count for run in runs),
    }


def _create_robomimic_launchers() -> dict[str, ControllerLauncher]:
    # Inference time does not depend on the weights, so one training step is enough.
    if not models.BC_RNN_CHECKPOINT.exists():
        models.train_robomimic_policy(duration_s=0)
    create_command = partial(
        create_peer_command, "robomimic", "robomimic_node", models.BC_RNN_CHECKPOINT
    )
    core_count = len(os.sched_getaffinity(0))
    return {
        "robomimic, all cores": partial(run_baseline, create_command(core_count)),
        "robomimic, one thread": partial(run_baseline, create_command(1, tune_malloc=False)),
    }


def compare_latency() -> list[SpeedComparison]:
    """Compare the graph with a robomimic node, and with relay nodes that do no computation."""
    peer_launchers = _create_robomimic_launchers()
    launchers: dict[str, ControllerLauncher] = {
        "default": partial(run_policy_graph, get_shipped_policy_path("lift", "base")),
        "resnet18": partial(run_policy_graph, models.train_resnet18_policy()),
        "relays": partial(run_baseline, [sys.executable, "-m", relay_graph.__name__]),
        **peer_launchers,
    }
    runs: dict[str, list[ControllerMeasurement]] = {name: [] for name in launchers}
    for _ in range(ROUND_COUNT):
        for name, launch in launchers.items():
            runs[name].append(measure_controller(launch, DURATION_S))
    summaries = {name: summarize_measurements(runs[name]) for name in launchers}
    peer_names = list(peer_launchers)

    def create_row(
        name: str, key: str, variant: str, baselines: list[str], goal: float, unit: str
    ) -> SpeedComparison:
        best_baseline = min(baselines, key=lambda baseline: summaries[baseline][key])
        return SpeedComparison(
            name=name,
            ours=summaries[variant][key],
            peer=summaries[best_baseline][key],
            goal=goal,
            unit=unit,
            beside="nodes that compute nothing" if best_baseline == "relays" else best_baseline,
            details={"ours": summaries[variant], "peer": summaries[best_baseline]},
        )

    latency_rows = [
        create_row(f"stamp to command, {key}{suffix}", key, variant, baselines, goal, "ms")
        for suffix, variant, baselines, goal in (
            ("", "default", peer_names, 10),
            (", beside empty hops", "default", ["relays"], 0.5),
            (", resnet18", "resnet18", peer_names, 2),
        )
        for key in ("p50", "p99")
    ]
    return [
        *latency_rows,
        create_row("launch to first command", "launch_s", "default", peer_names, 2, "s"),
        create_row("memory of the whole graph", "memory_mb", "default", peer_names, 2, "MB"),
    ]


def measure_idle_load() -> list[SpeedComparison]:
    """Measure the graph's CPU load with the arm disabled, with and without input."""
    rows = []
    policy_directory = get_shipped_policy_path("lift", "base")
    with start_mock_driver() as driver, run_policy_graph(policy_directory, driver) as process_id:
        driver.client.enable_arm(False)
        for name, has_input in (("arm disabled, inputs streaming", True), ("no input", False)):
            driver.is_publishing = has_input
            driver.client.spin_for(WARMUP_S)
            initial_cpu_s = usage.measure_cpu_s(process_id)
            driver.client.spin_for(DURATION_S)
            cpu_s = usage.measure_cpu_s(process_id) - initial_cpu_s
            row = SpeedComparison(
                name=f"idle graph, {name}",
                ours=100 * cpu_s / DURATION_S,
                peer=10,
                goal=1,
                unit="% of a core",
                beside="the limit",
            )
            rows.append(row)
    return rows
