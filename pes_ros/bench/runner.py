"""Execution of a grid's jobs. Each cell is saved to the results file as soon as it finishes."""

import json
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from pes_ros.bench.cache_key import compute_code_digest
from pes_ros.bench.jobs import (
    OUTCOME_FILE_NAME,
    VIDEO_FILE_NAME,
    BenchmarkJob,
    EvaluationJob,
    RelinkJob,
    VideoJob,
)
from pes_ros.bench.results import GridCell, ResultRow, get_video_path, save_row
from pes_ros.bench.scheduler import JobExecutor, find_pending_jobs, run_jobs
from pes_ros.system.atomic_io import write_atomically
from pes_ros.system.progress import print_status, track_progress


def run_grid(
    evaluation_jobs: Mapping[GridCell, EvaluationJob],
    video_cells: Collection[GridCell],
    cache: Path,
    results_path: Path,
    create_executor: Callable[[], AbstractContextManager[JobExecutor]],
) -> tuple[list[ResultRow], int]:
    """Return the rows of all cells, and the number of jobs that were not cached."""
    cells_by_job: dict[BenchmarkJob, list[GridCell]] = defaultdict(list)
    for cell, evaluation_job in evaluation_jobs.items():
        cells_by_job[evaluation_job].append(cell)
        if cell in video_cells:
            cells_by_job[VideoJob(evaluation_job)].append(cell)
    rows = []

    def save_outputs(job: BenchmarkJob) -> None:
        for cell in cells_by_job.get(job, ()):
            if isinstance(job, EvaluationJob):
                rows.append(_create_row(cell, job, cache))
                save_row(results_path, rows[-1])
            else:
                with write_atomically(get_video_path(results_path, cell)) as temporary_path:
                    shutil.copyfile(job.get_directory(cache) / VIDEO_FILE_NAME, temporary_path)

    cache.mkdir(parents=True, exist_ok=True)
    pending_jobs = find_pending_jobs(cells_by_job, cache)
    for cached_job in cells_by_job.keys() - set(pending_jobs):
        save_outputs(cached_job)
    if pending_jobs:
        with create_executor() as executor:
            finished_jobs = run_jobs(pending_jobs, cache, executor)
            for job in track_progress(finished_jobs, "Benchmarking", len(pending_jobs)):
                save_outputs(job)
                if isinstance(job, EvaluationJob):
                    print_status(_format_row(rows[-1]))
    return sorted(rows), len(pending_jobs)


def _create_row(cell: GridCell, job: EvaluationJob, cache: Path) -> ResultRow:
    outcome = json.loads((job.get_directory(cache) / OUTCOME_FILE_NAME).read_bytes())
    del outcome["failed_seeds"]
    base_job = job.base_job
    training_job = base_job.training_job if isinstance(base_job, RelinkJob) else base_job
    return ResultRow(
        **vars(cell),
        **outcome,
        episodes=len(job.initial_state_seeds),
        first_start=job.initial_state_seeds[0],
        demonstrations=len(training_job.collection_job.initial_state_seeds),
        steps=training_job.config.steps,
        code=compute_code_digest(True)[:12],
    )


def _format_row(row: ResultRow) -> str:
    return f"{row.task} {row.change} {row.method} {row.slot}: {row.successes} of {row.episodes}"
