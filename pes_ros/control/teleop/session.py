"""The teleop node's logic, independent of ROS: operator input in, actions and service calls out."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace

from pes_ros.control.settings.arm import ArmSettings
from pes_ros.control.settings.teleop import AxisBindings, TeleopSettings
from pes_ros.control.teleop.homing import HomingTracker
from pes_ros.control.teleop.input_mapping import JoyReader, KeyReader
from pes_ros.control.teleop.leader_follower import LeaderFollower
from pes_ros.control.teleop.service_calls import ServiceCall, TeleopOutput, TeleopService
from pes_ros.control.teleop.target_generator import GripperTarget, TargetGenerator
from pes_ros.core.actions import HOLD, ActionChunk, Robot
from pes_ros.core.array_types import Array

_EPISODE_END_REQUESTS = "success", "failure", "keep", "discard"
_INITIAL_SIM_OPENING = 0.49
"""The simulator's gripper starts half open. From just under 0.5, a toggle opens it."""


class TeleopSession:
    """Turns gamepad, keyboard and leader-arm input into actions and service calls.

    No method waits for a service's response, so steering never stalls. With `with_policy`, the
    policy commands the arm until the operator takes over. With `simulated`, the scene is reset
    after each move home.
    """

    def __init__(
        self,
        settings: TeleopSettings,
        arm: ArmSettings,
        robot: Robot,
        *,
        binary_gripper: bool = False,
        with_policy: bool = False,
        simulated: bool = False,
    ) -> None:
        self._with_policy = with_policy
        self._simulated = simulated
        self._generator: TargetGenerator | LeaderFollower
        self._gripper_target: GripperTarget | None = None
        """None in joint space, where the gripper follows the leader arm."""
        if robot.joints:
            # Only buttons are used, so a foot pedal without axes can be the dead-man switch.
            unbound_axes = AxisBindings(**{axis.name: "" for axis in fields(AxisBindings)})
            self._joy_reader = JoyReader(replace(settings, axes=unbound_axes))
            self._generator = LeaderFollower(settings, arm, robot)
        else:
            self._joy_reader = JoyReader(settings)
            self._gripper_target = GripperTarget(binary_gripper)
            self._generator = TargetGenerator(settings, arm, robot, self._gripper_target)
        self._key_reader = KeyReader()
        self._homing = HomingTracker(arm.action_timeout_s)
        self._is_arm_enabled = False
        self._is_recording = False
        self._was_deadman_held = False
        self._is_scene_new = simulated

    @property
    def is_in_command(self) -> bool:
        return self._generator.engaged

    @property
    def is_homing(self) -> bool:
        return self._homing.is_active

    @property
    def rotation_mode(self) -> str:
        return self._generator.rotation_mode

    def find_problem(self, now_ns: int) -> str | None:
        """Return why the gamepad or the leader arm cannot be used, or None."""
        problem = self._joy_reader.problem
        if not problem and isinstance(self._generator, LeaderFollower):
            return self._generator.find_problem(now_ns)
        return problem

    def process_joy(
        self, axes: Sequence[float], buttons: Sequence[int], now_ns: int
    ) -> TeleopOutput:
        """Process the axes and the buttons of a Joy message."""
        requests = self._joy_reader.process_message(axes, buttons, now_ns)
        return self._process_requests(requests, now_ns)

    def process_keys(self, text: str, now_ns: int) -> TeleopOutput:
        """Process the characters that arrived together from a keyboard."""
        return self._process_requests(self._key_reader.process_keys(text, now_ns), now_ns)

    def process_pose(self, pose: Array, stamp_ns: int) -> None:
        """Update the measured tool pose (7,), or the positions (joints,) of a joint-space robot."""
        self._generator.update_pose(pose, stamp_ns)

    def process_gripper_state(self, opening: float) -> None:
        """Update the measured opening, unless the operator is commanding the gripper."""
        target = self._gripper_target
        is_commanding = self._generator.engaged and self._is_arm_enabled
        if target and (not is_commanding or target.opening is None):
            target.update_measurement(opening)

    def process_leader_state(self, topic: str, positions: Mapping[str, float], now_ns: int) -> None:
        """Update a leader arm's joint positions, by name."""
        if isinstance(self._generator, LeaderFollower):
            self._generator.update_leader(topic, positions, now_ns)

    def process_executed_action(self, action: ActionChunk) -> TeleopOutput:
        """Track the arm's latest command, whose gripper position a takeover must keep."""
        if not self._generator.engaged:
            self._generator.record_command(action.actions[0])
        output = self._process_command_source(action.source)
        # Without a policy to send actions, a real arm would disable itself between two moves.
        if action.source == HOLD and self._is_arm_enabled and not self._with_policy:
            self._generator.engaged |= not self.is_homing
        return output

    def process_arm_status(self, is_enabled: bool) -> TeleopOutput:
        """Track whether the arm is enabled. A real arm disables itself when it reaches home."""
        self._is_arm_enabled = is_enabled
        if is_enabled:
            return TeleopOutput()
        self._generator.engaged &= self._with_policy
        return self._process_command_source(HOLD)

    def process_recorder_status(self, is_recording: bool) -> None:
        self._is_recording = is_recording

    def process_response(self, call: ServiceCall, is_success: bool, now_ns: int) -> TeleopOutput:
        """Continue after the response to `call`. An unavailable service counts as a failure."""
        if call.service is TeleopService.RESET_SIM:
            self._homing.stop()
            if is_success:
                self._set_gripper_opening(_INITIAL_SIM_OPENING)
                self._is_scene_new = True
                self._generator.engaged = not self._with_policy
        elif is_success and call.ends_episode:
            self._start_homing(now_ns)
        elif is_success and call.service is TeleopService.START_RECORDING and not self._with_policy:
            # A policy starts with the simulator's half-open gripper, so episodes show it opening.
            if self._is_scene_new:
                self._set_gripper_opening(1.0)
            self._is_scene_new = False
            return TeleopOutput(calls=[ServiceCall(TeleopService.ENABLE_ARM)])
        return TeleopOutput()

    def run_cycle(self, now_ns: int) -> TeleopOutput:
        """Compute the next action. Call this at `TELEOP_RATE_HZ`."""
        velocity_command = self._joy_reader.get_velocity_command(now_ns)
        is_deadman_held = velocity_command is not None
        if (self._was_deadman_held and not is_deadman_held) or not self._is_arm_enabled:
            self._generator.reset_target()
        self._was_deadman_held = is_deadman_held
        if not is_deadman_held:
            velocity_command = self._key_reader.get_velocity_command(now_ns)
        output = TeleopOutput(chunk=self._generator.compute_chunk(velocity_command, now_ns))
        if self._homing.pop_due_request(now_ns):
            output.calls.append(ServiceCall(TeleopService.HOME_ARM))
        return output

    def _process_requests(self, requests: Sequence[str], now_ns: int) -> TeleopOutput:
        output = TeleopOutput()
        for request in requests:
            self._process_request(request, now_ns, output)
        return output

    def _process_request(self, request: str, now_ns: int, output: TeleopOutput) -> None:
        generator = self._generator
        if request in ("deadman", "gripper"):
            generator.engaged = True
            self._homing.stop()
            if request == "gripper" and self._gripper_target:
                self._gripper_target.toggle()
                self._is_scene_new = False
        elif request == "rotation":
            if isinstance(generator, TargetGenerator):
                generator.cycle_rotation_mode()
            output.notices.append(f"Rotation: {generator.rotation_mode}.")
        elif request == "go":
            self._homing.stop()
            is_deadman_held = self._joy_reader.get_velocity_command(now_ns) is not None
            if self._with_policy and not is_deadman_held:
                generator.engaged = False
            output.calls.append(ServiceCall(TeleopService.ENABLE_ARM))
        elif request == "halt":
            self._homing.stop()
            output.calls.append(ServiceCall(TeleopService.DISABLE_ARM))
        elif request == "home":
            self._start_homing(now_ns)
        elif request == "start" and self.is_homing:
            output.notices.append("Cannot start an episode while the arm is going home.")
        else:
            ends_episode = request in _EPISODE_END_REQUESTS and self._is_recording
            output.calls.append(ServiceCall(TeleopService(request), ends_episode))

    def _process_command_source(self, source: str) -> TeleopOutput:
        if self._homing.detect_arrival(source):
            if self._simulated:
                self._homing.is_resetting_scene = True
                return TeleopOutput(calls=[ServiceCall(TeleopService.RESET_SIM)])
            self._homing.stop()
        return TeleopOutput()

    def _start_homing(self, now_ns: int) -> None:
        self._generator.engaged = False
        self._homing.start(now_ns)

    def _set_gripper_opening(self, opening: float) -> None:
        if self._gripper_target:
            self._gripper_target.record_command(opening)
