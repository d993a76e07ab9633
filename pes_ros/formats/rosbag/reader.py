"""Conversion of other programs' rosbag2 bags. Each recording becomes one episode."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from pes_ros.core.actions import SECOND_NS
from pes_ros.core.array_types import Array
from pes_ros.core.size_limits import MAX_EPISODE_DURATION_S, require_within_limit
from pes_ros.core.synchronization.state_history import MAX_SKEW_NS
from pes_ros.data.episodes.bag_writer import KEPT, EpisodeInfo
from pes_ros.errors import PesError
from pes_ros.formats import poses
from pes_ros.formats.hashing import compute_map_hash
from pes_ros.formats.import_map import ABSOLUTE, create_missing_map_error, load_map
from pes_ros.formats.rosbag.discovery import BagSource
from pes_ros.formats.rosbag.images import convert_images
from pes_ros.formats.rosbag.recordings import BagRecording, open_recordings
from pes_ros.formats.rosbag.series import IMAGE_TYPES, TopicSeries, TopicSeriesReader
from pes_ros.formats.rosbag.storage import CDR
from pes_ros.formats.rosbag.topic_map import TOPIC_MAP_TEMPLATE, TopicMap
from pes_ros.formats.source_episode import EpisodeMessage, SourceEpisode, encode_action
from pes_ros.messages import codecs, topics
from pes_ros.messages.serialization import MessageHeader
from pes_ros.validation.parser import parse_value

_TWIST_TIMEOUT_NS = SECOND_NS // 4
"""A velocity controller stops following a twist this long after receiving it."""


def read_bag_episodes(
    sources: Iterable[BagSource], map_path: Path | None
) -> Iterator[SourceEpisode]:
    """Yield an episode for each recording. Without a map, the error lists the bag's topics."""
    topic_map = load_map(partial(parse_value, TopicMap), map_path) if map_path else None
    for source in sources:
        for recording in open_recordings(source):
            _require_importable(recording)
            if topic_map is None:
                raise create_missing_map_error(_describe_topics(recording), TOPIC_MAP_TEMPLATE)
            info = topic_map.create_episode_info(recording.name, None, None)
            info = replace(info, depth=tuple(topic_map.depth))
            yield SourceEpisode(
                info=info,
                outcome=KEPT,
                content_hash=recording.content_hash,
                settings_hash=compute_map_hash(topic_map),
                messages=_convert_messages(recording, topic_map, info),
                warnings=recording.warnings,
                part_hashes=recording.part_hashes,
            )


def _describe_topics(recording: BagRecording) -> str:
    return "\n".join(
        f"  {topic.name}: {topic.type}, {topic.message_count} messages"
        for topic in sorted(recording.topics)
    )


def _require_importable(recording: BagRecording) -> None:
    """Reject a recording that no map could import."""
    active_topics = [topic for topic in recording.topics if topic.message_count]
    encodings = sorted({topic.encoding for topic in active_topics})
    if not active_topics:
        raise PesError(" ".join([f"{recording.name} has no messages.", *recording.warnings]))
    if CDR not in encodings:
        raise PesError(
            f"{recording.name} is not a ROS 2 bag: its messages are encoded as "
            f"{', '.join(encodings)}, not as CDR. Its topics:\n{_describe_topics(recording)}"
        )
    if not any(topic.type in IMAGE_TYPES for topic in active_topics):
        raise PesError(
            f"{recording.name} has no image messages. Its topics:\n{_describe_topics(recording)}"
        )


