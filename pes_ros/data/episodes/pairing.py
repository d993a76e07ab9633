"""Pairing of an episode's messages into frames, identical when recording and when reading."""

from collections import Counter
from collections.abc import Iterable, Mapping

from pes_ros.core.actions import SECOND_NS
from pes_ros.core.synchronization.frame_buffer import DropCause
from pes_ros.core.synchronization.synchronizer import Observation, ObservationSynchronizer
from pes_ros.data.episodes.bag_writer import EpisodeInfo
from pes_ros.messages import topics
from pes_ros.messages.serialization import read_stamp_ns
from pes_ros.messages.state_codec import StateCodec

NO_DEPTH = "no_depth"
"""The cause for a color image whose depth image never arrived."""
BOUNDARY = "boundary"
"""The cause for an image whose partners arrived before the episode's start or after its end."""
UnusedFrames = Mapping[str, Mapping[str, int]]
"""For each slot, the count of images in no frame, by a `DropCause` value or a cause above."""

_MAX_BOUNDARY_NS = SECOND_NS // 2
_MAX_STALL_NS = SECOND_NS
_BOUNDARY_CAUSES = DropCause.NO_PARTNER.value, DropCause.NO_STATE.value


def list_image_topics(info: EpisodeInfo, slot: str) -> list[topics.Topic]:
    """Return the slot's color topic, and its depth topic if depth is recorded."""
    depth = [topics.DEPTH_COMPRESSED.with_prefix(slot)] if slot in info.depth else []
    return [topics.IMAGE_COMPRESSED.with_prefix(slot), *depth]


def sum_unused_frames(parts: Iterable[UnusedFrames]) -> dict[str, dict[str, int]]:
    """Add up the counts of `parts`, and omit the causes whose total is zero."""
    totals: dict[str, Counter[str]] = {}
    for part in parts:
        for slot, counts in part.items():
            totals.setdefault(slot, Counter()).update(counts)
    return {slot: dict(+counts) for slot, counts in totals.items()}


class FramePairer:
    """Passes messages to a synchronizer as the policy node does, with stamps in place of images."""

    def __init__(self, info: EpisodeInfo) -> None:
        self._synchronizer: ObservationSynchronizer[int] = ObservationSynchronizer(
            list(info.views), info.robot.action_space, offline=True
        )
        self._codec = StateCodec(info.robot)
        self._slots = {
            topic: slot for slot in info.views for topic in list_image_topics(info, slot)
        }
        self._depth_slots = info.depth
        self._unmatched_images: dict[tuple[str, int], topics.Topic] = {}
        """The topic of each color or depth image without its counterpart, by slot and stamp."""
        self._count_corrections = {slot: Counter[str]() for slot in info.views}
        """The amounts that are added to the synchronizer's drop counts."""
        self._newest_image_ns = 0
        self._paired_until_ns: int | None = None
        """The last frame's stamp, or the first image's while there is no frame."""
        self.frame_count = 0

    def add(self, topic: topics.Topic, raw: bytes) -> list[Observation[int]]:
        """Return the frames that this message completes."""
        if slot := self._slots.get(topic):
            self._add_image(slot, topic, read_stamp_ns(raw))
        elif topic in self._codec.topics:
            self._codec.update_synchronizer(self._synchronizer, topic, raw)
        else:
            return []
        if frames := self._synchronizer.pop_all_observations():
            if not self.frame_count and self._is_near_last_frame(frames[0].stamp_ns):
                self._count_as_boundary(since={})
            self.frame_count += len(frames)
            self._paired_until_ns = frames[-1].stamp_ns
        return frames

    def close(self) -> None:
        """Count the images that are still pending, at the end of the episode."""
        counts_before = sum_unused_frames([self._synchronizer.drop_counts])
        self._synchronizer.flush()
        if self.frame_count and self._is_near_last_frame(self._newest_image_ns):
            self._count_as_boundary(since=counts_before)
        for (slot, _), topic in self._unmatched_images.items():
            if topic == topics.IMAGE_COMPRESSED.with_prefix(slot):
                self._count_corrections[slot][NO_DEPTH] += 1
        self._unmatched_images.clear()

    def count_unused_frames(self) -> UnusedFrames:
        return sum_unused_frames([self._synchronizer.drop_counts, self._count_corrections])

    def get_stall_reason(self) -> str | None:
        """Return why no frame has been paired for over a second, or None if one has."""
        if self._paired_until_ns is None:
            return None
        is_stalled = self._newest_image_ns - self._paired_until_ns > _MAX_STALL_NS
        return self._synchronizer.blocking_reason if is_stalled else None

    def _add_image(self, slot: str, topic: topics.Topic, stamp_ns: int) -> None:
        self._newest_image_ns = max(self._newest_image_ns, stamp_ns)
        if self._paired_until_ns is None:
            self._paired_until_ns = stamp_ns
        if slot in self._depth_slots:
            pending_topic = self._unmatched_images.pop((slot, stamp_ns), None)
            if pending_topic == topic == topics.IMAGE_COMPRESSED.with_prefix(slot):
                self._count_corrections[slot][DropCause.OUT_OF_ORDER.value] += 1
            if pending_topic in (None, topic):
                self._unmatched_images[slot, stamp_ns] = topic
                return
        self._synchronizer.add_view(slot, stamp_ns, stamp_ns)

    def _is_near_last_frame(self, stamp_ns: int) -> bool:
        return abs(stamp_ns - (self._paired_until_ns or 0)) <= _MAX_BOUNDARY_NS

    def _count_as_boundary(self, since: UnusedFrames) -> None:
        """Move the unpaired images that the synchronizer counted after `since` to `BOUNDARY`."""
        for slot, counts in self._synchronizer.drop_counts.items():
            for cause in _BOUNDARY_CAUSES:
                count = counts[cause] - since.get(slot, {}).get(cause, 0)
                self._count_corrections[slot].update({cause: -count, BOUNDARY: count})
