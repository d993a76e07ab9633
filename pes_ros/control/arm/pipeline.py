"""The arm node's decisions, shared with the lockstep simulation and independent of ROS."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from pes_ros.control.arm.controller import ArmCommand, ArmController
from pes_ros.control.arm.hold_reason import Hold, HoldReason
from pes_ros.control.arm.watchdogs import ClockJumpDetector
from pes_ros.control.settings.arm import ArmSettings
from pes_ros.core.actions import SECOND_NS, ActionChunk, Robot
from pes_ros.core.array_types import Array
from pes_ros.errors import PesError

_ACTION_REASONS = HoldReason.ACTIONS_MISSING, HoldReason.ACTIONS_STALE, HoldReason.ACTIONS_INVALID
_STATE_REASONS = HoldReason.STATE_MISSING, HoldReason.STATE_STALE, HoldReason.STATE_INVALID


@dataclass(frozen=True, kw_only=True)
class ArmConnectionState:
    """The result of one inspection of the arm's topics and its driver."""

    state_topic: str
    """The name of the topic that carries the robot's pose."""
    is_state_from_simulator: bool
    """Whether the simulator is known to be the only publisher on `state_topic`."""
    duplicate_topic: str | None = None
    """A topic that must have one publisher and has several."""
    driver_fault: Hold | None = None
    gripper_failure: Hold | None = None


