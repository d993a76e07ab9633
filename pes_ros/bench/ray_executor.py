"""Execution of benchmark jobs on a Ray cluster.

Inputs and outputs are sent as ZIP archives, so the cluster needs no shared file system.
"""

import io
import logging
import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import ray
from ray.exceptions import RayError

from pes_ros.bench.jobs import BenchmarkJob
from pes_ros.bench.local_executor import run_job
from pes_ros.errors import PesError
from pes_ros.system.atomic_io import write_atomically

_MAX_RETRIES = 3
"""The number of times that a job is restarted after its worker or its node died."""


@dataclass(frozen=True)
class RayExecutor:
    """A `JobExecutor` in which a local thread transfers each job's files and waits for it."""

    worker_count: int
    transfer_pool: ThreadPoolExecutor

    def submit(self, job: BenchmarkJob, cache: Path) -> Future[None]:
        return self.transfer_pool.submit(_run_remotely, job, cache)


@contextmanager
def create_ray_executor(address: str, worker_count: int | None) -> Iterator[RayExecutor]:
    """Connect to the cluster at `address`. By default, there is one worker per cluster CPU."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise PesError(f"Cannot connect to a Ray cluster at {address}: {error}") from error
    worker_count = worker_count or max(1, int(ray.cluster_resources().get("CPU", 0)))
    transfer_pool = ThreadPoolExecutor(worker_count)
    try:
        yield RayExecutor(worker_count, transfer_pool)
    finally:
        ray.shutdown()
        transfer_pool.shutdown(wait=False)


def _run_remotely(job: BenchmarkJob, cache: Path) -> None:
    task = ray.remote(num_cpus=1, max_retries=_MAX_RETRIES)(_run_on_worker)
    try:
        output_archive = ray.get(task.remote(job, _pack_outputs(cache, job.dependencies)))
    except RayError as error:
        cause = getattr(error, "cause", error)
        raise PesError(f"{job.cache_key} failed on the cluster: {cause}") from error
    with write_atomically(job.get_directory(cache)) as temporary_path:
        zipfile.ZipFile(io.BytesIO(output_archive)).extractall(temporary_path.parent)


def _run_on_worker(job: BenchmarkJob, input_archive: bytes) -> bytes:
    # `job` arrives with the driver's cached key. A copy computes the key from this worker's code.
    if replace(job).cache_key != job.cache_key:
        raise PesError(
            "A worker has different code or library versions. Install the same pes_ros on every "
            "node of the cluster."
        )
    with tempfile.TemporaryDirectory(prefix="pes-bench-") as directory:
        cache = Path(directory)
        zipfile.ZipFile(io.BytesIO(input_archive)).extractall(cache)
        run_job(job, cache)
        return _pack_outputs(cache, [job])


def _pack_outputs(cache: Path, jobs: Iterable[BenchmarkJob]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for job in set(jobs):
            for path in job.get_directory(cache).rglob("*"):
                archive.write(path, path.relative_to(cache))
    return buffer.getvalue()
