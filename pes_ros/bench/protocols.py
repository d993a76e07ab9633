"""The protocols by which a base and a donor policy are trained, and the camera changes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from pes_ros.config.rig import load_sim_rig
from pes_ros.sim.tasks.registry import TASKS, get_task_spec
from pes_ros.vision.preprocessing import Camera

PAPER_TASKS = "push", "lift", "can", "stack", "door"
BENCHMARK_TASKS = *PAPER_TASKS, "reach"
PAPER_CHANGES = "mask", "zoom", "blur", "noise", "fisheye", "moved"
CAMERA_CHANGES = *PAPER_CHANGES, "broken"
FIRST_TEST_SEED = 2_000_000
"""The first initial-state seed of published results. Development uses seeds below 1,000,000."""


@dataclass(frozen=True)
class TrainingBudget:
    """The amount of data and training for one task's policies."""

    demonstration_count: int
    overrides: Mapping[str, Any]
    """Fields of `TrainingConfig`."""


@dataclass(frozen=True, kw_only=True)
class BenchmarkProtocol:
    """The training conditions of all policies in a grid."""

    trains_independently: bool
    """Whether the base and the donor have different training seeds and demonstrations."""
    anchor_count: int
    budgets: Mapping[str, TrainingBudget]
    """The budget of each task."""
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Fields of `TrainingConfig` for all tasks. A budget's overrides take precedence."""
    uses_fixed_placement: bool = False
    """Whether objects start at the paper's fixed positions, in the tasks that have them."""

    def get_task_name(self, task: str) -> str:
        """Return the name of the simulator's variant of `task` for this protocol."""
        fixed_task = f"{task}_fixed"
        return fixed_task if self.uses_fixed_placement and fixed_task in TASKS else task


_COMMON_OVERRIDES = {
    "lighting": 0,
    "keep_idle": True,
    "batch_size": 32,
    # Stitching is measured alone: a policy that tolerates a change needs no swap for it.
    "faults": "none",
    "camera_dropout": 0,
    "fallback": False,
    "goal_weight": 0,
    "ambiguous_share": 0,
}
PROTOCOLS = {
    "strict": BenchmarkProtocol(
        trains_independently=True,
        anchor_count=1024,
        overrides=_COMMON_OVERRIDES,
        budgets={
            "push": TrainingBudget(100, {"steps": 1000}),
            "lift": TrainingBudget(100, {"steps": 1000}),
            "can": TrainingBudget(200, {"steps": 4000}),
            "stack": TrainingBudget(250, {"steps": 4000}),
            "door": TrainingBudget(80, {"steps": 1200}),
            "reach": TrainingBudget(150, {"steps": 1000}),
        },
    ),
    "paper": BenchmarkProtocol(
        trains_independently=False,
        anchor_count=128,
        uses_fixed_placement=True,
        overrides={
            **_COMMON_OVERRIDES,
            "head": "gmm",
            "auxiliary_weight": 0,
            "latent_noise": 0,
            "latent_width": 128,
            "learning_rate": 5e-4,
        },
        budgets={
            "push": TrainingBudget(100, {"steps": 1000}),
            "lift": TrainingBudget(200, {"steps": 2000}),
            "can": TrainingBudget(200, {"steps": 4000, "decoder": "lstm", "batch_size": 160}),
            "stack": TrainingBudget(100, {"steps": 1500}),
            "door": TrainingBudget(100, {"steps": 1500}),
            "reach": TrainingBudget(200, {"steps": 2000}),
        },
    ),
}


@cache
def get_clean_cameras() -> Mapping[str, Camera]:
    """Return the simulated rig's cameras, by slot."""
    return load_sim_rig().cameras


def create_changed_cameras(task: str, change: str) -> dict[str, Camera]:
    """Return the simulated rig's cameras, with `change` applied to each."""
    cameras = get_clean_cameras()
    if change != "moved":
        return {slot: replace(camera, lens=change) for slot, camera in cameras.items()}
    views = get_task_spec(task).moved_views
    return {slot: replace(camera, view=views[slot]) for slot, camera in cameras.items()}
