"""`pes adapt --fresh` on Square: a moved or replaced camera, from five demonstrations.

The demonstrations are the episodes that the policy held out, imported with only the new view in
the changed slot. PES_SQUARE_POLICY names a policy from the default `pes train`, and PES_TEST_DATA
the directory with robomimic_ph/square.hdf5. Finished cells are reused. Durations are valid only on
an idle machine. Name stages as arguments to run only those.
"""

import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py

from benchmarks.commands import run_pes
from benchmarks.result_files import load_results, save_results, select_stages
from pes_ros import check_compatibility, evaluate_policy
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.config.monitor import MONITOR_OFF
from pes_ros.data.splits import HELD_OUT_EPISODES
from pes_ros.errors import PesError
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints, get_checkpoint_path

RESULTS_NAME = "moved_camera"
RUN_DIRECTORY = Path("runs/moved_camera")
DEMONSTRATION_COUNT = 5
EVALUATION_EPISODE_COUNT = 50


@dataclass(frozen=True)
class CameraChange:
    name: str
    slot: str
    view: str

    @property
    def encoder_path(self) -> Path:
        return get_checkpoint_path(RUN_DIRECTORY, self.name)


# The scene camera orbits the table's center, and the wrist camera the gripper's axis.
CHANGES = (
    CameraChange("scene-orbit-45", "scene", "agentview:0.354,-0.103,0.104,0,-31.9,-31.8"),
    CameraChange("scene-orbit-90", "scene", "agentview:0.5,-0.353,0.354,0,-63.7,-63.6"),
    CameraChange("scene-orbit-120", "scene", "agentview:0.433,-0.53,0.531,0,-85,-84.7"),
    CameraChange("scene-orbit-minus-60", "scene", "agentview:-0.433,-0.177,0.177,0,42.5,42.4"),
    CameraChange("scene-fov-70", "scene", "agentview:fov70"),
    CameraChange("scene-fov-32", "scene", "agentview:fov32"),
    CameraChange("wrist-orbit-45", "wrist", "robot0_eye_in_hand:0.035,0.015,0,0,0,45"),
    CameraChange("wrist-roll-90", "wrist", "robot0_eye_in_hand:0,0,0,0,0,90"),
    CameraChange("wrist-fov-100", "wrist", "robot0_eye_in_hand:fov100"),
    CameraChange("wrist-fov-55", "wrist", "robot0_eye_in_hand:fov55"),
)


def get_policy_directory() -> Path:
    return Path(os.environ["PES_SQUARE_POLICY"])


def import_demonstrations(change: CameraChange) -> Path:
    """Import the policy's held-out episodes with the new view, and return their dataset."""
    decoder = PolicyCheckpoints.from_directory(get_policy_directory()).decoder
    episode_ids = decoder.info.provenance[HELD_OUT_EPISODES][:DEMONSTRATION_COUNT]
    source_path = Path(os.environ["PES_TEST_DATA"]) / "robomimic_ph/square.hdf5"
    subset_path = RUN_DIRECTORY / "demonstrations.hdf5"
    RUN_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with h5py.File(source_path) as source, h5py.File(subset_path, "w") as subset:
        group = subset.create_group("data")
        group.attrs.update(source["data"].attrs)
        for episode_id in episode_ids:
            source.copy(source["data"][episode_id.partition("-")[0]], group)
    dataset = RUN_DIRECTORY / change.name
    run_pes("import", subset_path, "--out", dataset, "--view", f"{change.slot}={change.view}")
    return dataset


def adapt_encoders(results: dict[str, Any]) -> None:
    """Time the whole command for each change. An encoder with a bad verdict is measured too."""
    rows = results.setdefault("cells", {})
    policy = get_policy_directory()
    for change in CHANGES:
        if change.name in rows and change.encoder_path.exists():
            continue
        dataset = import_demonstrations(change)
        change.encoder_path.unlink(missing_ok=True)
        # DATA is not read, because the policy has its training frames.
        command = [sys.executable, "-m", "pes_ros.cli", "adapt", str(dataset)]
        command += ["--fresh", str(dataset)]
        command += ["--policy", str(policy), "--slot", change.slot]
        start_cpu_s = _get_child_cpu_s()
        start_s = time.perf_counter()
        subprocess.run([*command, "--out", str(change.encoder_path)], stdout=subprocess.DEVNULL)
        durations = {
            "seconds": round(time.perf_counter() - start_s, 1),
            "cpu_seconds": round(_get_child_cpu_s() - start_cpu_s, 1),
        }
        if not change.encoder_path.exists():
            raise PesError(f"pes adapt wrote no encoder for {change.name}.")
        encoders = {change.slot: change.encoder_path}
        compatibility = check_compatibility(policy, encoder=encoders).slots[change.slot]
        rows[change.name] = {
            "slot": change.slot,
            "method": Encoder(change.encoder_path).info.provenance["method"],
            "verdict": compatibility.verdict,
            "reason": compatibility.reason,
            **durations,
        }
        save_results(RESULTS_NAME, results)


def measure_success(results: dict[str, Any]) -> None:
    """Evaluate each adapted encoder with its monitor, the clean policy, and each camera's loss."""
    results["starts"] = EVALUATION_EPISODE_COUNT
    _count_successes(results, results, "clean")
    for slot in dict.fromkeys(change.slot for change in CHANGES):
        row = results.setdefault("without_camera", {})
        _count_successes(results, row, slot, disconnect=[slot], recover=True)
    for change in CHANGES:
        row = results["cells"][change.name]
        encoders = {change.slot: change.encoder_path}
        _count_successes(results, row, "successes", encoder=encoders, allow_misfit=True)
        row["retention"] = round(row["successes"] / results["clean"], 3)


def measure_unadapted(results: dict[str, Any]) -> None:
    """Evaluate the policy's own encoder on each new view."""
    for change in CHANGES:
        row = results["cells"][change.name]
        views = {change.slot: change.view}
        _count_successes(results, row, "no_swap", view=views, monitor=MONITOR_OFF)


def _count_successes(
    results: dict[str, Any], row: dict[str, Any], key: str, **arguments: Any
) -> None:
    """Set `row[key]`, which is part of `results`, unless it is known."""
    if key not in row:
        row[key] = evaluate_policy(
            get_policy_directory(),
            task="square",
            episodes=EVALUATION_EPISODE_COUNT,
            seed=FIRST_TEST_SEED,
            **arguments,
        ).successes
        save_results(RESULTS_NAME, results)


def _get_child_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    for stage in select_stages(adapt_encoders, measure_success, measure_unadapted):
        results = load_results(RESULTS_NAME)
        stage(results)
        save_results(RESULTS_NAME, results)
    print(load_results(RESULTS_NAME))


if __name__ == "__main__":
    main()
