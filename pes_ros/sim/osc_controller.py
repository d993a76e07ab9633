"""The simulated robot's controller: operational-space control towards an absolute pose.

It computes the same torques as robosuite's OSC_POSE with its default gains, which a test verifies.
It takes a third of the time, and needs no just-in-time compilation at start-up.
"""

from typing import Any

import mujoco
import numpy as np
from scipy.linalg.lapack import dposv

from pes_ros.core.array_types import Array

_POSTURE_STIFFNESS = 10.0
_POSTURE_DAMPING = 2 * np.sqrt(_POSTURE_STIFFNESS)
_MAX_OPENING_STEP = 0.1


class OscController:
    """Controls the arm of a robosuite environment. Create one after each reset."""

    def __init__(self, env: Any) -> None:
        self._model = env.sim.model._model
        self._data = env.sim.data._data
        robot = env.robots[0]
        robosuite_controller = robot.part_controllers["right"]
        self._site_id = robot.eef_site_id["right"]
        self._joint_count = len(robosuite_controller.qpos_index)
        self._stiffness = robosuite_controller.kp
        self._damping = robosuite_controller.kd
        self.lag_s = float(self._damping[0] / self._stiffness[0])
        """The time by which the tool lags behind a target that moves at a constant speed."""
        self.posture = self._data.qpos[: self._joint_count].copy()
        """The initial joint angles, which the null-space controller maintains."""
        self._substep_count = round(env.control_timestep / env.model_timestep)
        self._opening = 0.5

    def track_pose(self, position: Array, rotation: Array, opening: float) -> None:
        """Simulate one control period towards a world `position` (3,) and `rotation` (3, 3)."""
        model = self._model
        data = self._data
        count = self._joint_count
        self._drive_gripper(opening)

        # The loop below is the simulator's hot path, so all buffers and views are created once.
        full_jacobian = np.zeros((6, model.nv))
        linear_jacobian = full_jacobian[:3]
        angular_jacobian = full_jacobian[3:]
        jacobian = full_jacobian[:, :count]
        sparse_mass = data.qM
        full_mass = np.zeros((model.nv, model.nv))
        mass = full_mass[:count, :count]
        angles = data.qpos[:count]
        velocities = data.qvel[:count]
        bias = data.qfrc_bias[:count]
        torques = data.ctrl[:count]
        tool_position = data.site_xpos[self._site_id]
        inverse_tool_rotation = data.site_xmat[self._site_id].reshape(3, 3).T
        error = np.empty(6)
        decoupling_mask = np.kron(np.eye(2), np.ones((3, 3)))
        for _ in range(self._substep_count):
            mujoco.mj_jacSite(model, data, linear_jacobian, angular_jacobian, self._site_id)
            mujoco.mj_fullM(model, full_mass, sparse_mass)
            (_, xy, xz), (yx, _, yz), (zx, zy, _) = rotation.dot(inverse_tool_rotation).tolist()
            error[:3] = position - tool_position
            error[3:] = (zy - yz) / 2, (xz - zx) / 2, (yx - xy) / 2
            acceleration = self._stiffness * error - self._damping * jacobian.dot(velocities)
            posture_acceleration = (
                _POSTURE_STIFFNESS * (self.posture - angles) - _POSTURE_DAMPING * velocities
            )
            inverse_inertia = jacobian.dot(dposv(mass, jacobian.T)[1])
            wrench = dposv(inverse_inertia * decoupling_mask, acceleration)[1]
            # Subtract the part of the posture torque that would move the tool.
            wrench -= dposv(inverse_inertia, jacobian.dot(posture_acceleration))[1]
            torques[:] = wrench.dot(jacobian) + mass.dot(posture_acceleration) + bias
            mujoco.mj_step2(model, data)
            mujoco.mj_step1(model, data)

    def track_joints(self, target: Array, opening: float) -> None:
        """Simulate one control period towards the joint angles `target`, with the same gains."""
        model = self._model
        data = self._data
        count = self._joint_count
        self._drive_gripper(opening)

        full_mass = np.zeros((model.nv, model.nv))
        mass = full_mass[:count, :count]
        angles = data.qpos[:count]
        velocities = data.qvel[:count]
        bias = data.qfrc_bias[:count]
        torques = data.ctrl[:count]
        stiffness = self._stiffness[0]
        damping = self._damping[0]
        for _ in range(self._substep_count):
            mujoco.mj_fullM(model, full_mass, data.qM)
            torques[:] = mass.dot(stiffness * (target - angles) - damping * velocities) + bias
            mujoco.mj_step2(model, data)
            mujoco.mj_step1(model, data)

    def _drive_gripper(self, opening: float) -> None:
        self._opening += np.clip(opening - self._opening, -_MAX_OPENING_STEP, _MAX_OPENING_STEP)
        control_ranges = self._model.actuator_ctrlrange[self._joint_count :]
        self._data.ctrl[self._joint_count :] = self._opening * control_ranges.sum(axis=1)
