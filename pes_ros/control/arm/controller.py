"""Decides when the arm may move, and computes its command both in motion and during a hold."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pes_ros.control.arm.arbiter import CommandArbiter, MotionGoal
from pes_ros.control.arm.gripper_hold import GripperHold
from pes_ros.control.arm.hold_reason import Hold, HoldReason
from pes_ros.control.arm.twist import TwistController
from pes_ros.control.arm.watchdogs import StallDetector, StateWatchdog
from pes_ros.control.limits.joint_bounds import JointBoundsWatchdog
from pes_ros.control.limits.motion_limits import MotionLimits
from pes_ros.control.limits.tracking import TrackingWatchdog
from pes_ros.control.limits.wrench import WrenchWatchdog
from pes_ros.control.settings.arm import ArmSettings
from pes_ros.core.actions import HOLD, HOME, SECOND_NS, TELEOP, Robot
from pes_ros.core.array_types import Array
from pes_ros.errors import PesError

_MAX_RESUMABLE_HOLD_NS = SECOND_NS // 2
_DISABLED_HOLD = Hold(HoldReason.DISABLED, "disabled")
_MOTION_FAULTS = (
    HoldReason.STALLED,
    HoldReason.TRACKING_ERROR,
    HoldReason.OUT_OF_BOUNDS,
    HoldReason.JOINT_LIMIT,
)
"""The reasons which mean that the robot did not move as commanded."""


@dataclass(frozen=True)
class ArmCommand:
    """The output of one control cycle, with all limits applied."""

    pose: Array
    """The tool pose (7,) or the joint positions."""
    twist: Array
    """The linear and angular velocity (6,) for a twist back end. It is zero during a hold."""
    gripper: float | None
    """A separate gripper's opening. None, which leaves it unchanged, until an action sets it."""
    source: str
    """The source of the actions, or `HOLD`."""
    stamp_ns: int
    """The stamp of the newest observation that contributed to the command."""
    moves_grippers: bool = True
    """False while disabled or homing. A controller of only gripper joints is then sent nothing."""


class _MotionState:
    """Limiter and stall-detector state for one period of motion. Discarded at each hold."""

    def __init__(
        self, settings: ArmSettings, limits: MotionLimits, start: Array, uses_twist: bool
    ) -> None:
        self.limiter = limits.create_limiter(start)
        self.twist_controller = (
            TwistController(settings.get_cartesian_limits()) if uses_twist else None
        )
        self.stall_detector = StallDetector(limits, settings.stall_timeout_s)
        self.source = ""
        self.elapsed_s = 0.0


