"""The Lang4Sim2Real commands, and the time to embed an instruction that is not in the dataset."""

import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks.language.commands import RIG_PATH
from benchmarks.speed.harness import instruction_timer
from benchmarks.speed.harness.comparison import WORK_DIRECTORY, SpeedComparison
from benchmarks.speed.harness.scaling import (
    SHORT_TRAINING_FLAGS,
    Measurements,
    compare_growth,
    measure_command,
)
from benchmarks.speed.harness.subprocesses import (
    PEERS_DIRECTORY,
    run_json_command,
    run_pes_process,
)

EPISODE_COUNTS = 10, 100

_SOURCE_TASK = "source_can"
_TARGET_TASK = "target_sponge"
_UNSEEN_INSTRUCTION = "Place the sponge onto the plate."
_BASELINE_COMMAND = sys.executable, str(PEERS_DIRECTORY / "stock_transformers.py")


def measure_language_commands() -> list[SpeedComparison]:
    """Measure labeling, pretraining and training, and compare inference with transformers."""
    small_count, large_count = EPISODE_COUNTS
    for episode_count in EPISODE_COUNTS:
        for task in (_SOURCE_TASK, _TARGET_TASK):
            dataset = _get_dataset_path(task, episode_count)
            flags = "--task", task, "--config", RIG_PATH, "--episodes", episode_count
            run_pes_process("collect", *flags, "--out", dataset)
            run_pes_process("label", dataset)
    jobs: dict[str, Callable[[int], Measurements]] = {
        "label": partial(_measure_labeling, ()),
        "pretrain": partial(_measure_training, "pretrain", ".safetensors"),
        "train --source": partial(_measure_training, "train", ".policy"),
        "label --hindsight": partial(_measure_labeling, ("--hindsight",)),
    }
    rows = {
        name: compare_growth(
            f"{name}, {small_count} to {large_count} episodes",
            measure,
            sizes=EPISODE_COUNTS,
            size_ratio=large_count / small_count,
        )
        for name, measure in jobs.items()
    }
    frame_count = run_pes_process("inspect", _get_dataset_path(_TARGET_TASK, large_count))["frames"]
    hindsight_row = SpeedComparison(
        name="hindsight labels",
        ours=frame_count / rows["label --hindsight"].details["large"]["seconds"],
        peer=1 / run_json_command(_BASELINE_COMMAND)["median_s"],
        goal=10,
        unit="frames/s",
        beside="OWL-ViT on every frame",
    )
    policy_directory = Path(f"{_get_dataset_path(_TARGET_TASK, small_count)}.policy")
    return [*rows.values(), hindsight_row, *_compare_instruction_times(policy_directory)]


def _get_dataset_path(task: str, episode_count: int) -> Path:
    return WORK_DIRECTORY / f"{task}-{episode_count}"


def _measure_labeling(flags: Sequence[str], episode_count: int) -> Measurements:
    dataset = _get_dataset_path(_TARGET_TASK, episode_count)
    return measure_command("label", dataset, "--overwrite", *flags)


def _measure_training(command_name: str, output_suffix: str, episode_count: int) -> Measurements:
    target = _get_dataset_path(_TARGET_TASK, episode_count)
    source = _get_dataset_path(_SOURCE_TASK, episode_count)
    flags = "--source", source, "--out", f"{target}{output_suffix}"
    return measure_command(command_name, target, *flags, *SHORT_TRAINING_FLAGS)


def _time_instruction_ms(command: Sequence[str]) -> tuple[float, float]:
    """Return the time from process start to the first embedding, and that of each later one."""
    start_s = time.time()
    result = run_json_command([*command, _UNSEEN_INSTRUCTION])
    return 1000 * (result["first_result_time_s"] - start_s), 1000 * result["median_s"]


def _compare_instruction_times(policy_directory: Path) -> list[SpeedComparison]:
    command = sys.executable, "-m", instruction_timer.__name__, str(policy_directory)
    names = "first instruction in new words", "each further instruction"
    return [
        SpeedComparison(
            name=name, ours=time_ms, peer=baseline_ms, goal=2, unit="ms", beside="transformers"
        )
        for name, time_ms, baseline_ms in zip(
            names,
            _time_instruction_ms(command),
            _time_instruction_ms(_BASELINE_COMMAND),
            strict=True,
        )
    ]
