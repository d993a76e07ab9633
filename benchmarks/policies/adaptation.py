"""`pes adapt` on Stack's base policy: recovery, duration, and success by operator minutes.

It needs the base policy's dataset and the replays of `benchmarks.replay`, and collects the rest.
Finished cells are reused. Name stages as arguments to run only those.
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, astuple, dataclass
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Any

from joblib import Parallel, delayed
from matplotlib.figure import Figure
from ruamel.yaml import YAML

from benchmarks.commands import run_pes
from benchmarks.replay import BASE_POLICY, DATASET_DIRECTORY, REPLAYS_DIRECTORY
from benchmarks.result_files import load_results, save_results, select_stages
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.config.monitor import MONITOR_OFF
from pes_ros.errors import PesError
from pes_ros.evaluation.compatibility_check import check_compatibility
from pes_ros.evaluation.pipeline import evaluate_policy
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import get_checkpoint_path
from pes_ros.system.paths import get_share_directory

ENCODER_DIRECTORY = Path("runs/adapted")
PAIRED_DATASET = Path("runs/data/stack-together")
MOVED_VIEWS = {"wrist": "wrist_moved", "scene": "sideview"}
LENSES = "broken", "zoom", "fisheye", "mask", "blur", "noise", "fisheye:3"
"""Only `broken` was used in development."""
SOURCE_LABELS = {
    "pairs": "recorded simultaneously",
    "replay": "replayed, 1 cm and 10° placement error",
    "fresh": "new demonstrations",
}
"""The sources of a moved camera's training frames, with their labels in the plot."""
EVALUATION_EPISODE_COUNT = 50
RESET_MINUTES = 0.25
"""An estimate, not a measurement."""


@dataclass(frozen=True)
class AdaptationCell:
    slot: str
    change: str
    source: str = "pairs"
    episodes: int = 0
    """The number of episodes that supply the new camera's frames. 0 means no limit."""

    @property
    def name(self) -> str:
        return "-".join(map(str, astuple(self))).replace(":", "_")

    @property
    def encoder_path(self) -> Path:
        return get_checkpoint_path(ENCODER_DIRECTORY, self.name)

    def create_arguments(self) -> list[object]:
        """Return the arguments of `pes adapt` that describe the data and the camera change."""
        if self.change == "rgbd":
            return [PAIRED_DATASET, "--depth"]
        if self.change != "moved":
            occlusion = ["--occlusion", PAIRED_DATASET] if self.source == "occlusion" else []
            return [DATASET_DIRECTORY, "--lens", self.change, *occlusion]
        data_arguments: dict[str, list[object]] = {
            "pairs": [PAIRED_DATASET],
            "replay": [DATASET_DIRECTORY, "--replays", REPLAYS_DIRECTORY],
            "fresh": [DATASET_DIRECTORY, "--fresh", PAIRED_DATASET],
        }
        limit = ["--episodes", self.episodes] if self.episodes else []
        return [*data_arguments[self.source], "--view", MOVED_VIEWS[self.slot], *limit]


def generate_cells() -> Iterator[AdaptationCell]:
    for change, slot in product(("moved", "rgbd", *LENSES), MOVED_VIEWS):
        yield AdaptationCell(slot, change)
    # The policy depends most on the wrist camera.
    for episode_count, source in product((2, 5, 20), SOURCE_LABELS):
        yield AdaptationCell("wrist", "moved", source, episode_count)
    yield AdaptationCell("wrist", "broken", "occlusion")


def collect_paired_dataset() -> None:
    """Record the original cameras with depth, and the moved cameras at the same time."""
    rig = YAML().load(get_share_directory() / "config/sim.yaml")
    for slot, view in MOVED_VIEWS.items():
        rig["cameras"][slot]["depth"] = True
        rig["cameras"][f"{slot}_spare"] = {"view": view}
    ENCODER_DIRECTORY.mkdir(parents=True, exist_ok=True)
    rig_path = ENCODER_DIRECTORY / "together.yaml"
    YAML().dump(rig, rig_path)
    run_pes(
        f"collect --task stack --episodes 140 --seed 70000 --out {PAIRED_DATASET} "
        f"--config {rig_path}"
    )


def run_adaptation(cell: AdaptationCell, output_path: Path) -> None:
    """The exit code is ignored: an encoder with a bad verdict is written, and is measured too."""
    options = [*cell.create_arguments(), "--policy", BASE_POLICY, "--slot", cell.slot]
    output_path.unlink(missing_ok=True)
    subprocess.run(
        [sys.executable, "-m", "pes_ros.cli", "adapt", *map(str, options), "--out", output_path],
        stdout=subprocess.DEVNULL,
    )
    if not output_path.exists():
        raise PesError(f"pes adapt wrote no encoder for {cell.name}.")


