"""A bag's topics as time series: stamps, gripper openings, twists, and poses in the base frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pes_ros.control.settings.driver import TF_TOPIC
from pes_ros.core.actions import SECOND_NS
from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import POSITION, QUATERNION
from pes_ros.core.transform_tree import LinkTransform, TransformTree
from pes_ros.errors import PesError, require_known
from pes_ros.formats import poses
from pes_ros.formats.import_map import GripperSelector
from pes_ros.formats.rosbag.clock import CLOCK_TOPIC, CLOCK_TYPE, BagClock, StampSamples
from pes_ros.formats.rosbag.gripper import GRIPPER_TYPES, read_gripper_positions
from pes_ros.formats.rosbag.recordings import BagRecording
from pes_ros.formats.rosbag.storage import CDR
from pes_ros.formats.rosbag.topic_map import TopicMap
from pes_ros.messages import codecs
from pes_ros.messages.images import COMPRESSED_IMAGE, IMAGE
from pes_ros.messages.serialization import read_stamp_ns

IMAGE_TYPES = IMAGE, COMPRESSED_IMAGE
_TF_STATIC_TOPIC = "/tf_static"
_STAMP_BYTES = 12
"""The size of CDR's encapsulation header and a stamp."""
_MIN_TF_INTERVAL_NS = SECOND_NS // 125
"""Chaining transforms is slow, and synchronization needs no higher pose rate than this."""


@dataclass(frozen=True)
class TopicSeries:
    """The n messages of one topic, in order of arrival."""

    arrivals_ns: Array
    stamps_ns: Array
    values: Array
    """(n,) or (n, width)"""
    frame_ids: Array

    @classmethod
    def from_rows(
        cls, description: str, rows: Sequence[tuple[int, int, Any, str]]
    ) -> "TopicSeries":
        """Transpose `rows`. `description` names the content in the error for no rows."""
        if not rows:
            raise PesError(f"it has no message with {description}.")
        return cls(*map(np.array, zip(*rows, strict=True)))

    def find_latest_indices(self, times_ns: Array) -> Array:
        """Return the index of the last message stamped at or before each time, or -1 if none is."""
        order = self.stamps_ns.argsort(kind="stable")
        return np.append(-1, order)[np.searchsorted(self.stamps_ns[order], times_ns, "right")]


