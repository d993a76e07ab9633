from dataclasses import replace

import pytest

from pes_ros.bench.grid import BenchmarkGrid
from pes_ros.bench.jobs import TrainingJob
from pes_ros.bench.scheduler import find_pending_jobs


def test_default_grid_has_30_cells_whose_methods_share_their_networks(tmp_path):
    jobs = BenchmarkGrid().create_evaluation_jobs({})
    for method in ("whitened", "devin", "no-swap"):
        assert sum(cell.method == method for cell in jobs) == 30 * 2
    pending_jobs = find_pending_jobs(jobs.values(), tmp_path)
    # Each task has a base policy, six donors and a blind policy.
    assert sum(isinstance(job, TrainingJob) for job in pending_jobs) == 5 * (1 + 6 + 1)
    assert {job.initial_state_seeds for job in jobs.values()} == {range(2_000_000, 2_000_050)}


@pytest.mark.parametrize(("protocol", "is_shared"), [("strict", False), ("paper", True)])
def test_only_the_paper_protocol_shares_seeds_and_demonstrations(protocol, is_shared):
    grid = BenchmarkGrid(protocol, task=("stack",), method=("pes",), seed=(0, 44), development=True)
    stitched_jobs = [job for job in grid.create_evaluation_jobs({}).values() if job.donor_job]
    assert stitched_jobs
    for job in stitched_jobs:
        base_seeds = set(job.base_job.collection_job.initial_state_seeds)
        donor_seeds = set(job.donor_job.collection_job.initial_state_seeds)
        assert (job.base_job.config.seed == job.donor_job.config.seed) == is_shared
        assert bool(base_seeds & donor_seeds) == is_shared
        assert job.base_job.anchor_job == job.donor_job.anchor_job
        assert max(donor_seeds) < job.initial_state_seeds[0] < 10**6
        assert job.task == ("stack_fixed" if is_shared else "stack")


def test_cell_changes_the_same_camera_for_every_method_and_its_control():
    grid = BenchmarkGrid(task=("can",), method=("whitened", "pes", "devin"))
    jobs = grid.create_evaluation_jobs({})
    for cell, job in jobs.items():
        if cell.method != "whitened":
            continue
        changed_cameras = set(job.cameras) - set(job.base_job.cameras)
        assert changed_cameras == {(cell.slot, dict(job.donor_job.cameras)[cell.slot])}
        assert jobs[replace(cell, method="no-swap")] == replace(job, slot="", donor_job=None)
        for method in ("pes", "devin"):
            other_job = jobs[replace(cell, method=method, trained_as=method)]
            assert other_job.cameras == job.cameras
            assert other_job.initial_state_seeds == job.initial_state_seeds
