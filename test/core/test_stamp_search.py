import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pes_ros.core.stamp_search import find_nearest_index, find_nearest_indices

# At Unix times, a float64 cannot distinguish consecutive nanoseconds.
EPOCH_NS = 1_800_000_000 * 10**9
STAMPS = st.lists(st.integers(EPOCH_NS, EPOCH_NS + 30), min_size=1, max_size=8)
QUERIES_NS = np.arange(EPOCH_NS - 2, EPOCH_NS + 33)


@given(STAMPS)
def test_unsorted_stamps_match_a_brute_force_search_that_prefers_the_earlier_stamp(stamps_ns):
    indices = find_nearest_indices(np.array(stamps_ns), QUERIES_NS)
    for query_ns, index in zip(QUERIES_NS.tolist(), indices, strict=True):
        _, expected_ns = min((abs(stamp_ns - query_ns), stamp_ns) for stamp_ns in stamps_ns)
        assert stamps_ns[index] == expected_ns


@given(STAMPS.map(sorted))
def test_the_single_and_the_batched_search_return_the_same_indices(stamps_ns):
    indices = [find_nearest_index(stamps_ns, query_ns) for query_ns in QUERIES_NS.tolist()]
    assert indices == find_nearest_indices(np.array(stamps_ns), QUERIES_NS).tolist()
