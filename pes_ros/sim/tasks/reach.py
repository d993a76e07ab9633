"""The `reach` task, built on robosuite's Lift."""

from typing import Any

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.sim.tasks.base import OPEN
from pes_ros.sim.tasks.lift import LiftTask
from pes_ros.sim.tasks.spec import TaskSpec

_HALF_RANGE_M = 0.10
_SUCCESS_DISTANCE_M = 0.02


class ReachTask(LiftTask):
    """Moves the open fingers around a cube that starts anywhere in a 20 cm square."""

    def __init__(self, env: Any, spec: TaskSpec) -> None:
        super().__init__(env, spec)
        sampler = env.placement_initializer
        sampler.x_range = (-_HALF_RANGE_M, _HALF_RANGE_M)
        sampler.y_range = (-_HALF_RANGE_M, _HALF_RANGE_M)

    def is_success(self) -> bool:
        site_id = self.env.robots[0].eef_site_id["right"]
        tool_position = self.data.site_xpos[site_id] - self.base_position
        offset = tool_position - self.get_object_position(self.target_object)
        return bool(np.linalg.norm(offset) < _SUCCESS_DISTANCE_M)

    def compute_approach_motion(self, state: Array) -> tuple[Array, float]:
        offset, _ = super().compute_approach_motion(state)
        return offset, OPEN

    def compute_carry_motion(self, state: Array) -> tuple[Array, float]:
        return self.compute_approach_motion(state)
