"""Reading of one episode. Its messages pass through the same synchronizer as a live policy's."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pes_ros.core.action_space import ActionSpace
from pes_ros.core.actions import HOLD, HOME, SECOND_NS, ActionChunk, compute_chunk_times
from pes_ros.core.array_types import Array, ImageArray
from pes_ros.core.size_limits import MAX_EPISODE_DURATION_S, require_within_limit
from pes_ros.core.stamp_search import find_nearest_indices
from pes_ros.core.synchronization.synchronizer import Observation
from pes_ros.data.episodes import frame_losses
from pes_ros.data.episodes.bag_reader import BagReader, open_bag
from pes_ros.data.episodes.bag_writer import END_RECORD, EpisodeInfo
from pes_ros.data.episodes.pairing import FramePairer, UnusedFrames, list_image_topics
from pes_ros.data.episodes.stream_stats import StreamStats, StreamTracker
from pes_ros.errors import PesError
from pes_ros.messages import codecs, images, topics
from pes_ros.messages.serialization import deserialize_message, read_stamp_ns
from pes_ros.messages.status import decode_settings_snapshot
from pes_ros.vision.depth import append_depth_channel

_TimedMessages = list[tuple[int, bytes]]
"""The arrival time in nanoseconds and the bytes of each message on one topic."""

_BUFFERED_TOPICS = (
    topics.EXECUTED_ACTION,
    topics.EXPERT_ACTIONS,
    topics.EXPERT_STAGE,
    topics.SIM_SNAPSHOT,
    topics.RECORDER_SETTINGS,
)
_MAX_COMMAND_OFFSET_NS = SECOND_NS // 4


@dataclass(frozen=True)
class CompressedFrame:
    """The serialized messages of one uncropped camera frame, before any lens is applied."""

    image: bytes
    depth: bytes | None = None

    def decode_color(self) -> ImageArray:
        """Return the RGB image (height, width, 3)."""
        return images.decompress_image(images.decode_compressed_image(self.image)[1])

    def decode_pixels(self, depth: bool) -> ImageArray:
        """Return the input of an `ImagePreprocessor`, with a depth channel if `depth` is set."""
        if depth and self.depth:
            _, depth_m = images.decode_compressed_depth(self.depth)
            return append_depth_channel(self.decode_color(), depth_m)
        return self.decode_color()


@dataclass(frozen=True)
class Episode:
    """An episode with n synchronized frames and m actions. Its images stay on the disk."""

    directory: Path
    info: EpisodeInfo
    outcome: str
    digest: str
    """The SHA-256 of the metadata and of every message."""
    streams: Mapping[str, StreamStats]
    unused_frames: UnusedFrames
    settings: list[tuple[int, dict[str, Any]]]
    """The time of each change of checkpoints, lenses or crops, and all their values by node."""
    stamps_ns: Array
    """The stamp (n,) of each frame."""
    view_stamps_ns: Array
    """The stamp (n, slots) of each camera's image in each frame."""
    states: Array
    """The robot state (n, state_width) at each frame."""
    sources: Array
    """The command source (n,) of the action that followed each frame."""
    snapshots: Array | None
    """The simulator state (n, ...) at each frame, for a simulated episode."""
    action_times_ns: Array
    """The time (m,) at which each action applies."""
    actions: Array
    """The expert's actions (m, axes) if they were recorded, or else the executed actions."""
    executed_chunks: list[ActionChunk]
    """Every command that the arm executed, including holds and homing."""
    is_scripted: bool
    """Whether `actions` are the scripted expert's."""
    stages: Array | None
    """The scripted expert's stage (n,) at each frame."""

    def __len__(self) -> int:
        return len(self.stamps_ns)

    @property
    def action_space(self) -> ActionSpace:
        return self.info.robot.action_space

    @property
    def duration_s(self) -> float:
        return float(self.stamps_ns[-1] - self.stamps_ns[0]) / SECOND_NS if len(self) else 0.0

    def describe_heavy_losses(self) -> list[str]:
        """Return a phrase for each stream that lost or could not pair much of its data."""
        return frame_losses.describe_heavy_losses(self.streams, self.unused_frames, len(self))

    def interpolate_actions(self, times_ns: Array) -> Array:
        """Return the actions (..., axes) at `times_ns`. The first and the last are held."""
        return self.action_space.interpolate(self.action_times_ns, self.actions, times_ns)

    def compute_action_chunks(self, length: int) -> Array:
        """Return the actions (n, length, axes) that follow each frame, one period apart."""
        times_ns = compute_chunk_times(self.stamps_ns, length, self.info.rate_hz)
        return self.interpolate_actions(times_ns)

    def read_compressed_frames(self) -> Iterator[dict[str, CompressedFrame]]:
        """Yield the images of each frame, by slot."""
        slot_topics = {slot: list_image_topics(self.info, slot) for slot in self.info.views}
        frame_keys = [
            {
                slot: [(topic, stamp_ns) for topic in slot_topics[slot]]
                for slot, stamp_ns in zip(slot_topics, view_stamps_ns, strict=True)
            }
            for view_stamps_ns in self.view_stamps_ns.tolist()
        ]
        # An image that substitutes for a lost one belongs to two frames.
        last_frame_indices = {
            key: index
            for index, slot_keys in enumerate(frame_keys)
            for keys in slot_keys.values()
            for key in keys
        }
        image_topics = {topic for slot in slot_topics for topic in slot_topics[slot]}
        buffer: dict[tuple[topics.Topic, int], bytes] = {}
        with open_bag(self.directory) as bag:
            messages = ((topic, raw) for topic, _, raw in bag if topic in image_topics)
            for index, slot_keys in enumerate(frame_keys):
                while not all(key in buffer for keys in slot_keys.values() for key in keys):
                    topic, raw = next(messages)
                    key = topic, read_stamp_ns(raw)
                    if last_frame_indices.get(key, -1) >= index:
                        buffer.setdefault(key, raw)
                yield {
                    slot: CompressedFrame(*(buffer[key] for key in keys))
                    for slot, keys in slot_keys.items()
                }
                buffer = {key: buffer[key] for key in buffer if last_frame_indices[key] > index}


