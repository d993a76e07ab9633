"""The growth of time and memory with the number of episodes, cameras, anchors and pixels."""

import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from ruamel.yaml import YAML

from benchmarks.speed import control
from benchmarks.speed.harness import models
from benchmarks.speed.harness.comparison import WORK_DIRECTORY, SpeedComparison
from benchmarks.speed.harness.mock_driver import SLOTS, create_smooth_frames
from benchmarks.speed.harness.scaling import (
    SHORT_TRAINING_FLAGS,
    Measurements,
    compare_growth,
    measure_command,
)
from benchmarks.speed.harness.subprocesses import run_pes_process
from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.system.paths import get_share_directory, get_shipped_policy_path

EPISODE_COUNTS = 20, 200, 2000
GRAPH_DURATION_S = 10

_VIEW_BY_SLOT = {
    "wrist": "robot0_eye_in_hand",
    "scene": "agentview",
    "side": "sideview",
    "front": "frontview",
}
_ADAPT_FLAGS = (
    f"--policy={get_shipped_policy_path('lift', 'base')}",
    "--slot=wrist",
    "--lens=broken",
    "--steps=300",
)

_ArgumentFactory = Callable[[Path], Sequence[object]]
"""Returns a `pes` command's arguments for a dataset directory."""

_DATASET_COMMANDS: dict[str, _ArgumentFactory] = {
    "inspect": lambda data: ["inspect", data],
    "train": lambda data: ["train", data, f"--out={data}.policy", *SHORT_TRAINING_FLAGS],
    "adapt": lambda data: ["adapt", data, f"--out={data}.safetensors", *_ADAPT_FLAGS],
}
# Each import reads the output of the export before it.
_CONVERSION_COMMANDS: dict[str, _ArgumentFactory] = {
    "export to robomimic": lambda data: [
        "export",
        data,
        "--format=robomimic",
        f"--out={data}.hdf5",
    ],
    "import from robomimic": lambda data: ["import", f"{data}.hdf5", f"--out={data}.from-hdf5"],
    "export to LeRobot": lambda data: ["export", data, "--format=lerobot", f"--out={data}.lerobot"],
    "import from LeRobot": lambda data: ["import", f"{data}.lerobot", f"--out={data}.from-lerobot"],
}


def measure_graph(
    policy_directory: Path, slots: Sequence[str] = SLOTS, frame_size: tuple[int, int] = (640, 480)
) -> Measurements:
    """Return the median latency, the CPU load, the memory and the missed frames of a live graph."""
    launch = partial(control.run_policy_graph, policy_directory, slots=slots)
    frames = create_smooth_frames(frame_size)
    run = control.measure_controller(launch, GRAPH_DURATION_S, slots, frames)
    summary = control.summarize_measurements([run])
    return {key: summary[key] for key in ("p50", "cores", "memory_mb", "missed")}


def measure_episode_growth() -> list[SpeedComparison]:
    """Measure commands on datasets that are made of hard links to the 200 Lift episodes."""
    small_count, medium_count, large_count = EPISODE_COUNTS
    originals = list_episode_directories(models.collect_lift_dataset())
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as root:
        for count in EPISODE_COUNTS:
            for index in range(count):
                destination = Path(root, str(count), f"{index:04}")
                original = originals[index % len(originals)]
                shutil.copytree(original, destination, copy_function=os.link)

        def measure_on_dataset(create_arguments: _ArgumentFactory, count: int) -> Measurements:
            return measure_command(*create_arguments(Path(root, str(count))))

        return [
            compare_growth(
                f"{name}, {low} to {high} episodes",
                partial(measure_on_dataset, create_arguments),
                sizes=(low, high),
                size_ratio=high // low,
            )
            for low, high, commands in (
                (medium_count, large_count, _DATASET_COMMANDS),
                (small_count, medium_count, _CONVERSION_COMMANDS),
            )
            for name, create_arguments in commands.items()
        ]


def measure_camera_growth() -> list[SpeedComparison]:
    """Measure training and the live graph with two and with four cameras."""

    def measure_training(camera_count: int) -> Measurements:
        slots = list(_VIEW_BY_SLOT)[:camera_count]
        rig = YAML().load(get_share_directory() / "config/sim.yaml")
        rig["cameras"] = {slot: {"view": _VIEW_BY_SLOT[slot]} for slot in slots}
        rig_path = WORK_DIRECTORY / "cameras.yaml"
        YAML().dump(rig, rig_path)
        data = WORK_DIRECTORY / f"cameras-{camera_count}"
        shutil.rmtree(data, ignore_errors=True)
        run_pes_process(
            "collect", "--task=lift", "--episodes=40", "--config", rig_path, "--out", data
        )
        return measure_command("train", data, "--out", data / "policy", *SHORT_TRAINING_FLAGS)

    def measure_trained_graph(camera_count: int) -> Measurements:
        policy_directory = WORK_DIRECTORY / f"cameras-{camera_count}/policy"
        return measure_graph(policy_directory, list(_VIEW_BY_SLOT)[:camera_count])

    return [
        compare_growth(f"{name}, 2 to 4 cameras", measure, sizes=(2, 4), size_ratio=2)
        for name, measure in (("train", measure_training), ("graph", measure_trained_graph))
    ]


def measure_anchor_growth() -> list[SpeedComparison]:
    """Measure anchor selection, training and the live graph with 1,024 and with 4,096 anchors."""
    data = Path("runs/data/stack-base")
    run_pes_process("collect", "--task=stack", "--episodes=400", "--out", data)

    def get_policy_directory(count: int) -> Path:
        return WORK_DIRECTORY / f"anchors-{count}"

    def get_anchors_path(count: int) -> Path:
        return WORK_DIRECTORY / f"anchors-{count}.safetensors"

    def measure_selection(count: int) -> Measurements:
        output_flags = "--out", get_anchors_path(count), "--overwrite"
        return measure_command("anchors", data, "--count", count, *output_flags)

    def measure_training(count: int) -> Measurements:
        flags = "--anchors", get_anchors_path(count), "--out", get_policy_directory(count)
        return measure_command("train", data, *flags, *SHORT_TRAINING_FLAGS)

    def measure_trained_graph(count: int) -> Measurements:
        return measure_graph(get_policy_directory(count))

    jobs = {"anchors": measure_selection, "train": measure_training, "graph": measure_trained_graph}
    return [
        compare_growth(f"{name}, 1,024 to 4,096 anchors", measure, sizes=(1024, 4096), size_ratio=4)
        for name, measure in jobs.items()
    ]


def measure_resolution_growth() -> list[SpeedComparison]:
    """Measure the live graph with 640x480 and with 1920x1080 frames."""
    measure = partial(measure_graph, get_shipped_policy_path("lift", "base"), SLOTS)
    frame_sizes = (640, 480), (1920, 1080)
    return [compare_growth("graph, 640x480 to 1080p", measure, sizes=frame_sizes, size_ratio=6.75)]
