"""Scheduling of the jobs that a cache lacks, in the order of their dependencies."""

from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Protocol

from pes_ros.bench.jobs import BenchmarkJob


class JobExecutor(Protocol):
    """Runs up to `worker_count` jobs at a time."""

    @property
    def worker_count(self) -> int: ...

    def submit(self, job: BenchmarkJob, cache: Path) -> Future[None]:
        """Start `job`. When the future is done, the job's output directory is in `cache`."""


def find_pending_jobs(requested_jobs: Iterable[BenchmarkJob], cache: Path) -> list[BenchmarkJob]:
    """Return the uncached jobs in the requested order, each after its uncached dependencies.

    The dependencies of a cached job are not needed.
    """
    pending: dict[BenchmarkJob, None] = {}

    def visit_job(job: BenchmarkJob) -> None:
        if job not in pending and not job.get_directory(cache).exists():
            for dependency in job.dependencies:
                visit_job(dependency)
            pending[job] = None

    for job in requested_jobs:
        visit_job(job)
    return list(pending)


def run_jobs(
    jobs: list[BenchmarkJob], cache: Path, executor: JobExecutor
) -> Iterator[BenchmarkJob]:
    """Yield each job as it finishes. Earlier jobs start first, so a grid fills task by task."""
    queued = list(jobs)
    unfinished = set(jobs)
    running: dict[Future[None], BenchmarkJob] = {}
    while unfinished:
        ready = [job for job in queued if unfinished.isdisjoint(job.dependencies)]
        for job in ready[: executor.worker_count - len(running)]:
            queued.remove(job)
            running[executor.submit(job, cache)] = job
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            future.result()
            finished_job = running.pop(future)
            unfinished.remove(finished_job)
            yield finished_job
