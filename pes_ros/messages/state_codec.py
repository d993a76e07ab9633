"""The codec for robot state on the graph's `robot/` topics, in either action space."""

from typing import Any

import numpy as np

from pes_ros.core.actions import Robot
from pes_ros.core.array_types import Array
from pes_ros.core.synchronization.synchronizer import ObservationSynchronizer
from pes_ros.errors import PesError
from pes_ros.messages import codecs, topics
from pes_ros.messages.serialization import MessageHeader
from pes_ros.messages.topics import Topic


class StateCodec:
    """Encodes and decodes one robot's state.

    A Cartesian robot has a pose topic and a gripper topic. A joint-space robot has one JointState
    topic, and its pose is the vector of its joint positions.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self.pose_topic = topics.JOINT_POSITIONS if robot.joints else topics.CURRENT_POSE
        self.gripper_topic = None if robot.joints else topics.GRIPPER_STATE
        self.topics = [topic for topic in (self.pose_topic, self.gripper_topic) if topic]

    def encode_pose(self, header: MessageHeader, pose: Array) -> bytes:
        """Serialize `pose` as a message for `pose_topic`."""
        if self._robot.joints:
            return codecs.encode_joint_state(header, list(self._robot.joints), pose)
        return codecs.encode_pose(header, pose)

    def decode_pose(self, raw: bytes) -> tuple[MessageHeader, Array]:
        """Return the header and the pose of a message on `pose_topic`."""
        if not self._robot.joints:
            return codecs.decode_pose(raw)
        header, positions = codecs.decode_named_joint_positions(raw)
        missing_joints = [name for name in self._robot.joints if name not in positions]
        if missing_joints:
            raise PesError(f"{self.pose_topic.name} lacks the joints {', '.join(missing_joints)}")
        return header, np.array([positions[name] for name in self._robot.joints])

    def encode_state(self, stamp_ns: int, state: Array) -> dict[Topic, bytes]:
        """Serialize `state` (axes,) as one message for each of `topics`."""
        header = MessageHeader(stamp_ns, self._robot.action_frame)
        pose, opening = self._robot.action_space.split_action(state)
        messages = {self.pose_topic: self.encode_pose(header, pose)}
        if opening is not None:
            messages[topics.GRIPPER_STATE] = codecs.encode_gripper_state(header, opening)
        return messages

    def update_synchronizer(
        self, synchronizer: ObservationSynchronizer[Any], topic: Topic, raw: bytes
    ) -> None:
        """Add a message from one of `topics` to `synchronizer`."""
        if topic == self.pose_topic:
            header, pose = self.decode_pose(raw)
            synchronizer.add_pose(header.stamp_ns, pose)
        else:
            header, opening = codecs.decode_gripper_state(raw)
            synchronizer.add_gripper(header.stamp_ns, opening)
