"""The camera monitor and recovery on real recordings, offline and by cross-validation.

A fault is harmful if it raises the policy's action error on held-out episodes by at least 10%. On
the SO-101, that is about what the policy loses if it is trained without cameras. A harmful fault is
caught if its camera raises an alarm within 0.5 s. A false hold is any alarm in a clean episode.

PES_TEST_DATA and PES_SO101_DATA name the sources. Each stage can be resumed. Name stages as
arguments to run only those.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from benchmarks.commands import run_pes
from benchmarks.policies.real_faults import RealFault
from benchmarks.policies.real_folds import FOLDS, Fold, import_datasets
from benchmarks.policies.real_trials import FoldTrials
from benchmarks.result_files import load_results, save_results, select_stages
from pes_ros import adapt_encoder, evaluate_policy
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints, get_checkpoint_path

RESULTS_NAME = "monitor"
MIN_HARMFUL_INCREASE = 0.1
DETECTION_FAULT_COUNT = 3
RECOVERY_FAULT_COUNT = 2
"""Both counts are per family, slot and fold."""
_INCREASE_BINS = -np.inf, 0.02, 0.05, MIN_HARMFUL_INCREASE, 0.2, np.inf
_SEEDS_PER_FOLD = 100
_ERROR_KEYS = "clean", "no_recovery", "recovery", "without_camera", "no_cameras"


def train_policies() -> None:
    for fold in FOLDS:
        fold.link_episodes()
        command = f"train {fold.directory}/training_data {fold.training_options} --held-out 0"
        run_pes(f"{command} --out {fold.directory}/policy")
        run_pes(f"{command} --out {fold.directory}/no_cameras --blind")


def measure_monitors() -> None:
    _measure_folds("monitors", _measure_monitor, FOLDS)


def measure_adaptation() -> None:
    """Adapt to a crack from an episode's frames, in the first fold of each dataset."""
    first_folds = {fold.dataset: fold for fold in reversed(FOLDS)}
    _measure_folds("adaptation", _measure_crack_adaptation, list(first_folds.values()))


def measure_view_change() -> None:
    """Replace DROID's first exterior camera with its second."""
    folds = [fold for fold in FOLDS if fold.dataset == "droid"]
    _measure_folds("view_change", _measure_view_change, folds)


def _measure_folds(
    key: str, measure: Callable[[Fold, int], dict[str, Any]], folds: Sequence[Fold]
) -> None:
    results = {
        name: value
        for name, value in load_results(RESULTS_NAME).items()
        if name in ("summary", "monitors", "adaptation", "view_change")
    }
    rows = results.setdefault(key, {})
    for fold in folds:
        if fold.name not in rows:
            rows[fold.name] = measure(fold, FIRST_TEST_SEED + _SEEDS_PER_FOLD * FOLDS.index(fold))
            results["summary"] = summarize_datasets(results.get("monitors", {}))
            save_results(RESULTS_NAME, results)
    print(results["summary"] if key == "monitors" else rows, flush=True)


def _measure_monitor(fold: Fold, first_seed: int) -> dict[str, Any]:
    trials = FoldTrials(fold.directory / "policy", fold.directory / "test_data")
    blind_result = evaluate_policy(
        fold.directory / "no_cameras", dataset=fold.directory / "test_data"
    )
    blind_errors = {episode.id: episode.action_error for episode in blind_result.episode_results}
    return {
        "dataset": fold.dataset,
        "false_alarms": trials.find_false_alarms(),
        "faults": list(trials.measure_detection(first_seed, DETECTION_FAULT_COUNT)),
        "recoveries": [
            row | {"no_cameras": round(blind_errors[row["episode"]], 5)}
            for row in trials.measure_recovery(first_seed, RECOVERY_FAULT_COUNT)
        ],
    }


