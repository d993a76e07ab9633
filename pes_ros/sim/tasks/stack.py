"""The `stack` task: robosuite's Stack."""

from typing import Any

import mujoco
import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.sim.tasks.base import CLOSED, OPEN
from pes_ros.sim.tasks.picking import PickTask
from pes_ros.sim.tasks.spec import TaskSpec

_CLEARANCE_M = 0.03
_FIXED_POSITIONS_M = (0.0, -0.05), (0.05, 0.05)
_FIXED_HALF_RANGE_M = 0.001


class StackTask(PickTask):
    """Places the red cube on the green cube."""

    def __init__(self, env: Any, spec: TaskSpec) -> None:
        super().__init__(env, spec)
        self.target_object = env.cubeA
        self._support = env.cubeB

    def reset(self) -> None:
        super().reset()
        if self.spec.fixed:
            poses = self.get_object_poses()
            for (position, quaternion), nominal in zip(poses, _FIXED_POSITIONS_M, strict=True):
                noise = self.env.rng.uniform(-_FIXED_HALF_RANGE_M, _FIXED_HALF_RANGE_M, 2)
                position[:2] = nominal + noise
                quaternion[:] = 1, 0, 0, 0
            mujoco.mj_forward(self.model, self.data)

    def get_object_poses(self) -> list[tuple[Array, Array]]:
        return [*super().get_object_poses(), self.get_free_joint_pose(self._support)]

    def compute_carry_motion(self, state: Array) -> tuple[Array, float]:
        offset = self.compute_goal_offset()
        if self.is_placed():
            return offset, OPEN
        error_m = float(np.linalg.norm(offset[:2]))
        # Horizontal motion starts only as the cube rises, so that it clears the supporting cube.
        offset[:2] *= np.clip(1 - (offset[2] - 0.005) / 0.03, 0.0, 1.0)
        offset[2] += min(_CLEARANCE_M, 1.5 * max(0.0, error_m - 0.008))
        return offset, CLOSED

    def compute_collision_cost(self, yaws_rad: Array) -> Array:
        target_position = self.get_object_position(self.target_object)
        support_offset = self.get_object_position(self._support)[:2] - target_position[:2]
        finger_offsets = 0.05 * np.stack([np.cos(yaws_rad), np.sin(yaws_rad)], axis=1)
        both_fingers = [finger_offsets - support_offset, finger_offsets + support_offset]
        distances_m = np.linalg.norm(both_fingers, axis=2).min(axis=0)
        cost: Array = 100 * np.maximum(0, 0.048 - distances_m)
        return cost

    def compute_goal_offset(self) -> Array:
        stack_height = np.array([0, 0, self._support.size[2] + self.target_object.size[2]])
        goal = self.get_object_position(self._support) + stack_height
        offset: Array = goal - self.get_object_position(self.target_object)
        return offset

    def is_placed(self) -> bool:
        offset = self.compute_goal_offset()
        return bool(np.linalg.norm(offset[:2]) < 0.013 and abs(offset[2]) < 0.012)
