"""The base class of a task: its reset, its success condition and its scripted expert.

A task reads the simulator's state, which no policy does. An expert has no memory, so a network
can imitate it from single frames, and it recovers from any error.
"""

from pkgutil import resolve_name
from typing import Any

import mujoco
import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import POSITION
from pes_ros.core.rotations import apply_rotvec
from pes_ros.data.annotation.stages import APPROACH
from pes_ros.errors import PesError
from pes_ros.sim.host_state import preserve_host_state
from pes_ros.sim.rendering.offscreen_renderer import VISUAL_GROUP
from pes_ros.sim.robosuite_support import create_robosuite_environment
from pes_ros.sim.tasks.spec import TaskSpec

OPEN = 1.0
CLOSED = 0.0
MAX_TARGET_OFFSET_M = 0.055
"""The maximum distance from the tool to an expert's target, which determines the tool's speed."""
MAX_TARGET_ROTATION_RAD = 0.4


class TaskDefinition:
    """A task in the robosuite environment `env`, with robosuite's reset and success condition.

    A subclass overrides what differs, and `compute_expert_action` if it has an expert. With
    `TaskSpec.hard_reset`, each reset replaces `model`, `data` and the environment's objects, so
    do not store them.
    """

    stage = APPROACH
    """The stage of the expert's last action."""
    decimates_objects = False
    """Whether to render objects coarsely, which is faster but discards their meshes' textures."""

    @classmethod
    def create_environment(cls, spec: TaskSpec, **options: Any) -> Any:
        """Create the robosuite environment, with `options` as its keyword arguments."""
        return create_robosuite_environment(spec.environment, **options)

    @classmethod
    def has_expert(cls) -> bool:
        return cls.compute_expert_action is not TaskDefinition.compute_expert_action

    def __init__(self, env: Any, spec: TaskSpec) -> None:
        self.env = env
        self.spec = spec

    @property
    def model(self) -> mujoco.MjModel:
        return self.env.sim.model._model

    @property
    def data(self) -> mujoco.MjData:
        return self.env.sim.data._data

    @property
    def base_position(self) -> Array:
        """The world position (3,) of the robot's base frame, which has the world's axes."""
        position: Array = self.data.body("robot0_base").xpos
        return position

    def reset(self) -> None:
        """Start an episode. All random numbers must come from `env.rng`."""
        self.env.reset()

    def is_success(self) -> bool:
        """Return whether the task is solved in the current state."""
        return bool(self.env._check_success())

    def compute_expert_action(self, state: Array) -> Array:
        """Return the expert's absolute action (8,) for the robot's `state` (8,).

        Both are the tool's position in meters and its quaternion (x, y, z, w) in the base frame,
        followed by the gripper's opening from `CLOSED` to `OPEN`.
        """
        raise PesError(f"The task {self.spec.instruction!r} has no scripted expert.")

    def compute_misaligned_action(self, state: Array, grasp_yaw_offset_rad: float) -> Array:
        """Return the action (8,) of an expert whose grasp is rotated by the offset, if it can."""
        return self.compute_expert_action(state)

    def get_object_poses(self) -> list[tuple[Array, Array]]:
        """Return writable views of each object's position (3,) and quaternion (w, x, y, z)."""
        is_free = self.model.jnt_type == mujoco.mjtJoint.mjJNT_FREE
        poses = [self.data.joint(index).qpos for index in np.flatnonzero(is_free)]
        return [(pose[:3], pose[3:]) for pose in poses]

    def get_model_parameters(self) -> Array:
        """Return the values of the MuJoCo model that `reset` may change and images depend on.

        By default, they are every body's pose, and each visible primitive's shape, pose and color.
        """
        model = self.model
        parts = [getattr(model, name)[rows].ravel() for name, rows in self._select_model_fields()]
        return np.concatenate(parts, dtype=float)

    def apply_model_parameters(self, model: mujoco.MjModel, parameters: Array) -> None:
        """Write the result of `get_model_parameters` to the renderer's copy of the model."""
        start = 0
        for name, rows in self._select_model_fields():
            array = getattr(model, name)
            end = start + len(rows) * array.shape[1]
            array[rows] = parameters[start:end].reshape(len(rows), array.shape[1])
            start = end

    def perturb_placements(
        self, rng: np.random.Generator, distance_m: float, angle_rad: float
    ) -> None:
        """Move each object by `distance_m` and rotate it by `angle_rad`, in random directions."""
        for position, quaternion in self.get_object_poses():
            azimuth_rad = rng.uniform(0, 2 * np.pi)
            yaw_rad = rng.choice([-1, 1]) * angle_rad
            position[:2] += distance_m * np.array([np.cos(azimuth_rad), np.sin(azimuth_rad)])
            rotated = apply_rotvec(np.roll(quaternion, -1), np.array([0, 0, yaw_rad]))
            quaternion[:] = np.roll(rotated, 1)
        mujoco.mj_forward(self.model, self.data)

    def get_object_position(self, scene_object: Any) -> Array:
        """Return the position (3,) of a robosuite object in the base frame, in meters."""
        position: Array = self.data.body(scene_object.root_body).xpos - self.base_position
        return position

    def get_free_joint_pose(self, scene_object: Any) -> tuple[Array, Array]:
        """Return writable views of an object's world position (3,) and quaternion (w, x, y, z)."""
        pose = self.data.joint(scene_object.joints[0]).qpos
        return pose[:3], pose[3:]

    def disable_collisions(self, scene_object: Any) -> None:
        """Make a robosuite object collide with nothing, until the next hard reset."""
        body_id = self.model.body(scene_object.root_body).id
        geoms = self.model.geom_bodyid == body_id
        self.model.body_contype[body_id] = 0
        self.model.body_conaffinity[body_id] = 0
        self.model.geom_contype[geoms] = 0
        self.model.geom_conaffinity[geoms] = 0

    def _select_model_fields(self) -> list[tuple[str, Array]]:
        model = self.model
        bodies = np.arange(model.nbody)
        is_primitive = model.geom_type != mujoco.mjtGeom.mjGEOM_MESH
        geoms = np.flatnonzero(is_primitive & (model.geom_group == VISUAL_GROUP))
        return [
            *((name, bodies) for name in ("body_pos", "body_quat")),
            *((name, geoms) for name in ("geom_size", "geom_pos", "geom_quat", "geom_rgba")),
        ]