def _measure_crack_adaptation(fold: Fold, seed: int) -> dict[str, Any]:
    policy_directory = fold.directory / "policy"
    trials = FoldTrials(policy_directory, fold.directory / "test_data")
    original_policy = trials.policy
    rows = {}
    for slot, encoder in original_policy.encoders.items():
        fault = RealFault("crack", slot, seed)
        effect = fault.create_effect(*encoder.info.camera.shape[:2])
        live_episode, *scored_episodes = trials.episodes
        frame_count = round(10 * live_episode.episode.info.rate_hz)
        live_images = [effect(image) for image in live_episode.images[slot][:frame_count]]
        path = get_checkpoint_path(fold.directory / "adapted", slot)
        if not path.exists():
            adapt_encoder(
                fold.directory / "training_data",
                policy_directory,
                slot,
                path,
                occlusion=live_images.copy,
            )
        trials.policy = original_policy
        controls = [trials.measure_controls(episode, fault) for episode in scored_episodes]
        trials.policy = PolicyCheckpoints.from_directory(policy_directory, {slot: path})
        errors = [trials.compute_episode_error(episode, fault) for episode in scored_episodes]
        rows[slot] = {"adapted": round(float(np.mean(errors)), 5), **_average_errors(controls)}
    return rows


def _measure_view_change(fold: Fold, seed: int) -> dict[str, Any]:
    slot, view = "exterior_1", "exterior_2"
    policy_directory = fold.directory / "policy"
    path = get_checkpoint_path(fold.directory / "adapted", view)
    if not path.exists():
        adapt_encoder(fold.directory / "training_data", policy_directory, slot, path, view=view)
    fresh_path = get_checkpoint_path(fold.directory / "adapted", f"{view}_fresh")
    if not fresh_path.exists():
        # The rig has too few episodes to spare, so the policy was trained on these five.
        data = fold.directory / "training_data"
        adapt_encoder(data, policy_directory, slot, fresh_path, fresh=data, view=view, episodes=5)
    evaluate = partial(evaluate_policy, dataset=fold.directory / "test_data")
    results: dict[str, Any] = {
        "clean": evaluate(policy_directory),
        "no_recovery": evaluate(policy_directory, view={slot: view}),
        "adapted": evaluate(policy_directory, encoder={slot: path}, allow_misfit=True),
        "adapted_without_old_view": evaluate(
            policy_directory, encoder={slot: fresh_path}, allow_misfit=True
        ),
        "without_camera": evaluate(policy_directory, disconnect=[slot], recover=True),
        "no_cameras": evaluate(fold.directory / "no_cameras"),
    }
    return {
        name: {
            "action_error": round(result.action_error, 5),
            "alarm_episodes": result.alarm_episodes,
        }
        for name, result in results.items()
    }


def summarize_datasets(folds: dict[str, Any]) -> dict[str, Any]:
    """Return the summary of each dataset's folds, and the monitor's counts over all."""
    summaries = {"all": _summarize_monitor(list(folds.values()))}
    for dataset in dict.fromkeys(fold["dataset"] for fold in folds.values()):
        members = [fold for fold in folds.values() if fold["dataset"] == dataset]
        recoveries = [row for fold in members for row in fold["recoveries"]]
        errors = {}
        for family in dict.fromkeys(row["family"] for row in recoveries):
            rows = [row for row in recoveries if row["family"] == family]
            errors[family] = {
                **_average_errors(rows),
                "steps": Counter(row["step"] for row in rows),
            }
        summaries[dataset] = {**_summarize_monitor(members), "action_errors": errors}
    return summaries


def _summarize_monitor(folds: Sequence[dict[str, Any]]) -> dict[str, Any]:
    alarms = [alarm for fold in folds for alarm in fold["false_alarms"]]
    faults = [fault for fold in folds for fault in fold["faults"]]
    harmful = [fault for fault in faults if fault["increase"] >= MIN_HARMFUL_INCREASE]
    return {
        "episodes": len(alarms),
        "false_holds": sum(map(bool, alarms)),
        "harmful": _count_alarms(harmful),
        "tolerated": _count_alarms([fault for fault in faults if fault not in harmful]),
        "by_error_increase": {
            f"{low} to {high}": _count_alarms([f for f in faults if low <= f["increase"] < high])
            for low, high in pairwise(_INCREASE_BINS)
        },
        "missed": Counter(fault["family"] for fault in harmful if fault["delay_s"] is None),
    }


def _count_alarms(faults: Sequence[dict[str, Any]]) -> dict[str, int]:
    return {"faults": len(faults), "alarms": sum(fault["delay_s"] is not None for fault in faults)}


def _average_errors(rows: Sequence[dict[str, Any]]) -> dict[str, float]:
    keys = [key for key in _ERROR_KEYS if key in rows[0]]
    return {key: round(float(np.mean([row[key] for row in rows])), 5) for key in keys}


if __name__ == "__main__":
    for stage in select_stages(
        import_datasets, train_policies, measure_monitors, measure_adaptation, measure_view_change
    ):
        stage()
