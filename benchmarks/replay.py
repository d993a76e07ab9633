"""Stitched success with a moved camera on Stack, by the number of replayed episodes.

`pes replay` runs the real graph, with a placement error of 1 cm and 10 degrees for each object. The
shipped `moved` networks are then relinked to the replayed anchors only, and the `base` networks to
the whole set. This needs the dataset that `benchmarks.policies.training` collects. Both stages
resume; name one to run only that stage.
"""

import math
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from benchmarks.commands import run_pes
from benchmarks.result_files import load_results, save_results, select_stages
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.data.anchors.anchor_set import ANCHORS_FILE_NAME, AnchorSet
from pes_ros.data.anchors.replay_plan import add_replayed_images
from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.data.episodes.episode import read_episode
from pes_ros.learn.checkpoints.relink import relink_policy
from pes_ros.learn.checkpoints.restore import read_training_config
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.runtime.signatures import find_incompatibility
from pes_ros.sim.scene_cache import render_snapshot
from pes_ros.system.paths import get_share_directory, get_shipped_policy_path

DATASET_DIRECTORY = Path("runs/data/stack-base")
WORK_DIRECTORY = Path("runs/replay").absolute()
REPLAYS_DIRECTORY = WORK_DIRECTORY / "replays"
BASE_POLICY = get_shipped_policy_path("stack", "base")
MOVED_POLICY = get_shipped_policy_path("stack", "moved")
RELINKED_BASE_POLICY = WORK_DIRECTORY / "base"
ANCHORS_PATH = WORK_DIRECTORY / ANCHORS_FILE_NAME
"""A new anchor set. The shipped set's episodes are reproducible only with its MuJoCo version."""
EVALUATION_COUNT_BY_REPLAY_COUNT = {39: 100, 20: 50, 10: 50, 5: 50}
"""The number of evaluation episodes for each number of replays. The dataset has 397 successes."""


def relink_to_anchors(
    policy: PolicyCheckpoints, anchors: AnchorSet, output_directory: Path
) -> None:
    """Export the networks of `policy` for `anchors`, with its own training settings."""
    config = read_training_config(policy.decoder.info.provenance)
    relink_policy(policy, anchors, config, render_snapshot, output_directory)


def record_replays() -> None:
    """Replay episodes in the simulator, with the `moved` policy's cameras."""
    WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    if not ANCHORS_PATH.exists():
        run_pes("anchors", DATASET_DIRECTORY, f"--out={ANCHORS_PATH}")
    rig = YAML().load(get_share_directory() / "config/sim.yaml")
    rig["sim"].update(placement_error_m=0.01, placement_error_rad=math.radians(10))
    for slot, encoder in PolicyCheckpoints.from_directory(MOVED_POLICY).encoders.items():
        rig["cameras"][slot]["view"] = encoder.info.camera.view
    rig_path = WORK_DIRECTORY / "rig.yaml"
    YAML().dump(rig, rig_path)
    result = run_pes(
        f"replay --unattended --episodes {max(EVALUATION_COUNT_BY_REPLAY_COUNT)}",
        DATASET_DIRECTORY,
        f"--out={REPLAYS_DIRECTORY}",
        f"--anchors={ANCHORS_PATH}",
        f"--config={rig_path}",
    )
    print(result)


def evaluate_replays() -> None:
    """Evaluate each slot's moved encoder in the base policy, for each number of replays."""
    anchors = AnchorSet.load(ANCHORS_PATH)
    relink_to_anchors(PolicyCheckpoints.from_directory(BASE_POLICY), anchors, RELINKED_BASE_POLICY)
    slot_specs = PolicyCheckpoints.from_directory(RELINKED_BASE_POLICY).decoder.slot_specs
    moved_policy = PolicyCheckpoints.from_directory(MOVED_POLICY)
    cameras = {slot: encoder.info.camera for slot, encoder in moved_policy.encoders.items()}
    replays = map(read_episode, list_episode_directories(REPLAYS_DIRECTORY))
    episode_pairs = [
        (read_episode(DATASET_DIRECTORY / str(replay.info.replay_of)), replay) for replay in replays
    ]
    rows: list[dict[str, Any]] = load_results("replay").get("cells", [])
    for replay_count, evaluation_count in EVALUATION_COUNT_BY_REPLAY_COUNT.items():
        replayed = add_replayed_images(anchors, episode_pairs[:replay_count], cameras)
        donor_directory = WORK_DIRECTORY / str(replay_count)
        relink_to_anchors(moved_policy, replayed.anchors, donor_directory)
        for slot, encoder in PolicyCheckpoints.from_directory(donor_directory).encoders.items():
            if any(row["encoder"] == encoder.label for row in rows):
                continue
            result = run_pes(
                f"eval --task stack --seed {FIRST_TEST_SEED} --monitor off --allow-misfit",
                f"--episodes={evaluation_count}",
                f"--policy={RELINKED_BASE_POLICY}",
                f"--encoder={slot}={encoder.path}",
            )
            new_row = {
                "replayed": replay_count,
                "slot": slot,
                "encoder": encoder.label,
                **replayed.counts,
                "refused": find_incompatibility(encoder.signature, slot_specs[slot]),
                **{key: result[key] for key in ("episodes", "successes", "ci95")},
            }
            print(new_row, flush=True)
            rows = [row for row in rows if (row["replayed"], row["slot"]) != (replay_count, slot)]
            rows.append(new_row)
            save_results("replay", {"first_seed": FIRST_TEST_SEED, "cells": rows})


if __name__ == "__main__":
    for stage in select_stages(record_replays, evaluate_replays):
        stage()
