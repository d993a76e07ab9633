"""The common expert of the tasks in which one object is picked up from above."""

from abc import ABC, abstractmethod
from typing import Any

import mujoco
import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import GRIPPER, POSITION, QUATERNION
from pes_ros.core.rotations import to_rotation_matrix
from pes_ros.data.annotation import stages
from pes_ros.sim.tasks.base import (
    CLOSED,
    MAX_TARGET_ROTATION_RAD,
    OPEN,
    TaskDefinition,
    create_top_down_action,
)

_HOVER_HEIGHT_M = 0.075


class PickTask(TaskDefinition, ABC):
    """Approaches, grasps and carries `target_object`. The default methods assume a box."""

    target_object: Any
    rotates_while_grasping = False
    decimates_objects = True

    def reset(self) -> None:
        super().reset()
        self.initial_height_m = self.get_object_position(self.target_object)[2]

    @abstractmethod
    def compute_carry_motion(self, state: Array) -> tuple[Array, float]:
        """Return the tool's displacement (3,) and the opening while the object is grasped."""

    def compute_expert_action(self, state: Array) -> Array:
        return self.compute_misaligned_action(state, 0.0)

    def compute_misaligned_action(self, state: Array, grasp_yaw_offset_rad: float) -> Array:
        closing_axis = to_rotation_matrix(state[QUATERNION])[:, 0]
        yaw_rad = float(np.arctan2(closing_axis[1], closing_axis[0]))
        is_grasping = self.is_grasping()
        if is_grasping:
            offset, opening = self.compute_carry_motion(state)
            lift_m = self.get_object_position(self.target_object)[2] - self.initial_height_m
            goal_distance_m = np.hypot(*self.compute_goal_offset()[:2])
            carry_stage = stages.classify_holding_stage(lift_m, goal_distance_m)
            self.stage = stages.RELEASE if opening == OPEN else carry_stage
        elif self.is_placed():
            offset = self.compute_retreat_offset(state)
            opening = OPEN
            self.stage = stages.RELEASE
        else:
            offset, opening = self.compute_approach_motion(state)
            approach_stage = stages.classify_reaching_stage(np.hypot(*offset[:2]))
            self.stage = stages.GRASP if opening == CLOSED else approach_stage
        if self.rotates_while_grasping or not is_grasping:
            rotation_rad = self.compute_grasp_rotation(yaw_rad, grasp_yaw_offset_rad)
            yaw_rad += np.clip(rotation_rad, -MAX_TARGET_ROTATION_RAD, MAX_TARGET_ROTATION_RAD)
        return create_top_down_action(state, offset, yaw_rad, opening)

    def is_grasping(self) -> bool:
        return bool(self.env._check_grasp(self.env.robots[0].gripper, self.target_object))

    def compute_goal_offset(self) -> Array:
        """Return the displacement (3,) from the object to its goal, or infinity with no goal."""
        return np.full(3, np.inf)

    def is_placed(self) -> bool:
        return False

    def compute_retreat_offset(self, state: Array) -> Array:
        """Return the tool's displacement (3,) after the object is placed."""
        return np.array([0.0, 0.0, 0.01])

    def compute_grasp_point(self) -> tuple[Array, float]:
        """Return the grasp position (3,), and the object's half width there in meters."""
        return self.get_object_position(self.target_object), self.target_object.size[0]

    def compute_approach_motion(self, state: Array) -> tuple[Array, float]:
        """Return the displacement (3,) and the opening. The height falls with the misalignment."""
        grasp_point, half_width_m = self.compute_grasp_point()
        offset = grasp_point - state[POSITION]
        error_m = float(np.linalg.norm(offset[:2]))
        # Hysteresis: fingers that have begun to close around the object tolerate a larger error.
        is_closing = 1.8 * half_width_m / 0.08 < state[GRIPPER] < 0.9
        max_error_m = 0.02 if is_closing else 0.012
        max_height_m = 0.022 if is_closing else 0.016
        if error_m < max_error_m and -offset[2] < max_height_m:
            return offset, CLOSED
        opening_deficit = max(0.0, 0.7 - state[GRIPPER])
        misalignment = max(0.0, error_m - 0.01) + 0.1 * opening_deficit
        offset[2] += min(_HOVER_HEIGHT_M, 2.5 * misalignment)
        return offset, OPEN

    def compute_grasp_rotation(self, yaw_rad: float, grasp_yaw_offset_rad: float) -> float:
        """Return the change of yaw in radians that aligns the fingers with the box's faces."""
        axes = self.data.body(self.target_object.root_body).xmat.reshape(3, 3)
        horizontal_axis = axes[:, np.abs(axes[2]).argmin()]
        target_yaw_rad = np.arctan2(horizontal_axis[1], horizontal_axis[0]) + grasp_yaw_offset_rad
        smallest_rad = (target_yaw_rad - yaw_rad + np.pi / 4) % (np.pi / 2) - np.pi / 4
        rotations_rad = smallest_rad + np.array([0.0, -np.pi / 2, np.pi / 2])
        yaws_rad = yaw_rad + rotations_rad
        # The fingers initially close along y. Far from that yaw, a joint reaches its limit.
        wrist_angles_rad = np.abs((yaws_rad + np.pi / 2) % (2 * np.pi) - np.pi)
        joint_limit_cost = 10 * np.maximum(0, wrist_angles_rad - 1.9)
        cost = np.abs(rotations_rad) + joint_limit_cost + self.compute_collision_cost(yaws_rad)
        return float(rotations_rad[cost.argmin()])

    def compute_collision_cost(self, yaws_rad: Array) -> Array:
        """Return the cost (n,) of collisions with other objects for each grasp yaw (n,)."""
        return np.zeros_like(yaws_rad)

    def is_success(self) -> bool:
        # The box must be off the table, which is far cheaper to test than the contacts.
        height_m = self.data.body(self.target_object.root_body).xpos[2] - self.env.table_offset[2]
        return bool(height_m > 0.04) and super().is_success()

    def get_object_poses(self) -> list[tuple[Array, Array]]:
        return [self.get_free_joint_pose(self.target_object)]

    def get_model_parameters(self) -> Array:
        return np.asarray(self.target_object.size)

    def apply_model_parameters(self, model: mujoco.MjModel, parameters: Array) -> None:
        model.geom_size[self.get_geom_slice(model)] = parameters

    def get_geom_slice(self, model: mujoco.MjModel) -> slice:
        """Return the indices of the target object's geoms in `model`."""
        body = model.body(self.target_object.root_body)
        return slice(body.geomadr[0], body.geomadr[0] + body.geomnum[0])
