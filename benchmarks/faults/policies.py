"""The policies that the fault benchmark compares, and their training."""

import os
from pathlib import Path

from benchmarks.commands import run_pes
from pes_ros.system.paths import get_shipped_policy_path

RUN_DIRECTORY = Path("runs") / "faults"
TASKS = "stack", "can", "square"
DEFAULT = "default"
TRAINING_OPTIONS = {
    DEFAULT: "",
    "wrist_only": "--without scene --no-fallback",
    "scene_only": "--without wrist --no-fallback",
    "unprepared": "--faults none --camera-dropout 0 --no-fallback --goal-weight 0 "
    "--ambiguous-share 0 --advantage-weight 0 --epochs 12 --chunk-length 8",
}
"""By variant. `unprepared` has the settings of release 0.1.0."""


def get_policy_directory(task: str, variant: str = DEFAULT) -> Path:
    if (task, variant) == ("stack", DEFAULT):
        return get_shipped_policy_path("stack", "base")
    return RUN_DIRECTORY / task / variant


def prepare_dataset(task: str) -> Path:
    """Return the task's demonstrations. Square's are read from the directory PES_TEST_DATA."""
    dataset = RUN_DIRECTORY / task / "data"
    if task != "square":
        run_pes(f"collect --task {task} --episodes 400 --seed 0 --out {dataset}")
    elif not dataset.exists():
        source = Path(os.environ["PES_TEST_DATA"]) / "robomimic_ph" / "square.hdf5"
        run_pes("import", source, "--out", dataset)
    return dataset


def train_policies() -> None:
    """Train each variant that is not shipped. A finished training is not repeated."""
    for task in TASKS:
        dataset = prepare_dataset(task)
        for variant, options in TRAINING_OPTIONS.items():
            directory = get_policy_directory(task, variant)
            if directory.is_relative_to(RUN_DIRECTORY):
                run_pes(f"train {dataset} --out {directory} {options}")