class ArmController:
    """Moves the arm only on fresh, finite, compatible input, within limits, while enabled.

    Any other condition is a hold, which `hold` describes. A real arm starts disabled, and disables
    itself when a hold lasts half a second. Action chunks are submitted to `arbiter`.
    """

    def __init__(
        self, settings: ArmSettings, robot: Robot, simulated: bool, uses_twist: bool = False
    ) -> None:
        self._settings = settings
        self._robot = robot
        self._simulated = simulated
        self._uses_twist = uses_twist
        self._limits = settings.get_motion_limits(robot)

        self.arbiter = CommandArbiter(settings, robot)
        self.state_watchdog = StateWatchdog(settings, robot, simulated)
        self._tracking_watchdog = TrackingWatchdog(self._limits)
        self._wrench_watchdog = WrenchWatchdog(settings)
        self._joint_watchdog = JointBoundsWatchdog(settings.joint_bounds, settings.state_timeout_s)
        self._gripper_hold = GripperHold(self._limits.grasp_tolerance)

        self.enabled = simulated
        self.hold: Hold | None = Hold(HoldReason.STATE_MISSING, "starting")
        self.external_fault: Hold | None = None
        """A reason to hold that only the caller can detect."""
        self._disabled_hold = _DISABLED_HOLD
        self._stays_enabled = simulated
        self._motion: _MotionState | None = None
        self._last_command_ns = 0
        self._last_motion_ns = 0
        self._start_timeout_ns = 0
        self._held_pose: Array | None = None
        self._gripper_opening: float | None = None
        self._target: Array | None = None
        """The last commanded pose, unless the robot may have been moved since."""

    def enable(self, now_ns: int) -> None:
        """Allow motion, unless the wrench is outside its limits."""
        if not self.enabled:
            self._last_motion_ns = now_ns
            self._target = self._held_pose
            self._held_pose = None
            # The first chunk has the same timeout as any other.
            self._start_timeout_ns = round((self._settings.action_timeout_s or 0) * SECOND_NS)
            self._reset_watchdogs()
            contact_reasons = *_MOTION_FAULTS, HoldReason.WRENCH_LIMIT
            self._wrench_watchdog.request_tare(
                may_be_in_contact=self._disabled_hold.reason in contact_reasons
            )
        self.enabled = True
        self._stays_enabled = True
        self._disable_on_fault(self._wrench_watchdog.find_fault(now_ns))

    def disable(self, hold: Hold = _DISABLED_HOLD) -> None:
        """Hold the arm, with `hold` as the reason, until it is enabled again."""
        self.enabled = False
        self.arbiter.is_homing = False
        self._disabled_hold = hold
        self._gripper_opening = None

    def start_homing(self, now_ns: int) -> None:
        """Move to the home pose, even if disabled. A real arm is disabled on arrival."""
        self._settings.require_home(self._robot)
        if fault := self.find_input_fault(now_ns):
            raise PesError(f"Cannot go home: {fault.message}.")
        if self.enabled and self.arbiter.is_source_active(TELEOP, now_ns):
            raise PesError("Cannot go home: teleoperation is in command. Use its home button.")
        stays_enabled = self._simulated and self.enabled
        self.enable(now_ns)
        if not self.enabled:
            raise PesError(f"Cannot go home: {self._disabled_hold.message}.")
        self._stays_enabled = stays_enabled
        self.arbiter.start_homing()

    def update_pose(self, pose: Array, frame: str, stamp_ns: int) -> None:
        """Record the measured tool pose (7,) or joint positions."""
        follows_timeout = self.state_watchdog.update_pose(pose, frame, stamp_ns)
        if not follows_timeout:
            return
        # The arm may have moved during the timeout, so the held pose and the chunks are obsolete.
        self._held_pose = None
        self.arbiter.clear_chunks()
        if self._simulated:
            # The scene was reset, which also clears a motion fault of the previous episode.
            self._motion = None
            self._target = None
            self._reset_watchdogs()
            self.enabled |= self._disabled_hold.reason in _MOTION_FAULTS

    def update_joints(self, positions: Mapping[str, float], stamp_ns: int) -> None:
        """Record any subset of a Cartesian robot's joint positions, by name."""
        self._disable_on_motion_fault(self._joint_watchdog.update_positions(positions, stamp_ns))

    def update_wrench(self, wrench: Array, now_ns: int) -> None:
        """Record the measured force and torque (6,), in N and Nm."""
        self._wrench_watchdog.update(wrench, now_ns)
        if self.enabled:
            self._disable_on_fault(self._wrench_watchdog.find_fault(now_ns))

    def compute_command(self, now_ns: int) -> ArmCommand | None:
        """Return the command for `now_ns`, or None if the robot must not be sent one."""
        # The time step is bounded, so that a delayed cycle does not allow a longer step.
        max_period_count = 2 if self._motion else 1
        elapsed_s = (now_ns - self._last_command_ns) / SECOND_NS
        dt_s = min(elapsed_s, max_period_count / self._settings.command_rate_hz)
        self._last_command_ns = now_ns
        measured = self.state_watchdog.pose

        self._prevent_automatic_restart(now_ns)
        if self.enabled and measured is not None:
            tracking_fault = self._tracking_watchdog.find_fault(self._target, measured)
            self._disable_on_motion_fault(tracking_fault)
        self.hold = self.find_input_fault(now_ns) if self.enabled else self._disabled_hold
        if self.hold or measured is None:
            return self._compute_hold_command(now_ns)

        motion = self._motion or self._start_motion(measured)
        goal = self.arbiter.compute_goal(motion.limiter.pose, now_ns)
        if isinstance(goal, Hold):
            self.hold = goal
            return self._compute_hold_command(now_ns)
        return self._compute_motion_command(motion, goal, measured, dt_s, now_ns)

    def find_input_fault(self, now_ns: int) -> Hold | None:
        """Return a fault that holds the arm regardless of its actions, even while disabled."""
        return (
            self.external_fault
            or self.state_watchdog.find_fault(now_ns)
            or self._wrench_watchdog.find_stale_hold(now_ns)
            # The simulator reports its joints with each pose.
            or (None if self._simulated else self._joint_watchdog.find_stale_hold(now_ns))
        )

    def _reset_watchdogs(self) -> None:
        self.arbiter.clear_chunks()
        self._tracking_watchdog = TrackingWatchdog(self._limits)
        self._joint_watchdog.reset()

    def _disable_on_fault(self, fault: Hold | None) -> None:
        if fault and self.enabled:
            self.disable(fault)

    def _disable_on_motion_fault(self, fault: Hold | None) -> None:
        """Ignore `fault` in a dry run, in which the robot is not expected to follow."""
        if not self._settings.dry_run:
            self._disable_on_fault(fault)

    def _prevent_automatic_restart(self, now_ns: int) -> None:
        if not self.enabled:
            return
        timeout_ns = max(_MAX_RESUMABLE_HOLD_NS, self._start_timeout_ns)
        if not (self._stays_enabled or self.arbiter.is_homing):
            self.disable(Hold(HoldReason.HOME_REACHED, "disabled after going home"))
        elif not self._simulated and abs(now_ns - self._last_motion_ns) >= timeout_ns:
            description = self.hold.message if self.hold else "no command was sent"
            message = f"disabled after a fault of over 0.5 s ({description})"
            cause = self.hold.reason if self.hold else None
            self.disable(Hold(HoldReason.FAULT_TIMEOUT, message, cause))

    def _start_motion(self, measured: Array) -> _MotionState:
        start = self._compute_rest_pose(measured) if self._held_pose is None else self._held_pose
        return _MotionState(self._settings, self._limits, start, self._uses_twist)

    def _compute_motion_command(
        self, motion: _MotionState, goal: MotionGoal, measured: Array, dt_s: float, now_ns: int
    ) -> ArmCommand | None:
        self._motion = motion
        self._held_pose = None
        self._last_motion_ns = now_ns
        self._start_timeout_ns = 0

        # The speed fades in after each hold and each change of source.
        motion.elapsed_s = dt_s + (motion.elapsed_s if goal.source == motion.source else 0.0)
        motion.source = goal.source
        fade_in_s = self._settings.fade_in_s
        fade_fraction = min(1.0, max(0.0, motion.elapsed_s) / fade_in_s) if fade_in_s else 1.0
        speed_fraction = goal.speed_fraction * fade_fraction
        pose = motion.limiter.advance_target(goal.pose, measured, dt_s, speed_fraction)

        stalled_part = motion.stall_detector.find_stalled_part(
            pose, measured, self.state_watchdog.stamp_ns, now_ns
        )
        if stalled_part:
            cause = "a collision or a protective stop"
            message = f"stopped: {stalled_part} is commanded but not moving ({cause})"
            self._disable_on_motion_fault(Hold(HoldReason.STALLED, message))
        if motion.limiter.fault:
            message = f"stopped: {motion.limiter.fault}"
            self._disable_on_motion_fault(Hold(HoldReason.TRACKING_ERROR, message))
        if not self.enabled:
            self.hold = self._disabled_hold
            return self._compute_hold_command(now_ns)

        if goal.gripper is not None:
            self._gripper_opening = goal.gripper
        self._target = pose
        self._gripper_hold.record_command(pose)
        controller = motion.twist_controller
        return ArmCommand(
            pose=pose,
            twist=controller.compute_twist(pose, measured, dt_s) if controller else np.zeros(6),
            gripper=self._gripper_opening,
            source=goal.source,
            stamp_ns=goal.stamp_ns,
            moves_grippers=goal.source != HOME,
        )

    def _compute_hold_command(self, now_ns: int) -> ArmCommand | None:
        self.arbiter.clear_chunks()
        was_moving = self._motion is not None
        self._motion = None
        measured = self.state_watchdog.pose
        # Without a state, the stop is sent once: a repeated target could be far from the arm.
        if measured is None or (self.state_watchdog.find_fault(now_ns) and not was_moving):
            self._held_pose = None
            return None
        if not self.enabled:
            self._gripper_hold.update_measurement(measured)
        self._held_pose = self._compute_held_pose(measured, was_moving)
        if self._held_pose is None:
            return None
        self._target = self._held_pose
        return ArmCommand(
            pose=self._held_pose,
            twist=np.zeros(6),
            gripper=self._gripper_opening,
            source=HOLD,
            stamp_ns=now_ns,
            moves_grippers=self.enabled,
        )

    def _compute_held_pose(self, measured: Array, was_moving: bool) -> Array | None:
        """Latch the measured pose once, because following it would let a compliant arm sag."""
        held = self._held_pose
        limits = self._limits
        if held is None:
            return self._compute_rest_pose(measured) if self.enabled or was_moving else None
        if limits.compute_lead_ratio(held, measured) <= 1:
            return limits.clamp(limits.apply_gripper_hold(held, self._gripper_hold.command), held)
        # After a motion fault, a new target could cause a runaway. Otherwise, it is hand guiding.
        held = self._compute_rest_pose(measured)
        has_motion_fault = not self.enabled and self._disabled_hold.reason in _MOTION_FAULTS
        return None if has_motion_fault or limits.compute_lead_ratio(held, measured) > 1 else held

    def _compute_rest_pose(self, measured: Array) -> Array:
        """Return `measured`, clamped to be no further outside the limits than the last target."""
        pose = self._limits.apply_gripper_hold(measured, self._gripper_hold.command)
        return pose if self._target is None else self._limits.clamp(pose, self._target)
