import numpy as np
import pytest

from pes_ros.control.arm.temporal_ensemble import TemporalEnsemble
from pes_ros.core.actions import ActionChunk, Robot
from pes_ros.core.cartesian_space import CARTESIAN

ROBOT = Robot("arm", base_frame="base", tool_point="tool", gripper="hand")
MS = 1_000_000


def create_chunk(stamp_ms, x_values, source="policy"):
    actions = np.array([[x, 0, 0, 1, 0, 0, 0, 1] for x in x_values], float)
    return ActionChunk.from_rate(stamp_ms * MS, actions, 20, ROBOT, source)


def test_a_late_chunk_is_sampled_at_the_current_time():
    ensemble = TemporalEnsemble(CARTESIAN)
    ensemble.add_chunk(create_chunk(0, [1, 2, 3, 4]))
    assert ensemble.compute_action(125 * MS)[0] == pytest.approx(2.5)
    assert ensemble.compute_action(201 * MS) is None


def test_the_newer_of_an_operators_overlapping_chunks_has_more_weight():
    ensemble = TemporalEnsemble(CARTESIAN)
    ensemble.add_chunk(create_chunk(0, [0, 0, 0], "teleop"))
    ensemble.add_chunk(create_chunk(50, [3, 3, 3], "teleop"))
    assert ensemble.compute_action(100 * MS)[0] == pytest.approx(2)


def test_a_motion_that_a_policy_keeps_postponing_is_executed():
    ensemble = TemporalEnsemble(CARTESIAN)
    for stamp_ms in range(0, 400, 50):
        ensemble.add_chunk(create_chunk(stamp_ms, [0, 0, 0, 0, 1, 1, 1, 1]))
    assert ensemble.compute_action(400 * MS)[0] == pytest.approx(0.5)


def test_an_older_chunk_is_dropped_and_sources_are_never_mixed():
    ensemble = TemporalEnsemble(CARTESIAN)
    ensemble.add_chunk(create_chunk(50, [1, 1, 1]))
    assert not ensemble.add_chunk(create_chunk(0, [9, 9, 9]))
    assert ensemble.compute_action(100 * MS)[0] == 1
    ensemble.add_chunk(create_chunk(60, [5, 5], "teleop"))
    assert ensemble.compute_action(100 * MS)[0] == 5
