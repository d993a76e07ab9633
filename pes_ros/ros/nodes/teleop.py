"""The `teleop` node, with which an operator steers the arm and starts and ends episodes."""

from contextlib import suppress
from functools import partial
from typing import Any

from std_msgs.msg import String
from std_srvs.srv import SetBool, Trigger

from pes_ros.control.teleop.input_mapping import MOTION_KEYS, REQUEST_KEYS
from pes_ros.control.teleop.service_calls import ServiceCall, TeleopOutput, TeleopService
from pes_ros.control.teleop.session import TeleopSession
from pes_ros.control.teleop.target_generator import TELEOP_RATE_HZ
from pes_ros.core.actions import Robot
from pes_ros.devices.keyboard import Keyboard
from pes_ros.messages import codecs, topics
from pes_ros.messages.state_codec import StateCodec
from pes_ros.messages.status import ArmStatus, RecorderStatus
from pes_ros.messages.topics import Topic
from pes_ros.ros.framework.node import (
    DRIVER_STATE_QOS,
    LATEST_STATE_QOS,
    RECORDING_QOS,
    NodeDiagnostics,
    PesNode,
    run_node,
)
from pes_ros.ros.framework.node_settings import TeleopNodeSettings
from pes_ros.ros.framework.parameters import declare_settings

_AXIS_NAMES = "x", "y", "z", "roll", "pitch", "yaw"
_SERVICE_NAMES = {
    **{TeleopService(request): name for request, name in topics.RECORDER_SERVICES.items()},
    TeleopService.HOME_ARM: topics.ARM_HOME,
    TeleopService.RESET_SIM: topics.SIM_RESET,
    TeleopService.ENABLE_ARM: topics.ARM_ENABLE,
    TeleopService.DISABLE_ARM: topics.ARM_ENABLE,
}


