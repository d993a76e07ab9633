"""The arm node's connection to the robot's driver, in either action space."""

from typing import Any

from pes_ros.control.arm.controller import ArmCommand
from pes_ros.control.arm.pipeline import ArmConnectionState, ArmPipeline
from pes_ros.control.settings.driver import ARRAY_INTERFACE, TF_TOPIC
from pes_ros.core.array_types import Array
from pes_ros.errors import PesError
from pes_ros.messages import codecs, topics
from pes_ros.messages.serialization import MessageHeader
from pes_ros.messages.state_codec import StateCodec
from pes_ros.messages.topics import DriverTopics, Topic
from pes_ros.ros.framework.node import DRIVER_STATE_QOS, PesNode
from pes_ros.ros.framework.node_settings import ArmNodeSettings
from pes_ros.ros.io.joint_driver import (
    SHARED_STATE_QOS,
    JointCommandPublisher,
    JointStateSubscriber,
    get_command_topic,
    get_controllers,
)
from pes_ros.ros.io.robot_commands import CartesianCommandPublisher
from pes_ros.ros.io.robot_state import subscribe_to_gripper, subscribe_to_pose


class ArmDriverConnection:
    """Feeds the driver's state to `pipeline`, relays it to the graph, and publishes commands.

    In a dry run there is no command publisher. Each of `action_topics`, like most of the driver's
    topics, is expected to have one publisher at most.
    """

    def __init__(
        self,
        node: PesNode,
        pipeline: ArmPipeline,
        settings: ArmNodeSettings,
        simulated: bool,
        action_topics: list[Topic],
    ) -> None:
        self._node = node
        self._pipeline = pipeline
        self._robot = settings.robot
        self._driver = settings.driver
        self._simulated = simulated
        self._state_codec = StateCodec(self._robot)
        self._exclusive_topics = [*action_topics, *self._state_codec.topics]
        self._command_publisher: CartesianCommandPublisher | JointCommandPublisher | None = None
        self._joint_states: JointStateSubscriber | None = None
        driver_topics = DriverTopics.from_driver(self._driver)
        if simulated:
            driver_topics = driver_topics.redirect_to_sim()
        if self._robot.joints:
            self._connect_joint_driver(settings.dry_run)
        else:
            self._connect_cartesian_driver(driver_topics, settings.dry_run)
        if settings.joint_bounds:
            joint_topic = Topic(self._driver.joint_states_topic, codecs.JOINT_STATE_TYPE)
            node.subscribe(joint_topic, self._on_joint_state, SHARED_STATE_QOS)
        if driver_topics.wrench:
            node.subscribe(driver_topics.wrench, self._on_wrench, DRIVER_STATE_QOS)
            self._exclusive_topics.append(driver_topics.wrench)

    @property
    def is_dry_run(self) -> bool:
        return self._command_publisher is None

    def send_command(self, command: ArmCommand, now_ns: int) -> None:
        """Publish `command` to the driver, unless this is a dry run."""
        if self._command_publisher:
            self._command_publisher.send(command, MessageHeader(now_ns, self._robot.base_frame))

    def flush(self) -> None:
        """Wait briefly for the driver to acknowledge the last command."""
        if self._command_publisher:
            self._command_publisher.flush()

    def find_stale_joints(self, timeout_s: float) -> list[str]:
        """Return a joint-space robot's joints with no position in the last `timeout_s`."""
        return self._joint_states.find_stale_joints(timeout_s) if self._joint_states else []

    def inspect_connection(self) -> ArmConnectionState:
        """Query the ROS graph and the driver for faults. Call this periodically."""
        publisher = self._command_publisher
        gripper_failure = None
        if isinstance(publisher, CartesianCommandPublisher):
            now_ns = self._node.get_time_ns()
            gripper_failure = publisher.pop_gripper_failure(self._pipeline.is_enabled, now_ns)
        return ArmConnectionState(
            gripper_failure=gripper_failure,
            driver_fault=publisher.find_fault() if publisher else None,
            duplicate_topic=self._find_duplicate_topic(),
            state_topic=self._state_codec.pose_topic.name,
            is_state_from_simulator=self._simulated and self._list_state_publishers() == ["sim"],
        )

    def _connect_cartesian_driver(self, driver_topics: DriverTopics, dry_run: bool) -> None:
        node = self._node
        if not dry_run:
            self._command_publisher = CartesianCommandPublisher(node, self._driver, driver_topics)
        self._pose_relay = self._create_relay_publisher(driver_topics.pose, topics.CURRENT_POSE)
        subscribe_to_pose(node, self._robot, self._driver, self._on_pose)
        self._gripper_relay = self._create_relay_publisher(
            driver_topics.gripper_state, topics.GRIPPER_STATE
        )
        if self._gripper_relay:
            subscribe_to_gripper(node, self._driver, self._on_gripper_state)
        self._exclusive_topics.append(driver_topics.command)
        # TF and a topic of named joints are meant to have several publishers.
        if driver_topics.pose.name != TF_TOPIC:
            self._exclusive_topics.append(driver_topics.pose)
        if not self._driver.gripper.joint:
            self._exclusive_topics.append(driver_topics.gripper_state)
        if self._driver.gripper.interface == ARRAY_INTERFACE:
            self._exclusive_topics.append(driver_topics.gripper_command)

    def _connect_joint_driver(self, dry_run: bool) -> None:
        if not (self._simulated or self._driver.controllers):
            raise PesError("driver.controllers must be given for a robot with joints.")
        node = self._node
        controllers = get_controllers(self._robot, self._driver)
        if not dry_run:
            self._command_publisher = JointCommandPublisher(node, self._robot, controllers)
        self._joint_states = JointStateSubscriber(node, self._robot, controllers, self._on_pose)
        self._pose_relay = self._create_relay_publisher(
            self._joint_states.topics[0], topics.JOINT_POSITIONS
        )
        self._exclusive_topics += map(get_command_topic, controllers)

    def _create_relay_publisher(self, driver_topic: Topic, graph_topic: Topic) -> Any:
        """Return a publisher on `graph_topic`, or None if the driver already publishes there."""
        resolve_name = self._node.resolve_topic_name
        if resolve_name(driver_topic.name) == resolve_name(graph_topic.name):
            return None
        return self._node.create_topic_publisher(graph_topic)

    def _find_duplicate_topic(self) -> str | None:
        for topic in self._exclusive_topics:
            if self._node.count_publishers(topic.name) > 1:
                return str(self._node.resolve_topic_name(topic.name))
        if self._joint_states and (topic_name := self._joint_states.find_duplicate_publisher()):
            return str(self._node.resolve_topic_name(topic_name))
        return None

    def _list_state_publishers(self) -> list[str]:
        topic_name = self._node.resolve_topic_name(self._state_codec.pose_topic.name)
        return [info.node_name for info in self._node.get_publishers_info_by_topic(topic_name)]

    def _on_pose(self, header: MessageHeader, pose: Array) -> None:
        self._pipeline.process_pose(pose, header.frame_id, header.stamp_ns)
        if self._pose_relay:
            self._pose_relay.publish(self._state_codec.encode_pose(header, pose))

    def _on_gripper_state(self, header: MessageHeader, opening: float) -> None:
        self._gripper_relay.publish(codecs.encode_gripper_state(header, opening))

    def _on_joint_state(self, raw: bytes) -> None:
        header, positions = codecs.decode_named_joint_positions(raw)
        self._pipeline.process_joint_positions(positions, header.stamp_ns)

    def _on_wrench(self, raw: bytes) -> None:
        _, wrench = codecs.decode_wrench(raw)
        self._pipeline.process_wrench(wrench, self._node.get_time_ns())
