"""The paper's four real-robot setups, in simulation, through the ROS graph."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from benchmarks.result_files import save_results
from pes_ros.bench.grid import BenchmarkGrid, GridBlock
from pes_ros.bench.jobs import EvaluationJob
from pes_ros.bench.local_executor import create_local_executor
from pes_ros.bench.pipeline import DEFAULT_CACHE
from pes_ros.bench.scheduler import find_pending_jobs, run_jobs
from pes_ros.config.rig import SimSettings, load_sim_rig
from pes_ros.core.success_rate import summarize_outcomes
from pes_ros.learn.config import TrainingConfig
from pes_ros.ros.bringup.graph import describe_graph
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.runtime.policy_checkpoints import DECODER
from pes_ros.system.progress import track_progress

CHANGE_BY_TASK = {"reach": "broken", "push": "mask", "lift": "moved", "stack": "moved"}
CACHE = DEFAULT_CACHE.absolute()


def evaluate_in_graph(job: EvaluationJob) -> dict[str, Any]:
    """Launch the base policy, then change the camera and swap its encoder through parameters."""
    paths = job.get_checkpoint_paths(CACHE)
    camera = dict(job.cameras)[job.slot]
    sim = SimSettings(task=job.task, auto_reset=False)
    rig = replace(load_sim_rig(), sim=sim, models={DECODER: str(paths[DECODER])})
    with start_graph(describe_graph(rig), separate_processes=True) as graph:
        client = graph.client
        client.wait_until_moving()
        client.set_remote_parameter(f"{job.slot}/camera", "lens", camera.lens)
        client.set_remote_parameter(f"{job.slot}/camera", "view", camera.view)
        client.set_remote_parameter(f"{job.slot}/encoder", "checkpoint", str(paths[job.slot]))
        seeds = track_progress(job.initial_state_seeds, job.task)
        return summarize_outcomes([client.run_episode(seed) for seed in seeds])


def measure_setup(block: GridBlock, change: str) -> Iterator[dict[str, Any]]:
    """Train the policies that the cache lacks, and yield a result for each slot."""
    jobs = [
        block.create_stitched_job(change, TrainingConfig.method, slot)
        for slot in load_sim_rig().cameras
    ]
    dependencies = [dependency for job in jobs for dependency in job.dependencies]
    CACHE.mkdir(parents=True, exist_ok=True)
    with create_local_executor(None) as executor:
        list(run_jobs(find_pending_jobs(dependencies, CACHE), CACHE, executor))
    for job in jobs:
        yield {"task": block.task, "change": change, "slot": job.slot, **evaluate_in_graph(job)}


def main() -> None:
    rows: list[dict[str, Any]] = []
    for task, change in CHANGE_BY_TASK.items():
        rows += measure_setup(GridBlock(BenchmarkGrid(), task, seed=0), change)
        save_results("setups", {"rows": rows})
    print(rows)


if __name__ == "__main__":
    main()
