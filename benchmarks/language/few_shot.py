"""Success rate in the target domain, by method and by the number of target demonstrations."""

import json
from typing import Any

from benchmarks.language.commands import (
    METHODS,
    RIG_PATH,
    WORK_DIRECTORY,
    collect_labeled_dataset,
    collect_source_dataset,
    train_with_method,
)
from benchmarks.result_files import RESULTS_DIRECTORY, load_results
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.config.monitor import MONITOR_OFF
from pes_ros.evaluation.pipeline import evaluate_policy
from pes_ros.system.atomic_io import write_atomically
from pes_ros.system.parallel import parallel_map

RESULTS_PATH = RESULTS_DIRECTORY / "language.json"
TASK = "target_sponge"
EVALUATION_EPISODE_COUNT = 50
SEED_COUNT_BY_DEMONSTRATION_COUNT = {25: 3, 100: 1, 5: 3}


def measure_methods(condition: tuple[int, int]) -> list[dict[str, Any]]:
    """Return a row per method, for a demonstration count and a seed.

    Each seed has its own demonstrations. They have no action noise, so that they show no
    recoveries, like a person's.
    """
    demonstration_count, seed = condition
    dataset = WORK_DIRECTORY / f"{demonstration_count}-{seed}"
    collect_labeled_dataset(TASK, demonstration_count, 1000 * seed, dataset, "--undisturbed")
    rows = []
    for method in METHODS:
        result = evaluate_policy(
            train_with_method(method, dataset, seed),
            task=TASK,
            config=RIG_PATH,
            episodes=EVALUATION_EPISODE_COUNT,
            seed=FIRST_TEST_SEED,
            workers=1,
            monitor=MONITOR_OFF,
        )
        rows.append(
            {
                "method": method,
                "demos": demonstration_count,
                "seed": seed,
                "episodes": result.episodes,
                "successes": result.successes,
            }
        )
    return rows


def measure_few_shot() -> None:
    """Measure the conditions that the results file lacks."""
    collect_source_dataset()
    rows = list(load_results(RESULTS_PATH.stem))
    finished_conditions = {(row["demos"], row["seed"]) for row in rows}
    pending_conditions = [
        (demonstration_count, seed)
        for demonstration_count, seed_count in SEED_COUNT_BY_DEMONSTRATION_COUNT.items()
        for seed in range(seed_count)
        if (demonstration_count, seed) not in finished_conditions
    ]
    for new_rows in parallel_map(measure_methods, pending_conditions, min_items_per_worker=1):
        rows += new_rows
        lines = ",\n".join(map(json.dumps, rows))
        with write_atomically(RESULTS_PATH) as temporary_path:
            temporary_path.write_text(f"[\n{lines}\n]\n")
