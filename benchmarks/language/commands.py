"""The datasets and policies of the language benchmarks, made with the commands that users run."""

from pathlib import Path

from benchmarks.commands import run_pes
from pes_ros.system.paths import get_share_directory

WORK_DIRECTORY = Path("runs/language").absolute()
RIG_PATH = get_share_directory() / "config/sim_tabletop.yaml"
SOURCE_DATASET = WORK_DIRECTORY / "source"
PRETRAINING_METHODS = "regression", "distance"
METHODS = "target-only", "both-domains", *PRETRAINING_METHODS
_SOURCE_EPISODES_PER_TASK = 100
_PRETRAINING_STEPS = 1500
_TRAINING_STEPS = 2500


def collect_labeled_dataset(
    task: str, episode_count: int, first_seed: int, dataset: Path, *options: object
) -> None:
    """Add demonstrations to `dataset` and label them. `options` go to `pes collect`."""
    command_line = f"collect --task {task} --episodes {episode_count} --seed {first_seed}"
    run_pes(command_line, "--config", RIG_PATH, "--out", dataset, *options)
    run_pes("label", dataset, check=True)


def collect_source_dataset() -> None:
    """Collect the demonstrations of all source-domain tasks."""
    for number, object_name in enumerate(("can", "block", "box"), 1):
        collect_labeled_dataset(
            f"source_{object_name}", _SOURCE_EPISODES_PER_TASK, 100_000 * number, SOURCE_DATASET
        )


def train_with_method(
    method: str, target_dataset: Path, seed: int, steps: int = _TRAINING_STEPS
) -> Path:
    """Train a policy with one of `METHODS`, and return its directory."""
    policy_directory = target_dataset.with_name(f"{target_dataset.name}-{method}")
    arguments: list[object] = [target_dataset, "--seed", seed]
    if method != "target-only":
        arguments += ["--source", SOURCE_DATASET]
    if method in PRETRAINING_METHODS:
        weights_path = policy_directory.with_suffix(".safetensors")
        if not weights_path.exists():
            command_line = f"pretrain --objective {method} --steps {_PRETRAINING_STEPS}"
            run_pes(command_line, "--out", weights_path, *arguments)
        arguments += ["--pretrained", weights_path]
    run_pes(f"train --steps {steps}", "--out", policy_directory, *arguments)
    return policy_directory
