"""The messages of a rig with given rates, latencies and losses, on a controlled clock."""

from dataclasses import dataclass

import numpy as np

START_NS = 1_800_000_000 * 10**9


@dataclass(frozen=True)
class StreamTiming:
    rate_hz: float
    latency_s: float = 0.0
    loss_fraction: float = 0.0
    jitter_s: float = 0.0


def generate_arrivals(streams, duration_s, seed=0):
    """Return (arrival_ns, stream name, stamp_ns) for each message within `duration_s`."""
    rng = np.random.default_rng(seed)
    arrivals = []
    for name, timing in streams.items():
        period_s = 1 / timing.rate_hz
        stamps_s = np.arange(rng.uniform(0, period_s) - 1, duration_s, period_s)
        stamps_s += rng.uniform(0, timing.jitter_s, len(stamps_s))
        is_delivered = rng.random(len(stamps_s)) >= timing.loss_fraction
        arrivals += [
            (
                START_NS + round((stamp_s + timing.latency_s) * 1e9),
                name,
                START_NS + round(stamp_s * 1e9),
            )
            for stamp_s in stamps_s[is_delivered].tolist()
            if 0 <= stamp_s + timing.latency_s < duration_s
        ]
    return sorted(arrivals)
