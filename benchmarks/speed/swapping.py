"""The time from requesting an encoder to its first latent, compared with restarting the node."""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from benchmarks.speed import usage
from benchmarks.speed.control import WARMUP_S, run_policy_graph
from benchmarks.speed.harness import models
from benchmarks.speed.harness.comparison import WORK_DIRECTORY, SpeedComparison
from benchmarks.speed.harness.mock_driver import DRAIN_DURATION_S, start_mock_driver
from benchmarks.speed.harness.subprocesses import run_in_background
from pes_ros.messages import codecs, topics
from pes_ros.ros.bringup.graph import NodeSpec
from pes_ros.ros.client.graph_client import GraphClient
from pes_ros.runtime.checkpoint import read_checkpoint, write_checkpoint
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import get_checkpoint_path
from pes_ros.system.paths import get_shipped_policy_path

SWAP_COUNT = 50
RESTART_COUNT = 5

_RATE_HZ = 30
_SLOT = "wrist"
_ENCODER_NODE = f"{_SLOT}/encoder"

_EncoderSequence = Iterator[tuple[Path, str]]
"""Alternates between two checkpoints, each with its encoder's label."""


def compare_swap_times() -> list[SpeedComparison]:
    """Compare a swap with a restart, for the default encoder and for ResNet-18."""
    return [
        compare_swap_with_restart("encoder swap", get_shipped_policy_path("lift", "base")),
        compare_swap_with_restart("encoder swap, resnet18", models.train_resnet18_policy()),
    ]


def compare_swap_with_restart(name: str, policy_directory: Path) -> SpeedComparison:
    original_path = get_checkpoint_path(policy_directory, _SLOT)
    paths = _copy_with_new_label(original_path), original_path
    encoders = cycle([(path, Encoder(path).label) for path in paths])
    with (
        start_mock_driver(rate_hz=_RATE_HZ) as driver,
        run_policy_graph(policy_directory, driver) as process_id,
    ):
        client = driver.client
        timer = _FirstLatentTimer(client)
        client.spin_for(WARMUP_S)
        driver.sent_stamps_ns.clear()
        swap_times_ms = _time_swaps(client, timer, encoders)
        stamps_ns = driver.sent_stamps_ns.copy()
        client.spin_for(DRAIN_DURATION_S)
        missed_count = sum(stamp_ns not in driver.executed_by_stamp for stamp_ns in stamps_ns)
        restart_times_ms = _time_restarts(client, timer, encoders, process_id)
    return SpeedComparison(
        name=name,
        ours=statistics.median(swap_times_ms),
        peer=statistics.median(restart_times_ms),
        goal=20,
        unit="ms",
        beside="restarting the node",
        details={
            "swaps": SWAP_COUNT,
            "worst_ms": round(max(swap_times_ms)),
            "cycles": len(stamps_ns),
            "missed": missed_count,
        },
    )


class _FirstLatentTimer:
    def __init__(self, client: GraphClient) -> None:
        self._client = client
        self._arrival_s_by_label: dict[str, float] = {}
        client.subscribe(topics.LATENT.with_prefix(_SLOT), self._on_latent)

    def measure_delay_ms(self, label: str, load_encoder: Callable[[], object]) -> float:
        """Return the time from calling `load_encoder` to the first latent that has `label`."""
        self._arrival_s_by_label.clear()
        start_s = time.perf_counter()
        load_encoder()
        self._client.wait_until(lambda: label in self._arrival_s_by_label, "the new latent")
        return 1000 * (self._arrival_s_by_label[label] - start_s)

    def _on_latent(self, raw: bytes) -> None:
        self._arrival_s_by_label.setdefault(codecs.decode_latent(raw)[1], time.perf_counter())


def _copy_with_new_label(path: Path) -> Path:
    """Return a checkpoint with the same network, which is therefore compatible with the policy."""
    checkpoint = read_checkpoint(path)
    header = checkpoint.header | {"provenance": {"copy_of": checkpoint.digest}}
    copy_path = WORK_DIRECTORY / "encoder-copy.safetensors"
    write_checkpoint(copy_path, "encoder", header, checkpoint.tensors)
    return copy_path


def _time_swaps(
    client: GraphClient, timer: _FirstLatentTimer, encoders: _EncoderSequence
) -> list[float]:
    times_ms = []
    for index, (path, label) in enumerate(islice(encoders, SWAP_COUNT)):
        # The requests are spread evenly over the camera's frame period.
        client.spin_for(0.1 + index / SWAP_COUNT / _RATE_HZ)
        swap = partial(client.set_remote_parameter, _ENCODER_NODE, "checkpoint", str(path))
        times_ms.append(timer.measure_delay_ms(label, swap))
    return times_ms


def _time_restarts(
    client: GraphClient, timer: _FirstLatentTimer, encoders: _EncoderSequence, process_id: int
) -> list[float]:
    node = NodeSpec("encoder", f"{topics.NAMESPACE}/{_SLOT}")
    (supervised_process,) = (
        process for process in usage.get_process_tree(process_id) if process.name() == _ENCODER_NODE
    )
    # The supervisor would restart a terminated node, whose latents would end the timing early.
    stop_functions = [supervised_process.suspend]
    with ExitStack() as stack:
        stack.callback(supervised_process.resume)

        def restart_node(checkpoint: Path) -> None:
            stop_functions[-1]()
            command = [sys.executable, "-m", node.module, "--ros-args", "--log-level", "error"]
            command += ["-r", f"__ns:={node.namespace}"]
            command += ["-p", f"checkpoint:={checkpoint}", "-p", "monitor:=warn"]
            stop_functions.append(stack.enter_context(run_in_background(command)).terminate)

        times_ms = []
        for path, label in islice(encoders, RESTART_COUNT):
            client.spin_for(0.5)
            times_ms.append(timer.measure_delay_ms(label, partial(restart_node, path)))
    return times_ms
