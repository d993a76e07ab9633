"""The tasks of Lang4Sim2Real: put one of a domain's objects in its container."""

from itertools import combinations
from typing import Any

import mujoco
import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.sim.domains import DOMAINS
from pes_ros.sim.tabletop import TabletopEnv
from pes_ros.sim.tasks.base import CLOSED, MAX_TARGET_OFFSET_M, OPEN, TaskDefinition
from pes_ros.sim.tasks.picking import PickTask
from pes_ros.sim.tasks.spec import TaskSpec

# The opposite corners of the initial regions, relative to the center of the table.
_OBJECT_REGION_M = (-0.11, -0.16), (0.09, 0.02)
_CONTAINER_REGION_M = (-0.07, 0.12), (0.05, 0.16)
_MIN_SEPARATION_M = 0.075, 0.14
"""Two objects are at least this far apart along x or along y. The gripper is longer in y."""
_MAX_YAW_RAD = 0.2
_CLEARANCE_M = 0.07
_PLACED_RADIUS_M = 0.045
_MAX_PLACED_HEIGHT_M = 0.01


class PlaceTask(PickTask):
    """Moves the object named by `TaskSpec.object_name` onto the container."""

    rotates_while_grasping = True

    @classmethod
    def create_environment(cls, spec: TaskSpec, **options: Any) -> Any:
        env = TabletopEnv(DOMAINS[spec.environment], **options)
        env.target_object = env.objects[spec.object_name]
        return env

    def __init__(self, env: Any, spec: TaskSpec) -> None:
        super().__init__(env, spec)
        self.target_object = env.target_object
        self._container = self.model.body(env.container.root_body)

    def reset(self) -> None:
        """Sample the scene independently of which object is the target."""
        TaskDefinition.reset(self)
        rng = self.env.rng
        objects = self.env.objects.values()
        table_center = self.env.table_offset
        points = rng.uniform(*_OBJECT_REGION_M, (len(objects), 2))
        while any((abs(a - b) < _MIN_SEPARATION_M).all() for a, b in combinations(points, 2)):
            points = rng.uniform(*_OBJECT_REGION_M, points.shape)
        for scene_object, point in zip(objects, points, strict=True):
            position, quaternion = self.get_free_joint_pose(scene_object)
            half_yaw_rad = rng.uniform(-_MAX_YAW_RAD, _MAX_YAW_RAD) / 2
            position[:] = table_center + np.append(point, scene_object.size[-1])
            quaternion[:] = np.cos(half_yaw_rad), 0, 0, np.sin(half_yaw_rad)
        self._container.pos = table_center + np.append(rng.uniform(*_CONTAINER_REGION_M), 0)
        self._container.quat = 1, 0, 0, 0
        mujoco.mj_forward(self.model, self.data)
        self.initial_height_m = self.get_object_position(self.target_object)[2]

    def is_success(self) -> bool:
        return self.is_placed() and not self.is_grasping()

    def get_object_poses(self) -> list[tuple[Array, Array]]:
        free_poses = map(self.get_free_joint_pose, self.env.objects.values())
        return [*free_poses, (self._container.pos, self._container.quat)]

    def get_model_parameters(self) -> Array:
        return np.concatenate(self.get_object_poses()[-1])

    def apply_model_parameters(self, model: mujoco.MjModel, parameters: Array) -> None:
        container = model.body(self.env.container.root_body)
        container.pos = parameters[:3]
        container.quat = parameters[3:]

    def compute_grasp_point(self) -> tuple[Array, float]:
        size = self.target_object.size
        half_width_m = size[1] if len(size) == 3 else size[0]
        return self.get_object_position(self.target_object), half_width_m

    def compute_grasp_rotation(self, yaw_rad: float, grasp_yaw_offset_rad: float) -> float:
        """Keep a constant yaw, as in the paper. The fingers align the object as they close."""
        return np.pi / 2 - yaw_rad

    def compute_goal_offset(self) -> Array:
        container_position = self.get_object_position(self.env.container)
        offset: Array = container_position - self.get_object_position(self.target_object)
        offset[2] += self.target_object.size[-1]
        return offset

    def is_placed(self, radius_m: float = _PLACED_RADIUS_M) -> bool:
        offset = self.compute_goal_offset()
        return bool(np.linalg.norm(offset[:2]) < radius_m and offset[2] > -_MAX_PLACED_HEIGHT_M)

    def compute_carry_motion(self, state: Array) -> tuple[Array, float]:
        offset = self.compute_goal_offset()
        if self.is_placed(_PLACED_RADIUS_M * 0.6):
            return offset, OPEN
        error_m = float(np.linalg.norm(offset[:2]))
        offset[2] += min(_CLEARANCE_M, 1.5 * max(0.0, error_m - 0.02))
        # Horizontal motion starts only as the object rises, so that it clears the others.
        clearance_fraction = np.clip(1.3 - offset[2] / 0.05, 0, 1)
        offset[:2] *= min(1, MAX_TARGET_OFFSET_M / max(error_m, 1e-9)) * clearance_fraction
        return offset, CLOSED
