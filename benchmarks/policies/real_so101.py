"""Offline action error on a real SO-101's 71 episodes: baselines, a cracked lens, and recovery.

PES_SO101_DATA names a checkout of github.com/wangpengyu-123/so101-round4-dataset at 8130d5d.
Each stage can be resumed. Name stages as arguments to run only those.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.commands import run_pes
from benchmarks.result_files import load_results, save_results, select_stages
from pes_ros.core.array_types import Array
from pes_ros.data.episodes.discovery import find_dataset_episodes
from pes_ros.evaluation.offline import (
    EpisodePrediction,
    OfflineEvaluator,
    find_unseen_episodes,
    predict_dataset,
    summarize_errors,
)
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints, get_checkpoint_path
from pes_ros.vision.camera_overrides import override_cameras

RESULTS_NAME = "real_so101"
RUN_DIRECTORY = Path("runs") / RESULTS_NAME
SLOT_GROUPS = {"global": ("global",), "wrist": ("wrist",), "both": ("global", "wrist")}
SHORT_HORIZON_STEPS = 3
_TEST_INTERVAL = 5
_BOOTSTRAP_SAMPLES = 10_000


@dataclass(frozen=True)
class OfflineCondition:
    policy: str
    slots: tuple[str, ...] = ()
    change: str = ""
    """For `slots`: cracked, blind, or the directory of the encoders that replace theirs."""


def prepare_splits() -> None:
    """Assign every fifth episode to the test split, and the others alternately to two halves."""
    if not (RUN_DIRECTORY / "all").exists():
        run_pes(f"import {os.environ['PES_SO101_DATA']} --out {RUN_DIRECTORY}/all")
    episodes = find_dataset_episodes(RUN_DIRECTORY / "all")
    test = episodes[_TEST_INTERVAL - 1 :: _TEST_INTERVAL]
    training = [episode for episode in episodes if episode not in test]
    splits = {"test": test, "training": training, "half_a": training[::2], "half_b": training[1::2]}
    for name, members in splits.items():
        directory = RUN_DIRECTORY / f"{name}_data"
        directory.mkdir(exist_ok=True)
        for episode in members:
            if not (directory / episode.name).exists():
                (directory / episode.name).symlink_to(episode.resolve())


def train_baselines() -> None:
    run_pes(f"train {RUN_DIRECTORY}/training_data --out {RUN_DIRECTORY}/default")
    run_pes(f"train {RUN_DIRECTORY}/training_data --out {RUN_DIRECTORY}/no_cameras --blind")


def train_recovery_models() -> None:
    """Train a base, a donor and adapted encoders. Two episodes per half are for development."""
    run_pes(f"train {RUN_DIRECTORY}/half_a_data --out {RUN_DIRECTORY}/base --held-out 2")
    run_pes(
        f"train {RUN_DIRECTORY}/half_b_data --out {RUN_DIRECTORY}/stitched --held-out 2 --seed 1 "
        "--lens wrist=broken --lens global=broken "
        f"--anchors {RUN_DIRECTORY}/half_a_data/anchors.safetensors"
    )
    for slot in SLOT_GROUPS["both"]:
        output_path = get_checkpoint_path(RUN_DIRECTORY / "adapted", slot)
        if not output_path.exists():
            options = (
                f"--policy {RUN_DIRECTORY}/base --slot {slot} --lens broken --out {output_path}"
            )
            run_pes(f"adapt {RUN_DIRECTORY}/half_a_data {options}")


def evaluate_conditions() -> None:
    conditions = {name: OfflineCondition(name) for name in ("default", "no_cameras", "base")}
    for group, slots in SLOT_GROUPS.items():
        for change in ("cracked", "stitched", "adapted", "blind"):
            conditions[f"{group}/{change}"] = OfflineCondition("base", slots, change)
    rows = load_results(RESULTS_NAME).get("conditions", {})
    for name, condition in conditions.items():
        if name not in rows:
            predictions = predict_condition(condition, RUN_DIRECTORY / "test_data")
            rows[name] = _summarize_predictions(predictions, repeat_state=False)
            rows["repeat_state"] = _summarize_predictions(predictions, repeat_state=True)
            save_results(RESULTS_NAME, {"conditions": rows})
            print(name, {key: rows[name][key] for key in ("short", "one_second")}, flush=True)
    comparisons = _compare_conditions(rows)
    save_results(RESULTS_NAME, {**comparisons, "conditions": rows})
    print(comparisons)


def predict_condition(condition: OfflineCondition, dataset: Path) -> list[EpisodePrediction]:
    directory = RUN_DIRECTORY.absolute()
    encoders = {}
    if condition.change in ("stitched", "adapted"):
        encoder_directory = directory / condition.change
        encoders = {slot: get_checkpoint_path(encoder_directory, slot) for slot in condition.slots}
    policy = PolicyCheckpoints.from_directory(directory / condition.policy, encoders)
    policy.require_compatible_encoders()
    cameras = {slot: encoder.info.camera for slot, encoder in policy.encoders.items()}
    if condition.change == "cracked":
        cameras = override_cameras(cameras, lens=dict.fromkeys(condition.slots, "broken"))
    blind_slots = condition.slots if condition.change == "blind" else ()
    evaluator = OfflineEvaluator(policy.files, cameras, blind_slots=blind_slots)
    return predict_dataset(evaluator, find_unseen_episodes(dataset, policy))


def _summarize_predictions(
    predictions: list[EpisodePrediction], repeat_state: bool
) -> dict[str, Any]:
    """Return the errors at each horizon, and each episode's sum of them for paired resampling."""
    sums: dict[str, list[float]] = {"short": [], "one_second": []}
    errors_with_pauses = []
    for prediction in predictions:
        episode = prediction.episode
        predicted = prediction.predicted_actions
        chunks = episode.states[:, None] if repeat_state else predicted
        compute_distance = episode.action_space.compute_distance
        errors = compute_distance(chunks[prediction.scored_rows], prediction.demonstrated_actions)
        sums["short"].append(round(float(errors[:, :SHORT_HORIZON_STEPS].mean(1).sum()), 2))
        sums["one_second"].append(round(float(errors.mean(1).sum()), 2))
        errors_with_pauses.append(
            compute_distance(chunks, episode.compute_action_chunks(predicted.shape[1]))
        )
    summary = summarize_errors(predictions)
    return {
        "episodes": summary["episodes"],
        "frames": summary["frames"],
        "alarm_episodes": None if repeat_state else summary["alarm_episodes"],
        **{horizon: round(sum(sums[horizon]) / summary["frames"], 3) for horizon in sums},
        "one_second_with_pauses": round(float(np.concatenate(errors_with_pauses).mean()), 3),
        "episode_sums": sums,
    }


