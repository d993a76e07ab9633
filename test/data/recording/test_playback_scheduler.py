"""The timing of a playback, on a controlled clock."""

from types import SimpleNamespace

import pytest

from pes_ros.core.actions import SECOND_NS
from pes_ros.data.recording.playback_scheduler import PlaybackScheduler
from support.episodes import PERIOD_NS, START_NS, make_linear_steps, write_episode

INPUTS_PER_STEP = 3


@pytest.mark.parametrize("loop", [False, True])
def test_inputs_keep_their_intervals_and_repeat_only_with_loop(tmp_path, loop):
    write_episode(tmp_path / "episode", make_linear_steps(3))
    clock = SimpleNamespace(now_ns=START_NS + 100 * SECOND_NS)
    scheduler = PlaybackScheduler(tmp_path / "episode", lambda: clock.now_ns)
    start = scheduler.start_pass_if_due(loop)
    assert scheduler.start_pass_if_due(loop) is None

    for step_index in range(3):
        recorded_ns = START_NS + step_index * PERIOD_NS
        clock.now_ns = recorded_ns + start.offset_ns - 1
        assert scheduler.pop_due_input() is None
        clock.now_ns += 1
        due_inputs = list(iter(scheduler.pop_due_input, None))
        assert [due.received_ns for due in due_inputs] == [recorded_ns] * INPUTS_PER_STEP

    assert not scheduler.is_playing
    assert (scheduler.start_pass_if_due(loop) is not None) == loop
    assert scheduler.pass_count == (2 if loop else 1)
    assert scheduler.pop_due_input() is None
