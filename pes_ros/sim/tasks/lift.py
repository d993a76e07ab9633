"""The `lift` task: robosuite's Lift."""

from typing import Any

import mujoco
import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.sim.tasks.base import CLOSED, MAX_TARGET_OFFSET_M
from pes_ros.sim.tasks.picking import PickTask
from pes_ros.sim.tasks.spec import TaskSpec

_HALF_SIZE_RANGE_M = 0.020, 0.022


class LiftTask(PickTask):
    """Lifts a cube of random size off the table."""

    def __init__(self, env: Any, spec: TaskSpec) -> None:
        super().__init__(env, spec)
        self.target_object = env.cube

    def reset(self) -> None:
        self._resize_cube(self.env.rng.uniform(*_HALF_SIZE_RANGE_M, size=3))
        super().reset()

    def compute_carry_motion(self, state: Array) -> tuple[Array, float]:
        return np.array([0.0, 0.0, MAX_TARGET_OFFSET_M]), CLOSED

    def _resize_cube(self, half_size: Array) -> None:
        """Change the cube as robosuite's hard reset does, without its 2 s of recompilation."""
        model = self.model
        geoms = self.get_geom_slice(model)
        body = model.body(self.target_object.root_body)
        self.target_object.size = half_size
        model.geom_size[geoms] = half_size
        model.geom_aabb[geoms, 3:] = half_size
        model.geom_rbound[geoms] = np.linalg.norm(half_size)
        model.bvh_aabb[model.body_bvhadr[body.id], 3:] = half_size
        body.mass[:] = self.target_object.density * 8 * half_size.prod()
        body.inertia[:] = body.mass * ((half_size**2).sum() - half_size**2) / 3
        mujoco.mj_setConst(model, self.data)