class ArmPipeline:
    """Turns robot state, action chunks and requests into limited commands.

    It adds to `ArmController` the faults that come from outside the control loop (clock jumps,
    duplicate publishers, an unavailable driver) and the description of a hold.
    """

    def __init__(
        self, settings: ArmSettings, robot: Robot, *, simulated: bool, uses_twist: bool
    ) -> None:
        self._robot = robot
        self._simulated = simulated
        self._uses_twist = uses_twist
        self._requires_simulator = simulated and not settings.dry_run
        self._controller = self.create_controller(settings)
        self._clock_jump_detector = ClockJumpDetector()
        self.policy_problem = ""
        self.latency_ns = 0
        """The age of the last chunk's observation when the chunk arrived."""
        self.is_idle = False
        """Whether the arm is disabled and is sent nothing, so that cycles may run less often."""

    @property
    def is_enabled(self) -> bool:
        return self._controller.enabled

    @property
    def hold_reason(self) -> HoldReason | None:
        """The reason for the last cycle's hold, or None if the arm moved."""
        hold = self._controller.hold
        return hold.reason if hold else None

    @property
    def hold(self) -> Hold | None:
        """The last cycle's hold, or None if the arm moved."""
        return self._controller.hold

    def create_controller(self, settings: ArmSettings) -> ArmController:
        """Return a controller for `replace_controller`. This is safe on any thread."""
        return ArmController(settings, self._robot, self._simulated, self._uses_twist)

    def replace_controller(self, controller: ArmController) -> None:
        """Switch to a controller with other limits. The arm must be disabled, and stays so."""
        if self.is_enabled:
            raise PesError("Limits are read-only while the arm is enabled. Disable it first.")
        controller.disable()
        self._controller = controller

    def process_pose(self, pose: Array, frame_id: str, stamp_ns: int) -> None:
        """Update the measured tool pose (7,), or the positions (joints,) of a joint-space robot."""
        self._controller.update_pose(pose, frame_id, stamp_ns)

    def process_joint_positions(self, positions: Mapping[str, float], stamp_ns: int) -> None:
        """Check a Cartesian robot's joint positions, by name, against `joint_bounds`."""
        self._controller.update_joints(positions, stamp_ns)

    def process_wrench(self, wrench: Array, now_ns: int) -> None:
        """Check the measured force and torque (6,), in N and N m, against their limits."""
        self._controller.update_wrench(wrench, now_ns)

    def process_chunk(self, chunk: ActionChunk, now_ns: int) -> None:
        """Submit `chunk` for arbitration. The next `run_cycle` acts on it."""
        self._controller.arbiter.submit_chunk(chunk, now_ns)
        self.latency_ns = now_ns - chunk.stamp_ns

    def process_malformed_chunk(self, reason: str, source: str, now_ns: int) -> None:
        """Hold the arm if `source`, whose message could not be decoded, is in command."""
        self._controller.arbiter.reject_chunk(reason, source, now_ns)

    def process_policy_status(self, problem: str) -> None:
        """Store why the policy sends no actions, for `describe_hold`. Empty means no problem."""
        self.policy_problem = problem

    def process_connection_state(self, state: ArmConnectionState) -> None:
        """Hold the arm for the most serious fault in `state`, or end such a hold."""
        if state.gripper_failure and self.is_enabled:
            self._controller.disable(state.gripper_failure)
        fault = state.driver_fault
        if state.duplicate_topic:
            message = f"a second publisher is on {state.duplicate_topic}"
            fault = Hold(HoldReason.DUPLICATE_PUBLISHER, message)
        elif self._requires_simulator and not state.is_state_from_simulator:
            message = f"waiting for {state.state_topic} from the simulator alone"
            fault = Hold(HoldReason.NOT_SIMULATOR, message)
        self._controller.external_fault = fault

    def enable(self, now_ns: int) -> None:
        """Enable the arm. It stays disabled if the wrench is over its limit."""
        self._controller.enable(now_ns)

    def disable(self) -> None:
        """Disable the arm. The next `run_cycle` returns the stop command."""
        self._controller.disable()

    def shut_down(self) -> None:
        """Disable the arm with the reason `SHUTDOWN`."""
        self._controller.disable(Hold(HoldReason.SHUTDOWN, "shut down"))

    def start_homing(self, now_ns: int) -> None:
        """Start the move to the home pose. Raise PesError if the arm cannot move."""
        self._controller.start_homing(now_ns)
        self.is_idle = False

    def run_cycle(self, now_ns: int, steady_ns: int) -> ArmCommand | None:
        """Return the command for ROS time `now_ns`, or None if the robot must be sent nothing.

        `steady_ns` is the time on a monotonic clock, against which ROS time is checked for jumps.
        """
        if self._clock_jump_detector.detect_jump(now_ns, steady_ns) and self.is_enabled:
            self._controller.disable(Hold(HoldReason.CLOCK_JUMP, "stopped: time jumped"))
        command = self._controller.compute_command(now_ns)
        self.is_idle = command is None and not self.is_enabled
        return command

    def create_executed_chunk(self, command: ArmCommand, now_ns: int) -> ActionChunk:
        """Return `command` as a chunk of one action, which the recorder stores."""
        actions = self._robot.action_space.join_action(command.pose, command.gripper)[None]
        return ActionChunk.from_times(
            command.stamp_ns, np.array([now_ns]), actions, self._robot, command.source
        )

    def find_input_fault(self, now_ns: int) -> Hold | None:
        """Return the fault that would hold the arm whatever its actions, even while disabled."""
        return self._controller.find_input_fault(now_ns)

    def describe_hold(
        self, find_stale_joints: Callable[[float], list[str]] | None = None
    ) -> str | None:
        """Return the last cycle's hold message with any known upstream cause, or None.

        `find_stale_joints` maps a timeout in seconds to the joints with no newer position.
        """
        hold = self._controller.hold
        if not hold:
            return None
        reason = hold.cause or hold.reason
        if reason in _ACTION_REASONS and self.policy_problem:
            return f"{hold.message}; policy: {self.policy_problem}"
        if reason in _STATE_REASONS and find_stale_joints:
            timeout_s = self._controller.state_watchdog.timeout.timeout_ns / SECOND_NS
            stale_joints = find_stale_joints(timeout_s)
            if 0 < len(stale_joints) < len(self._robot.joints):
                return f"{hold.message}; no position of {', '.join(stale_joints)}"
        return hold.message
