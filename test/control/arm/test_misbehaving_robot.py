"""Every back end, with a robot that does not follow its commands."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pes_ros.control.arm.controller import ArmController
from pes_ros.control.arm.hold_reason import HoldReason
from pes_ros.core.actions import SECOND_NS, ActionChunk
from pes_ros.core.rotations import apply_rotvec
from support.virtual_rig import BACK_ENDS, START_NS, VirtualRobot, create_rig, get_start_pose

PERIOD_S = 0.01
EPSILON = 1e-5
MOTION_FAULTS = HoldReason.OUT_OF_BOUNDS, HoldReason.TRACKING_ERROR, HoldReason.STALLED


def get_corner_pose(back_end, inset):
    """Return a pose that is inside several position limits by the lead ratio `inset`."""
    if back_end == "joints":
        return np.append(np.array([3, 2, 2, 2]) - 0.08 * inset, 0.1)
    quaternion = apply_rotvec(np.array([1.0, 0, 0, 0]), np.array([0, 0, 1.6 - 0.2 * inset]))
    return np.append(np.array([0.8, 0.3, 0.5]) - 0.03 * inset, quaternion)


def compute_excess_ratio(limits, pose):
    """Return the lead ratio by which `pose` is outside the position limits."""
    return limits.compute_lead_ratio(pose, limits.clamp(pose))


def run_trial(robot, direction, duration_s=1.5, cycles_per_state=1):
    """Command a goal along `direction`, check each command, and return the arm."""
    rig = create_rig(robot.back_end, fade_in_s=0.1)
    limits = rig.arm.get_motion_limits(rig.robot)
    is_twist = robot.back_end == "twist"
    arm = ArmController(rig.arm, rig.robot, simulated=False, uses_twist=is_twist)
    previous = None
    if robot.back_end == "joints":
        goal = robot.pose + 0.8 * direction[:5]
    else:
        quaternion = apply_rotvec(robot.pose[3:], direction[3:])
        goal = np.concatenate([robot.pose[:3] + 0.5 * direction[:3], quaternion, [0.0]])
    arm.enable(START_NS)
    for step in range(round(duration_s / PERIOD_S)):
        now_ns = START_NS + round(step * PERIOD_S * SECOND_NS)
        if step % cycles_per_state == 0:
            arm.update_pose(robot.pose, rig.robot.action_frame, now_ns)
        if step % 3 == 0:
            chunk = ActionChunk.from_rate(now_ns, np.tile(goal, (8, 1)), 20, rig.robot, "policy")
            arm.arbiter.submit_chunk(chunk, now_ns)
        command = arm.compute_command(now_ns)
        assert not arm.enabled or compute_excess_ratio(limits, robot.pose) <= 1
        if command:
            assert compute_excess_ratio(limits, command.pose) <= EPSILON
            assert command.pose == pytest.approx(limits.clamp(command.pose), abs=EPSILON)
            if command.source == "hold":
                assert not command.twist.any()
            elif previous:
                assert limits.compute_travel_time(previous.pose, command.pose) <= PERIOD_S + EPSILON
                lead_ratio = limits.compute_lead_ratio(command.pose, arm.state_watchdog.pose)
                assert lead_ratio <= 1 + EPSILON
            if is_twist:
                assert np.linalg.norm(command.twist[:3]) <= limits.max_speed_m_s + EPSILON
                assert np.linalg.norm(command.twist[3:]) <= limits.max_angular_speed_rad_s + EPSILON
            robot.receive(command, now_ns)
        previous = command
        robot.advance(now_ns, PERIOD_S)
    assert arm.enabled or arm.hold.reason in MOTION_FAULTS
    return arm


def create_vectors(elements):
    return st.lists(elements, min_size=6, max_size=6).map(np.array)


@pytest.mark.parametrize("back_end", BACK_ENDS)
@settings(max_examples=25)
@given(
    inset=st.floats(0.01, 4),
    direction=create_vectors(st.floats(-1, 1)),
    gain=create_vectors(st.sampled_from([1.0, 1.0, -1.0, 0.0, 0.5, 3.0])),
    delay_s=st.sampled_from([0.0, 0.05, 0.3]),
    drift=create_vectors(st.sampled_from([0.0, 0.0, 0.0, 0.02, 0.3, -0.3])),
    cycles_per_state=st.sampled_from([1, 2]),
)
def test_the_arm_is_disabled_within_the_lead_of_its_bounds_and_commands_stay_within_limits(
    back_end, inset, direction, gain, delay_s, drift, cycles_per_state
):
    axis_count = 5 if back_end == "joints" else 6
    robot = VirtualRobot(
        back_end,
        get_corner_pose(back_end, inset),
        gain=gain[:axis_count],
        delay_s=delay_s,
        drift=drift[:axis_count],
        max_speed=0.3,
    )
    run_trial(robot, direction, cycles_per_state=cycles_per_state)


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize(
    ("fault", "direction", "reason"),
    [
        ({"gain": -1.0}, [1, 0, 0, 0, 0, 0], None),
        ({"gain": -1.0}, [0, 0, 0, 1, 0, 0], None),
        ({"gain": 0.0}, [1, 0, 0, 0, 0, 0], HoldReason.STALLED),
        ({"gain": 0.0, "drift": -0.3}, [0, 0, 0, 0, 0, 0], HoldReason.TRACKING_ERROR),
    ],
    ids=["reversed", "reversed rotation", "unresponsive", "drifting"],
)
def test_a_fault_far_from_the_limits_disables_the_arm_with_its_reason(
    back_end, fault, direction, reason
):
    robot = VirtualRobot(back_end, get_start_pose(back_end), **fault)
    arm = run_trial(robot, np.array(direction, float))
    # A reversed twist runs away, and a reversed position settles at the lead limit.
    reversed_reason = HoldReason.TRACKING_ERROR if back_end == "twist" else HoldReason.STALLED
    assert not arm.enabled
    assert arm.hold.reason is (reason or reversed_reason)


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_a_slow_drift_out_of_the_limits_is_detected(back_end):
    robot = VirtualRobot(back_end, get_corner_pose(back_end, 0.01), gain=0.0, drift=0.03)
    arm = run_trial(robot, np.zeros(6), duration_s=2.0)
    assert arm.hold.reason in (HoldReason.OUT_OF_BOUNDS, HoldReason.STALLED)


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("direction", [1.0, -1.0])
def test_a_robot_that_follows_with_a_delay_stays_enabled_at_its_bounds(back_end, direction):
    robot = VirtualRobot(back_end, get_corner_pose(back_end, 3), delay_s=0.05)
    assert run_trial(robot, np.full(6, direction), duration_s=2.0).enabled


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize(("gain", "stays_enabled"), [(1.0, True), (-1.0, False)])
def test_a_robot_that_starts_outside_may_only_move_inwards(back_end, gain, stays_enabled):
    rig = create_rig(back_end, fade_in_s=0.1)
    limits = rig.arm.get_motion_limits(rig.robot)
    arm = ArmController(rig.arm, rig.robot, simulated=False, uses_twist=back_end == "twist")
    robot = VirtualRobot(back_end, get_corner_pose(back_end, -0.4), gain)
    arm.update_pose(robot.pose, rig.robot.action_frame, START_NS)
    arm.start_homing(START_NS)
    for step in range(100):
        now_ns = START_NS + step * SECOND_NS // 100
        arm.update_pose(robot.pose, rig.robot.action_frame, now_ns)
        if command := arm.compute_command(now_ns):
            robot.receive(command, now_ns)
        assert not arm.enabled or compute_excess_ratio(limits, robot.pose) <= 1
        robot.advance(now_ns, PERIOD_S)
    assert arm.enabled == stays_enabled
    assert stays_enabled or arm.hold.reason is HoldReason.OUT_OF_BOUNDS
