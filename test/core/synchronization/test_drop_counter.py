import pytest

from pes_ros.core.synchronization.drop_counter import DropCounter

MS = 1_000_000


@pytest.mark.parametrize(
    ("delays_ms", "lost_indices", "expected"),
    [({}, {2, 9, 10}, (2, 3)), ({7: 25, 12: 30}, set(), (0, 0))],
)
def test_gaps_are_counted_and_jitter_is_not(delays_ms, lost_indices, expected):
    counter = DropCounter()
    for index in sorted(set(range(20)) - lost_indices):
        counter.add_stamp((33 * index + delays_ms.get(index, 0)) * MS)
    assert (counter.gap_count, counter.lost_count) == expected
