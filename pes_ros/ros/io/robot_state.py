"""Subscriptions that convert a Cartesian driver's state to the graph's frame and units."""

from collections.abc import Callable
from functools import partial

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from pes_ros.control.settings.driver import TF_TOPIC, DriverSettings
from pes_ros.core.actions import Robot
from pes_ros.core.array_types import Array
from pes_ros.core.transform_tree import TransformTree
from pes_ros.messages import codecs
from pes_ros.messages.serialization import MessageHeader
from pes_ros.messages.topics import DriverTopics, Topic
from pes_ros.ros.framework.node import DRIVER_STATE_QOS, PesNode

_TF_QOS = QoSProfile(depth=20, reliability=ReliabilityPolicy.BEST_EFFORT)
_TF_STATIC_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def subscribe_to_pose(
    node: PesNode,
    robot: Robot,
    driver: DriverSettings,
    callback: Callable[[MessageHeader, Array], None],
) -> None:
    """Call `callback` with each new tool pose (7,), from a PoseStamped topic or from TF."""
    topic = DriverTopics.from_driver(driver).pose
    if topic.name != TF_TOPIC:
        node.subscribe(topic, lambda raw: callback(*codecs.decode_pose(raw)), DRIVER_STATE_QOS)
        return
    tree = TransformTree()
    last_stamp_ns = 0

    def on_transforms(is_static: bool, raw: bytes) -> None:
        nonlocal last_stamp_ns
        for transform in codecs.decode_transforms(raw, is_static):
            tree.set_transform(transform)
        stamped_pose = tree.compute_pose(robot.tool_point, robot.base_frame)
        if stamped_pose and stamped_pose[0] != last_stamp_ns:
            last_stamp_ns, pose = stamped_pose
            callback(MessageHeader(last_stamp_ns, robot.base_frame), pose)

    static_topic = Topic(f"{TF_TOPIC}_static", topic.type)
    node.subscribe(topic, partial(on_transforms, False), _TF_QOS)
    node.subscribe(static_topic, partial(on_transforms, True), _TF_STATIC_QOS)


def subscribe_to_gripper(
    node: PesNode, driver: DriverSettings, callback: Callable[[MessageHeader, float], None]
) -> None:
    """Call `callback` with each gripper opening, from 0 (closed) to 1 (open).

    Messages without the gripper's joint are skipped, because devices may share the topic.
    """

    def on_joint_state(raw: bytes) -> None:
        header, positions = codecs.decode_named_joint_positions(raw)
        opening = driver.gripper.compute_opening(positions)
        if opening is not None:
            callback(header, opening)

    node.subscribe(DriverTopics.from_driver(driver).gripper_state, on_joint_state, DRIVER_STATE_QOS)
