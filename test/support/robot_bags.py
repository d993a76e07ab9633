"""Bags of a UR arm with two cameras, as another program would record them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from rosbags.rosbag2 import CompressionFormat, StoragePlugin, Writer

from pes_ros.messages import codecs, images
from pes_ros.messages.serialization import (
    TYPESTORE,
    MessageHeader,
    create_message,
    encode_stamped_message,
    serialize_message,
)
from support.reference import create_numbered_image

START_NS = 1_800_000_000 * 10**9
MS = 10**6
TOPIC_MAP = """
robot: {name: ur5e, base_frame: base_link, tool_point: tool0, gripper: robotiq}
rate_hz: 20
task: wipe the table
cameras: {wrist: /hand/image_raw, scene: /top/image_raw/compressed}
state:
  topic: /pose
  gripper: {source: /joint_states, pick: [knuckle], open: 0, closed: 0.8}
action:
  kind: absolute
  topic: /target
  gripper: {source: /gripper/commands, open: 0, closed: 0.8}
"""
TWIST_MAP_CHANGES = {
    "action.kind": "velocity",
    "action.topic": "/twist",
    "action.scale": [0.4, 0.8],
}


class RecordedMessage(NamedTuple):
    topic: str
    message_type: str
    arrival_ns: int
    serialized: bytes


def compute_tool_pose(time_ms, lead_m=0.0):
    """Return the pose in base_link of a tool that points down and moves along x at 0.1 m/s."""
    return np.array([0.4 + time_ms / 10_000 + lead_m, 0.1, 0.2, 1, 0, 0, 0])


def encode_transform(stamp_ns, parent_frame, child_frame, pose):
    translation = create_message("geometry_msgs/msg/Vector3", *pose[:3])
    rotation = create_message("geometry_msgs/msg/Quaternion", *pose[3:])
    transform = create_message("geometry_msgs/msg/Transform", translation, rotation)
    stamp = create_message("builtin_interfaces/msg/Time", *divmod(stamp_ns, 10**9))
    header = create_message("std_msgs/msg/Header", stamp, parent_frame)
    stamped = create_message("geometry_msgs/msg/TransformStamped", header, child_frame, transform)
    return serialize_message(codecs.TF_MESSAGE_TYPE, [stamped])


def generate_state_messages(time_ms):
    """A UR reports its pose in `base`, which is base_link rotated by 180 degrees about z."""
    now_ns = START_NS + time_ms * MS
    pose = compute_tool_pose(time_ms)
    if time_ms == 0:
        base_transform = encode_transform(0, "base_link", "base", [0, 0, 0, 0, 0, 1, 0])
        yield "/tf_static", codecs.TF_MESSAGE_TYPE, base_transform
    pose_in_base = np.array([*pose[:3] * [-1, -1, 1], 0, 1, 0, 0])
    yield "/pose", codecs.POSE_TYPE, codecs.encode_pose(MessageHeader(now_ns, "base"), pose_in_base)
    yield "/tf", codecs.TF_MESSAGE_TYPE, encode_transform(now_ns, "base_link", "tool0", pose)
    header = MessageHeader(now_ns, "base_link")
    for joint, position in (("elbow", 2.0), ("knuckle", 0.2)):
        joint_state = codecs.encode_joint_state(header, [joint], np.array([position]))
        yield "/joint_states", codecs.JOINT_STATE_TYPE, joint_state


def generate_command_messages(time_ms):
    """Targets are unstamped, twists stop after 0.2 s, and the gripper closes at 0.3 s."""
    target = codecs.encode_pose(MessageHeader(0, "base_link"), compute_tool_pose(time_ms, 0.02))
    yield "/target", codecs.POSE_TYPE, target
    if time_ms <= 200:
        header = MessageHeader(START_NS + time_ms * MS, "tool0")
        twist = np.array([0, 0, 0.5, 0, 0, 0])
        serialized = codecs.encode_spatial_vector(codecs.TWIST_TYPE, header, twist)
        yield "/twist", codecs.TWIST_TYPE, serialized
    if time_ms == 300:
        yield "/gripper/commands", codecs.GRIPPER_COMMAND_TYPE, codecs.encode_gripper_command(0.8)


def generate_camera_messages(time_ms, clock_offset_ms):
    """The cameras run at 20 Hz. The wrist image shows its index, and the scene image one more."""
    if time_ms % 50:
        return
    index = time_ms // 50
    header = MessageHeader(START_NS + (time_ms + clock_offset_ms) * MS, "optical")
    bgr = create_numbered_image(index)[..., ::-1].ravel()
    color = encode_stamped_message(images.IMAGE, header, 64, 96, "bgr8", 0, 3 * 96, bgr)
    yield "/hand/image_raw", images.IMAGE, color
    yield "/hand/depth", images.IMAGE, images.encode_depth(header, np.full((64, 96), 0.3))
    jpeg = images.compress_image(create_numbered_image(index + 1), "jpeg")
    compressed = encode_stamped_message(images.COMPRESSED_IMAGE, header, "jpeg", jpeg)
    yield "/top/image_raw/compressed", images.COMPRESSED_IMAGE, compressed


def create_messages(duration_ms=600, camera_clock_offset_ms=0):
    """Return the messages of all topics, in order of arrival."""
    return [
        RecordedMessage(topic, message_type, START_NS + time_ms * MS, serialized)
        for time_ms in range(0, duration_ms + 1, 10)
        for topic, message_type, serialized in (
            *generate_state_messages(time_ms),
            *generate_command_messages(time_ms),
            *generate_camera_messages(time_ms, camera_clock_offset_ms),
        )
    ]


def write_messages(messages, path="bag", storage=StoragePlugin.MCAP, compression=None):
    writer = Writer(Path(path), version=8, storage_plugin=storage)
    if compression:
        writer.set_compression(compression, CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for message in sorted(messages, key=lambda message: message.arrival_ns):
            if message.topic not in connections:
                connections[message.topic] = writer.add_connection(
                    message.topic, message.message_type, typestore=TYPESTORE
                )
            writer.write(connections[message.topic], message.arrival_ns, message.serialized)


def write_bag(path="bag", storage=StoragePlugin.MCAP, camera_clock_offset_ms=0, duration_ms=600):
    write_messages(create_messages(duration_ms, camera_clock_offset_ms), path, storage)
