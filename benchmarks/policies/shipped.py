"""Success rates of the shipped models: unchanged, stitched zero-shot, and under the controls.

Each cell is one evaluation with the monitor off. A finished cell is reused while its checkpoints
are unchanged, so an interrupted run resumes. After a code change, delete results/shipped.json.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.result_files import load_results, save_results
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.config.monitor import MONITOR_OFF
from pes_ros.data.anchors.anchor_set import ANCHORS_FILE_NAME, AnchorSet
from pes_ros.evaluation.pipeline import evaluate_policy
from pes_ros.learn.checkpoints.relink import relink_policy
from pes_ros.learn.checkpoints.restore import read_training_config
from pes_ros.runtime.policy_checkpoints import DECODER, PolicyCheckpoints, get_checkpoint_path
from pes_ros.runtime.signatures import compute_probe_error
from pes_ros.sim.scene_cache import render_snapshot
from pes_ros.system.paths import get_shipped_policy_path

CHANGES_BY_TASK = {"stack": ["broken", "moved", "fisheye", "mask"], "lift": ["broken", "fisheye"]}
SLOT_GROUPS = {"wrist": ["wrist"], "scene": ["scene"], "both": ["wrist", "scene"]}
EPISODES_BY_CONDITION = {"own": 100, "stitched": 100, "devin": 30, "blind": 50, "no-swap": 50}


@dataclass(frozen=True)
class ShippedCell:
    task: str
    change: str
    """The name of the shipped policy that was trained with this camera change."""
    slot: str
    """A key of `SLOT_GROUPS`."""
    condition: str
    """A key of `EPISODES_BY_CONDITION`."""


def generate_cells() -> Iterator[ShippedCell]:
    for task, changes in CHANGES_BY_TASK.items():
        yield ShippedCell(task, "base", "both", "own")
        for condition, change, slot in product(("stitched", "no-swap"), changes, SLOT_GROUPS):
            yield ShippedCell(task, change, slot, condition)
        if task == "stack":
            yield from (ShippedCell(task, "base", slot, "blind") for slot in SLOT_GROUPS)
        yield from (ShippedCell(task, change, "both", "own") for change in changes)
    for change, slot in product(CHANGES_BY_TASK["stack"], SLOT_GROUPS):
        yield ShippedCell("stack", change, slot, "devin")
    yield from (ShippedCell("stack", "rgbd", slot, "stitched") for slot in SLOT_GROUPS)


def export_as_devin(task: str, name: str) -> Path:
    """Export a shipped policy with raw latents. `whitened` and `devin` have the same training."""
    shipped_directory = get_shipped_policy_path(task, name)
    output_directory = Path("runs/devin") / task / name
    policy = PolicyCheckpoints.from_directory(shipped_directory)
    provenance = policy.decoder.info.provenance
    if get_checkpoint_path(output_directory, DECODER).exists():
        exported = PolicyCheckpoints.from_directory(output_directory)
        if exported.decoder.info.provenance["run"] == provenance["run"]:
            return output_directory
    anchors = AnchorSet.load(shipped_directory.parent / ANCHORS_FILE_NAME)
    config = replace(read_training_config(provenance), method="devin")
    relink_policy(policy, anchors, config, render_snapshot, output_directory)
    return output_directory


def create_evaluation_arguments(cell: ShippedCell) -> dict[str, Any]:
    """Return the arguments of `evaluate_policy` that differ between cells."""
    get_directory = export_as_devin if cell.condition == "devin" else get_shipped_policy_path
    donor_directory = get_directory(cell.task, cell.change)
    slots = SLOT_GROUPS[cell.slot]
    arguments: dict[str, Any] = {"policy": get_directory(cell.task, "base")}
    if cell.condition == "own":
        arguments["policy"] = donor_directory
    elif cell.condition == "blind":
        arguments["blind"] = slots
    elif cell.condition == "no-swap":
        donor_encoders = PolicyCheckpoints.from_directory(donor_directory).encoders
        cameras = {slot: donor_encoders[slot].info.camera for slot in slots}
        arguments["view"] = {slot: camera.view for slot, camera in cameras.items()}
        arguments["lens"] = {slot: str(camera.get_lens()) for slot, camera in cameras.items()}
    else:
        arguments["encoder"] = {slot: get_checkpoint_path(donor_directory, slot) for slot in slots}
        arguments["allow_misfit"] = cell.condition == "devin"
    return arguments


def measure_cell(cell: ShippedCell, saved_rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the cell's saved row if it is for the same checkpoints, or else evaluate the cell."""
    arguments = create_evaluation_arguments(cell)
    policy = PolicyCheckpoints.from_directory(arguments["policy"], arguments.get("encoder"))
    probe_errors = [
        compute_probe_error(encoder.signature, policy.decoder.slot_specs[slot])
        for slot, encoder in policy.encoders.items()
    ]
    row: dict[str, Any] = {
        **asdict(cell),
        "episodes": EPISODES_BY_CONDITION[cell.condition],
        "checkpoints": [encoder.label[:16] for encoder in policy.encoders.values()],
        "probe_error": round(max(probe_errors), 3),
    }
    for saved_row in saved_rows:
        if row.items() <= saved_row.items():
            return saved_row
    result = evaluate_policy(
        task=cell.task,
        episodes=row["episodes"],
        seed=FIRST_TEST_SEED,
        monitor=MONITOR_OFF,
        **arguments,
    )
    return row | {"successes": result.successes, "ci95": result.ci95}


def compute_recovery(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the fraction of lost success that a swap restores on Stack.

    It covers the single-slot changes that at least halve the success rate.
    """
    rates = {
        (row["change"], row["slot"], row["condition"]): row["successes"] / row["episodes"]
        for row in rows
        if row["task"] == "stack"
    }
    base_rate = rates["base", "both", "own"]
    recoveries = {}
    for change, slot in product(CHANGES_BY_TASK["stack"], SLOT_GROUPS["both"]):
        no_swap_rate = rates[change, slot, "no-swap"]
        if no_swap_rate <= base_rate / 2:
            gain = rates[change, slot, "stitched"] - no_swap_rate
            recoveries[f"{change}/{slot}"] = round(gain / (base_rate - no_swap_rate), 4)
    return {"cells": recoveries, "mean": round(mean(recoveries.values()), 4)}


def main() -> None:
    saved_rows = load_results("shipped").get("cells", [])
    rows = []
    for cell in generate_cells():
        rows.append(measure_cell(cell, saved_rows))
        print(rows[-1], flush=True)
        all_rows = rows + saved_rows[len(rows) :]
        save_results("shipped", {"first_seed": FIRST_TEST_SEED, "cells": all_rows})
    recovery = compute_recovery(rows)
    save_results("shipped", {"first_seed": FIRST_TEST_SEED, "recovery": recovery, "cells": rows})
    print(recovery)


if __name__ == "__main__":
    main()
