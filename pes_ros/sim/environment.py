"""A robosuite environment that is commanded with absolute poses in the robot's base frame."""

from typing import Any

import mujoco
import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import GRIPPER, POSITION, QUATERNION, is_valid_pose
from pes_ros.core.rotations import apply_rotvec, to_rotation_matrix
from pes_ros.errors import PesError
from pes_ros.sim.host_state import preserve_host_state
from pes_ros.sim.osc_controller import OscController
from pes_ros.sim.robosuite_support import (
    GRIPPER_TYPE,
    OrderedChoiceGenerator,
    compute_asset_checksum,
    require_controllable,
)
from pes_ros.sim.tasks.base import load_task_class
from pes_ros.sim.tasks.registry import get_task_spec, parse_scene_name

SIM_RATE_HZ = 20.0
OPEN_WIDTH_M = 0.08


class SimEnvironment:
    """The physics of one scene. A seed determines the initial state, whatever ran before it."""

    def __init__(self, scene: str) -> None:
        """Build `scene`, which is a name from `format_scene_name`."""
        task_name, arm = parse_scene_name(scene)
        self.task_spec = get_task_spec(task_name)
        task_class = load_task_class(self.task_spec)
        options = {
            "robots": arm,
            "gripper_types": GRIPPER_TYPE,
            "control_freq": SIM_RATE_HZ,
            "has_offscreen_renderer": False,
            "use_camera_obs": False,
            "hard_reset": self.task_spec.hard_reset,
            "ignore_done": True,
            "seed": OrderedChoiceGenerator(np.random.PCG64(0)),
        }
        if reserved := sorted(options.keys() & self.task_spec.environment_options.keys()):
            raise PesError(
                f"The environment_options of the task {task_name!r} must not include "
                f"{', '.join(reserved)}, which the simulator sets."
            )
        with preserve_host_state():
            self.env: Any = task_class.create_environment(
                self.task_spec, **options, **self.task_spec.environment_options
            )
        require_controllable(self.env)
        self.task = task_class(self.env, self.task_spec)
        self._asset_checksum: int | None = None
        self.reset(0)

    def reset(self, seed: int) -> None:
        """Start an episode. A hard reset replaces `model`, `data` and `tool`."""
        # The generator is seeded in place, because the placement sampler shares it.
        self.env.rng.bit_generator.state = np.random.default_rng(seed).bit_generator.state
        with preserve_host_state():
            self.task.reset()
        self.model = self.task.model
        self.data = self.task.data
        self.base_position = self.task.base_position.copy()
        robot = self.env.robots[0]
        self.tool = self.data.site(robot.eef_site_id["right"])
        self._finger_indices = robot._ref_gripper_joint_pos_indexes["right"]
        self.controller = OscController(self.env)
        if self.task_spec.hard_reset:
            self._require_constant_assets(seed)

    def perturb_placements(self, seed: int, distance_m: float, angle_rad: float) -> None:
        """Move each object by `distance_m` and rotate it by `angle_rad`, in random directions."""
        self.task.perturb_placements(np.random.default_rng([seed, 3]), distance_m, angle_rad)

    def step(self, action: Array) -> None:
        """Simulate one control period with `action` (8,) as the controller's target."""
        rotation = np.ascontiguousarray(to_rotation_matrix(action[QUATERNION]))
        self.controller.track_pose(action[POSITION] + self.base_position, rotation, action[GRIPPER])

    def compute_twist_target(self, twist: Array) -> Array:
        """Return the target pose (7,) for which the controller moves the tool at `twist` (6,)."""
        state = self.get_robot_state()
        lead = twist * self.controller.lag_s
        quaternion = apply_rotvec(state[QUATERNION], lead[3:])
        return np.concatenate([state[POSITION] + lead[:3], quaternion])

    def get_robot_state(self) -> Array:
        """Return the tool pose and the opening (8,), which are a policy's only non-image input."""
        quaternion_wxyz = np.empty(4)
        mujoco.mju_mat2Quat(quaternion_wxyz, self.tool.xmat)
        position = self.tool.xpos - self.base_position
        opening = np.abs(self.data.qpos[self._finger_indices]).sum() / OPEN_WIDTH_M
        return np.concatenate([position, quaternion_wxyz[[1, 2, 3, 0]], [opening]])

    def get_joint_positions(self) -> dict[str, float]:
        """Return the arm's joint angles in radians, by name."""
        names = self.env.robots[0].robot_joints
        return {name: float(self.data.joint(name).qpos[0]) for name in names}

    def get_snapshot(self) -> Array:
        """Return the values that images depend on: `qpos`, then the task's model parameters."""
        return np.concatenate([self.data.qpos, self.task.get_model_parameters()])

    def is_success(self) -> bool:
        return self.task.is_success()

    def compute_expert_action(self, grasp_yaw_offset_rad: float = 0.0) -> Array:
        """Return the scripted expert's action (8,) for the current state."""
        state = self.get_robot_state()
        if grasp_yaw_offset_rad:
            action = self.task.compute_misaligned_action(state, grasp_yaw_offset_rad)
        else:
            action = self.task.compute_expert_action(state)
        if not (isinstance(action, np.ndarray) and action.shape == (8,) and is_valid_pose(action)):
            raise PesError(
                f"{type(self.task).__name__}.compute_expert_action must return a finite array of "
                f"shape (8,) with a unit quaternion, got {action!r}."
            )
        return action

    def _require_constant_assets(self, seed: int) -> None:
        """The renderer copies the model once, so it would render later episodes incorrectly."""
        checksum = compute_asset_checksum(self.model)
        if self._asset_checksum not in (None, checksum):
            raise PesError(
                f"Cannot simulate {self.task_spec.environment}: its objects, meshes or textures "
                f"for the seed {seed} differ from those for the seed 0. Only poses, sizes and "
                "colors may vary between episodes."
            )
        self._asset_checksum = checksum
