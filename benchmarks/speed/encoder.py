"""Inference time of a trained `resnet18` encoder on one thread, and the effect of int8."""

import itertools
import statistics
import timeit
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.speed.harness import models
from benchmarks.speed.harness.comparison import WORK_DIRECTORY, SpeedComparison
from benchmarks.speed.harness.mock_driver import create_smooth_frames
from benchmarks.speed.harness.subprocesses import (
    create_peer_command,
    run_json_command,
    run_pes_process,
)
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.core.array_types import ImageArray
from pes_ros.data.anchors.anchor_set import AnchorSet
from pes_ros.runtime.checkpoint import read_checkpoint
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints, get_checkpoint_path
from pes_ros.sim.lazy_renderer import render_on_demand
from pes_ros.system.malloc import retain_freed_memory
from pes_ros.system.paths import resolve_path

ROUND_COUNT = 5
CALLS_PER_ROUND = 40
EVALUATION_EPISODE_COUNT = 100

_SLOT = "wrist"


def compare_encoder_inference() -> list[SpeedComparison]:
    """Compare the int8 ONNX encoder with its float32 form, eager PyTorch and OpenVINO."""
    # PyTorch is imported here, so that the other stages run without it in their process.
    from pes_ros.learn.checkpoints.relink import relink_policy
    from pes_ros.learn.checkpoints.restore import read_training_config, restore_model

    retain_freed_memory()
    directories = {
        "int8": models.train_resnet18_policy(),
        "float32": WORK_DIRECTORY / "resnet18-float32",
    }
    policy = PolicyCheckpoints.from_directory(directories["int8"])
    config = replace(read_training_config(policy.decoder.info.provenance), int8=False)
    anchors = AnchorSet.load(resolve_path(models.LIFT_ANCHORS))
    relink_policy(policy, anchors, config, render_on_demand, directories["float32"])
    encoders = {
        precision: Encoder(get_checkpoint_path(directory, _SLOT))
        for precision, directory in directories.items()
    }
    network = restore_model(policy, config).eval().branches[_SLOT].encoder
    image = create_smooth_frames((84, 84))[0]

    rounds = [
        {name: _time_call_ms(partial(encoder, image)) for name, encoder in encoders.items()}
        | _time_eager_variants(network, image)
        for _ in range(ROUND_COUNT)
    ]
    times_ms = {name: statistics.median(times[name] for times in rounds) for name in rounds[0]}
    times_ms |= _time_openvino(encoders)
    row = SpeedComparison(
        name="resnet18 encoder, per frame",
        ours=times_ms["int8"],
        peer=times_ms["eager, 1 threads"],
        goal=4,
        unit="ms",
        beside="eager PyTorch",
        details={
            "ms": {name: round(time_ms, 2) for name, time_ms in times_ms.items()},
            "success": {name: _evaluate_on_lift(path) for name, path in directories.items()},
        },
    )
    return [row]


def _time_call_ms(function: Callable[[], object]) -> float:
    return 1000 * statistics.median(timeit.repeat(function, number=1, repeat=CALLS_PER_ROUND))


def _time_eager_variants(network: Any, image: ImageArray) -> dict[str, float]:
    """Time eager PyTorch with its defaults, and with its fastest memory format and backend."""
    import torch

    from pes_ros.learn.training.augmentation import center_crop

    def time_variant(thread_count: int, layout: torch.memory_format, use_onednn: bool) -> float:
        network.to(memory_format=layout)
        original_thread_count = torch.get_num_threads()
        torch.set_num_threads(thread_count)
        with torch.inference_mode(), torch.backends.mkldnn.flags(use_onednn, allow_tf32=None):
            time_ms = _time_call_ms(lambda: network(center_crop(torch.from_numpy(image[None]))))
        torch.set_num_threads(original_thread_count)
        return time_ms

    layouts = torch.contiguous_format, torch.channels_last
    variants = list(itertools.product(layouts, (True, False)))
    times_ms = {
        f"eager, {count} threads": min(time_variant(count, *variant) for variant in variants)
        for count in (1, 2)
    }
    default_ms = time_variant(1, torch.contiguous_format, use_onednn=True)
    return times_ms | {"eager as it comes, 1 thread": default_ms}


def _time_openvino(encoders: Mapping[str, Encoder]) -> dict[str, float]:
    onnx_path = WORK_DIRECTORY / "graph.onnx"
    times_ms: dict[str, float] = {}
    for precision, encoder in encoders.items():
        read_checkpoint(encoder.path).get_tensor("onnx").tofile(onnx_path)
        result = run_json_command(create_peer_command("openvino", "openvino_encoder", onnx_path))
        times_ms |= {f"OpenVINO {precision}, {key}": value for key, value in result.items()}
    return times_ms


def _evaluate_on_lift(policy_directory: Path) -> dict[str, Any]:
    flags = "--task=lift", f"--episodes={EVALUATION_EPISODE_COUNT}", f"--seed={FIRST_TEST_SEED}"
    result = run_pes_process("eval", "--policy", policy_directory, *flags, "--monitor=off")
    return {key: result[key] for key in ("episodes", "successes", "ci95")}
