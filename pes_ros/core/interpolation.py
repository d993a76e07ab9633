"""Linear interpolation of a time series."""

import numpy as np

from pes_ros.core.array_types import Array


def compute_interpolation_weights(times_ns: Array, at_ns: int | Array) -> tuple[Array, Array]:
    """Return the indices and weights (..., 2) that interpolate at `at_ns`, clamped at both ends."""
    index = np.interp(at_ns - times_ns[0], times_ns - times_ns[0], np.arange(len(times_ns)))
    pair = np.add.outer(np.floor(index), (0, 1))
    weights = 1 - np.abs(pair - index[..., None])
    return np.minimum(pair, len(times_ns) - 1).astype(int), weights