def create_top_down_action(state: Array, offset: Array, yaw_rad: float, opening: float) -> Array:
    """Return the action (8,) that moves the tool along `offset` (3,) while it points down.

    The fingers close along the horizontal direction `yaw_rad`. The target is at most
    `MAX_TARGET_OFFSET_M` from the tool, both horizontally and vertically.
    """
    distance_m = max(float(np.linalg.norm(offset[:2])), 1e-9)
    horizontal = offset[:2] * min(1.0, MAX_TARGET_OFFSET_M / distance_m)
    step = np.append(horizontal, np.clip(offset[2], -MAX_TARGET_OFFSET_M, MAX_TARGET_OFFSET_M))
    quaternion = [np.cos(yaw_rad / 2), np.sin(yaw_rad / 2), 0, 0]
    return np.concatenate([state[POSITION] + step, quaternion, [opening]])


def load_task_class(spec: TaskSpec) -> type[TaskDefinition]:
    """Return the class that `spec.definition` refers to, or raise `PesError`."""
    task_class = spec.definition
    if isinstance(task_class, str):
        try:
            with preserve_host_state():
                task_class = resolve_name(task_class)
        except (ImportError, AttributeError, ValueError) as error:
            raise PesError(f"Cannot load the task class {spec.definition}: {error}") from error
    if not (isinstance(task_class, type) and issubclass(task_class, TaskDefinition)):
        raise PesError(
            f"TaskSpec.definition must be a subclass of TaskDefinition, got {task_class!r}."
        )
    return task_class
