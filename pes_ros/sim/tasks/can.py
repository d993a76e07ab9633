"""The `can` task: robosuite's PickPlaceCan."""

from typing import Any

import mujoco
import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import POSITION
from pes_ros.sim.tasks.base import CLOSED, MAX_TARGET_OFFSET_M, OPEN, TaskDefinition
from pes_ros.sim.tasks.picking import PickTask
from pes_ros.sim.tasks.spec import TaskSpec

_CAN_RADIUS_M = 0.025
_GRASP_ABOVE_CENTER_M = 0.012
# The heights of the can's center above the bins' origin. The bins' walls are 0.10 m high.
_CARRY_HEIGHT_M = 0.19
_DROP_HEIGHT_M = 0.15
_DROP_OFFSET_M = (0.075, 0.09)
"""The offset from the second bin's center to the near part of the can's compartment."""


class CanTask(PickTask):
    """Moves the can from one bin to its compartment in the other."""

    def __init__(self, env: Any, spec: TaskSpec) -> None:
        super().__init__(env, spec)
        self.target_object = env.objects[env.object_id]
        drop_offset = np.array([*_DROP_OFFSET_M, _DROP_HEIGHT_M])
        self._drop_position = env.bin2_pos + drop_offset - self.base_position
        # robosuite moves all unused objects to one distant position, where their contacts would
        # take most of the simulation time.
        for scene_object in env.objects:
            if scene_object is not self.target_object:
                self.disable_collisions(scene_object)

    def is_success(self) -> bool:
        return TaskDefinition.is_success(self)

    def get_model_parameters(self) -> Array:
        return np.empty(0)

    def apply_model_parameters(self, model: mujoco.MjModel, parameters: Array) -> None:
        """Copy the positions of the visual goal markers, which every reset sets identically."""
        for marker in self.env.visual_objects:
            model.body(marker.root_body).pos = self.model.body(marker.root_body).pos

    def compute_grasp_point(self) -> tuple[Array, float]:
        center = self.get_object_position(self.target_object)
        return center + np.array([0, 0, _GRASP_ABOVE_CENTER_M]), _CAN_RADIUS_M

    def compute_grasp_rotation(self, yaw_rad: float, grasp_yaw_offset_rad: float) -> float:
        """Keep the initial yaw for an upright can, and grasp a fallen one across its axis."""
        can_axis = self.data.body(self.target_object.root_body).xmat.reshape(3, 3)[:, 2]
        perpendicular_rad = np.arctan2(can_axis[1], can_axis[0]) + np.pi / 2
        is_upright = abs(can_axis[2]) > 0.5
        return float((np.pi / 2 if is_upright else perpendicular_rad % np.pi) - yaw_rad)

    def compute_goal_offset(self) -> Array:
        offset: Array = self._drop_position - self.get_object_position(self.target_object)
        return offset

    def is_placed(self) -> bool:
        return bool(np.linalg.norm(self.compute_goal_offset()[:2]) < 0.07)

    def compute_retreat_offset(self, state: Array) -> Array:
        offset: Array = self._drop_position + np.array([0, 0, 0.05]) - state[POSITION]
        return offset

    def compute_carry_motion(self, state: Array) -> tuple[Array, float]:
        offset = self.compute_goal_offset()
        error_m = float(np.linalg.norm(offset[:2]))
        if error_m < 0.035:
            return offset, OPEN
        # Horizontal motion starts only as the can rises, so that it clears the walls.
        clearance_fraction = np.clip(1 - offset[2] / 0.06, 0.0, 1.0)
        offset[2] += _CARRY_HEIGHT_M - _DROP_HEIGHT_M
        offset[:2] *= min(1, MAX_TARGET_OFFSET_M / error_m) * clearance_fraction
        return offset, CLOSED
