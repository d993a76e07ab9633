"""Move the arm along given trajectories, through the arm node and its limits."""

from collections.abc import Callable

import numpy as np

from pes_ros.config.rig import Rig
from pes_ros.control.arm.gripper_hold import GripperHold
from pes_ros.control.arm.hold_reason import HoldReason
from pes_ros.control.teleop.target_generator import TELEOP_RATE_HZ, GripperTarget
from pes_ros.core.actions import HOLD, REPLAY, SECOND_NS, ActionChunk
from pes_ros.core.array_types import Array
from pes_ros.errors import PesError
from pes_ros.messages import codecs, topics
from pes_ros.messages.state_codec import StateCodec
from pes_ros.ros.client.graph_client import GraphClient
from pes_ros.ros.framework.node import DRIVER_STATE_QOS, RECORDING_QOS
from pes_ros.system.progress import print_status

_LOOKAHEAD_OFFSETS_NS = np.array([0, 20, 40, 60, 100, 200, 400]) * (SECOND_NS // 1000)
"""The times of a published chunk's actions, relative to its stamp."""
_APPROACH_SPEED_FRACTION = 0.4
_SETTLING_TIME_S = 0.4
_GRIPPER_TRAVEL_TIME_S = 1.0
_RESPONSE_TIMEOUT_S = 5.0
_HOMING_TIMEOUT_S = 120.0
_HOMING_RETRY_DELAY_S = 1.0
_POLL_PERIOD_S = 0.01


class TrajectoryPlayer:
    """Publishes a trajectory as action chunks on `replay/actions`.

    Each motion enables the arm and disables it at the end, so the operator can safely reach into
    the workspace between motions.
    """

    def __init__(self, client: GraphClient, rig: Rig) -> None:
        self._client = client
        self._rig = rig
        self._action_space = rig.robot.action_space
        self._limits = rig.arm.get_motion_limits(rig.robot)
        self._state_codec = StateCodec(rig.robot)
        self._gripper_hold = GripperHold(self._limits.grasp_tolerance)
        self._gripper_target = GripperTarget(rig.driver.gripper.binary)
        self._trajectory: tuple[Array, Array] | None = None
        """The absolute times in nanoseconds (n,) and the actions (n, axes) being published."""
        self._active_source = HOLD
        self._pose = np.empty(0)
        self._pose_stamp_ns = 0
        self._chunk_publisher = client.create_topic_publisher(topics.REPLAY_ACTIONS)
        client.subscribe(self._state_codec.pose_topic, self._on_pose, DRIVER_STATE_QOS)
        if self._state_codec.gripper_topic:
            client.subscribe(self._state_codec.gripper_topic, self._on_gripper, DRIVER_STATE_QOS)
        client.subscribe(topics.EXECUTED_ACTION, self._on_executed_action, RECORDING_QOS)
        client.create_steady_timer(1 / TELEOP_RATE_HZ, self._publish_chunk)
        client.enable_arm(False)
        client.wait_until(self._chunk_publisher.get_subscription_count, "the arm node")
        self.wait_for_state()

    def wait_for_state(self) -> None:
        """Wait for a valid robot state that is stamped after this call."""
        start_ns = self._client.get_time_ns()

        def has_new_state() -> bool:
            is_new = self._pose_stamp_ns > start_ns
            return is_new and bool(self._action_space.is_valid(self._get_hold_action()))

        self._client.wait_until(has_new_state, "the robot state")

    def move_home(self) -> None:
        """Move the arm to the rig's home pose. Raise `PesError` if a hold stops it first."""
        client = self._client
        client.wait_until(self._is_arm_disabled, "the arm to be disabled", _RESPONSE_TIMEOUT_S)
        client.wait_until(self._request_homing, "the arm to accept homing", _RESPONSE_TIMEOUT_S)
        client.wait_until(
            lambda: not self._is_arm_disabled(), "homing to start", _RESPONSE_TIMEOUT_S
        )
        client.wait_until(self._is_arm_disabled, "homing to finish", _HOMING_TIMEOUT_S)
        status = client.get_arm_status()
        if status.code is not HoldReason.HOME_REACHED:
            raise PesError(f"The arm did not reach its home pose ({status.hold}).")

    def move_to_pose(self, state: Array) -> None:
        """Move straight to the pose of `state` at reduced speed, without moving the grippers."""
        start = self._get_hold_action()
        gripper_indices = self._action_space.gripper_indices
        goal = state[: len(start)].copy()
        goal[gripper_indices] = start[gripper_indices]
        pose_width = self._action_space.pose_width
        min_duration_s = self._limits.compute_travel_time(goal[:pose_width], start[:pose_width])
        duration_ns = 1 + round(min_duration_s / _APPROACH_SPEED_FRACTION * SECOND_NS)
        self.play(np.array([0, duration_ns]), np.array([start, goal]))

    def set_gripper(self, action: Array | None = None) -> None:
        """Move each gripper to its value in `action`, or by default to its farther limit."""
        target = self._get_hold_action()
        joint_limits = self._rig.arm.joint_limits
        for index in self._action_space.gripper_indices:
            name = self._action_space.axes[index]
            low, high = joint_limits[name].get_range() if joint_limits else (0.0, 1.0)
            farther_limit = high if target[index] < (low + high) / 2 else low
            target[index] = farther_limit if action is None else action[index]
        duration_ns = round(_GRIPPER_TRAVEL_TIME_S * SECOND_NS)
        self.play(np.array([0, duration_ns]), np.array([target, target]))

    def play(
        self,
        times_ns: Array,
        actions: Array,
        on_start: Callable[[], object] = lambda: None,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> bool:
        """Execute a trajectory in real time, and return whether it was completed.

        Args:
            times_ns: The time of each action, shape (n,), from any origin.
            actions: Absolute actions, shape (n, axes).
            on_start: Called once the arm is following, just before the first action.
            should_stop: Polled during the motion. If it returns True, the arm stops.

        Raises:
            PesError: A hold or another command source interrupted the motion.
        """
        client = self._client
        try:
            self._acquire_control()
            on_start()
            absolute_times_ns = times_ns - times_ns[0] + client.get_time_ns()
            self._trajectory = absolute_times_ns, actions
            end_ns = absolute_times_ns[-1] + _SETTLING_TIME_S * SECOND_NS
            while client.get_time_ns() < end_ns:
                if should_stop():
                    return False
                # The trajectory advances during a hold, so resuming it would skip waypoints.
                is_interrupted = self._active_source != REPLAY
                if is_interrupted and (not self._rig.sim or self._is_arm_disabled()):
                    reason = client.get_arm_status().hold
                    raise PesError(f"The arm stopped following the trajectory ({reason}).")
                client.spin_for(_POLL_PERIOD_S)
            return True
        finally:
            client.stop_arm()
            self._trajectory = None

    def _acquire_control(self) -> None:
        """Command the current pose, enable the arm, and wait until its fade-in has ended."""
        client = self._client
        self._trajectory = np.zeros(1, np.int64), self._get_hold_action()[None]
        client.spin_for(3 / TELEOP_RATE_HZ)
        self._active_source = HOLD
        client.enable_arm(True)
        client.wait_until(
            lambda: self._active_source == REPLAY,
            "the arm to follow the trajectory",
            _RESPONSE_TIMEOUT_S,
        )
        client.spin_for(self._rig.arm.fade_in_s)

    def _request_homing(self) -> bool:
        """Return whether the arm accepted. A rejection for a late robot state is transient."""
        try:
            self._client.send_arm_home()
        except PesError as error:
            print_status(str(error))
            self._client.spin_for(_HOMING_RETRY_DELAY_S)
            return False
        return True

    def _is_arm_disabled(self) -> bool:
        return not self._client.get_arm_status().enabled

    def _get_hold_action(self) -> Array:
        """Return the action (axes,) that keeps the current pose and grasp."""
        pose = self._limits.apply_gripper_hold(self._pose, self._gripper_hold.command)
        return self._action_space.join_action(pose, self._gripper_target.opening)

    def _publish_chunk(self) -> None:
        if self._trajectory is None:
            return
        now_ns = self._client.get_time_ns()
        chunk_times_ns = now_ns + _LOOKAHEAD_OFFSETS_NS
        actions = self._action_space.interpolate(*self._trajectory, chunk_times_ns)
        chunk = ActionChunk.from_times(now_ns, chunk_times_ns, actions, self._rig.robot, REPLAY)
        self._chunk_publisher.publish(codecs.encode_chunk(chunk))

    def _on_pose(self, raw: bytes) -> None:
        header, self._pose = self._state_codec.decode_pose(raw)
        self._pose_stamp_ns = header.stamp_ns
        self._gripper_hold.update_measurement(self._pose)

    def _on_gripper(self, raw: bytes) -> None:
        self._gripper_target.update_measurement(codecs.decode_gripper_state(raw)[1])

    def _on_executed_action(self, raw: bytes) -> None:
        chunk = codecs.decode_chunk(raw, axes=self._action_space.axes)
        self._active_source = chunk.source
        pose, opening = self._action_space.split_action(chunk.actions[0])
        self._gripper_hold.record_command(pose)
        if opening is not None:
            self._gripper_target.record_command(opening)
