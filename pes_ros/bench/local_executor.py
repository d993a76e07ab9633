"""Execution of benchmark jobs in local worker processes."""

import fcntl
import multiprocessing
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path

import cv2
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from pes_ros.bench.jobs import BenchmarkJob
from pes_ros.errors import PesError
from pes_ros.system.atomic_io import move_durably


@dataclass(frozen=True)
class LocalExecutor:
    """A `JobExecutor` with a pool of processes."""

    worker_count: int
    pool: ProcessPoolExecutor

    def submit(self, job: BenchmarkJob, cache: Path) -> Future[None]:
        return self.pool.submit(run_job, job, cache)


@contextmanager
def create_local_executor(worker_count: int | None) -> Iterator[LocalExecutor]:
    """Yield an executor, by default with one worker per core.

    The workers exit with the block, or with this process, even if it is killed.
    """
    worker_count = worker_count or cpu_count()
    context = multiprocessing.get_context("spawn")
    read_end, write_end = context.Pipe(duplex=False)
    try:
        with (
            ProcessPoolExecutor(worker_count, context, _exit_with_parent, (read_end,)) as pool,
            write_end,
        ):
            yield LocalExecutor(worker_count, pool)
    except BrokenProcessPool as error:
        raise PesError(
            "A worker was killed, possibly for lack of memory. Run the benchmark again with fewer "
            "`workers` to resume."
        ) from error


def run_job(job: BenchmarkJob, cache: Path) -> None:
    """Run `job` in a worker process, which this limits to one core.

    The output directory is renamed to the cache key when it is complete. A killed job leaves a
    `.draft` directory, from which the next attempt resumes.
    """
    os.environ.update(LOKY_MAX_CPU_COUNT="1", OMP_NUM_THREADS="1")
    cv2.setNumThreads(1)
    work_directory = cache / f"{job.cache_key}.draft"
    with (cache / f".{job.cache_key}.lock").open("w") as lock_file, threadpool_limits(1):
        # Another run may share the cache.
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if not job.get_directory(cache).exists():
            work_directory.mkdir(exist_ok=True)
            for partial_directory in work_directory.glob(".*.partial"):
                shutil.rmtree(partial_directory)
            job.run(work_directory, cache)
            move_durably(work_directory, job.get_directory(cache))


def _exit_with_parent(parent_pipe: Connection) -> None:
    """Make this worker exit when the parent's end of `parent_pipe` is closed."""

    def wait_and_exit() -> None:
        wait([parent_pipe])
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait_and_exit, daemon=True).start()
