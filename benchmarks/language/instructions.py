"""Instruction following through the ROS graph: which of two objects the arm picks up."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from benchmarks.language.commands import (
    RIG_PATH,
    WORK_DIRECTORY,
    collect_labeled_dataset,
    collect_source_dataset,
    train_with_method,
)
from benchmarks.result_files import save_results
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.config.rig import SimSettings, load_rig
from pes_ros.core.array_types import Array
from pes_ros.messages import topics
from pes_ros.messages.codecs import decode_joint_positions
from pes_ros.ros.bringup.graph import describe_graph
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.ros.client.graph_client import GraphClient
from pes_ros.runtime.policy_checkpoints import DECODER, get_checkpoint_path
from pes_ros.sim.environment import SimEnvironment
from pes_ros.sim.tasks.registry import TASKS
from pes_ros.system.progress import track_progress

_DEMONSTRATIONS_PER_TASK = 50
_TRAINING_STEPS = 5000
_MIN_LIFT_M = 0.03
_TASK_BY_OBJECT = {
    task.object_name: name for name, task in TASKS.items() if task.environment == "target"
}
WORDINGS = {
    "as trained": (30, [TASKS[name].instruction for name in _TASK_BY_OBJECT.values()]),
    "in new words": (15, ["Place the sponge onto the plate.", "The purple cup goes on the plate."]),
}
"""The number of initial states, and an instruction for each object."""


class PickObserver:
    """Detects which object is lifted, from the simulator's snapshots."""

    def __init__(self, client: GraphClient, task: str) -> None:
        self._client = client
        environment = SimEnvironment(task)
        self._height_indices = {}
        for name in _TASK_BY_OBJECT:
            free_joint = environment.model.joint(environment.env.objects[name].joints[0])
            self._height_indices[name] = free_joint.qposadr[0] + 2
        self._initial_snapshot = environment.get_snapshot()
        self._latest_snapshot: Array | None = None
        client.subscribe(topics.SIM_SNAPSHOT, self._on_snapshot)

    def run_episode(self, seed: int) -> str | None:
        """Return the first object that leaves the table, or None if the episode ends first."""
        self._client.start_episode(seed)
        self._client.spin_for(0.2)
        self._latest_snapshot = None
        self._client.wait_until(
            lambda: self._find_lifted_object() or self._client.outcomes, "a lifted object"
        )
        return self._find_lifted_object()

    def _on_snapshot(self, serialized: bytes) -> None:
        _, self._latest_snapshot = decode_joint_positions(serialized)

    def _find_lifted_object(self) -> str | None:
        if self._latest_snapshot is None:
            return None
        displacement = self._latest_snapshot - self._initial_snapshot
        for name, index in self._height_indices.items():
            if displacement[index] > _MIN_LIFT_M:
                return name
        return None


def measure_wording(
    client: GraphClient, observer: PickObserver, seeds: range, instructions: Sequence[str]
) -> dict[str, Any]:
    """Run every instruction from every initial state."""
    picks_by_seed = []
    max_change_s = 0.0
    for seed in track_progress(seeds, "Following instructions"):
        picks = []
        for instruction in instructions:
            start_s = time.monotonic()
            client.set_remote_parameter("policy", "instruction", instruction)
            max_change_s = max(max_change_s, time.monotonic() - start_s)
            picks.append(observer.run_episode(seed))
        picks_by_seed.append(picks)
    expected_picks = list(_TASK_BY_OBJECT)
    return {
        "instructions": instructions,
        "starts": len(seeds),
        "both_right": sum(picks == expected_picks for picks in picks_by_seed),
        "other_picks": [picks for picks in picks_by_seed if picks != expected_picks],
        "slowest_change_ms": round(1000 * max_change_s),
    }


def measure_instructions() -> None:
    """Train one policy on both target tasks, and measure each of `WORDINGS`."""
    collect_source_dataset()
    dataset = WORK_DIRECTORY / "both"
    tasks = list(_TASK_BY_OBJECT.values())
    for number, task in enumerate(tasks, 1):
        collect_labeled_dataset(task, _DEMONSTRATIONS_PER_TASK, 10_000 * number, dataset)
    policy_directory = train_with_method("regression", dataset, 0, _TRAINING_STEPS)
    # The scene of either task has both objects.
    scene_task = tasks[-1]
    rig = replace(
        load_rig(RIG_PATH),
        sim=SimSettings(task=scene_task, auto_reset=False),
        models={DECODER: str(get_checkpoint_path(policy_directory, DECODER))},
    )
    results = {}
    with start_graph(describe_graph(rig), separate_processes=True) as graph:
        observer = PickObserver(graph.client, scene_task)
        graph.client.wait_until_moving()
        for name, (seed_count, instructions) in WORDINGS.items():
            seeds = range(FIRST_TEST_SEED, FIRST_TEST_SEED + seed_count)
            results[name] = measure_wording(graph.client, observer, seeds, instructions)
    save_results("instructions", {"wordings": results})