class TopicSeriesReader:
    """Reads the topics that a map names. Every series is timed on the same `clock`."""

    def __init__(self, recording: BagRecording, topic_map: TopicMap) -> None:
        self._robot = topic_map.robot
        self.topics = {topic.name: topic for topic in recording.topics if topic.message_count}
        self.empty_topics = {topic.name for topic in recording.topics} - self.topics.keys()
        self._messages = self._load_messages(recording, topic_map)
        measured = self._read_poses(topic_map.state.topic, topic_map.state.frame)
        has_clock = CLOCK_TOPIC in self.topics and self.topics[CLOCK_TOPIC].type == CLOCK_TYPE
        self.clock = BagClock(
            topic_map=topic_map,
            state_samples=StampSamples(measured.arrivals_ns, measured.stamps_ns),
            sim_clock_samples=self.read_stamps(CLOCK_TOPIC) if has_clock else None,
            warnings=recording.warnings,
        )
        self.measured_poses = self._convert_times(topic_map.state.topic, measured, is_command=False)

    def require_topic(self, topic: str, message_types: Sequence[str]) -> None:
        """Raise `PesError` unless `topic` has CDR messages of one of `message_types`."""
        if topic in self.empty_topics:
            raise PesError(f"{topic} was recorded, but nothing was published on it.")
        require_known("topic", topic, self.topics)
        info = self.topics[topic]
        if info.encoding != CDR:
            raise PesError(f"expected ROS 2's CDR messages on {topic}, got {info.encoding}.")
        if info.type not in message_types:
            raise PesError(f"expected {' or '.join(message_types)} on {topic}, got {info.type}.")

    def read_stamps(self, topic: str) -> StampSamples:
        """Return the times, as recorded, of messages that begin with a stamp."""
        messages = self._messages[topic]
        if not messages or any(len(serialized) < _STAMP_BYTES for _, serialized in messages):
            raise PesError(f"{topic} is damaged: its messages are missing or have no stamp.")
        return StampSamples(
            arrivals_ns=np.array([arrival_ns for arrival_ns, _ in messages]),
            stamps_ns=np.array([read_stamp_ns(serialized) for _, serialized in messages]),
        )

    def read_twists(self, topic: str, default_frame: str | None) -> TopicSeries:
        """Return commanded twists (n, 6), in the frames that their messages name."""
        series = self._read_stamped_values(topic, codecs.TWIST_TYPE, default_frame)
        return self._convert_times(topic, series, is_command=True)

    def read_targets(self, topic: str, default_frame: str | None) -> TopicSeries:
        """Return commanded poses (n, 7), in the base frame."""
        return self._convert_times(topic, self._read_poses(topic, default_frame), is_command=True)

    def read_openings(self, gripper: GripperSelector, is_command: bool) -> TopicSeries:
        """Return a gripper's measured or commanded openings (n,), from 0 to 1."""
        topic = gripper.source
        self.require_topic(topic, GRIPPER_TYPES)
        rows = read_gripper_positions(gripper, self.topics[topic].type, self._messages[topic])
        series = TopicSeries.from_rows(f"a position on {topic}", [(*row, "") for row in rows])
        series = replace(series, values=gripper.to_openings(series.values))
        return self._convert_times(topic, series, is_command)

    def get_frame_poses(self, topic: str, frame_ids: Array) -> Array:
        """Return the pose (n, 7) in the base frame of each static frame in `frame_ids` (n,)."""
        base_frame = self._robot.base_frame
        tree = self._build_static_tree()
        unique_ids, inverse_indices = np.unique(frame_ids, return_inverse=True)
        unique_poses = []
        for frame_id in unique_ids.tolist():
            # The tree only resolves a chain with a dynamic link, so an identity link is added.
            tree.set_transform(LinkTransform(frame_id, topic, poses.IDENTITY_POSE, 0))
            stamped_pose = tree.compute_pose(topic, base_frame)
            if stamped_pose is None:
                raise PesError(
                    f"{topic} is in the frame {frame_id!r}, and {_TF_STATIC_TOPIC} does not "
                    f"connect that to the map's base_frame, {base_frame!r}."
                )
            unique_poses.append(stamped_pose[1])
        return np.array(unique_poses)[inverse_indices]

    def _load_messages(
        self, recording: BagRecording, topic_map: TopicMap
    ) -> dict[str, list[tuple[int, bytes]]]:
        """Return the arrival time and the bytes of each message, by topic."""
        image_topics = {*topic_map.cameras.values(), *topic_map.depth.values()}
        for topic in image_topics:
            self.require_topic(topic, IMAGE_TYPES)
        other_topics = (
            topic_map.state.topic,
            topic_map.action.topic,
            topic_map.state.gripper.source,
            topic_map.action.gripper.source,
            _TF_STATIC_TOPIC,
            CLOCK_TOPIC,
        )
        messages: dict[str, list[tuple[int, bytes]]] = {
            topic: [] for topic in (*other_topics, *image_topics) if topic
        }
        for topic, arrival_ns, serialized in recording.read_messages(messages):
            # Images are most of a bag, so this pass keeps only their stamps.
            content = serialized[:_STAMP_BYTES] if topic in image_topics else serialized
            messages[topic].append((arrival_ns, content))
        return messages

    def _convert_times(self, topic: str, series: TopicSeries, is_command: bool) -> TopicSeries:
        """Return the usable messages of `series`, timed on the episode's clock."""
        times_ns, is_usable = self.clock.compute_times(
            topic, series.arrivals_ns, series.stamps_ns, is_command
        )
        return TopicSeries(
            arrivals_ns=self.clock.to_episode_time(series.arrivals_ns[is_usable]),
            stamps_ns=times_ns[is_usable],
            values=series.values[is_usable],
            frame_ids=series.frame_ids[is_usable],
        )

    def _read_stamped_values(
        self, topic: str, message_type: str, default_frame: str | None
    ) -> TopicSeries:
        """Return a topic's poses or twists, in the frames that its messages name."""
        self.require_topic(topic, [message_type])
        decode = codecs.decode_pose if message_type == codecs.POSE_TYPE else codecs.decode_twist
        rows = []
        for arrival_ns, serialized in self._messages[topic]:
            header, values = decode(serialized)
            frame_id = header.frame_id or default_frame
            if not frame_id:
                raise PesError(
                    f"messages on {topic} have no frame_id, so the map must give `frame`."
                )
            rows.append((arrival_ns, header.stamp_ns, values, frame_id))
        series = TopicSeries.from_rows(topic, rows)
        poses.require_finite(series.values, topic)
        return series

    def _read_poses(self, topic: str, default_frame: str | None) -> TopicSeries:
        """Return a topic's poses in the base frame."""
        if topic == TF_TOPIC:
            series = self._read_tf_poses()
        else:
            series = self._read_stamped_values(topic, codecs.POSE_TYPE, default_frame)
        quaternion_form = poses.ROTATION_FORMS[poses.QUATERNION_XYZW]
        rotations = quaternion_form.to_rotations(series.values[:, QUATERNION])
        frame_poses = self.get_frame_poses(topic, series.frame_ids)
        base_poses = poses.transform_poses(frame_poses, series.values[:, POSITION], rotations)
        return replace(series, values=base_poses)

    def _build_static_tree(self) -> TransformTree:
        tree = TransformTree()
        for _, serialized in self._messages[_TF_STATIC_TOPIC]:
            for transform in codecs.decode_transforms(serialized, is_static=True):
                tree.set_transform(transform)
        return tree

    def _read_tf_poses(self) -> TopicSeries:
        """Return the tool's poses in the base frame, by chaining the transforms on /tf."""
        self.require_topic(TF_TOPIC, [codecs.TF_MESSAGE_TYPE])
        base_frame = self._robot.base_frame
        tool_frame = self._robot.tool_point
        tree = self._build_static_tree()
        rows = []
        last_stamp_ns = None
        next_sample_ns = 0
        for arrival_ns, serialized in self._messages[TF_TOPIC]:
            for transform in codecs.decode_transforms(serialized, is_static=False):
                tree.set_transform(transform)
            if arrival_ns < next_sample_ns:
                continue
            stamped_pose = tree.compute_pose(tool_frame, base_frame)
            if stamped_pose and stamped_pose[0] != last_stamp_ns:
                last_stamp_ns, pose = stamped_pose
                next_sample_ns = arrival_ns + _MIN_TF_INTERVAL_NS
                rows.append((arrival_ns, last_stamp_ns, pose, base_frame))
        description = f"a chain of transforms from {base_frame} to {tool_frame}"
        series = TopicSeries.from_rows(description, rows)
        poses.require_finite(series.values, TF_TOPIC)
        return series
