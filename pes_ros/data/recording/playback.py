"""Read an episode's robot state and frames in order of arrival, for playback in real time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pes_ros.data.episodes.bag_reader import open_bag
from pes_ros.data.episodes.episode import CompressedFrame
from pes_ros.devices.cameras.camera_device import CapturedFrame
from pes_ros.messages import topics
from pes_ros.messages.images import decode_compressed_depth
from pes_ros.messages.serialization import read_stamp_ns
from pes_ros.messages.state_codec import StateCodec


@dataclass(frozen=True)
class RecordedState:
    """A serialized robot state message, with the time at which the recorder received it."""

    received_ns: int
    topic: topics.Topic
    raw: bytes


@dataclass(frozen=True)
class RecordedFrame:
    """One camera's compressed frame, with the time at which the recorder received it."""

    received_ns: int
    view: str
    frame: CompressedFrame

    def decode(self, offset_ns: int) -> CapturedFrame:
        """Return the decoded frame, with `offset_ns` added to its stamp."""
        depth_m = decode_compressed_depth(self.frame.depth)[1] if self.frame.depth else None
        stamp_ns = read_stamp_ns(self.frame.image) + offset_ns
        return CapturedFrame(stamp_ns, self.frame.decode_color(), depth_m)


def read_recorded_inputs(directory: Path) -> Iterator[RecordedState | RecordedFrame]:
    """Yield the policy inputs of the episode in `directory`.

    A frame with depth is yielded once both its color and its depth message have been read.
    """
    with open_bag(directory) as bag:
        info = bag.info
        state_topics = StateCodec(info.robot).topics
        slot_by_topic = {
            topic.with_prefix(slot): slot
            for slot in info.views
            for topic in (topics.IMAGE_COMPRESSED, topics.DEPTH_COMPRESSED)
        }
        latest_messages: dict[topics.Topic, bytes] = {}
        for topic, received_ns, raw in bag:
            if topic in state_topics:
                yield RecordedState(received_ns, topic, raw)
            elif slot := slot_by_topic.get(topic):
                latest_messages[topic] = raw
                view = info.views[slot]
                image = latest_messages.get(topics.IMAGE_COMPRESSED.with_prefix(slot))
                depth = latest_messages.get(topics.DEPTH_COMPRESSED.with_prefix(slot))
                if slot not in info.depth and image is raw:
                    yield RecordedFrame(received_ns, view, CompressedFrame(raw))
                elif image and depth and read_stamp_ns(image) == read_stamp_ns(depth):
                    yield RecordedFrame(received_ns, view, CompressedFrame(image, depth))
