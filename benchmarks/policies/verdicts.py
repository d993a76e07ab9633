"""How well `pes check` predicts the success rate after a swap, on Stack and on Square.

It covers the swaps that the shipped, replay, adaptation and moved_camera benchmarks measured. It
adds degraded encoders: shipped networks that are relinked with few anchors or with mismatched
anchor images, and encoders whose adaptation is cut short. Saved success counts are reused, so
delete the results file after the shipped models change.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import replay
from benchmarks.policies import moved_camera
from benchmarks.policies.adaptation import ENCODER_DIRECTORY, MOVED_VIEWS, AdaptationCell
from benchmarks.policies.shipped import ShippedCell, create_evaluation_arguments
from benchmarks.result_files import load_results, save_results
from pes_ros import adapt_encoder
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.config.monitor import MONITOR_OFF
from pes_ros.data.anchors.anchor_set import ANCHORS_FILE_NAME, AnchorSet, get_view_key
from pes_ros.evaluation.compatibility_check import check_compatibility
from pes_ros.evaluation.pipeline import evaluate_policy
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints, get_checkpoint_path
from pes_ros.sim.scene_cache import render_snapshot
from pes_ros.system.paths import get_shipped_policy_path

EVALUATION_EPISODE_COUNT = 50
MIN_RATE_BY_BAND = {"keeps 90%": 0.9, "between": 0.5, "keeps under half": 0.0}
"""By the fraction of the unchanged policy's successes that a swap retains."""
SHORT_STEP_COUNTS = 3, 30, 100


class AnchorDegradation(NamedTuple):
    donor: str
    anchor_count: int
    """The number of anchors that the donor's cameras have images of."""
    shuffled_fraction: float = 0
    """The fraction of the images that show another timestep."""


DEGRADATIONS = [
    AnchorDegradation("broken", 100),
    AnchorDegradation("broken", 30),
    AnchorDegradation("broken", 6),
    AnchorDegradation("moved", 3),
    AnchorDegradation("broken", 1024, 0.5),
    AnchorDegradation("moved", 1024, 0.9),
    AnchorDegradation("moved", 30, 0.5),
    # The following were chosen and measured after the verdicts' thresholds were set.
    AnchorDegradation("moved", 200),
    AnchorDegradation("moved", 20),
    AnchorDegradation("fisheye", 10),
    AnchorDegradation("mask", 50),
    AnchorDegradation("broken", 12),
    AnchorDegradation("mask", 1024, 0.2),
    AnchorDegradation("broken", 200, 1.0),
]


def load_cells(benchmark: str) -> list[dict[str, Any]]:
    return list(load_results(benchmark).get("cells", []))


def create_row(
    kind: str,
    name: str,
    encoders: Mapping[str, Path],
    success_count: int,
    episode_count: int,
    policy: Path = replay.BASE_POLICY,
    clean_success_count: int | None = None,
) -> dict[str, Any]:
    """Return a measured swap, with its verdict and the largest probe error of its slots.

    By default, the unchanged policy is taken to succeed always, as Stack's does.
    """
    result = check_compatibility(policy, encoder=encoders)
    errors = [slot.probe_error for slot in result.slots.values() if slot.probe_error is not None]
    return {
        "kind": kind,
        "name": name,
        "verdict": result.verdict,
        "probe_error": round(max(errors), 3) if len(errors) == len(result.slots) else None,
        "successes": success_count,
        "starts": episode_count,
        "clean": clean_success_count or episode_count,
    }


def check_measured_swaps() -> Iterator[dict[str, Any]]:
    """Yield a row for each swap that another benchmark has evaluated."""
    for cell in load_cells("shipped"):
        if (cell["task"], cell["condition"]) == ("stack", "stitched"):
            shipped_cell = ShippedCell("stack", cell["change"], cell["slot"], "stitched")
            encoders = create_evaluation_arguments(shipped_cell)["encoder"]
            name = f"{cell['change']}/{cell['slot']}"
            yield create_row("stitch", name, encoders, cell["successes"], cell["episodes"])
    for cell in load_cells("replay"):
        slot = cell["slot"]
        encoders = {slot: get_checkpoint_path(replay.WORK_DIRECTORY / str(cell["replayed"]), slot)}
        name = f"{cell['replayed']} replays/{slot}"
        yield create_row(
            "stitch",
            name,
            encoders,
            cell["successes"],
            cell["episodes"],
            replay.RELINKED_BASE_POLICY,
        )
    for cell in load_cells("adaptation"):
        adapted = AdaptationCell(cell["slot"], cell["change"], cell["source"], cell["episodes"])
        encoders = {adapted.slot: adapted.encoder_path}
        yield create_row("adapted", adapted.name, encoders, cell["successes"], cell["starts"])
    results = load_results(moved_camera.RESULTS_NAME)
    for change in moved_camera.CHANGES:
        if "successes" in (cell := results.get("cells", {}).get(change.name, {})):
            yield create_row(
                "adapted",
                f"square/{change.name}",
                {change.slot: change.encoder_path},
                cell["successes"],
                results["starts"],
                moved_camera.get_policy_directory(),
                results["clean"],
            )