def read_episode(directory: Path) -> Episode:
    """Read everything but the images of the episode in `directory`."""
    with open_bag(directory) as bag:
        return _assemble_episode(directory, bag)


def read_frame_sizes(directory: Path) -> dict[str, tuple[int, int]]:
    """Return the height and width of each view's first frame. Empty if a camera has no frame."""
    sizes = {}
    with open_bag(directory) as bag:
        pending_views = {
            topics.IMAGE_COMPRESSED.with_prefix(slot): view for slot, view in bag.info.views.items()
        }
        for topic, _, raw in bag:
            if view := pending_views.pop(topic, None):
                height, width, _ = CompressedFrame(raw).decode_color().shape
                sizes[view] = height, width
            if not pending_views:
                return sizes
    return {}


def extract_first_actions(chunks: list[ActionChunk], space: ActionSpace) -> tuple[Array, Array]:
    """Return the time (m,) and first action (m, axes) of each chunk, except holds and homing."""
    chunks = [chunk for chunk in chunks if chunk.source not in (HOLD, HOME)]
    first_times_ns = np.array([chunk.times_ns[0] for chunk in chunks], np.int64)
    times_ns, order = np.unique(first_times_ns, return_index=True)
    actions = np.array([chunk.actions[0] for chunk in chunks]).reshape(-1, len(space.axes))[order]
    if not space.is_valid(actions):
        raise PesError(f"the bag has actions that are not finite {space.pose_name}s.")
    return times_ns, actions


