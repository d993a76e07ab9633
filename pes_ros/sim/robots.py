"""The simulated arm in a rig's action space."""

import mujoco
import numpy as np

from pes_ros.core.actions import Robot
from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import GRIPPER, POSITION, QUATERNION
from pes_ros.core.rotations import compute_rotvec_between
from pes_ros.errors import PesError
from pes_ros.sim.environment import OPEN_WIDTH_M, SimEnvironment

GRIPPER_JOINT = "gripper"
"""The joint whose position is the distance between the fingers, in meters."""
_IK_ITERATIONS = 3
_IK_DAMPING = 1e-4
_POSTURE_GAIN = 0.2
"""The fraction of the null-space distance to the initial posture that each solution removes."""


class SimRobot:
    """A robot whose states and actions are tool poses, as in `SimEnvironment`."""

    def __init__(self, environment: SimEnvironment) -> None:
        self._environment = environment

    def get_state(self) -> Array:
        """Return the measured value of each action axis."""
        return self._environment.get_robot_state()

    def step(self, action: Array) -> None:
        """Simulate one control period with `action` as the controller's target."""
        self._environment.step(action)

    def convert_tool_action(self, action: Array) -> Array:
        """Express a scripted expert's action (8,) in this robot's action space."""
        return action


class JointSimRobot(SimRobot):
    """A robot whose states and actions are joint positions, in the order of `robot.joints`."""

    def __init__(self, environment: SimEnvironment, robot: Robot) -> None:
        super().__init__(environment)
        names = [*environment.get_joint_positions(), GRIPPER_JOINT]
        if sorted(robot.joints) != sorted(names) or robot.grippers != (GRIPPER_JOINT,):
            raise PesError(
                f"The simulated robot has the joints {names} and the grippers "
                f"{[GRIPPER_JOINT]}, got {robot}."
            )
        self._arm_joint_count = len(names) - 1
        self._sim_indices = [names.index(name) for name in robot.joints]
        self._rig_indices = np.argsort(self._sim_indices)
        self._ik_data = mujoco.MjData(environment.model)

    def get_state(self) -> Array:
        angles = self._environment.data.qpos[: self._arm_joint_count]
        return self._to_rig_order(angles, self._environment.get_robot_state()[GRIPPER])

    def step(self, action: Array) -> None:
        positions = action[self._rig_indices]
        opening = np.clip(positions[-1] / OPEN_WIDTH_M, 0, 1)
        self._environment.controller.track_joints(positions[:-1], opening)

    def convert_tool_action(self, action: Array) -> Array:
        """Solve inverse kinematics by damped least squares, starting at the measured angles."""
        environment = self._environment
        model = environment.model
        data = self._ik_data
        count = self._arm_joint_count
        data.qpos[:] = environment.data.qpos
        angles = data.qpos[:count]
        tool = data.site(environment.tool.id)
        full_jacobian = np.zeros((6, model.nv))
        jacobian = full_jacobian[:, :count]
        quaternion_wxyz = np.empty(4)
        posture_step = _POSTURE_GAIN * (environment.controller.posture - angles)
        for _ in range(_IK_ITERATIONS):
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            mujoco.mj_jacSite(model, data, full_jacobian[:3], full_jacobian[3:], tool.id)
            mujoco.mju_mat2Quat(quaternion_wxyz, tool.xmat)
            error = np.append(
                action[POSITION] + environment.base_position - tool.xpos,
                compute_rotvec_between(action[QUATERNION], np.roll(quaternion_wxyz, -1)),
            )
            gram = jacobian @ jacobian.T + _IK_DAMPING * np.eye(6)
            correction = jacobian.T @ np.linalg.solve(gram, error - jacobian @ posture_step)
            angles[:] = (angles + posture_step + correction).clip(*model.jnt_range[:count].T)
            posture_step = np.zeros(count)
        return self._to_rig_order(angles, action[GRIPPER])

    def _to_rig_order(self, angles: Array, opening: float) -> Array:
        return np.append(angles, opening * OPEN_WIDTH_M).take(self._sim_indices)


def create_sim_robot(environment: SimEnvironment, robot: Robot) -> SimRobot:
    """Return the interface to `environment` in the action space of `robot`."""
    return JointSimRobot(environment, robot) if robot.joints else SimRobot(environment)
