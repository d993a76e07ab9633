"""The frames on which the full search runs."""

from pes_ros.vision.alignment.search_schedule import SearchSchedule


def list_searched_frames(evidences, is_tracking=False):
    schedule = SearchSchedule(0)
    return [
        index
        for index, evidence in enumerate(evidences)
        if schedule.should_search(index, evidence, is_tracking)
    ]


def test_a_lasting_mismatch_is_searched_in_a_burst_and_then_at_a_bounded_period():
    assert list_searched_frames([0.3] * 60) == [0, 1, 2, 3, 4, 6, 10, 18, 34, 50]


def test_a_deeper_mismatch_starts_another_burst():
    assert list_searched_frames([0.3] * 40 + [0.0] * 4)[-5:] == [34, 40, 41, 42, 43]


def test_a_warp_that_fits_is_searched_with_no_burst():
    assert list_searched_frames([0.6] * 100, is_tracking=True) == [2, 6, 14, 30, 62, 94]
