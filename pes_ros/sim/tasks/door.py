"""The `door` task: robosuite's Door, with its latch."""

from typing import Any

import mujoco
import numpy as np

from pes_ros.control.limits.geometry import clamp_norm, clamp_rotation
from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import GRIPPER, POSITION, QUATERNION
from pes_ros.core.rotations import apply_rotvec, compute_angle_between, to_rotation_matrix
from pes_ros.data.annotation import stages
from pes_ros.sim.tasks.base import (
    CLOSED,
    MAX_TARGET_OFFSET_M,
    MAX_TARGET_ROTATION_RAD,
    OPEN,
    TaskDefinition,
)
from pes_ros.sim.tasks.spec import TaskSpec

_GRASP_POSITION_M = np.array([0.10, -0.095, 0.0])
"""The grasp in the lever's frame, where x runs along it from the pivot and y into the door."""
_GRASP_QUATERNION = apply_rotvec(np.array([-0.5, -0.5, -0.5, 0.5]), np.array([0, 0, -0.5]))
"""The tool's orientation in that frame, with the fingers closing across the lever.

The tool points into the door and slightly back towards the robot. Otherwise the wrist would bend
in the direction of a joint limit.
"""
_STANDOFF_M = 0.07
_MAX_LATCH_LEAD_RAD = 0.5
_LATCH_GOAL_RAD = 1.45
_LATCH_RELEASE_RANGE_RAD = (0.8, 1.1)
_MIN_OPEN_HINGE_RAD = 0.12


class DoorTask(TaskDefinition):
    """Grasps the lever from the front, turns it down and pulls the door open."""

    decimates_objects = True

    def __init__(self, env: Any, spec: TaskSpec) -> None:
        super().__init__(env, spec)
        self._door_frame = self.model.body(env.door.root_body)
        self._lever = self.data.body(env.door.latch_body)
        if spec.fixed:
            sampler = env.placement_initializer
            sampler.x_range = (0.08, 0.08)
            sampler.y_range = (0, 0)
            sampler.rotation = -np.pi / 2

    def get_object_poses(self) -> list[tuple[Array, Array]]:
        return [(self._door_frame.pos, self._door_frame.quat)]

    def get_model_parameters(self) -> Array:
        return np.concatenate(self.get_object_poses()[0])

    def apply_model_parameters(self, model: mujoco.MjModel, parameters: Array) -> None:
        door_frame = model.body(self.env.door.root_body)
        door_frame.pos = parameters[:3]
        door_frame.quat = parameters[3:]

    def compute_expert_action(self, state: Array) -> Array:
        lever_axes = self._lever.xmat.reshape(3, 3)
        door_normal = lever_axes[:, 1]
        quaternion_wxyz = np.empty(4)
        mujoco.mju_mulQuat(quaternion_wxyz, self._lever.xquat, np.roll(_GRASP_QUATERNION, 1))
        quaternion = np.roll(quaternion_wxyz, -1)
        grasp_position = self._lever.xpos + lever_axes @ _GRASP_POSITION_M - self.base_position
        offset = grasp_position - state[POSITION]
        approach_axis = to_rotation_matrix(quaternion)[:, 2]
        depth_m = offset @ approach_axis
        error_m = float(np.linalg.norm(offset - depth_m * approach_axis))

        is_closing = 0.3 < state[GRIPPER] < 0.9
        opening = CLOSED if error_m < (0.04 if is_closing else 0.014) and depth_m < 0.02 else OPEN
        self.stage = stages.APPROACH if opening == OPEN else stages.GRASP
        if opening == OPEN:
            angle_error_rad = max(0.0, compute_angle_between(quaternion, state[QUATERNION]) - 0.2)
            opening_deficit = max(0.0, 0.8 - state[GRIPPER])
            misalignment = max(0.0, error_m - 0.01) + 0.1 * (angle_error_rad + opening_deficit)
            offset -= approach_axis * min(_STANDOFF_M, 2.5 * misalignment)
        elif state[GRIPPER] < 0.68:
            hinge_rad = self.data.qpos[self.env.hinge_qpos_addr]
            latch_rad = self.data.qpos[self.env.handle_qpos_addr]
            latch_step_rad = min(_MAX_LATCH_LEAD_RAD, _LATCH_GOAL_RAD - latch_rad)
            release_fraction = np.interp(latch_rad, _LATCH_RELEASE_RANGE_RAD, (0, 1))
            pull_fraction = 1.0 if hinge_rad > _MIN_OPEN_HINGE_RAD else release_fraction
            self.stage = stages.PULL if pull_fraction > 0.5 else stages.TURN
            offset -= (
                lever_axes[:, 2] * latch_step_rad * _GRASP_POSITION_M[0]
                + door_normal * pull_fraction * MAX_TARGET_OFFSET_M
            )
            quaternion = apply_rotvec(quaternion, door_normal * latch_step_rad / 2)
        quaternion = clamp_rotation(quaternion, state[QUATERNION], MAX_TARGET_ROTATION_RAD)
        return np.concatenate([state[POSITION] + clamp_norm(offset, 0.065), quaternion, [opening]])
