"""The tared wrench, the joints of a Cartesian robot, and the clock."""

import numpy as np
import pytest

from pes_ros.control.arm.controller import ArmController
from pes_ros.control.arm.hold_reason import HoldReason
from pes_ros.control.arm.watchdogs import ClockJumpDetector
from pes_ros.control.limits.joint_bounds import JointBound
from pes_ros.errors import PesError
from support.virtual_rig import START_NS, create_rig, get_start_pose

MS = 1_000_000


class SensorHarness:
    """A stationary real arm that is given a force along x and an elbow angle."""

    def __init__(self, back_end="pose", **settings):
        self.rig = create_rig(back_end, **settings)
        self.now_ns = START_NS
        self.arm = ArmController(self.rig.arm, self.rig.robot, simulated=False)
        self.pose = get_start_pose(back_end)

    def run_cycle(self, force=0.0, elbow=None):
        """Return the hold's reason, or None while the arm is only waiting for actions."""
        self.now_ns += 10 * MS
        self.arm.update_pose(self.pose, self.rig.robot.action_frame, self.now_ns)
        self.arm.update_wrench(force * np.eye(6)[0], self.now_ns)
        self.arm.update_joints({} if elbow is None else {"elbow": elbow}, self.now_ns)
        self.arm.compute_command(self.now_ns)
        reason = self.arm.hold.reason
        return None if reason is HoldReason.ACTIONS_MISSING else reason

    def enable(self, **readings):
        self.run_cycle(**readings)
        self.arm.enable(self.now_ns)
        return self.run_cycle(**readings)


@pytest.mark.parametrize("back_end", ["pose", "joints"])
@pytest.mark.parametrize(
    ("offset", "force", "reason"),
    [
        (15, -30, HoldReason.WRENCH_LIMIT),
        (15, 50, None),
        (35, 35, HoldReason.WRENCH_OFFSET),
        (np.nan, 0, HoldReason.WRENCH_OFFSET),
    ],
)
def test_the_force_limit_is_measured_from_the_offset_at_enabling(back_end, offset, force, reason):
    harness = SensorHarness(back_end, max_force_n=40.0)
    harness.enable(force=offset)
    assert harness.run_cycle(force) is reason


def test_the_force_of_a_contact_that_stopped_the_arm_is_not_tared():
    harness = SensorHarness(max_force_n=40.0)
    harness.enable(force=1)
    assert harness.run_cycle(45) is HoldReason.WRENCH_LIMIT
    assert harness.enable(force=19) is None
    assert harness.run_cycle(45) is HoldReason.WRENCH_LIMIT


def test_an_implausible_offset_prevents_homing():
    harness = SensorHarness(max_force_n=40.0)
    harness.run_cycle(35)
    with pytest.raises(PesError, match="zero the sensor"):
        harness.arm.start_homing(harness.now_ns)


def create_elbow_harness():
    return SensorHarness(joint_bounds={"elbow": JointBound(-1.0, 1.0, max_speed=1.0)})


def test_a_joint_stops_the_arm_near_its_limit_and_may_then_move_back():
    harness = create_elbow_harness()
    harness.enable(elbow=0.87)
    reasons = [harness.run_cycle(elbow=angle) for angle in np.linspace(0.875, 0.905, 5)]
    assert reasons == [None] * 4 + [HoldReason.JOINT_LIMIT]
    assert harness.enable(elbow=0.905) is None
    assert not any(harness.run_cycle(elbow=angle) for angle in np.linspace(0.905, 0.87, 5))


def test_a_joint_over_its_speed_limit_stops_the_arm():
    harness = create_elbow_harness()
    harness.enable(elbow=0.0)
    reasons = [harness.run_cycle(elbow=0.015 * step) for step in range(1, 10)]
    assert reasons[-1] is HoldReason.JOINT_LIMIT
    assert "max_speed" in harness.arm.hold.message


def test_a_bounded_joint_that_is_not_reported_is_a_hold():
    harness = create_elbow_harness()
    assert harness.enable() is HoldReason.STATE_STALE
    assert "elbow" in harness.arm.hold.message


@pytest.mark.parametrize(
    ("ros_step_ms", "expected"), [(10.05, False), (0, True), (-500, True), (500, True)]
)
def test_a_clock_that_jumps_or_stops_is_detected_and_slewing_is_not(ros_step_ms, expected):
    detector = ClockJumpDetector()
    readings = ((round(step * ros_step_ms * MS), step * 10 * MS) for step in range(5000))
    assert any(detector.detect_jump(*reading) for reading in readings) == expected


@pytest.mark.parametrize("rate", [0.1, 0.85, 2.0])
@pytest.mark.parametrize("period_ms", [1, 10])
def test_simulated_time_may_run_slower_or_faster_than_real_time(rate, period_ms):
    detector = ClockJumpDetector()
    for steady_ms in range(0, 5000, 10):
        ros_ms = int(rate * steady_ms) // period_ms * period_ms
        assert not detector.detect_jump(ros_ms * MS, steady_ms * MS)