def export_degraded_policy(degradation: AnchorDegradation) -> Path:
    """Relink a shipped donor with degraded anchor images, and return its directory."""
    donor, anchor_count, shuffled_fraction = degradation
    policy = PolicyCheckpoints.from_directory(get_shipped_policy_path("stack", donor))
    anchors = AnchorSet.load(replay.BASE_POLICY.parent / ANCHORS_FILE_NAME)
    rng = np.random.default_rng(0)
    indices = np.arange(len(anchors.stamps_ns))
    # The probes, which follow the anchors, all stay valid.
    is_valid = (indices < anchor_count) | (indices >= anchors.info.count)
    is_shuffled = rng.random(len(indices)) < shuffled_fraction
    image_indices = np.where(is_shuffled, rng.permutation(indices), indices)
    for encoder in policy.encoders.values():
        anchors = anchors.add_rendered_images(encoder.info.camera, render_snapshot)
        key = get_view_key(encoder.info.camera)
        anchors = replace(
            anchors,
            view_images=anchors.view_images | {key: anchors.view_images[key][image_indices]},
            valid_masks=anchors.valid_masks | {key: is_valid},
        )
    suffix = f"-{shuffled_fraction}" if shuffled_fraction else ""
    output_directory = Path(f"runs/thinned/{donor}-{anchor_count}{suffix}")
    replay.relink_to_anchors(policy, anchors, output_directory)
    return output_directory


def measure_swap(kind: str, name: str, encoders: Mapping[str, Path]) -> dict[str, Any]:
    """Return the row of a swap on Stack. A saved success count is reused."""
    success_counts = {cell["name"]: cell["successes"] for cell in load_cells("verdicts")}
    if name not in success_counts:
        success_counts[name] = evaluate_policy(
            replay.BASE_POLICY,
            task="stack",
            encoder=encoders,
            allow_misfit=True,
            monitor=MONITOR_OFF,
            episodes=EVALUATION_EPISODE_COUNT,
            seed=FIRST_TEST_SEED,
        ).successes
    return create_row(kind, name, encoders, success_counts[name], EVALUATION_EPISODE_COUNT)


def measure_degraded_swaps() -> Iterator[dict[str, Any]]:
    """Yield a row for each of `DEGRADATIONS`, in one slot or both."""
    for degradation in DEGRADATIONS:
        directory = export_degraded_policy(degradation)
        # The policy often succeeds without the scene camera, so that slot alone seldom fails.
        second_group = ["wrist", "scene"] if degradation.shuffled_fraction else ["scene"]
        for slots in (["wrist"], second_group):
            encoders = {slot: get_checkpoint_path(directory, slot) for slot in slots}
            yield measure_swap("stitch", f"{directory.name} anchors/{'+'.join(slots)}", encoders)


def measure_short_adaptations() -> Iterator[dict[str, Any]]:
    """Yield a row for each moved camera's encoder after each of `SHORT_STEP_COUNTS`."""
    for (slot, view), step_count in product(MOVED_VIEWS.items(), SHORT_STEP_COUNTS):
        name = f"{slot}-moved-{step_count}-steps"
        path = get_checkpoint_path(ENCODER_DIRECTORY, name)
        if not path.exists():
            adapt_encoder(
                replay.DATASET_DIRECTORY,
                replay.BASE_POLICY,
                slot,
                path,
                view=view,
                episodes=5,
                steps=step_count,
            )
        yield measure_swap("adapted", name, {slot: path})


def count_verdicts(rows: list[dict[str, Any]]) -> dict[str, Counter[str]]:
    """Return the number of each verdict in each band of success rates."""
    counts = {band: Counter[str]() for band in MIN_RATE_BY_BAND}
    for row in rows:
        rate = row["successes"] / row["clean"]
        band = next(band for band, min_rate in MIN_RATE_BY_BAND.items() if rate >= min_rate)
        counts[band][row["verdict"]] += 1
    return counts


def main() -> None:
    rows = [*measure_degraded_swaps(), *measure_short_adaptations(), *check_measured_swaps()]
    counts = {
        kind: count_verdicts([row for row in rows if row["kind"] == kind])
        for kind in ("stitch", "adapted")
    }
    save_results("verdicts", {**counts, "cells": rows})
    print(counts)


if __name__ == "__main__":
    main()
