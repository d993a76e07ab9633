"""State subscribers and command publishers for a joint-space robot's ros2_control controllers."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from rcl_interfaces.srv import GetParameters
from rclpy.duration import Duration
from rclpy.qos import QoSProfile, ReliabilityPolicy

from pes_ros.control.arm.controller import ArmCommand
from pes_ros.control.arm.hold_reason import Hold, HoldReason
from pes_ros.control.joint_state_merger import JointStateMerger
from pes_ros.control.settings.driver import (
    FORWARD_CONTROLLER,
    DriverSettings,
    JointControllerSettings,
)
from pes_ros.core.actions import SECOND_NS, Robot
from pes_ros.core.array_types import Array
from pes_ros.messages import codecs, topics
from pes_ros.messages.serialization import MessageHeader
from pes_ros.messages.topics import Topic
from pes_ros.ros.framework.node import COMMAND_QOS, PesNode

SHARED_STATE_QOS = QoSProfile(depth=20, reliability=ReliabilityPolicy.BEST_EFFORT)
"""On a shared topic, a fast publisher must not evict a slow one's message from the queue."""
_SIMULATOR_NODE = "/sim"
_PARAMETER_QUERY_PERIOD_S = 1.0


def get_controllers(robot: Robot, driver: DriverSettings) -> list[JointControllerSettings]:
    """Return the rig's controllers, or the simulator's controller if the rig lists none."""
    simulator = JointControllerSettings(
        FORWARD_CONTROLLER, _SIMULATOR_NODE, robot.joints, topics.JOINT_POSITIONS.name
    )
    return driver.resolve_controllers(robot) or [simulator]


def get_command_topic(controller: JointControllerSettings) -> Topic:
    """Return the topic on which `controller` receives commands."""
    if controller.node == _SIMULATOR_NODE:
        return topics.JOINT_COMMANDS
    if controller.type == FORWARD_CONTROLLER:
        return Topic(f"{controller.node}/commands", codecs.FLOAT_ARRAY_TYPE)
    return Topic(f"{controller.node}/joint_trajectory", codecs.TRAJECTORY_TYPE)


class JointStateSubscriber:
    """Calls `callback` with a header and each complete vector (joints,) of joint positions."""

    def __init__(
        self,
        node: PesNode,
        robot: Robot,
        controllers: Sequence[JointControllerSettings],
        callback: Callable[[MessageHeader, Array], None],
    ) -> None:
        self._node = node
        self._callback = callback
        self._frame_id = robot.action_frame
        self._merger = JointStateMerger(robot, controllers)
        self.topics = [Topic(name, codecs.JOINT_STATE_TYPE) for name in self._merger.topics]
        for topic in self.topics:
            node.subscribe(topic, partial(self._on_joint_state, topic.name), SHARED_STATE_QOS)

    def find_stale_joints(self, timeout_s: float) -> list[str]:
        """Return the joints with no position in the last `timeout_s`."""
        return self._merger.find_stale_joints(self._node.get_time_ns(), timeout_s * SECOND_NS)

    def find_duplicate_publisher(self) -> str | None:
        """Return a topic on which two publishers may report the same joint, or None."""
        for topic_name in self._merger.topics:
            publisher_count = self._node.count_publishers(topic_name)
            now_ns = self._node.get_time_ns()
            if self._merger.has_duplicate_publisher(topic_name, publisher_count, now_ns):
                return topic_name
        return None

    def _on_joint_state(self, topic_name: str, raw: bytes) -> None:
        header, positions = codecs.decode_named_joint_positions(raw)
        now_ns = self._node.get_time_ns()
        merged_state = self._merger.add_positions(topic_name, header.stamp_ns, positions, now_ns)
        if merged_state:
            stamp_ns, merged_positions = merged_state
            self._callback(MessageHeader(stamp_ns, self._frame_id), merged_positions)


