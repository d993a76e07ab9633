"""Converts a leader arm's joint positions into the robot's absolute actions."""

from collections.abc import Mapping

import numpy as np

from pes_ros.control.arm.gripper_hold import GripperHold
from pes_ros.control.limits.joint_limits import JointSpaceLimits
from pes_ros.control.settings.arm import ArmSettings
from pes_ros.control.settings.teleop import TeleopSettings
from pes_ros.control.teleop.target_generator import ACTION_VALIDITY_NS, TELEOP_RATE_HZ
from pes_ros.core.actions import SECOND_NS, TELEOP, ActionChunk, Robot
from pes_ros.core.array_types import Array
from pes_ros.core.joint_mapping import JointMapping
from pes_ros.core.synchronization.timing import STATE_TIMEOUT_PERIODS, StreamTimeout

_CATCH_UP_SPEED_FRACTION = 0.25
"""The fraction of each joint's `max_speed` at which an initial offset is removed."""
_GRIPPER_PICKUP_FRACTION = 0.1
"""The fraction of its travel that the leader's gripper must move before the robot's follows."""
_LEADER_TIMEOUT_NS = SECOND_NS // 4


class LeaderFollower:
    """Commands the arm while `engaged`. It follows the leader only with the deadman switch held.

    Following starts from the robot's own position, and its offset from the leader then shrinks
    slowly. A gripper keeps its last command until the leader's moves, so a takeover drops nothing.
    """

    rotation_mode = "leader"

    def __init__(self, settings: TeleopSettings, arm: ArmSettings, robot: Robot) -> None:
        self._robot = robot
        self._state_timeout = StreamTimeout(arm.state_timeout_s, STATE_TIMEOUT_PERIODS)
        self._limits = JointSpaceLimits(robot, arm.joint_limits)
        conversions = settings.get_leader_conversions()
        self._mapping = JointMapping(robot.joints, conversions) if conversions else None
        topics = {
            name: leader.topic for leader in settings.leaders.values() for name in leader.joints
        }
        self._topics = [topics.get(name) for name in robot.joints]
        self._leader_positions = np.full(len(robot.joints), np.nan)
        self._leader_received_ns = np.zeros(len(robot.joints), np.int64)
        self._measured: tuple[int, Array] | None = None
        self._gripper_hold = GripperHold(self._limits.grasp_tolerance)
        self._target: Array | None = None
        self._initial_leader_positions: Array | None = None
        """The leader's position when following began. None while not following."""
        self._offset = np.zeros(len(robot.joints))
        self._is_following = self._limits.is_arm_joint
        self._updated_ns = 0
        self.engaged = False

    def update_pose(self, pose: Array, stamp_ns: int) -> None:
        self._measured = (stamp_ns, pose) if self._robot.action_space.is_valid(pose) else None
        self._state_timeout.add_stamp(stamp_ns)
        if self._measured and self._initial_leader_positions is None:
            self._gripper_hold.update_measurement(pose)

    def update_leader(self, topic: str, positions: Mapping[str, float], now_ns: int) -> None:
        """Record a leader's positions with their arrival time, since some leaders send no stamp."""
        for index, name in enumerate(self._mapping.source_names if self._mapping else ()):
            if self._topics[index] == topic and name in positions:
                self._leader_positions[index] = positions[name]
                self._leader_received_ns[index] = now_ns

    def record_command(self, action: Array) -> None:
        """Record the arm's last command, whose gripper positions a takeover must keep."""
        self._gripper_hold.record_command(action)

    def find_problem(self, now_ns: int) -> str | None:
        """Return why the leader cannot be followed, if the rig has one."""
        is_stale = np.abs(now_ns - self._leader_received_ns) > _LEADER_TIMEOUT_NS
        is_missing = is_stale | ~np.isfinite(self._leader_positions)
        if not (self._mapping and is_missing.any()):
            return None
        index = int(is_missing.argmax())
        return f"no position of {self._mapping.source_names[index]} on {self._topics[index]}"

    def reset_target(self) -> None:
        """Restart the target at the measured position, so that the arm stops immediately."""
        self._target = None
        self._initial_leader_positions = None

    def compute_chunk(self, velocity_command: Array | None, now_ns: int) -> ActionChunk | None:
        """Return a chunk of one action, or None if disengaged or without a fresh state.

        `velocity_command` is None unless the deadman switch is held. Its values are not used.
        """
        dt_s = min(max(0, now_ns - self._updated_ns) / SECOND_NS, 2 / TELEOP_RATE_HZ)
        self._updated_ns = now_ns
        stamp_ns, measured = self._measured or (0, None)
        is_stale = abs(now_ns - stamp_ns) > self._state_timeout.timeout_ns
        if not self.engaged or measured is None or is_stale:
            self.reset_target()
            return None
        mapping = None if velocity_command is None or self.find_problem(now_ns) else self._mapping
        if not mapping and self._initial_leader_positions is not None:
            self.reset_target()
        if self._target is None:
            self._target = self._limits.apply_gripper_hold(measured, self._gripper_hold.command)
        if mapping:
            leader = self._limits.clamp(mapping.to_robot(self._leader_positions))
            self._target = self._follow_leader(leader, self._target, dt_s)
            self._gripper_hold.record_command(self._target)
        times_ns = np.array([now_ns + ACTION_VALIDITY_NS])
        return ActionChunk.from_times(now_ns, times_ns, self._target[None], self._robot, TELEOP)

    def _follow_leader(self, leader: Array, target: Array, dt_s: float) -> Array:
        limits = self._limits
        if self._initial_leader_positions is None:
            self._initial_leader_positions = leader
            self._offset = target - leader
            self._is_following = limits.is_arm_joint
            return target
        self._offset = np.where(self._is_following, self._offset, target - leader)
        pickup_distance = _GRIPPER_PICKUP_FRACTION * (limits.max_position - limits.min_position)
        has_moved = np.abs(leader - self._initial_leader_positions) > pickup_distance
        self._is_following = self._is_following | has_moved
        max_step = _CATCH_UP_SPEED_FRACTION * limits.max_speed * dt_s * self._is_following
        self._offset -= self._offset.clip(-max_step, max_step)
        return np.asarray(leader + self._offset).clip(limits.min_position, limits.max_position)
