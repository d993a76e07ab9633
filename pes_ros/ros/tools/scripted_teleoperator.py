"""A scripted operator who demonstrates the simulated Lift task with Joy messages only.

It imitates human error: reaction delay and the resulting overshoot, an initial aiming error, tremor
and pauses. It reads the cube's pose from the simulator's snapshot, which no policy does.
"""

from collections import deque

import numpy as np
from scipy.spatial.transform import Rotation

from pes_ros.core.array_types import Array
from pes_ros.messages import codecs, topics
from pes_ros.ros.client.graph_client import GraphClient
from pes_ros.ros.client.virtual_gamepad import GAMEPAD_RATE_HZ, VirtualGamepad
from pes_ros.ros.framework.node import DRIVER_STATE_QOS

_REACTION_DELAY_STEPS = 4
_PAUSES_PER_S = 0.3
_TREMOR_STD = 0.12
_MAX_ATTEMPT_DURATION_S = 25
# Indices into Lift's snapshot, whose positions are in the world frame.
_CUBE_POSITION = slice(9, 12)
_CUBE_QUATERNION = [13, 14, 15, 12]
_BASE_POSITION_M = np.array([-0.56, 0.0, 0.912])
_LIFTED_Z_M = 0.0
_POSITION_TOLERANCE_M = 0.009
_YAW_TOLERANCE_RAD = 0.2


class ScriptedLiftController:
    """Computes the gamepad input for one attempt at lifting the cube."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng([seed, 4])
        self._gain = self._rng.uniform(9, 16)
        self._aiming_error_m = self._rng.normal(0, 0.012, 2)
        self._tremor = np.zeros(4)
        self._pause_steps = self._sample_pause_steps(0.3, 1.2)
        self._is_gripper_closed = False
        self.is_done = False

    def compute_input(self, tool_pose: Array, snapshot: Array) -> tuple[Array, bool]:
        """Return the stick deflections (x, y, z, yaw), and whether to toggle the gripper."""
        if not self._pause_steps and self._rng.random() < _PAUSES_PER_S / GAMEPAD_RATE_HZ:
            self._pause_steps = self._sample_pause_steps(0.3, 1.5)
        if self._pause_steps:
            self._pause_steps -= 1
            return np.zeros(4), False
        cube_position = snapshot[_CUBE_POSITION] - _BASE_POSITION_M
        offset_m = cube_position - tool_pose[:3]
        yaw_error_rad = _compute_yaw_error(tool_pose, snapshot[_CUBE_QUATERNION])
        horizontal_error_m = float(np.linalg.norm(offset_m[:2]))
        has_missed_grasp = self._is_gripper_closed and -offset_m[2] > 0.04
        is_at_grasp_pose = (
            not self._is_gripper_closed
            and horizontal_error_m < _POSITION_TOLERANCE_M
            and abs(offset_m[2]) < 0.01
            and abs(yaw_error_rad) < _YAW_TOLERANCE_RAD
        )
        if has_missed_grasp or is_at_grasp_pose:
            self._is_gripper_closed = is_at_grasp_pose
            self._pause_steps = self._sample_pause_steps(0.6, 1.0)
            return np.zeros(4), True
        if self._is_gripper_closed:
            self.is_done = cube_position[2] > _LIFTED_Z_M
            deflections = np.array([0, 0, 0.7, 0])
        else:
            # The aiming error fades near the cube. The tool hovers until it is aligned.
            offset_m[:2] += self._aiming_error_m * np.clip((-offset_m[2] - 0.04) / 0.05, 0, 1)
            position_excess_m = max(0.0, horizontal_error_m - _POSITION_TOLERANCE_M)
            yaw_excess_rad = max(0.0, abs(yaw_error_rad) - _YAW_TOLERANCE_RAD)
            offset_m[2] += min(0.07, 2.5 * position_excess_m + 0.15 * yaw_excess_rad)
            deflections = np.append(self._gain * offset_m, 2.2 * yaw_error_rad)
            deflections += 0.05 * np.sign(deflections)
        self._tremor = 0.7 * self._tremor + 0.7 * _TREMOR_STD * self._rng.standard_normal(4)
        return (deflections + self._tremor).clip(-1, 1), False

    def _sample_pause_steps(self, min_s: float, max_s: float) -> int:
        return int(self._rng.uniform(min_s, max_s) * GAMEPAD_RATE_HZ)


def _compute_yaw_error(tool_pose: Array, cube_quaternion: Array) -> float:
    """Return the smallest yaw, in radians, that aligns the fingers with a face of the cube."""
    tool_axis, cube_axis = Rotation.from_quat([tool_pose[3:7], cube_quaternion]).apply([1, 0, 0])
    yaw_rad = np.arctan2(cube_axis[1], cube_axis[0]) - np.arctan2(tool_axis[1], tool_axis[0])
    return float((yaw_rad + np.pi / 4) % (np.pi / 2) - np.pi / 4)


class ScriptedTeleoperator:
    """Records Lift episodes in a running graph that has a simulator, teleop and a recorder."""

    def __init__(self, client: GraphClient) -> None:
        self._client = client
        self.gamepad = VirtualGamepad(client)
        self._pose_messages: deque[bytes] = deque(maxlen=_REACTION_DELAY_STEPS + 1)
        self._snapshot_messages: deque[bytes] = deque(maxlen=_REACTION_DELAY_STEPS + 1)
        client.subscribe(topics.CURRENT_POSE, self._pose_messages.append, DRIVER_STATE_QOS)
        client.subscribe(topics.SIM_SNAPSHOT, self._snapshot_messages.append, DRIVER_STATE_QOS)

    def record_episode(self, seed: int) -> bool:
        """Record one attempt, wait for the scene reset, and return whether it succeeded.

        A failed attempt is discarded. `seed` determines the operator's errors.
        """
        client = self._client
        client.wait_until(
            lambda: client.get_diagnostic("recorder") == client.get_diagnostic("teleop") == "ok",
            "the recorder and the teleop node",
        )
        client.spin_for(0.5)
        initial_state_seed = client.get_diagnostic("sim", "seed")
        self.gamepad.press_button("start")
        client.wait_until(
            lambda: client.get_diagnostic("recorder", "recording"), "the recording to start", 10
        )
        is_success = self.lift_cube(seed)
        self.gamepad.press_button("success" if is_success else "discard")
        client.wait_until(
            lambda: client.get_diagnostic("sim", "seed") != initial_state_seed,
            "the scene reset",
            20,
        )
        return is_success

    def lift_cube(self, seed: int) -> bool:
        """Steer the arm through one attempt, and return whether the cube was lifted."""
        controller = ScriptedLiftController(seed)
        self.gamepad.pressed_buttons.add("deadman")
        for _ in range(_MAX_ATTEMPT_DURATION_S * GAMEPAD_RATE_HZ):
            _, tool_pose = codecs.decode_pose(self._pose_messages[0])
            _, snapshot = codecs.decode_joint_positions(self._snapshot_messages[0])
            deflections, toggles_gripper = controller.compute_input(tool_pose, snapshot)
            self.gamepad.set_axes(*deflections)
            if toggles_gripper:
                self.gamepad.press_button("gripper")
            if controller.is_done:
                break
            self._client.spin_for(1 / GAMEPAD_RATE_HZ)
        self.gamepad.set_axes()
        self._client.spin_for(0.4)
        self.gamepad.pressed_buttons.clear()
        return controller.is_done
