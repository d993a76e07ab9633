"""The `push` task of the Perception Stitching paper, built on robosuite's Lift."""

from typing import Any

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import POSITION
from pes_ros.data.annotation import stages
from pes_ros.sim.tasks.base import CLOSED, create_top_down_action
from pes_ros.sim.tasks.lift import LiftTask
from pes_ros.sim.tasks.spec import TaskSpec

_GOAL_X_M = 0.10
_TABLE_FRICTION = 0.005
_CUBE_FRICTION = 0.01
_HALF_RANGE_M = (0.03, 0.08)
_FIXED_HALF_RANGE_M = (1e-4, 1e-4)
_STANDOFF_M = 0.06
_HOVER_HEIGHT_M = 0.06
_PUSH_STEP_M = 0.035


class PushTask(LiftTask):
    """Pushes the cube across a line on a low-friction table."""

    def __init__(self, env: Any, spec: TaskSpec) -> None:
        super().__init__(env, spec)
        half_x_m, half_y_m = _FIXED_HALF_RANGE_M if spec.fixed else _HALF_RANGE_M
        sampler = env.placement_initializer
        sampler.x_range = (-half_x_m, half_x_m)
        sampler.y_range = (-half_y_m, half_y_m)
        sampler.rotation = 0.0 if spec.fixed else None
        self.model.geom("table_collision").friction[0] = _TABLE_FRICTION
        self.model.geom_friction[self.get_geom_slice(self.model), 0] = _CUBE_FRICTION

    def is_success(self) -> bool:
        return bool(self.data.body(self.target_object.root_body).xpos[0] > _GOAL_X_M)

    def compute_misaligned_action(self, state: Array, grasp_yaw_offset_rad: float) -> Array:
        """Descend behind the cube with closed fingers and push it. There is no grasp to rotate."""
        dx, dy, dz = self.get_object_position(self.target_object) - state[POSITION]
        # Both weights are in [0, 1].
        alignment = np.clip(2 - max(abs(dy) / 0.01, -dz / 0.015), 0, 1) * (dx > 0.015)
        obstruction = np.clip((0.045 - dx) / 0.015, 0, 1) * (1 - alignment) * (-dz > 0.025)
        clearance_m = _HOVER_HEIGHT_M * max(obstruction, dx < 0.015)
        forward_m = alignment * _PUSH_STEP_M + (1 - alignment) * (dx - _STANDOFF_M)
        self.stage = stages.PUSH if alignment > 0.5 else stages.APPROACH
        offset = np.array([forward_m, dy, dz + clearance_m])
        return create_top_down_action(state, offset, np.pi / 2, CLOSED)
