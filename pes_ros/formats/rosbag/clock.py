"""Conversion of a bag's times to a single clock: the robot's, or the simulator's."""

from typing import NamedTuple

import numpy as np

from pes_ros.core.actions import SECOND_NS
from pes_ros.core.array_types import Array
from pes_ros.errors import PesError
from pes_ros.formats.rosbag.topic_map import ARRIVAL, TopicMap

CLOCK_TOPIC = "/clock"
CLOCK_TYPE = "rosgraph_msgs/msg/Clock"
_SAME_CLOCK_NS = SECOND_NS // 10
"""Stamps whose median offset from their arrival is within this are on the recorder's clock."""
_MAX_JUMP_NS = SECOND_NS
_MAX_OUTLIER_FRACTION = 0.1
_MAX_RATE_ERROR = 0.1
_REMEDY = "With `stamps: arrival` in the map, messages are timed by their arrival."


class StampSamples(NamedTuple):
    """The times (n,) of a topic's messages."""

    arrivals_ns: Array
    """On the recorder's clock."""
    stamps_ns: Array
    """On the publisher's clock. Zero for a message without a stamp."""


class BagClock:
    """Converts the recorder's time to the episode's, and checks stamps against it.

    The episode's clock is the one that stamped the robot's state. If those stamps are missing or
    not used, it is the simulator's clock, or else the recorder's. Warnings are appended to
    `warnings`.
    """

    def __init__(
        self,
        topic_map: TopicMap,
        state_samples: StampSamples,
        sim_clock_samples: StampSamples | None,
        warnings: list[str],
    ) -> None:
        self._uses_stamps = topic_map.stamps != ARRIVAL
        self._max_delay_ns = topic_map.max_delay_s * SECOND_NS
        self._warnings = warnings
        self._reference = self._select_reference(
            topic_map.state.topic, state_samples, sim_clock_samples
        )

    def to_episode_time(self, times_ns: Array) -> Array:
        """Convert times on the recorder's clock to the episode's."""
        if self._reference is None:
            return times_ns
        arrivals_ns, stamps_ns = self._reference
        elapsed_ns = times_ns - arrivals_ns[0]
        reference_elapsed_ns = arrivals_ns - arrivals_ns[0]
        converted_ns = np.interp(elapsed_ns, reference_elapsed_ns, stamps_ns - stamps_ns[0])
        # Times outside the reference are extrapolated at its mean rate.
        rate = np.ptp(stamps_ns) / max(1, reference_elapsed_ns[-1])
        converted_ns += rate * (elapsed_ns - elapsed_ns.clip(0, reference_elapsed_ns[-1]))
        return np.asarray(stamps_ns[0] + np.rint(converted_ns).astype(np.int64)).clip(0)

    def compute_times(
        self, topic: str, arrivals_ns: Array, stamps_ns: Array, is_command: bool = False
    ) -> tuple[Array, Array]:
        """Return each message's time on the episode's clock, and whether it is usable.

        An unstamped message is timed by its arrival. So is a command with an implausible stamp,
        since it took effect when it arrived. A measurement with such a stamp is not usable.
        """
        received_ns = self.to_episode_time(arrivals_ns)
        is_stamped = stamps_ns != 0
        is_usable = np.full(len(stamps_ns), True)
        if not self._uses_stamps or not is_stamped.any():
            return received_ns, is_usable

        episode_delay_ns = np.median((received_ns - stamps_ns)[is_stamped])
        recorder_delay_ns = np.median((arrivals_ns - stamps_ns)[is_stamped])
        if abs(episode_delay_ns) > self._max_delay_ns >= abs(recorder_delay_ns):
            # This publisher uses the recorder's clock, as a node without use_sim_time does.
            stamps_ns = self.to_episode_time(stamps_ns)
        median_delay_ns = float(np.median((received_ns - stamps_ns)[is_stamped]))
        delays_ns = np.where(is_stamped, received_ns - stamps_ns, median_delay_ns)
        is_outlier = np.abs(delays_ns) > self._max_delay_ns
        is_outlier &= ~_find_backlog(stamps_ns, is_outlier & (delays_ns > 0))
        if is_outlier.any():
            self._report_outliers(topic, delays_ns[is_outlier], len(stamps_ns), is_command)
            if not is_command:
                is_usable = ~is_outlier
        elif abs(median_delay_ns) > _SAME_CLOCK_NS:
            self._add_warning(
                f"Messages on {topic} are stamped {_describe_delay(median_delay_ns)}. Unless that "
                f"is latency, images are paired with the wrong poses. {_REMEDY}"
            )
        return np.where(is_stamped & ~is_outlier, stamps_ns, received_ns), is_usable

    def _select_reference(
        self, topic: str, state_samples: StampSamples, sim_clock_samples: StampSamples | None
    ) -> StampSamples | None:
        """Return samples of the episode's clock, or None if it is the recorder's."""
        has_stamp = state_samples.stamps_ns != 0
        arrivals_ns = state_samples.arrivals_ns[has_stamp]
        stamps_ns = state_samples.stamps_ns[has_stamp]
        is_stamped = len(stamps_ns) > 1
        offset_ns = float(np.median(arrivals_ns - stamps_ns)) if is_stamped else 0
        if is_stamped and abs(offset_ns) <= _SAME_CLOCK_NS:
            return None
        if is_stamped and self._uses_stamps:
            _require_continuous(topic, arrivals_ns, stamps_ns)
            if sim_clock_samples is None:
                self._add_warning(
                    f"Messages on {topic} are stamped {_describe_delay(offset_ns)}. The episode "
                    "is timed by the clock of those stamps."
                )
            return StampSamples(arrivals_ns, np.maximum.accumulate(stamps_ns))
        if sim_clock_samples is not None and np.ptp(sim_clock_samples.stamps_ns) > 0:
            # A simulator's reset sets its clock back, and takes no time in the episode.
            steps_ns = np.diff(sim_clock_samples.stamps_ns, prepend=0).clip(0)
            return StampSamples(sim_clock_samples.arrivals_ns, np.cumsum(steps_ns))
        if is_stamped and np.ptp(arrivals_ns) > 0:
            rate = np.diff(stamps_ns).clip(0).sum() / np.ptp(arrivals_ns)
            if abs(rate - 1) > _MAX_RATE_ERROR:
                self._add_warning(
                    f"The stamps on {topic} advance at {rate:.2f} times the recorder's clock. If "
                    "they are simulated time, `stamps: arrival` changes the speed of the motion."
                )
        return None

    def _report_outliers(
        self, topic: str, outlier_delays_ns: Array, message_count: int, is_command: bool
    ) -> None:
        summary = (
            f"{len(outlier_delays_ns)} of {message_count} messages on {topic} are stamped about "
            f"{_describe_delay(float(np.median(outlier_delays_ns)))}"
        )
        if is_command:
            self._add_warning(f"{summary}, and are timed by their arrival.")
        elif len(outlier_delays_ns) > _MAX_OUTLIER_FRACTION * message_count:
            raise PesError(
                f"{summary}, so the clocks disagree, and images would be paired with the "
                f"wrong poses. {_REMEDY} If the delay is true latency, raise `max_delay_s`."
            )
        else:
            self._add_warning(f"{summary}, which exceeds max_delay_s, and are dropped.")

    def _add_warning(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.append(message)


def _find_backlog(stamps_ns: Array, is_late: Array) -> Array:
    """Return which late messages only waited in a queue, so that their stamps are correct.

    Their stamps advance regularly up to a message that is on time. A corrected clock jumps.
    """
    if len(stamps_ns) < 2:
        return np.zeros(1, bool)
    steps_ns = np.diff(stamps_ns)
    is_jump = (steps_ns < 0) | (steps_ns > np.median(steps_ns) + _SAME_CLOCK_NS)
    jump_counts = np.append(0, np.cumsum(is_jump))
    on_time_indices = np.flatnonzero(~is_late)
    next_on_time = np.searchsorted(on_time_indices, np.arange(len(stamps_ns)))
    is_continuous = np.append(jump_counts[on_time_indices], -1)[next_on_time] == jump_counts
    return np.asarray(is_late & is_continuous)


def _require_continuous(topic: str, arrivals_ns: Array, stamps_ns: Array) -> None:
    steps_ns = np.diff(stamps_ns)
    if not steps_ns.any():
        raise PesError(f"all messages on {topic} have the same stamp. {_REMEDY}")
    is_jump = (steps_ns < -_SAME_CLOCK_NS) | (steps_ns - np.diff(arrivals_ns) > _MAX_JUMP_NS)
    if is_jump.any():
        index = is_jump.argmax()
        raise PesError(
            f"the stamps on {topic} jump by {steps_ns[index] / SECOND_NS:+.2f} s, "
            f"{(arrivals_ns[index + 1] - arrivals_ns[0]) / SECOND_NS:.2f} s into the bag: a clock "
            f"was set, or a simulator was reset. {_REMEDY}"
        )


def _describe_delay(delay_ns: float) -> str:
    direction = "before" if delay_ns > 0 else "after"
    return f"{abs(delay_ns) / SECOND_NS:.2f} s {direction} their arrival"
