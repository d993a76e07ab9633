"""The datasets and policies that several stages use. Each is created once, under runs/."""

from pathlib import Path

from benchmarks.speed.harness.comparison import WORK_DIRECTORY
from benchmarks.speed.harness.subprocesses import (
    create_peer_command,
    run_json_command,
    run_pes_process,
)
from pes_ros.runtime.policy_checkpoints import DECODER, get_checkpoint_path

LIFT_DATASET = Path("runs/data/lift-base").absolute()
LIFT_ANCHORS = "models/lift/anchors.safetensors"
RESNET18_WEIGHTS = Path("runs/resnet18.safetensors")
BC_RNN_CHECKPOINT = WORK_DIRECTORY / "bc-rnn.pth"


def collect_lift_dataset() -> Path:
    """Return the directory of 200 Lift demonstrations, after collecting any that are missing."""
    run_pes_process("collect", "--task", "lift", "--episodes", 200, "--out", LIFT_DATASET)
    return LIFT_DATASET


def export_lift_dataset() -> Path:
    """Return the Lift demonstrations as a robomimic HDF5 file."""
    path = WORK_DIRECTORY / "lift.hdf5"
    if not path.exists():
        run_pes_process("export", collect_lift_dataset(), "--format", "robomimic", "--out", path)
    return path


def train_robomimic_policy(duration_s: float) -> dict[str, object]:
    """Train `BC_RNN_CHECKPOINT` for `duration_s`, but at least one step. Return its summary."""
    command = create_peer_command(
        "robomimic", "robomimic_train", export_lift_dataset(), BC_RNN_CHECKPOINT, duration_s
    )
    return dict(run_json_command(command))


def train_resnet18_policy() -> Path:
    """Return the directory of a Lift policy with pretrained ResNet-18 encoders."""
    directory = WORK_DIRECTORY / "resnet18"
    if not get_checkpoint_path(directory, DECODER).exists():
        settings = "--encoder=resnet18", "--steps=1000", "--batch-size=16", "--learning-rate=1e-3"
        inputs = "--anchors", LIFT_ANCHORS, "--pretrained", RESNET18_WEIGHTS
        run_pes_process("train", collect_lift_dataset(), "--out", directory, *settings, *inputs)
    return directory