def measure_cell(cell: AdaptationCell) -> dict[str, Any]:
    if not cell.encoder_path.exists():
        run_adaptation(cell, cell.encoder_path)
    encoders = {cell.slot: cell.encoder_path}
    provenance = Encoder(cell.encoder_path).info.provenance
    compatibility = check_compatibility(BASE_POLICY, encoder=encoders).slots[cell.slot]
    assert compatibility.probe_error is not None
    assert compatibility.action_error_ratio is not None
    return {
        **asdict(cell),
        "adapted_on": provenance["episodes"],
        "minutes": provenance["minutes"],
        "probe_error": round(compatibility.probe_error, 3),
        "action_error_ratio": round(compatibility.action_error_ratio, 3),
        "verdict": compatibility.verdict,
        "starts": EVALUATION_EPISODE_COUNT,
        "successes": _count_successes(encoder=encoders, allow_misfit=True),
        "no_swap": _count_no_swap_successes(cell),
    }


def _count_successes(**arguments: Any) -> int:
    result = evaluate_policy(
        BASE_POLICY,
        task="stack",
        episodes=EVALUATION_EPISODE_COUNT,
        seed=FIRST_TEST_SEED,
        workers=1,
        monitor=MONITOR_OFF,
        **arguments,
    )
    return int(result.successes)


def _count_no_swap_successes(cell: AdaptationCell) -> int | None:
    """Reuse the shipped benchmark's cell if there is one. Depth does not affect the old encoder."""
    expected = {
        "task": "stack",
        "change": cell.change,
        "slot": cell.slot,
        "episodes": EVALUATION_EPISODE_COUNT,
        "condition": "no-swap",
    }
    for row in load_results("shipped")["cells"]:
        if expected.items() <= row.items():
            return int(row["successes"])
    if cell.change == "rgbd":
        return None
    return _count_successes(lens={cell.slot: cell.change})


def measure_success(results: dict[str, Any]) -> None:
    """Evaluate the missing cells, and compute the recovery where a change halves success."""
    rows = results.setdefault("cells", [])
    pending_cells = [
        cell
        for cell in generate_cells()
        if not any(asdict(cell).items() <= row.items() for row in rows)
    ]
    parallel = Parallel(-1, return_as="generator_unordered")
    for row in parallel(map(delayed(measure_cell), pending_cells)):
        rows.append(row)
        print(row, flush=True)
        save_results("adaptation", results)
    recoveries = {}
    for row in rows:
        no_swap = row["no_swap"]
        is_default_source = (row["source"], row["episodes"]) == ("pairs", 0)
        if is_default_source and no_swap is not None and no_swap <= EVALUATION_EPISODE_COUNT / 2:
            recovery = (row["successes"] - no_swap) / (EVALUATION_EPISODE_COUNT - no_swap)
            recoveries[f"{row['change']}/{row['slot']}"] = recovery
    results["recovery"] = {"cells": recoveries, "mean": round(mean(recoveries.values()), 4)}


def measure_duration(results: dict[str, Any]) -> None:
    """Time the whole command. The machine must be otherwise idle."""
    results["seconds"] = {}
    for slot, change in (("wrist", "broken"), ("scene", "moved"), ("wrist", "rgbd")):
        cell = AdaptationCell(slot, change)
        start_s = time.perf_counter()
        run_adaptation(cell, ENCODER_DIRECTORY / "timed.safetensors")
        results["seconds"][cell.name] = round(time.perf_counter() - start_s, 1)


def plot_success(results: dict[str, Any]) -> None:
    """Plot the success rate with a moved wrist camera against the operator's time."""
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    for (source, label), marker in zip(SOURCE_LABELS.items(), "osD", strict=True):
        points = sorted(
            (
                row["minutes"] + row["adapted_on"] * RESET_MINUTES,
                100 * row["successes"] / EVALUATION_EPISODE_COUNT,
            )
            for row in results["cells"]
            if (row["change"], row["slot"], row["source"]) == ("moved", "wrist", source)
        )
        axes.plot(*zip(*points, strict=True), marker=marker, label=label)
    axes.set(
        xscale="log", ylim=(0, 103), ylabel="Success on Stack (%)", title="A moved wrist camera"
    )
    axes.set_xlabel("Operator minutes: the arm's motion, and 15 s for each reset")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(loc="lower right")
    figure.savefig(get_share_directory() / "docs/media/adaptation.png", dpi=110)


def main() -> None:
    stages = select_stages(measure_success, measure_duration, plot_success)
    collect_paired_dataset()
    for stage in stages:
        results = load_results("adaptation")
        stage(results)
        save_results("adaptation", results)


if __name__ == "__main__":
    main()
