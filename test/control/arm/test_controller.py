"""The arm controller with a Cartesian robot."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pes_ros.config.rig import load_sim_rig
from pes_ros.control.arm.controller import ArmController
from pes_ros.control.arm.hold_reason import HoldReason
from pes_ros.core.actions import ActionChunk
from pes_ros.core.cartesian_space import CARTESIAN
from pes_ros.core.rotations import compute_angle_between
from pes_ros.errors import PesError

RIG = load_sim_rig()
LIMITS = RIG.arm.limits
MS = 1_000_000
POSE = np.array([0.5, 0, 0.1, 1, 0, 0, 0])
Y_AXIS, Z_AXIS = np.eye(7)[1:3]
ACTIONS = np.tile([0.6, 0, 0.1, 1, 0, 0, 0, 0.0], (8, 1))
"""They move the tool along x and close the gripper."""
TOLERANCE_FACTOR = 1 + 1e-6


class CartesianHarness:
    """An arm controller, a robot that stays at `pose`, and a clock."""

    def __init__(self, simulated=True, uses_twist=False, **settings):
        arm_settings = replace(RIG.arm, joint_bounds={}, **settings)
        self.arm = ArmController(arm_settings, RIG.robot, simulated, uses_twist)
        self.now_ns = 1000 * MS
        self.pose = POSE

    def submit_chunk(self, rate_hz=20, **changes):
        chunk = ActionChunk.from_rate(self.now_ns, ACTIONS, rate_hz, RIG.robot, "policy")
        self.arm.arbiter.submit_chunk(replace(chunk, **changes), self.now_ns)

    def run_cycles(self, count=1, send_state=True, send_actions=True):
        """Run `count` cycles of 50 ms, and return the last command."""
        for _ in range(count):
            self.now_ns += 50 * MS
            if send_state:
                self.arm.update_pose(self.pose, RIG.robot.base_frame, self.now_ns)
            if send_actions:
                self.submit_chunk()
            command = self.arm.compute_command(self.now_ns)
        return command


def test_the_arm_moves_in_the_cycle_in_which_a_chunk_arrives():
    command = CartesianHarness().run_cycles()
    assert command.source == "policy"
    assert command.pose[0] > POSE[0]


def test_the_arm_holds_within_three_periods_of_the_last_chunk_and_keeps_its_grasp():
    harness = CartesianHarness()
    harness.run_cycles(5)
    command = harness.run_cycles(3, send_actions=False)
    assert (command.source, command.gripper) == ("hold", 0.0)
    assert command.pose == pytest.approx(POSE)
    assert harness.arm.hold.message == "actions are stale"


def test_a_hold_does_not_follow_a_sagging_arm_and_ends_beyond_the_max_lead():
    harness = CartesianHarness()
    harness.run_cycles(send_actions=False)
    harness.pose = POSE - 0.01 * Z_AXIS
    assert harness.run_cycles(send_actions=False).pose == pytest.approx(POSE)
    harness.pose = POSE - 0.2 * Z_AXIS
    assert harness.run_cycles(send_actions=False) is None
    assert harness.arm.hold.reason is HoldReason.TRACKING_ERROR


def test_a_disabled_arm_follows_hand_guiding_only_within_the_limits():
    harness = CartesianHarness()
    harness.run_cycles()
    harness.arm.disable()
    harness.run_cycles()
    harness.pose = POSE - 0.1 * Z_AXIS
    assert harness.run_cycles().pose == pytest.approx(harness.pose)
    harness.pose = POSE - 0.25 * Z_AXIS
    assert harness.run_cycles().pose[2] == LIMITS.workspace_min_m[2]
    harness.pose = POSE - 0.4 * Z_AXIS
    assert harness.run_cycles() is None


@pytest.mark.parametrize("is_halted", [False, True])
def test_a_simulator_reset_clears_a_motion_fault_but_not_a_halt(is_halted):
    harness = CartesianHarness(stall_timeout_s=0.1)
    assert harness.run_cycles(12).source == "hold"
    if is_halted:
        harness.arm.disable()
    harness.run_cycles(6, send_state=False)
    harness.run_cycles()
    assert harness.arm.enabled != is_halted


def test_the_gripper_is_not_commanded_until_an_action_sets_an_opening():
    assert CartesianHarness().run_cycles(send_actions=False).gripper is None


def test_a_state_timeout_sends_one_stop_command_and_then_none():
    harness = CartesianHarness()
    harness.run_cycles(2)
    assert harness.run_cycles(3, send_state=False).source == "hold"
    assert harness.arm.hold.message == "robot state is stale"
    assert harness.run_cycles(send_state=False) is None


def test_a_reset_discards_earlier_actions():
    harness = CartesianHarness()
    harness.run_cycles(3)
    harness.now_ns += 140 * MS
    harness.submit_chunk()
    harness.pose = POSE + 0.1 * Y_AXIS
    command = harness.run_cycles(send_actions=False)
    assert command.source == "hold"
    assert command.pose == pytest.approx(harness.pose)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"robot_name": "ur5e"}, "meant for robot 'ur5e'"),
        ({"frame_id": "world"}, "in frame 'world'"),
        ({"actions": ACTIONS * np.nan}, "not finite"),
        ({"actions": ACTIONS * 1e300}, "not finite"),
        ({"actions": ACTIONS * 0}, "not finite"),
        ({"actions": np.empty((0, 8)), "times_ns": np.empty(0)}, "not finite"),
        ({"actions": ACTIONS + 50 * np.eye(8)[0]}, "far outside"),
        ({"times_ns": np.zeros(8)}, "do not increase"),
        ({"times_ns": np.arange(8)}, "too late"),
        ({"stamp_ns": 10**15}, "in the future"),
    ],
)
def test_an_invalid_chunk_causes_a_hold_with_a_reason(changes, message):
    harness = CartesianHarness()
    harness.run_cycles(2)
    harness.submit_chunk(**changes)
    assert harness.arm.compute_command(harness.now_ns + MS).source == "hold"
    assert message in harness.arm.hold.message


@pytest.mark.parametrize(
    ("pose", "frame", "stamp_offset_ms", "message"),
    [
        (POSE * np.nan, "sim_base", 0, "not a finite pose"),
        (POSE, "panda_link0", 0, "in frame 'panda_link0'"),
        (POSE, "sim_base", 5000, "in the future"),
    ],
)
def test_an_invalid_state_produces_no_command(pose, frame, stamp_offset_ms, message):
    harness = CartesianHarness()
    harness.arm.update_pose(pose, frame, harness.now_ns + stamp_offset_ms * MS)
    assert harness.run_cycles(send_state=False) is None
    assert message in harness.arm.hold.message


def test_a_real_arm_starts_disabled_and_sends_no_command():
    harness = CartesianHarness(simulated=False)
    assert harness.run_cycles(3) is None
    harness.arm.enable(harness.now_ns)
    assert harness.run_cycles().source == "policy"
    harness.arm.disable()
    assert harness.run_cycles().source == "hold"


@pytest.mark.parametrize(("idle_cycle_count", "resumes"), [(6, True), (11, False)])
def test_a_real_arm_resumes_automatically_only_after_a_short_hold(idle_cycle_count, resumes):
    harness = CartesianHarness(simulated=False)
    harness.arm.enable(harness.now_ns)
    harness.run_cycles(2)
    harness.run_cycles(idle_cycle_count, send_actions=False)
    assert (harness.run_cycles(2).source == "policy") == resumes
    assert resumes or "actions are stale" in harness.arm.hold.message


def test_chunks_within_a_long_action_timeout_do_not_disable_a_real_arm():
    harness = CartesianHarness(simulated=False, action_timeout_s=1.0)
    harness.arm.enable(harness.now_ns)
    harness.run_cycles(14, send_actions=False)
    for _ in range(4):
        harness.submit_chunk(rate_hz=5)
        assert harness.run_cycles(14, send_actions=False).source == "policy"


def test_a_delayed_cycle_does_not_make_a_longer_step():
    harness = CartesianHarness()
    previous_x = harness.run_cycles().pose[0]
    harness.now_ns += 70 * MS
    step_m = harness.run_cycles().pose[0] - previous_x
    assert step_m <= LIMITS.max_speed_m_s * 2 / RIG.arm.command_rate_hz


def test_teleoperation_overrides_the_policy_until_it_times_out():
    harness = CartesianHarness()
    harness.run_cycles(2)
    harness.submit_chunk(source="teleop", actions=ACTIONS + 0.1 * np.eye(8)[1])
    assert [harness.run_cycles().source for _ in range(3)] == ["teleop", "teleop", "policy"]


def test_an_invalid_teleoperation_chunk_causes_a_hold_while_the_policy_runs():
    harness = CartesianHarness()
    harness.run_cycles(2)
    harness.submit_chunk(source="teleop", robot_name="other")
    assert harness.run_cycles().source == "hold"


def test_the_speed_fades_in():
    faded_x = CartesianHarness(fade_in_s=2.0).run_cycles(3).pose[0]
    unfaded_x = CartesianHarness().run_cycles(3).pose[0]
    assert 0 < faded_x - POSE[0] < 0.1 * (unfaded_x - POSE[0])


def test_a_stalled_arm_is_disabled_except_in_a_dry_run():
    harness = CartesianHarness(stall_timeout_s=0.1)
    assert harness.run_cycles(12).source == "hold"
    assert "commanded but not moving" in harness.arm.hold.message
    assert not harness.arm.enabled
    assert CartesianHarness(stall_timeout_s=0.1, dry_run=True).run_cycles(12).source == "policy"


def test_a_late_pose_is_not_a_stall():
    harness = CartesianHarness(stall_timeout_s=0.1, state_timeout_s=0.7)
    harness.run_cycles()
    assert harness.run_cycles(11, send_state=False).source == "policy"
    assert harness.run_cycles().source == "hold"
    assert "not moving" in harness.arm.hold.message


@pytest.mark.parametrize("wrench", [[0, 50, 0, 0, 0, 0], [0, 0, 0, 0, 0, 9], [np.nan] * 6])
def test_a_wrench_over_the_limit_latches_a_stop(wrench):
    harness = CartesianHarness(max_force_n=40.0, max_torque_nm=8.0)
    assert harness.run_cycles().source == "hold"
    assert harness.arm.hold.message == "the wrench is stale"
    harness.arm.update_wrench(np.ones(6), harness.now_ns)
    assert harness.run_cycles().source == "policy"
    harness.arm.update_wrench(np.array(wrench), harness.now_ns)
    harness.arm.update_wrench(np.ones(6), harness.now_ns)
    assert harness.run_cycles().source == "hold"
    assert "over the limit" in harness.arm.hold.message


def test_homing_rises_first_ignores_the_policy_and_ends_disabled():
    harness = CartesianHarness(simulated=False)
    harness.pose = np.array([0.7, 0.2, -0.05, 1, 0, 0, 0])
    harness.run_cycles()
    harness.arm.start_homing(harness.now_ns)
    while (command := harness.run_cycles()).source == "home":
        assert LIMITS.contains(command.pose)
        assert command.gripper is None
        assert command.pose[2] > 0.098 or command.pose[:2] == pytest.approx([0.7, 0.2])
        harness.pose = command.pose
    assert harness.pose[:3] == pytest.approx(RIG.arm.home[:3], abs=1e-3)
    assert harness.arm.hold.message == "disabled after going home"


def create_action(position, rotation_vector, opening):
    return [*position, *Rotation.from_rotvec(rotation_vector).as_quat(), opening]


VALUES = st.floats(-1, 1) | st.sampled_from([np.nan, np.inf, 1e12, 0.0])
GOALS = st.builds(
    create_action, st.tuples(*[VALUES] * 3), st.tuples(*[st.floats(-3, 3)] * 3), VALUES
)
EVENTS = st.one_of(
    st.tuples(st.sampled_from(["policy", "teleop"]), GOALS, st.integers(-500, 100)),
    st.tuples(
        st.sampled_from(["enable", "disable", "home", "no_state", "wait"]), st.none(), st.just(0)
    ),
)


def assert_command_within_limits(command, previous, dt_s):
    is_moving = command.source != "hold"
    clamped_position = command.pose[:3].clip(LIMITS.workspace_min_m, LIMITS.workspace_max_m)
    assert command.pose[:3] == pytest.approx(clamped_position, abs=1e-9)
    rotation_rad = compute_angle_between(command.pose[3:], np.array(LIMITS.orientation_xyzw))
    assert rotation_rad <= LIMITS.max_rotation_rad * TOLERANCE_FACTOR
    assert command.gripper is None or 0 <= command.gripper <= 1
    speed_factor = TOLERANCE_FACTOR if is_moving else 0
    assert np.linalg.norm(command.twist[:3]) <= LIMITS.max_speed_m_s * speed_factor
    assert np.linalg.norm(command.twist[3:]) <= LIMITS.max_angular_speed_rad_s * speed_factor
    if is_moving and previous and previous.source != "hold":
        step_m = np.linalg.norm((command.pose - previous.pose)[:3])
        assert step_m <= LIMITS.max_speed_m_s * dt_s * TOLERANCE_FACTOR
        speed_change = np.linalg.norm((command.twist - previous.twist)[:3])
        assert speed_change <= LIMITS.max_acceleration_m_s2 * dt_s * TOLERANCE_FACTOR


@given(st.lists(EVENTS, max_size=25), st.booleans(), st.floats(0, 1))
def test_no_sequence_of_inputs_produces_a_command_outside_the_limits(events, simulated, gain):
    harness = CartesianHarness(simulated, uses_twist=True)
    arm = harness.arm
    requests = {"enable": arm.enable, "home": arm.start_homing, "disable": lambda _: arm.disable()}
    previous = None
    for event, goal, offset_ms in events:
        if goal:
            stamp_ns = harness.now_ns + offset_ms * MS
            chunk = ActionChunk.from_rate(stamp_ns, np.tile(goal, (8, 1)), 20, RIG.robot, event)
            arm.arbiter.submit_chunk(chunk, harness.now_ns)
        if event in requests:
            with suppress(PesError):
                requests[event](harness.now_ns)
        has_state = event != "no_state"
        for _ in range(10):
            harness.now_ns += 16 * MS
            if has_state:
                arm.update_pose(harness.pose, RIG.robot.base_frame, harness.now_ns)
            command = arm.compute_command(harness.now_ns)
            if command is None:
                continue
            assert arm.enabled or command.source == "hold"
            assert_command_within_limits(command, previous, dt_s=0.016)
            previous = command
            if has_state:
                assert LIMITS.compute_lead_ratio(command.pose, harness.pose) <= TOLERANCE_FACTOR
                actions = np.append([harness.pose, command.pose], [[0], [0]], 1)
                harness.pose = CARTESIAN.average(actions, np.array([1 - gain, gain]))[:7]
