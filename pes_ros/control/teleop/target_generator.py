"""Integrates an operator's velocity commands into absolute actions."""

import math

import numpy as np

from pes_ros.control.arm.gripper_hold import GRASP_TOLERANCE_FRACTION, GripperHold
from pes_ros.control.limits.geometry import clamp_norm, clamp_rotation
from pes_ros.control.settings.arm import ArmSettings
from pes_ros.control.settings.teleop import ROTATION_MASKS, TeleopSettings
from pes_ros.core.actions import SECOND_NS, TELEOP, ActionChunk, Robot
from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import GRIPPER, POSITION, QUATERNION, is_valid_pose
from pes_ros.core.rotations import apply_rotvec
from pes_ros.core.synchronization.timing import STATE_TIMEOUT_PERIODS, StreamTimeout

TELEOP_RATE_HZ = 50.0
ACTION_VALIDITY_NS = SECOND_NS * 3 // 20
_MIN_BINARY_OPENING = 0.9
"""A binary gripper counts as open above this measured opening."""


class GripperTarget:
    """Tracks the opening that leaves the gripper unchanged when a new source takes over."""

    def __init__(self, binary: bool) -> None:
        self._binary = binary
        self.opening: float | None = None
        self._hold = GripperHold(GRASP_TOLERANCE_FRACTION)

    def record_command(self, opening: float) -> None:
        if not math.isnan(opening):
            self.opening = float(opening)
            self._hold.record_command(np.array(opening))

    def update_measurement(self, opening: float) -> None:
        self._hold.update_measurement(np.array(opening))
        if self._hold.command is None or self._hold.command != self.opening:
            self._hold.command = None
            # A partly open gripper may hold an object, which a binary `open` command would drop.
            self.opening = float(opening > _MIN_BINARY_OPENING) if self._binary else opening

    def toggle(self) -> None:
        if self.opening is not None:
            self.record_command(self.opening < 0.5)


class TargetGenerator:
    """Commands the arm while `engaged`. Without a velocity command, the target is stationary."""

    def __init__(
        self,
        settings: TeleopSettings,
        arm: ArmSettings,
        robot: Robot,
        gripper_target: GripperTarget,
    ) -> None:
        self._settings = settings
        self._arm_settings = arm
        self._robot = robot
        self.engaged = False
        self.rotation_mode = settings.rotation
        self.gripper_target = gripper_target
        self._measured: tuple[int, Array] | None = None
        self._target: Array | None = None
        self._updated_ns = 0
        self._state_timeout = StreamTimeout(arm.state_timeout_s, STATE_TIMEOUT_PERIODS)

    def update_pose(self, pose: Array, stamp_ns: int) -> None:
        """Record the measured tool pose (7,)."""
        self._measured = (stamp_ns, pose) if is_valid_pose(pose) else None
        self._state_timeout.add_stamp(stamp_ns)

    def record_command(self, action: Array) -> None:
        """Record the arm's last command (8,), whose gripper opening a takeover must keep."""
        self.gripper_target.record_command(action[GRIPPER])

    def reset_target(self) -> None:
        """Restart the target at the measured pose, so that the arm stops immediately."""
        self._target = None

    def cycle_rotation_mode(self) -> None:
        modes = list(ROTATION_MASKS)
        self.rotation_mode = modes[(modes.index(self.rotation_mode) + 1) % len(modes)]

    def compute_chunk(self, velocity_command: Array | None, now_ns: int) -> ActionChunk | None:
        """Return a chunk of one action, or None if disengaged or without a fresh state."""
        dt_s = min(max(0, now_ns - self._updated_ns) / SECOND_NS, 2 / TELEOP_RATE_HZ)
        self._updated_ns = now_ns
        stamp_ns, measured = self._measured or (0, None)
        is_stale = abs(now_ns - stamp_ns) > self._state_timeout.timeout_ns
        opening = self.gripper_target.opening
        if not self.engaged or is_stale or measured is None or opening is None:
            self._target = None
            return None
        if self._target is None:
            self._target = measured
        if velocity_command is not None and velocity_command.any():
            self._target = self._integrate_target(self._target, measured, velocity_command * dt_s)
        action = np.append(self._target, opening)
        times_ns = np.array([now_ns + ACTION_VALIDITY_NS])
        return ActionChunk.from_times(now_ns, times_ns, action[None], self._robot, TELEOP)

    def _integrate_target(self, target: Array, measured: Array, step_s: Array) -> Array:
        """Move `target` for `step_s` (6,) at full speed, within the arm's limits against windup."""
        settings = self._settings
        limits = self._arm_settings.get_cartesian_limits()
        lower = np.minimum(limits.workspace_min_m, target[POSITION])
        upper = np.maximum(limits.workspace_max_m, target[POSITION])
        position = (target[POSITION] + settings.speed_m_s * step_s[:3]).clip(lower, upper)
        position = measured[POSITION] + clamp_norm(position - measured[POSITION], limits.max_lead_m)
        rotation = settings.angular_speed_rad_s * step_s[3:] * ROTATION_MASKS[self.rotation_mode]
        quaternion = apply_rotvec(target[QUATERNION], rotation)
        quaternion = clamp_rotation(quaternion, measured[QUATERNION], limits.max_angular_lead_rad)
        return np.concatenate([position, quaternion])
