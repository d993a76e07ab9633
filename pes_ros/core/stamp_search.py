"""Nearest-neighbor search on time stamps, in exact integer arithmetic.

Of two equally near stamps, both functions choose the earlier one.
"""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from pes_ros.core.array_types import Array


def find_nearest_indices(stamps_ns: Array, queries_ns: Array) -> Array:
    """Return the index (...) of the stamp that is nearest to each of `queries_ns` (...).

    `stamps_ns` (n,) may be in any order, and must not be empty unless there are no queries.
    """
    order = stamps_ns.argsort(kind="stable")
    sorted_ns = stamps_ns[order]
    midpoints_ns = sorted_ns[:-1] + np.diff(sorted_ns) // 2
    return order[np.searchsorted(midpoints_ns, queries_ns)]


def find_nearest_index(sorted_stamps_ns: Sequence[int], query_ns: int) -> int:
    """Return the index of the stamp nearest to one query, in logarithmic time for live streams.

    `sorted_stamps_ns` must be in ascending order and not empty.
    """
    index = bisect_left(sorted_stamps_ns, query_ns)
    if index == len(sorted_stamps_ns):
        return index - 1
    if index and query_ns - sorted_stamps_ns[index - 1] <= sorted_stamps_ns[index] - query_ns:
        return index - 1
    return index
