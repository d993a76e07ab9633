"""Conversion of a bag's color and depth images to an episode's messages."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pes_ros.core.actions import SECOND_NS
from pes_ros.core.array_types import Array
from pes_ros.core.stamp_search import find_nearest_indices
from pes_ros.data.episodes.bag_writer import EpisodeInfo
from pes_ros.errors import PesError
from pes_ros.formats.rosbag.clock import StampSamples
from pes_ros.formats.rosbag.recordings import BagRecording
from pes_ros.formats.rosbag.series import TopicSeriesReader
from pes_ros.formats.rosbag.topic_map import TopicMap
from pes_ros.formats.safe_io import prefix_errors
from pes_ros.formats.source_episode import EpisodeMessage
from pes_ros.messages import images, topics
from pes_ros.messages.compressed_images import is_standard_file
from pes_ros.messages.serialization import (
    MessageHeader,
    deserialize_message,
    encode_stamped_message,
)

_MAX_DEPTH_SKEW_NS = 15 * SECOND_NS // 1000
_MAX_DEPTH_M = 65.0
"""An episode stores depth as 16-bit millimeters."""
_SKIPPED = -1
"""The time of an image that is not imported."""


class _ImageOutput(NamedTuple):
    """A stream of the episode that a bag's image topic fills."""

    slot: str
    is_depth: bool
    times_ns: Iterator[int]
    """The time of each of the topic's messages, or `_SKIPPED`."""


def convert_images(
    recording: BagRecording, reader: TopicSeriesReader, topic_map: TopicMap, info: EpisodeInfo
) -> Iterator[EpisodeMessage]:
    """Yield each usable image. A depth image gets the time of its color image."""
    image_topics = (*topic_map.cameras.values(), *topic_map.depth.values())
    samples = {topic: reader.read_stamps(topic) for topic in image_topics}
    outputs = _plan_outputs(reader, topic_map, samples)
    arrivals_ns = {
        topic: iter(reader.clock.to_episode_time(topic_samples.arrivals_ns).tolist())
        for topic, topic_samples in samples.items()
    }
    for topic, _, serialized in recording.read_messages(samples):
        arrival_ns = next(arrivals_ns[topic])
        is_compressed = reader.topics[topic].type == images.COMPRESSED_IMAGE
        for slot, is_depth, times_ns in outputs[topic]:
            time_ns = next(times_ns)
            if time_ns == _SKIPPED:
                continue
            convert = _convert_depth if is_depth else _convert_color
            header = MessageHeader(time_ns, info.views[slot])
            with prefix_errors(topic):
                converted = convert(serialized, is_compressed, header, topic_map, slot)
            output_topic = topics.DEPTH_COMPRESSED if is_depth else topics.IMAGE_COMPRESSED
            yield output_topic.with_prefix(slot), arrival_ns, converted


def _plan_outputs(
    reader: TopicSeriesReader, topic_map: TopicMap, samples: dict[str, StampSamples]
) -> dict[str, list[_ImageOutput]]:
    """Return the outputs of each image topic. Several slots may use the same topic."""
    outputs: dict[str, list[_ImageOutput]] = {topic: [] for topic in samples}
    for slot, topic in topic_map.cameras.items():
        times_ns, is_usable = reader.clock.compute_times(topic, *samples[topic])
        times_ns = np.where(is_usable, times_ns, _SKIPPED)
        outputs[topic].append(_ImageOutput(slot, False, iter(times_ns.tolist())))
        depth_topic = topic_map.depth.get(slot)
        if depth_topic:
            depth_times_ns = _pair_depth(samples[topic], samples[depth_topic], times_ns)
            if (depth_times_ns == _SKIPPED).all():
                raise PesError(
                    f"no image on {depth_topic} is stamped within "
                    f"{_MAX_DEPTH_SKEW_NS / SECOND_NS} s of one on {topic}."
                )
            outputs[depth_topic].append(_ImageOutput(slot, True, iter(depth_times_ns.tolist())))
    return outputs


def _pair_depth(color: StampSamples, depth: StampSamples, color_times_ns: Array) -> Array:
    """Return the time of each depth image: that of the color image with the nearest stamp."""
    color_ns = np.where(color.stamps_ns, color.stamps_ns, color.arrivals_ns)
    depth_ns = np.where(depth.stamps_ns, depth.stamps_ns, depth.arrivals_ns)
    color_indices = find_nearest_indices(color_ns, depth_ns)
    is_mutual = find_nearest_indices(depth_ns, color_ns)[color_indices] == np.arange(len(depth_ns))
    is_near = np.abs(color_ns[color_indices] - depth_ns) <= _MAX_DEPTH_SKEW_NS
    return np.where(is_mutual & is_near, color_times_ns[color_indices], _SKIPPED)


def _convert_color(
    serialized: bytes, is_compressed: bool, header: MessageHeader, topic_map: TopicMap, slot: str
) -> bytes:
    """A compressed image that decodes and needs no correction is kept byte for byte."""
    _, image = images.decode_driver_image(serialized, is_compressed)
    if is_compressed and slot not in (*topic_map.bgr, *topic_map.bottom_up):
        message = deserialize_message(images.COMPRESSED_IMAGE, serialized)
        if is_standard_file(message.format):
            return encode_stamped_message(
                images.COMPRESSED_IMAGE, header, message.format, message.data
            )
    return images.encode_compressed_image(header, topic_map.to_upright_rgb(slot, image))


def _convert_depth(
    serialized: bytes, is_compressed: bool, header: MessageHeader, topic_map: TopicMap, slot: str
) -> bytes:
    decode = images.decode_compressed_depth if is_compressed else images.decode_depth
    _, depth_m = decode(serialized)
    if slot in topic_map.bottom_up:
        depth_m = depth_m[::-1]
    readings_m = depth_m[np.isfinite(depth_m)]
    if readings_m.size and readings_m.min() > _MAX_DEPTH_M:
        raise PesError(
            f"an image's nearest depth is {readings_m.min():.0f}, but floating-point depth "
            "must be in meters."
        )
    return images.encode_compressed_depth(header, depth_m)
