"""The workflow of `pes bench`: run a grid, save its rows and write the report."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pes_ros.bench.grid import BenchmarkGrid
from pes_ros.bench.local_executor import create_local_executor
from pes_ros.bench.report import write_report
from pes_ros.bench.results import ResultRow, read_rows
from pes_ros.bench.runner import run_grid
from pes_ros.bench.scheduler import JobExecutor
from pes_ros.errors import PesError, require_known
from pes_ros.system.paths import expand_user
from pes_ros.validation.field_types import PositiveInt
from pes_ros.validation.parser import validate_argument

DEFAULT_CACHE = Path("runs/bench")
DEFAULT_TITLE = "Perception Stitching"
_PUBLISHED_RESULTS_PATH = Path("benchmarks/results/stitching.json")
_EXPERIMENT_FILE_NAME = "experiment.json"


@dataclass(frozen=True, kw_only=True)
class BenchmarkResult:
    """The outcome of `run_benchmark`."""

    rows: list[ResultRow]
    """The grid's rows or, with `report_only`, all rows of the results file."""
    job_count: int
    """The number of jobs that ran because the cache lacked them."""
    results_path: Path
    report_path: Path


def run_benchmark(
    grid: BenchmarkGrid,
    *,
    training_overrides: Mapping[str, Any] | None = None,
    cache: str | Path = DEFAULT_CACHE,
    out: str | Path | None = None,
    report: str | Path | None = None,
    title: str = DEFAULT_TITLE,
    report_only: bool = False,
    workers: int | None = None,
    ray: str | None = None,
) -> BenchmarkResult:
    """Evaluate the cells of `grid` that are not cached, and write an HTML report.

    The workers are spawned processes, so a calling script needs a `__main__` guard.

    Args:
        grid: The cells to evaluate.
        training_overrides: Fields of `TrainingConfig` for every policy.
        cache: The directory of the demonstrations, policies and finished cells.
        out: The results file. Only a grid with the published settings has the published results
            as its default; any other defaults to a file in `cache`.
        report: The HTML report of all rows in the results file. By default, it is in `cache`.
        title: The report's title.
        report_only: Write the report without running any job.
        workers: The number of concurrent jobs. By default, one per core.
        ray: The address of a Ray cluster to run the jobs on.

    Raises:
        PesError: An argument is invalid, `out` is not a results file, or a job failed.
    """
    validate_argument("workers", workers, PositiveInt | None)
    overrides = training_overrides or {}
    cache = expand_user(cache)
    results_path = expand_user(out) if out else _get_default_results_path(grid, overrides, cache)
    cache = cache.absolute()
    report_path = expand_user(report) if report else cache / f"{results_path.stem}.html"
    require_known("file type of the report", report_path.suffix, (".html",))
    # Reading the file first rejects an `out` that is another kind of file, before any job runs.
    rows = list(read_rows(results_path))
    job_count = 0
    if not report_only:
        jobs = grid.create_evaluation_jobs(overrides)
        video_key = (grid.method[0], "wrist", 0)
        video_cells = {cell for cell in jobs if (cell.method, cell.slot, cell.seed) == video_key}
        create_executor = partial(_create_executor, workers, ray)
        rows, job_count = run_grid(jobs, video_cells, cache, results_path, create_executor)
    elif not rows:
        raise PesError(f"{results_path} has no results. Run the benchmark without `report_only`.")
    write_report(read_rows(results_path), results_path, title, report_path)
    return BenchmarkResult(
        rows=rows, job_count=job_count, results_path=results_path, report_path=report_path
    )


def _get_default_results_path(
    grid: BenchmarkGrid, overrides: Mapping[str, Any], cache: Path
) -> Path:
    is_experiment = bool(
        overrides
        or grid.development
        or grid.demonstrations
        or grid.episodes < BenchmarkGrid.episodes
    )
    return cache / _EXPERIMENT_FILE_NAME if is_experiment else _PUBLISHED_RESULTS_PATH


def _create_executor(
    worker_count: int | None, ray_address: str | None
) -> AbstractContextManager[JobExecutor]:
    if not ray_address:
        return create_local_executor(worker_count)
    from pes_ros.bench.ray_executor import create_ray_executor

    return create_ray_executor(ray_address, worker_count)