def _assemble_episode(directory: Path, bag: BagReader) -> Episode:
    info = bag.info
    space = info.robot.action_space
    digest = hashlib.sha256(repr(bag.metadata_records).encode())
    pairer = FramePairer(info)
    stream_tracker = StreamTracker(info)
    frames: list[Observation[int]] = []
    buffers: dict[topics.Topic, _TimedMessages] = defaultdict(list)
    for topic, received_ns, raw in bag:
        digest.update(raw)
        stream_tracker.add(topic, received_ns, raw)
        frames += pairer.add(topic, raw)
        if topic in _BUFFERED_TOPICS:
            buffers[topic].append((received_ns, raw))
    pairer.close()

    stamps_ns = np.array([frame.stamp_ns for frame in frames], np.int64)
    duration_s = float(np.ptp(stamps_ns)) / SECOND_NS if frames else 0
    remedy = "If a clock jumped while it was recorded, remove it from the dataset."
    require_within_limit("its duration in seconds", duration_s, MAX_EPISODE_DURATION_S, remedy)
    executed_chunks = _decode_chunks(buffers[topics.EXECUTED_ACTION], space)
    expert_chunks = _decode_chunks(buffers[topics.EXPERT_ACTIONS], space)
    action_times_ns, actions = extract_first_actions(expert_chunks or executed_chunks, space)
    next_action_times_ns = compute_chunk_times(stamps_ns, 1, info.rate_hz)[:, 0]
    view_stamps_ns = np.array([list(frame.views.values()) for frame in frames])
    snapshot_messages = buffers[topics.SIM_SNAPSHOT] if info.sim_task else []
    return Episode(
        directory=directory,
        info=info,
        outcome=bag.metadata_records[END_RECORD]["outcome"],
        digest=digest.hexdigest(),
        streams=stream_tracker.close(),
        unused_frames=pairer.count_unused_frames(),
        settings=[
            (received_ns, decode_settings_snapshot(raw))
            for received_ns, raw in buffers[topics.RECORDER_SETTINGS]
        ],
        stamps_ns=stamps_ns,
        view_stamps_ns=view_stamps_ns.reshape(-1, len(info.views)),
        states=np.array([frame.state for frame in frames]).reshape(-1, space.state_width),
        sources=_find_command_sources(executed_chunks, next_action_times_ns),
        snapshots=_align_snapshots(snapshot_messages, stamps_ns),
        action_times_ns=action_times_ns,
        actions=actions,
        executed_chunks=executed_chunks,
        is_scripted=bool(expert_chunks),
        stages=_align_stages(buffers[topics.EXPERT_STAGE], stamps_ns),
    )


def _decode_chunks(messages: _TimedMessages, space: ActionSpace) -> list[ActionChunk]:
    return [codecs.decode_chunk(raw, axes=space.axes) for _, raw in messages]


def _find_command_sources(executed_chunks: list[ActionChunk], at_ns: Array) -> Array:
    """At a time that is far from every action the arm was disabled, which counts as a hold."""
    if not executed_chunks:
        return np.full(len(at_ns), HOLD)
    times_ns = np.maximum.accumulate([chunk.times_ns[0] for chunk in executed_chunks])
    nearest_indices = find_nearest_indices(times_ns, at_ns)
    sources = np.array([chunk.source for chunk in executed_chunks])[nearest_indices]
    is_near = np.abs(times_ns[nearest_indices] - at_ns) < _MAX_COMMAND_OFFSET_NS
    return np.where(is_near, sources, HOLD)


def _align_snapshots(messages: _TimedMessages, stamps_ns: Array) -> Array | None:
    if not messages:
        return None
    decoded = [codecs.decode_joint_positions(raw) for _, raw in messages]
    snapshot_stamps_ns = np.array([header.stamp_ns for header, _ in decoded])
    snapshots = np.array([snapshot for _, snapshot in decoded])
    return snapshots[find_nearest_indices(snapshot_stamps_ns, stamps_ns)]


def _align_stages(messages: _TimedMessages, stamps_ns: Array) -> Array | None:
    if not messages:
        return None
    stages = np.array([deserialize_message(topics.STRING_TYPE, raw).data for _, raw in messages])
    arrival_times_ns = np.array([received_ns for received_ns, _ in messages])
    return stages[find_nearest_indices(arrival_times_ns, stamps_ns)]
