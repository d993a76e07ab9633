"""The `square` task: robosuite's NutAssemblySquare, which has no scripted expert."""

from typing import Any

import mujoco
import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.sim.tasks.base import TaskDefinition
from pes_ros.sim.tasks.spec import TaskSpec


class SquareTask(TaskDefinition):
    """Puts the square nut on its peg, with robosuite's initial states and success condition."""

    def __init__(self, env: Any, spec: TaskSpec) -> None:
        super().__init__(env, spec)
        # robosuite drops the round nut far away, where its contacts would take a quarter of the
        # simulation time.
        self.disable_collisions(env.nuts[env.nut_to_id["round"]])

    def get_model_parameters(self) -> Array:
        return np.empty(0)

    def apply_model_parameters(self, model: mujoco.MjModel, parameters: Array) -> None:
        """Do nothing, because a reset changes only `qpos`."""
