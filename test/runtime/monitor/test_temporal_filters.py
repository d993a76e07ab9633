"""The response of the monitor's threshold and flicker filter to sequences of harm."""

import numpy as np

from pes_ros.runtime.monitor.temporal_filters import AdaptiveThreshold, FlickerFilter


def detect_exceedances(harms, threshold=0.2):
    return [ratio > 1 for ratio in map(AdaptiveThreshold(threshold).update, harms)]


def filter_harms(harms, luminances):
    flicker_filter = FlickerFilter()
    return list(map(flicker_filter.update, harms, np.outer(luminances, np.ones(9))))


def test_harm_that_is_abrupt_or_present_from_the_start_exceeds_the_threshold():
    assert detect_exceedances([0, 0, 0.3, 0.3, 0.3]) == [False, False, True, True, True]
    assert all(detect_exceedances([0.3] * 20))


def test_a_gradual_rise_is_tolerated_up_to_a_limit():
    harms = np.arange(0.02, 0.7, 0.02)
    assert detect_exceedances(harms) == list(harms > 0.55)


def test_a_second_fault_on_top_of_a_tolerated_one_gets_no_allowance():
    assert detect_exceedances([0.3] * 20 + [0.6], threshold=0.5) == [False] * 20 + [True]


def test_a_dip_during_a_fault_does_not_make_the_fault_normal():
    assert all(detect_exceedances([0.3] * 3 + [0.18] * 10 + [0.3] * 5)[-5:])


def test_flicker_fills_in_the_harmless_frames():
    assert filter_harms([0, 1] * 4, [0, -1] * 4) == [0, 1, 0, 1, 1, 1, 1, 1]


def test_harm_is_unchanged_without_repeated_jumps_of_luminance():
    glitch = [0, 0, 1, 1, 0, 0, 0]
    assert filter_harms(glitch, glitch) == glitch
    assert filter_harms([0, 1] * 4, [0] * 8) == [0, 1] * 4
