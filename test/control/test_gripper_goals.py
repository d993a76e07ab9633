import pytest

from pes_ros.control.arm.hold_reason import HoldReason
from pes_ros.control.gripper_goals import GripperGoalResult, GripperGoalTracker
from pes_ros.control.settings.driver import GripperSettings
from pes_ros.core.actions import SECOND_NS

OPEN = 0.04
CLOSED = 0.0


@pytest.fixture
def tracker():
    settings = GripperSettings("GripperCommand", "/hand", open_value=OPEN, closed_value=CLOSED)
    return GripperGoalTracker(settings)


def test_only_one_goal_is_in_flight_and_a_reversal_cancels_it(tracker):
    assert tracker.start_goal(CLOSED, 0)
    assert not tracker.start_goal(CLOSED, 1)
    assert not tracker.start_cancel(CLOSED)
    assert not tracker.start_goal(OPEN, 2)
    assert tracker.start_cancel(OPEN)
    assert not tracker.start_cancel(OPEN)
    tracker.finish_goal(GripperGoalResult.CANCELED)
    assert tracker.pop_failure(3) is None
    assert tracker.start_goal(OPEN, 3)
    tracker.finish_goal(GripperGoalResult.SUCCEEDED)
    assert not tracker.start_goal(0.95 * OPEN, 4)


@pytest.mark.parametrize(
    "result", [GripperGoalResult.REJECTED, GripperGoalResult.ABORTED, GripperGoalResult.CANCELED]
)
def test_a_failed_goal_causes_a_hold_and_is_then_resent(tracker, result):
    tracker.start_goal(CLOSED, 0)
    tracker.finish_goal(result)
    assert not tracker.start_goal(CLOSED, 1)
    hold = tracker.pop_failure(1)
    assert hold.reason is HoldReason.GRIPPER_FAILURE
    assert result.name.lower() in hold.message
    assert tracker.start_goal(CLOSED, 2)


@pytest.mark.parametrize(("value", "is_failure"), [(CLOSED, False), (OPEN, True)])
def test_a_stall_is_a_grasp_only_while_closing(tracker, value, is_failure):
    tracker.start_goal(value, 0)
    tracker.finish_goal(GripperGoalResult.STALLED)
    assert bool(tracker.pop_failure(1)) == is_failure


def test_a_goal_with_no_result_times_out(tracker):
    tracker.start_goal(CLOSED, 0)
    assert tracker.pop_failure(9 * SECOND_NS) is None
    assert "no result" in tracker.pop_failure(11 * SECOND_NS).message


def test_the_same_goal_is_resent_after_the_last_goal_is_cleared(tracker):
    tracker.start_goal(CLOSED, 0)
    tracker.finish_goal(GripperGoalResult.SUCCEEDED)
    tracker.clear_last_goal()
    assert tracker.start_goal(CLOSED, 1)
