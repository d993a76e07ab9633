"""Success under camera faults on Stack, Can and Square, with each step of recovery and without.

Each stage can be resumed. Name stages as arguments to run only those. A batch is reused while its
policy is unchanged, so delete results/faults.json after a change to the runtime.
"""

from typing import Any

from benchmarks.faults.cells import BATCH_COUNT, Cell, generate_cells, measure_batch
from benchmarks.faults.graph import measure_in_graph
from benchmarks.faults.policies import TASKS, train_policies
from benchmarks.result_files import load_results, save_results, select_stages
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.runtime.policy_checkpoints import DECODER, get_checkpoint_path
from pes_ros.system.parallel import parallel_map


def measure_cells() -> None:
    """Measure the cells of the policies that have been trained."""
    rows = load_results("faults").get("cells", {})
    jobs = []
    for cell in (cell for task in TASKS for cell in generate_cells(task)):
        if get_checkpoint_path(cell.policy_directory, DECODER).exists():
            policy_id = cell.get_policy_id()
            if rows.get(cell.name, {}).get("policy") != policy_id:
                rows[cell.name] = {"policy": policy_id, "batches": []}
            first_index = len(rows[cell.name]["batches"])
            jobs += [(cell, index) for index in range(first_index, BATCH_COUNT)]
    batches = parallel_map(_measure_job, jobs, min_items_per_worker=1)
    for (cell, _), batch in zip(jobs, batches, strict=True):
        rows[cell.name]["batches"].append(batch)
        print(cell.name, batch, flush=True)
        started_rows = {name: row for name, row in rows.items() if row["batches"]}
        save_results("faults", {"first_seed": FIRST_TEST_SEED, "cells": started_rows})


def _measure_job(job: tuple[Cell, int]) -> dict[str, Any]:
    return measure_batch(*job)


if __name__ == "__main__":
    for stage in select_stages(train_policies, measure_cells, measure_in_graph):
        stage()