class TeleopNode(PesNode):
    """Connects a `TeleopSession` to the input devices, the arm, the recorder and the simulator."""

    def __init__(self, namespace: str | None = None) -> None:
        super().__init__("teleop", namespace)
        settings = declare_settings(self, TeleopNodeSettings)
        self._axes = settings.robot.action_space.axes
        self._state_codec = StateCodec(settings.robot)
        self._session = TeleopSession(
            settings,
            settings.arm,
            settings.robot,
            binary_gripper=settings.binary_gripper,
            with_policy=settings.with_policy,
            simulated=settings.simulated,
        )
        self._last_notice = ""
        self._service_clients = {
            name: self.create_client(SetBool if name == topics.ARM_ENABLE else Trigger, name)
            for name in set(_SERVICE_NAMES.values())
        }
        self._action_publisher = self.create_topic_publisher(topics.TELEOP_ACTIONS)
        self._keyboard = self._open_keyboard(settings.robot) if settings.keyboard else None
        self._subscribe_to_state(settings)
        self.subscribe_status(topics.RECORDER_STATUS, RecorderStatus, self._on_recorder_status)
        joy_topic = Topic(settings.get_joy_topic(), codecs.JOY_TYPE)
        self.subscribe(joy_topic, self._on_joy, DRIVER_STATE_QOS)
        self.subscribe(topics.TELEOP_KEYS, self._on_keys, RECORDING_QOS)
        self.subscribe_status(topics.ARM_STATUS, ArmStatus, self._on_arm_status)
        self.create_steady_timer(1 / TELEOP_RATE_HZ, self._run_cycle)

    def collect_diagnostics(self) -> NodeDiagnostics:
        values = {
            "in_command": self._session.is_in_command,
            "going_home": self._session.is_homing,
            "rotation": self._session.rotation_mode,
            "last_answer": self._last_notice,
        }
        return NodeDiagnostics(self._session.find_problem(self.get_time_ns()), values)

    def on_shutdown(self) -> None:
        if self._keyboard:
            self._keyboard.close()

    def _open_keyboard(self, robot: Robot) -> Keyboard | None:
        keyboard = None
        with suppress(OSError):
            keyboard = Keyboard()
        self.get_logger().info(
            _format_key_help(robot) if keyboard else "Keyboard input is off: there is no terminal."
        )
        return keyboard

    def _subscribe_to_state(self, settings: TeleopNodeSettings) -> None:
        """State is polled in each cycle, so a fast driver does not wake this node."""
        if settings.robot.joints:
            for topic_name in {leader.topic for leader in settings.leaders.values()}:
                topic = Topic(topic_name, codecs.JOINT_STATE_TYPE)
                on_leader_state = partial(self._on_leader_state, topic_name)
                self.subscribe(topic, on_leader_state, DRIVER_STATE_QOS, polled=True)
        else:
            self.subscribe(topics.GRIPPER_STATE, self._on_gripper, LATEST_STATE_QOS, polled=True)
        self.subscribe(self._state_codec.pose_topic, self._on_pose, LATEST_STATE_QOS, polled=True)
        self.subscribe(topics.EXECUTED_ACTION, self._on_action, LATEST_STATE_QOS, polled=True)

    def _on_joy(self, raw: bytes) -> None:
        axes, buttons = codecs.decode_joy(raw)
        self._apply_output(self._session.process_joy(axes, buttons, self.get_time_ns()))

    def _on_keys(self, message: String) -> None:
        self._apply_output(self._session.process_keys(message.data, self.get_time_ns()))

    def _on_pose(self, raw: bytes) -> None:
        header, pose = self._state_codec.decode_pose(raw)
        self._session.process_pose(pose, header.stamp_ns)

    def _on_gripper(self, raw: bytes) -> None:
        _, opening = codecs.decode_gripper_state(raw)
        self._session.process_gripper_state(opening)

    def _on_leader_state(self, topic_name: str, raw: bytes) -> None:
        _, positions = codecs.decode_named_joint_positions(raw)
        self._session.process_leader_state(topic_name, positions, self.get_time_ns())

    def _on_action(self, raw: bytes) -> None:
        action = codecs.decode_chunk(raw, axes=self._axes)
        self._apply_output(self._session.process_executed_action(action))

    def _on_arm_status(self, status: ArmStatus) -> None:
        # Queued actions predate this status, so they are processed first.
        self.poll_subscriptions()
        self._apply_output(self._session.process_arm_status(status.enabled))

    def _on_recorder_status(self, status: RecorderStatus) -> None:
        self._session.process_recorder_status(is_recording=bool(status.recording))

    def _run_cycle(self) -> None:
        self.poll_subscriptions()
        if self._keyboard and (text := self._keyboard.read()):
            self._apply_output(self._session.process_keys(text, self.get_time_ns()))
        self._apply_output(self._session.run_cycle(self.get_time_ns()))

    def _apply_output(self, output: TeleopOutput) -> None:
        if output.chunk:
            self._action_publisher.publish(codecs.encode_chunk(output.chunk))
            self.count_cycle()
        for notice in output.notices:
            self._show_notice(notice)
        for call in output.calls:
            self._call_service(call)

    def _call_service(self, call: ServiceCall) -> None:
        name = _SERVICE_NAMES[call.service]
        client = self._service_clients[name]
        if not client.service_is_ready():
            self._finish_call(call, False, f"The service {name} is not available.")
            return
        if name == topics.ARM_ENABLE:
            request = SetBool.Request(data=call.service is TeleopService.ENABLE_ARM)
        else:
            request = Trigger.Request()
        client.call_async(request).add_done_callback(partial(self._on_response, call))

    def _on_response(self, call: ServiceCall, future: Any) -> None:
        response = future.result()
        self._finish_call(call, response.success, response.message)

    def _finish_call(self, call: ServiceCall, is_success: bool, message: str) -> None:
        name = _SERVICE_NAMES[call.service]
        is_recorder_service = name in topics.RECORDER_SERVICES.values()
        self._show_notice(message if is_recorder_service else f"{name}: {message}")
        self._apply_output(self._session.process_response(call, is_success, self.get_time_ns()))

    def _show_notice(self, notice: str) -> None:
        self._last_notice = notice
        self.get_logger().info(notice)
        self.publish_diagnostics()


def _format_key_help(robot: Robot) -> str:
    if robot.joints:
        motions = [f"hold {MOTION_KEYS[0][0]} to follow the leader arm"]
    else:
        key_pairs = zip(MOTION_KEYS, _AXIS_NAMES, strict=True)
        motions = [f"{'/'.join(keys)} {axis_name}" for keys, axis_name in key_pairs]
    requests = [f"{key.strip() or 'space'} {request}" for key, request in REQUEST_KEYS.items()]
    return f"Keys: {', '.join(motions)}; {', '.join(requests)}"


NODE = TeleopNode


def main() -> int:
    return run_node(NODE)


if __name__ == "__main__":
    raise SystemExit(main())
