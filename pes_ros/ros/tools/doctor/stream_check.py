"""Check the rate, the clock offset and the message loss of one input."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pes_ros.config.rig import Rig
from pes_ros.core.actions import CLOCK_TOLERANCE_NS, SECOND_NS
from pes_ros.core.synchronization.timing import MIN_RATE_HZ, MIN_TIMEOUT_S, RATE_TOLERANCE
from pes_ros.errors import PesError
from pes_ros.messages.serialization import MessageHeader


@dataclass
class StreamCheck:
    """Collects the stamps of one input's messages, and checks them against the given limits."""

    source: str
    max_age_s: float
    min_rate_hz: float = MIN_RATE_HZ
    max_loss_fraction: float = 1.0
    error: str | None = None
    """The problem to report if too few messages arrive."""
    stamps_ns: list[int] = field(default_factory=list)
    ages_ns: list[int] = field(default_factory=list)
    last_frame_id: str = ""
    last_value: Any = None

    @property
    def is_measurable(self) -> bool:
        return len(self.stamps_ns) >= 2

    @property
    def rate_hz(self) -> float:
        """The nominal rate. It comes from the median interval, so lost messages do not lower it."""
        return SECOND_NS / max(1.0, float(np.median(np.diff(self.stamps_ns))))

    @property
    def age_s(self) -> float:
        """The median delay from a message's stamp to its arrival."""
        return float(np.median(self.ages_ns)) / SECOND_NS

    def add_message(self, header: MessageHeader, value: object = None) -> None:
        self.stamps_ns.append(header.stamp_ns)
        self.ages_ns.append(time.time_ns() - header.stamp_ns)
        self.last_frame_id = header.frame_id
        self.last_value = value

    def check_timing(self) -> str:
        """Return a summary of the rate and the age. Raise `PesError` if a limit is violated."""
        if not self.is_measurable:
            raise PesError(self.error or f"no valid messages arrive from {self.source}.")
        rate_hz = self.rate_hz
        age_s = self.age_s
        if not -CLOCK_TOLERANCE_NS / SECOND_NS <= age_s <= self.max_age_s:
            raise PesError(
                f"stamps from {self.source} are {abs(age_s):.2f} s "
                f"{'behind' if age_s > 0 else 'ahead of'} this computer's clock. Synchronize the "
                "clocks (chrony), and check use_sim_time."
            )
        if rate_hz < RATE_TOLERANCE * self.min_rate_hz:
            raise PesError(
                f"the rate of {self.source} must be at least {self.min_rate_hz} Hz, "
                f"got {rate_hz:.0f} Hz."
            )
        mean_rate_hz = SECOND_NS / np.mean(np.diff(self.stamps_ns))
        loss_fraction = 1 - mean_rate_hz / rate_hz
        if loss_fraction > self.max_loss_fraction:
            raise PesError(
                f"{self.source} loses {loss_fraction:.0%} of its messages. Lower its resolution or "
                "rate, or connect it to a separate USB controller."
            )
        return f"{self.source} at {rate_hz:.0f} Hz, {1000 * age_s:.0f} ms old"


def get_state_timeout_s(rig: Rig) -> float:
    """Return the age above which a robot state message fails its check."""
    return rig.arm.state_timeout_s or MIN_TIMEOUT_S
