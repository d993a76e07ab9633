"""The arm controller with a joint-space robot."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pes_ros.control.arm.controller import ArmController
from pes_ros.core.actions import ActionChunk
from pes_ros.errors import PesError
from support.virtual_rig import JOINT_RIG

ROBOT = JOINT_RIG.robot
SETTINGS = replace(JOINT_RIG.arm, max_force_n=None, fade_in_s=0.0)
LIMITS = SETTINGS.get_motion_limits(ROBOT)
START = np.array([0.0, 1.0, -0.5, 0.2, 0.1])
GOAL = np.array([1.0, 0.0, -0.5, 0.2, 0.8])
GRIPPER = 4
MS = 1_000_000
PERIOD_S = 0.01
EPSILON = 1e-9


class JointHarness:
    """An enabled arm, a clock, and joints whose error falls by the fraction `gain` a cycle."""

    def __init__(self, simulated=False, gain=0.3, **settings):
        self.arm = ArmController(replace(SETTINGS, **settings), ROBOT, simulated)
        self.now_ns = 1000 * MS
        self.positions = START
        self.gain = np.array(gain)
        self.arm.enable(self.now_ns)

    def submit_chunk(self, goal, source="policy", **changes):
        chunk = ActionChunk.from_rate(self.now_ns, np.tile(goal, (8, 1)), 20, ROBOT, source)
        self.arm.arbiter.submit_chunk(replace(chunk, **changes), self.now_ns)

    def run_cycles(self, count=1, goal=GOAL, send_state=True):
        """Run `count` cycles of 10 ms, and return the last command."""
        for _ in range(count):
            self.now_ns += 10 * MS
            if send_state:
                self.arm.update_pose(self.positions, "", self.now_ns)
            if goal is not None:
                self.submit_chunk(goal)
            command = self.arm.compute_command(self.now_ns)
            if command:
                self.positions = self.positions + self.gain * (command.pose - self.positions)
        return command


def test_every_joint_reaches_its_goal_without_overshoot():
    harness = JointHarness()
    targets = np.array([harness.run_cycles().pose for _ in range(300)])
    assert targets[-1] == pytest.approx(GOAL, abs=1e-6)
    assert targets[:, 0].max() < GOAL[0] + 1e-3


def test_a_hold_stops_at_the_measured_position_and_keeps_the_grasp():
    harness = JointHarness(gain=[0.3, 0.3, 0.3, 0.3, 0.0])
    gripper_target = harness.run_cycles(60).pose[GRIPPER]
    assert gripper_target > 0.7
    assert harness.arm.enabled
    harness.run_cycles(11, goal=None)
    measured = harness.positions
    command = harness.run_cycles(goal=None)
    assert (command.source, harness.arm.hold.message) == ("hold", "actions are stale")
    assert command.pose == pytest.approx([*measured[:GRIPPER], gripper_target])
    assert harness.run_cycles().pose[GRIPPER] == pytest.approx(gripper_target)


def test_a_state_timeout_sends_one_stop_command_and_then_none():
    harness = JointHarness()
    harness.run_cycles(5)
    assert harness.run_cycles(12, send_state=False).source == "hold"
    assert harness.arm.hold.message == "robot state is stale"
    assert harness.run_cycles(send_state=False) is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"robot_name": "ur5e"}, "meant for robot 'ur5e'"),
        ({"frame_id": "unstated_units"}, "in frame 'unstated_units'"),
        ({"actions": np.full((8, 5), np.nan)}, "not finite joint positions"),
        ({"actions": np.tile(np.degrees(GOAL), (8, 1))}, "far outside the joint limits"),
        ({"times_ns": np.zeros(8)}, "do not increase"),
        ({"times_ns": np.arange(8)}, "too late"),
        ({"stamp_ns": 10**15}, "in the future"),
    ],
)
def test_an_invalid_chunk_causes_a_hold_with_a_reason(changes, message):
    harness = JointHarness()
    harness.run_cycles(2)
    harness.submit_chunk(GOAL, **changes)
    assert harness.arm.compute_command(harness.now_ns + MS).source == "hold"
    assert message in harness.arm.hold.message


def test_one_blocked_joint_disables_the_arm_although_the_others_move():
    harness = JointHarness(gain=[0.3, 0.0, 0.3, 0.3, 0.3])
    assert harness.run_cycles(30).source == "hold"
    assert not harness.arm.enabled
    assert "elbow is commanded but not moving" in harness.arm.hold.message
    assert JointHarness(gain=0.0, dry_run=True).run_cycles(30).source == "policy"


def test_a_joint_that_is_displaced_past_its_tracking_error_disables_the_arm():
    harness = JointHarness()
    harness.run_cycles(20)
    harness.positions = harness.positions + 0.3 * np.eye(5)[2]
    assert harness.run_cycles().source == "hold"
    assert not harness.arm.enabled
    assert "wrist is moving away from its target" in harness.arm.hold.message


@pytest.mark.parametrize("gain", [-0.05, -0.3])
def test_a_reversed_joint_is_stopped_within_its_tracking_error_of_its_limit(gain):
    harness = JointHarness(gain=[0.3, gain, 0.3, 0.3, 0.3])
    for _ in range(1000):
        measured = harness.positions
        if harness.run_cycles().source == "hold":
            break
    assert not harness.arm.enabled
    assert "elbow" in harness.arm.hold.message
    assert measured[1] <= LIMITS.max_position[1] + LIMITS.max_lead[1] * (1 - gain)


def test_the_speed_fades_in():
    faded = JointHarness(fade_in_s=4.0).run_cycles(20).pose[0]
    unfaded = JointHarness(fade_in_s=0.0).run_cycles(20).pose[0]
    assert 0 < faded < 0.1 * unfaded


def test_homing_follows_a_straight_line_at_half_speed_with_the_gripper_unchanged():
    harness = JointHarness()
    start = START + np.array([0.8, -0.4, 0.2, 0, 0.4])
    harness.positions = start
    harness.run_cycles(goal=None)
    harness.arm.start_homing(harness.now_ns)
    targets = []
    while (command := harness.run_cycles()).source == "home":
        targets.append(command.pose)
    offsets = np.array(targets) - START
    assert offsets[:, 1] == pytest.approx(-offsets[:, 0] / 2, abs=0.01)
    assert np.abs(np.diff(offsets[:, 0])).max() == pytest.approx(0.25 * PERIOD_S, rel=0.01)
    assert harness.positions == pytest.approx([*START[:GRIPPER], start[GRIPPER]], abs=1e-3)
    assert harness.arm.hold.message == "disabled after going home"


def test_a_joint_outside_its_limits_only_moves_back_towards_them():
    harness = JointHarness()
    harness.positions = np.array([0.0, 2.3, -0.5, 0.2, 0.1])
    goal = [0, 2.9, -0.5, 0.2, 0.1]
    elbow_targets = [harness.run_cycles(goal=goal).pose[1] for _ in range(150)]
    assert max(elbow_targets) <= 2.3
    assert elbow_targets[-1] == pytest.approx(2.0)


VALUES = st.floats(-4, 4) | st.sampled_from([np.nan, np.inf, 1e12, 0.0])
GOALS = st.tuples(*[VALUES] * 5) | st.tuples(*[st.floats(-2.9, 2.9)] * 4, st.floats(-0.9, 1.7))
EVENTS = st.one_of(
    st.tuples(st.sampled_from(["policy", "teleop"]), GOALS, st.integers(-500, 100)),
    st.tuples(st.sampled_from(["enable", "disable", "home", "no_state"]), st.none(), st.just(0)),
)
STARTS = st.tuples(*map(st.floats, LIMITS.min_position, LIMITS.max_position))


@given(st.lists(EVENTS, max_size=25), STARTS, st.booleans(), st.floats(0, 1))
@example([("policy", (0.0,) * 5, 0)] * 3, (0.0, 0.0, 0.0, 0.0, 0.5), False, 0.0)
def test_no_sequence_of_inputs_produces_a_command_outside_the_limits(
    events, start, simulated, gain
):
    harness = JointHarness(simulated, gain)
    harness.positions = np.array(start)
    arm = harness.arm
    requests = {"enable": arm.enable, "home": arm.start_homing, "disable": lambda _: arm.disable()}
    targets = []
    for event, goal, offset_ms in events:
        if goal:
            harness.submit_chunk(goal, event, stamp_ns=harness.now_ns + offset_ms * MS)
        if event in requests:
            with suppress(PesError):
                requests[event](harness.now_ns)
        has_state = event != "no_state"
        for _ in range(10 if has_state else 15):
            measured = harness.positions
            command = harness.run_cycles(goal=None, send_state=has_state)
            is_moving = command is not None and command.source != "hold"
            targets = [*targets, command.pose] if is_moving else []
            if command is None:
                continue
            assert arm.enabled or not is_moving
            clamped = command.pose.clip(LIMITS.min_position, LIMITS.max_position)
            assert command.pose == pytest.approx(clamped)
            assert not has_state or LIMITS.compute_lead_ratio(command.pose, measured) <= 1 + EPSILON
            velocities = np.diff(np.reshape(targets[-3:], (-1, 5)), axis=0) / PERIOD_S
            assert (np.abs(velocities) <= LIMITS.max_speed + EPSILON).all()
            accelerations = np.diff(velocities, axis=0) / PERIOD_S
            assert (np.abs(accelerations) <= LIMITS.max_acceleration * (1 + 1e-6)).all()