def _compare_conditions(rows: dict[str, Any]) -> dict[str, Any]:
    """Return error reductions, each with a 95% bootstrap interval over the test episodes."""
    episode_count = rows["default"]["episodes"]
    samples = np.random.default_rng(0).integers(
        episode_count, size=(_BOOTSTRAP_SAMPLES, episode_count)
    )

    def estimate_ratio(numerators: Array, denominators: Array) -> dict[str, Any]:
        ratios = numerators[samples].sum(1) / denominators[samples].sum(1)
        return {
            "value": round(float(numerators.sum() / denominators.sum()), 3),
            "ci95": np.percentile(ratios, [2.5, 97.5]).round(3).tolist(),
            "episodes_improved": int((numerators > 0).sum()),
        }

    reductions = {}
    recoveries = {}
    for horizon in ("short", "one_second"):
        sums = {name: np.array(row["episode_sums"][horizon]) for name, row in rows.items()}
        for baseline in ("no_cameras", "repeat_state"):
            gain = sums[baseline] - sums["default"]
            reductions[f"{baseline}/{horizon}"] = estimate_ratio(gain, sums[baseline])
        for group in SLOT_GROUPS:
            cracked = sums[f"{group}/cracked"]
            for method in ("stitched", "adapted", "blind"):
                gain = cracked - sums[f"{group}/{method}"]
                recoveries[f"{group}/{method}/{horizon}"] = estimate_ratio(
                    gain, cracked - sums["base"]
                )
    return {"default_error_reduction": reductions, "added_error_removed": recoveries}


if __name__ == "__main__":
    for stage in select_stages(
        prepare_splits, train_baselines, train_recovery_models, evaluate_conditions
    ):
        stage()