def _convert_messages(
    recording: BagRecording, topic_map: TopicMap, info: EpisodeInfo
) -> Iterator[EpisodeMessage]:
    """Yield the episode's messages in order of arrival."""
    reader = TopicSeriesReader(recording, topic_map)
    measured = reader.measured_poses
    duration_s = np.ptp(measured.stamps_ns) / SECOND_NS
    require_within_limit(
        "its duration in seconds", duration_s, MAX_EPISODE_DURATION_S, "A clock may have jumped."
    )
    poses.require_single_trajectory(topic_map.state.topic, measured.stamps_ns, measured.values)
    openings = reader.read_openings(topic_map.state.gripper, is_command=False)
    period_ns = round(SECOND_NS / info.rate_hz)
    times_ns, actions = _compute_actions(reader, topic_map, openings.values[0], period_ns)
    action_messages = (
        (topics.EXECUTED_ACTION, time_ns, encode_action(info, time_ns - period_ns, action))
        for time_ns, action in zip(times_ns.tolist(), actions, strict=True)
    )
    base_frame = info.robot.base_frame
    yield from heapq.merge(
        _encode_series(measured, topics.CURRENT_POSE, base_frame, codecs.encode_pose),
        _encode_series(openings, topics.GRIPPER_STATE, base_frame, codecs.encode_gripper_state),
        convert_images(recording, reader, topic_map, info),
        action_messages,
        key=lambda message: message[1],
    )


def _encode_series(
    series: TopicSeries, topic: topics.Topic, frame_id: str, encode: Callable[..., bytes]
) -> Iterator[EpisodeMessage]:
    rows = zip(series.arrivals_ns.tolist(), series.stamps_ns.tolist(), series.values, strict=True)
    for arrival_ns, stamp_ns, value in rows:
        yield topic, arrival_ns, encode(MessageHeader(stamp_ns, frame_id), value)


def _compute_actions(
    reader: TopicSeriesReader, topic_map: TopicMap, initial_opening: float, period_ns: int
) -> tuple[Array, Array]:
    """Return the times (m,) and actions (m, 8) of the ticks at which a command was active."""
    action = topic_map.action
    measured = reader.measured_poses
    times_ns = np.arange(measured.stamps_ns.min(), measured.stamps_ns.max() + 1, period_ns)
    state_indices = measured.find_latest_indices(times_ns)
    states = measured.values[state_indices]
    targets = states
    is_valid = times_ns - measured.stamps_ns[state_indices] <= 2 * MAX_SKEW_NS
    if action.topic and action.kind == ABSOLUTE:
        commands = reader.read_targets(action.topic, action.frame)
        indices = commands.find_latest_indices(times_ns)
        targets = commands.values[indices]
        is_valid = indices >= 0
    elif action.topic and action.scale:
        commands = reader.read_twists(action.topic, action.frame)
        indices = commands.find_latest_indices(times_ns)
        is_valid &= (indices >= 0) & (times_ns - commands.stamps_ns[indices] <= _TWIST_TIMEOUT_NS)
        deltas = commands.values[indices] * np.repeat(action.scale, 3) * period_ns / SECOND_NS
        frame_ids = commands.frame_ids[indices]
        frame_poses = states.copy()
        is_static_frame = frame_ids != topic_map.robot.tool_point
        if is_static_frame.any():
            static_frame_ids = frame_ids[is_static_frame]
            frame_poses[is_static_frame] = reader.get_frame_poses(action.topic, static_frame_ids)
        rotations = Rotation.from_rotvec(deltas[:, 3:])
        targets = poses.apply_deltas(states, frame_poses, deltas[:, :3], rotations)
    if not is_valid.any():
        raise PesError(f"{action.topic} has no command from the time in which poses were measured.")

    # Until its first command, the gripper's target is its initial opening.
    openings = np.full(len(times_ns), initial_opening)
    if action.gripper.source not in reader.empty_topics:
        gripper_commands = reader.read_openings(action.gripper, is_command=True)
        indices = gripper_commands.find_latest_indices(times_ns)
        openings = np.where(indices >= 0, gripper_commands.values[indices], openings)
    actions = np.column_stack([targets, openings])[is_valid]
    poses.require_plausible_actions(states[is_valid], actions)
    return times_ns[is_valid], actions
