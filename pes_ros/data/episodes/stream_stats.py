"""The rate and gaps of each stream of an episode, counted when recording and when reading."""

from collections.abc import Mapping
from dataclasses import dataclass

from pes_ros.core.actions import SECOND_NS
from pes_ros.core.synchronization.drop_counter import DropCounter
from pes_ros.core.synchronization.state_history import MAX_GRIPPER_AGE_NS, MAX_SKEW_NS
from pes_ros.data.episodes.bag_writer import EpisodeInfo
from pes_ros.data.episodes.pairing import list_image_topics
from pes_ros.messages import topics
from pes_ros.messages.serialization import read_stamp_ns
from pes_ros.messages.state_codec import StateCodec

_SILENCE_TIMEOUT_NS = SECOND_NS // 2
_MIN_POSE_RATE_HZ = 10.0
_MIN_GRIPPER_RATE_HZ = 2.0


@dataclass(frozen=True)
class StreamStats:
    """Message counts of one topic. The field names are keys of `pes inspect --json`."""

    messages: int
    rate_hz: float
    gaps: int
    lost: int
    """The messages missing in gaps or, if that is more, the shortfall from `expected_rate_hz`."""
    expected_rate_hz: float | None = None
    """A camera's declared rate, or the lowest supported rate of the robot's state."""


def get_silence_timeout_ns(topic: topics.Topic) -> int:
    """Return the time without a message after which `topic` counts as stopped."""
    return MAX_GRIPPER_AGE_NS if topic == topics.GRIPPER_STATE else _SILENCE_TIMEOUT_NS


class _StreamCounter:
    def __init__(self, min_gap_ns: int, expected_rate_hz: float | None) -> None:
        self.drop_counter = DropCounter(min_gap_ns, expected_rate_hz)
        self.message_count = 0
        self.first_arrival_ns = 0
        self.last_arrival_ns = 0

    def add(self, stamp_ns: int, received_ns: int) -> None:
        self.drop_counter.add_stamp(stamp_ns)
        if not self.message_count:
            self.first_arrival_ns = received_ns
        self.last_arrival_ns = received_ns
        self.message_count += 1

    def to_stats(self) -> StreamStats:
        duration_ns = max(1, self.last_arrival_ns - self.first_arrival_ns)
        return StreamStats(
            messages=self.message_count,
            rate_hz=round(max(0, self.message_count - 1) * SECOND_NS / duration_ns, 1),
            gaps=self.drop_counter.gap_count,
            lost=self.drop_counter.lost_count,
            expected_rate_hz=self.drop_counter.rate_hz,
        )


class StreamTracker:
    """Counts the messages that every frame needs: images, robot state and executed actions."""

    def __init__(self, info: EpisodeInfo) -> None:
        self._counters = {
            topic: _StreamCounter(0, info.camera_rates_hz.get(slot, info.rate_hz))
            for slot in info.views
            for topic in list_image_topics(info, slot)
        }
        # A gap in the robot's state is harmless while every stamp in it is near a sample.
        min_gap_ns = 2 * MAX_SKEW_NS
        for topic in StateCodec(info.robot).topics:
            rate_hz = _MIN_GRIPPER_RATE_HZ if topic == topics.GRIPPER_STATE else _MIN_POSE_RATE_HZ
            self._counters[topic] = _StreamCounter(min_gap_ns, min(rate_hz, info.rate_hz))
        # A disabled arm executes nothing, so its actions have no expected rate.
        self._counters[topics.EXECUTED_ACTION] = _StreamCounter(min_gap_ns, None)

    def add(self, topic: topics.Topic, received_ns: int, raw: bytes) -> None:
        if counter := self._counters.get(topic):
            # An action has the stamp of its observation, which several actions share.
            stamp_ns = received_ns if topic == topics.EXECUTED_ACTION else read_stamp_ns(raw)
            counter.add(stamp_ns, received_ns)

    def count_gaps(self) -> dict[str, int]:
        """Return the gap count of each stream that has gaps, by topic name."""
        return {name: stats.gaps for name, stats in self.get_streams().items() if stats.gaps}

    def get_streams(self) -> Mapping[str, StreamStats]:
        return {topic.name: counter.to_stats() for topic, counter in self._counters.items()}

    def close(self) -> Mapping[str, StreamStats]:
        """Count each stream's silence at the episode's start and end, and return the totals."""
        active_counters = [counter for counter in self._counters.values() if counter.message_count]
        start_ns = min((counter.first_arrival_ns for counter in active_counters), default=0)
        end_ns = max((counter.last_arrival_ns for counter in active_counters), default=0)
        for topic, counter in self._counters.items():
            if topic == topics.EXECUTED_ACTION:
                continue
            silences_ns = [end_ns - start_ns]
            if counter.message_count:
                silences_ns = [
                    counter.first_arrival_ns - start_ns,
                    end_ns - counter.last_arrival_ns,
                ]
            timeout_ns = get_silence_timeout_ns(topic)
            counter.drop_counter.close(*(gap_ns for gap_ns in silences_ns if gap_ns > timeout_ns))
        return self.get_streams()