class ControllerParameterCheck:
    """Compares a controller's parameters with the rig once a second, without blocking.

    A forward controller's commands carry no names, so in another order they would move the wrong
    joints, and with another `interface_name` they would be velocities or efforts.
    """

    def __init__(self, node: PesNode, controller: JointControllerSettings) -> None:
        self._controller = controller
        self._client = node.create_client(GetParameters, f"{controller.node}/get_parameters")
        self._parameter_names = (
            ["joints", "interface_name"] if controller.type == FORWARD_CONTROLLER else ["joints"]
        )
        self._no_response_problem = f"{controller.node} has not reported its joints parameter"
        self._problem: str | None = self._no_response_problem
        self._future: Any = None
        self._next_query_s = 0.0

    def find_problem(self) -> str | None:
        """Return the mismatch in the latest response, and send the next request if it is due."""
        if self._future and self._future.done():
            self._problem = self._find_mismatch(self._future.result().values)
            self._future = None
        if not self._client.service_is_ready():
            self._problem = self._no_response_problem
            self._next_query_s = 0.0
        elif time.monotonic() >= self._next_query_s:
            if self._future:
                self._client.remove_pending_request(self._future)
            request = GetParameters.Request(names=self._parameter_names)
            self._future = self._client.call_async(request)
            self._next_query_s = time.monotonic() + _PARAMETER_QUERY_PERIOD_S
        return self._problem

    def _find_mismatch(self, values: Sequence[Any]) -> str | None:
        controller = self._controller
        expected_joints = controller.driver_joints
        if len(values) != len(self._parameter_names):
            return f"{controller.node} lacks the parameters of a {controller.type} controller"
        actual_joints = list(values[0].string_array_value)
        if controller.type != FORWARD_CONTROLLER:
            actual_joints = sorted(actual_joints)
            expected_joints = sorted(expected_joints)
        elif (interface := values[1].string_value) != "position":
            return f"{controller.node} commands {interface!r}, not 'position'"
        if actual_joints != expected_joints:
            return (
                f"{controller.node} expects the joints {actual_joints}, and driver.controllers "
                f"lists {expected_joints}"
            )
        return None


class JointCommandPublisher:
    """Publishes each controller's joint positions, provided that all controllers match the rig."""

    def __init__(
        self, node: PesNode, robot: Robot, controllers: Sequence[JointControllerSettings]
    ) -> None:
        self._controllers = controllers
        self._joint_indices = [
            list(map(robot.joints.index, controller.joints)) for controller in controllers
        ]
        self._publishers = [
            node.create_topic_publisher(get_command_topic(controller), COMMAND_QOS)
            for controller in controllers
        ]
        self._checks = [
            ControllerParameterCheck(node, controller)
            for controller in controllers
            if controller.node != _SIMULATOR_NODE
        ]
        self._is_verified = not self._checks
        self._gripper_joints = set(robot.grippers)

    def send(self, command: ArmCommand, header: MessageHeader) -> None:
        """Publish `command`. `header` is unused, because joint commands take effect on arrival."""
        if not self._is_verified:
            return
        outputs = zip(self._controllers, self._joint_indices, self._publishers, strict=True)
        for controller, joint_indices, publisher in outputs:
            if not command.moves_grippers and self._gripper_joints.issuperset(controller.joints):
                continue
            positions = command.pose[joint_indices]
            if controller.type == FORWARD_CONTROLLER:
                publisher.publish(codecs.encode_float_array(positions))
            else:
                # JointTrajectoryController restarts from the measured state at each message, so a
                # point in the future would make its output a sawtooth. A zero stamp means now.
                trajectory = codecs.encode_trajectory(
                    header=MessageHeader(0, ""),
                    names=controller.driver_joints,
                    offsets_ns=np.zeros(1, int),
                    positions=positions[None],
                )
                publisher.publish(trajectory)

    def find_fault(self) -> Hold | None:
        """Return a hold if a controller is missing or mismatched. Call this periodically."""
        problems = [problem for check in self._checks if (problem := check.find_problem())]
        self._is_verified = not problems
        for publisher in self._publishers:
            if not publisher.get_subscription_count():
                message = f"no controller subscribes to {publisher.topic_name}"
                return Hold(HoldReason.CONTROLLER_UNAVAILABLE, message)
        return Hold(HoldReason.CONTROLLER_MISMATCH, problems[0]) if problems else None

    def flush(self) -> None:
        """Wait up to 0.2 s for each controller to acknowledge the last command."""
        for publisher in self._publishers:
            publisher.wait_for_all_acked(Duration(seconds=0.2))
