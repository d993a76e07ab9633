from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pes_ros.control.limits.pose_limits import CartesianLimiter, CartesianLimits

LIMITS = CartesianLimits(
    workspace_min_m=(-0.2, -0.2, -0.2),
    workspace_max_m=(0.2, 0.2, 0.2),
    max_speed_m_s=0.5,
    max_acceleration_m_s2=4.0,
    max_lead_m=0.05,
    max_angular_speed_rad_s=2.0,
    max_angular_acceleration_rad_s2=20.0,
    max_angular_lead_rad=0.3,
    orientation_xyzw=(1, 0, 0, 0),
    max_rotation_rad=1.0,
)
TOLERANCE_FACTOR = 1 + 1e-6


def create_pose(x=0.0, y=0.0):
    return np.array([x, y, 0, 1.0, 0, 0, 0])


def compute_rotvec(end, start):
    return (Rotation.from_quat(end[3:]) * Rotation.from_quat(start[3:]).inv()).as_rotvec()


HOME = create_pose()
ROTATED_GOAL = np.append([0.15, 0, 0], Rotation.from_euler("xz", [np.pi, 0.9]).as_quat())
VECTORS = st.tuples(*[st.floats(-3, 3)] * 3)
POSES = st.builds(
    lambda position, rotvec: np.append(position, Rotation.from_rotvec(rotvec).as_quat()),
    VECTORS,
    VECTORS,
)
SEGMENTS = st.lists(
    st.tuples(POSES, st.floats(0.002, 0.04), st.integers(1, 15)), min_size=1, max_size=6
)
"""Each segment is a goal, a time step in seconds and a step count."""


@given(SEGMENTS, st.floats(0, 1))
def test_no_goals_move_the_target_past_the_workspace_speed_or_lead_limits(segments, gain):
    limiter = CartesianLimiter(LIMITS, HOME)
    target = HOME
    measured = HOME
    for goal, dt_s, step_count in segments:
        for _ in range(step_count):
            previous = target
            target = limiter.advance_target(goal, measured, dt_s)
            lead = target[:3] - measured[:3]
            angular_lead = compute_rotvec(target, measured)
            assert np.linalg.norm(compute_rotvec(target, HOME)) <= 1.0 * TOLERANCE_FACTOR
            assert np.abs(target[:3]).max() <= 0.2 * TOLERANCE_FACTOR
            assert np.linalg.norm(target[:3] - previous[:3]) <= 0.5 * dt_s * TOLERANCE_FACTOR
            assert np.linalg.norm(compute_rotvec(target, previous)) <= 2.0 * dt_s * TOLERANCE_FACTOR
            assert np.linalg.norm(lead) <= 0.05 * TOLERANCE_FACTOR
            assert np.linalg.norm(angular_lead) <= 0.3 * TOLERANCE_FACTOR
            rotation = Rotation.from_rotvec(gain * angular_lead) * Rotation.from_quat(measured[3:])
            measured = np.append(measured[:3] + gain * lead, rotation.as_quat())


@given(SEGMENTS)
def test_acceleration_and_deceleration_are_bounded_in_free_space(segments):
    wide_limits = replace(
        LIMITS, workspace_min_m=(-9, -9, -9), workspace_max_m=(9, 9, 9), max_rotation_rad=4
    )
    limiter = CartesianLimiter(wide_limits, HOME)
    target = HOME
    previous_twist = np.zeros(6)
    for goal, dt_s, step_count in segments:
        for _ in range(step_count):
            previous = target
            target = limiter.advance_target(goal, target, dt_s)
            twist = np.append((target - previous)[:3], compute_rotvec(target, previous)) / dt_s
            change = twist - previous_twist
            assert np.linalg.norm(change[:3]) <= 4.0 * dt_s * TOLERANCE_FACTOR
            assert np.linalg.norm(change[3:]) <= 20.0 * dt_s * TOLERANCE_FACTOR
            previous_twist = twist


def test_the_target_accelerates_from_rest_when_a_blocked_arm_is_released():
    limiter = CartesianLimiter(LIMITS, HOME)
    for _ in range(100):
        blocked = limiter.advance_target(ROTATED_GOAL, HOME, 0.01)
    released = limiter.advance_target(ROTATED_GOAL, blocked, 0.01)
    assert 0 < np.linalg.norm(released[:3] - blocked[:3]) <= 4.0 * 0.01**2 * 1.01
    assert 0 < np.linalg.norm(compute_rotvec(released, blocked)) <= 20.0 * 0.01**2 * 1.01


@pytest.mark.parametrize("cycles_per_pose", [1, 3])
def test_acceleration_stays_bounded_when_the_arm_drifts_away_from_a_distant_goal(cycles_per_pose):
    goal = create_pose(0.15)
    dt_s = 1 / 60
    drift_m_s = np.interp(np.arange(72) * dt_s, (0.5, 0.7), (0, 0.2))
    measured_x = np.repeat(-np.cumsum(drift_m_s * dt_s)[::cycles_per_pose], cycles_per_pose)
    limiter = CartesianLimiter(LIMITS, HOME)
    target_x = np.array([limiter.advance_target(goal, create_pose(x), dt_s)[0] for x in measured_x])
    assert target_x[29] == pytest.approx(0.9 * 0.05)
    assert (target_x - measured_x).max() <= 0.05
    assert np.abs(np.diff(target_x[25:], 2)).max() <= 4.0 * dt_s**2 * TOLERANCE_FACTOR


def test_an_arm_that_follows_gets_the_full_lead():
    limiter = CartesianLimiter(LIMITS, HOME)
    measured = HOME
    for _ in range(50):
        measured = measured + 0.1 * 0.01 * np.eye(7)[0]
        target = limiter.advance_target(create_pose(0.2), measured, 0.01)
    assert target[0] - measured[0] == pytest.approx(0.05, abs=1e-3)


def test_the_target_reaches_a_goal_without_overshoot():
    limiter = CartesianLimiter(LIMITS, HOME)
    target = HOME
    for _ in range(60):
        target = limiter.advance_target(ROTATED_GOAL, target, 1 / 60)
        assert target[0] < 0.1505
    assert target[:3] == pytest.approx(ROTATED_GOAL[:3])
    assert np.linalg.norm(compute_rotvec(target, ROTATED_GOAL)) < 1e-6


def test_a_target_outside_the_workspace_returns_slowly_regardless_of_the_goal():
    outside = create_pose(0.5)
    target = CartesianLimiter(LIMITS, outside).advance_target(create_pose(1.5), outside, 0.01)
    assert 0.5 - 0.001 < target[0] < 0.5


def test_a_sudden_displacement_of_the_arm_is_a_fault_and_the_target_does_not_jump():
    limiter = CartesianLimiter(LIMITS, HOME)
    assert limiter.advance_target(HOME, create_pose(0.15), 0.01)[0] <= LIMITS.max_speed_m_s * 0.01
    assert "over max_lead_m" in limiter.fault


def test_the_target_slides_along_the_boundary_when_the_arm_is_pushed_out_of_the_workspace():
    at_boundary = create_pose(0.2)
    limiter = CartesianLimiter(LIMITS, at_boundary)
    target = limiter.advance_target(at_boundary, create_pose(0.23, 0.041), 0.01)
    assert target[:3] == pytest.approx([0.2, 0.001, 0], abs=1e-6)
    assert not limiter.fault
