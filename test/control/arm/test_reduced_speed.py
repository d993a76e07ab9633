"""A chunk's `speed_fraction`, from the message to the arm's commands."""

from dataclasses import replace

import numpy as np
import pytest

from pes_ros.control.arm.controller import ArmController
from pes_ros.control.arm.hold_reason import HoldReason
from pes_ros.core.actions import POLICY, ActionChunk
from pes_ros.errors import PesError
from pes_ros.messages import codecs
from support.virtual_rig import START_NS, create_rig, get_start_pose

PERIOD_NS = 10_000_000


def create_chunk(rig, goal, stamp_ns, speed_fraction):
    actions = np.tile(rig.robot.action_space.join_action(goal, 1.0), (8, 1))
    chunk = ActionChunk.from_rate(stamp_ns, actions, 20, rig.robot, POLICY)
    return replace(chunk, speed_fraction=speed_fraction)


def run_arm(back_end, displacement, speed_fraction):
    """Return the arm, and the peak speed of each pose axis of a robot that follows exactly."""
    rig = create_rig(back_end, fade_in_s=0.0)
    arm = ArmController(rig.arm, rig.robot, simulated=True)
    poses = [get_start_pose(back_end)]
    for now_ns in range(START_NS, START_NS + 50 * PERIOD_NS, PERIOD_NS):
        arm.update_pose(poses[-1], rig.robot.action_frame, now_ns)
        message = codecs.encode_chunk(
            create_chunk(rig, poses[0] + displacement, now_ns, speed_fraction)
        )
        chunk = codecs.decode_chunk(message, POLICY, rig.robot.action_space.axes)
        arm.arbiter.submit_chunk(chunk, now_ns)
        poses.append(arm.compute_command(now_ns).pose)
    return arm, np.abs(np.diff(poses, axis=0)).max(0) * 1e9 / PERIOD_NS


@pytest.mark.parametrize("speed_fraction", [1.0, 0.25])
def test_the_tools_speed_limit_is_scaled(speed_fraction):
    _, speeds = run_arm("pose", 0.2 * np.eye(7)[0], speed_fraction)
    max_speed = create_rig("pose").arm.limits.max_speed_m_s
    assert speeds[0] == pytest.approx(speed_fraction * max_speed)


def test_the_speed_limits_of_arm_joints_are_scaled_and_a_grippers_is_not():
    displacement = np.array([1.0, 0, 0, 0, 0.7])
    _, full_speeds = run_arm("joints", displacement, 1.0)
    _, reduced_speeds = run_arm("joints", displacement, 0.25)
    max_speed = create_rig("joints").arm.joint_limits["shoulder"].max_speed
    assert reduced_speeds[0] == pytest.approx(0.25 * max_speed)
    assert reduced_speeds[4] == full_speeds[4] > 0


@pytest.mark.parametrize("speed_fraction", [0.0, -1.0, np.nan])
def test_an_invalid_speed_fraction_holds_the_arm(speed_fraction):
    arm, speeds = run_arm("pose", 0.2 * np.eye(7)[0], speed_fraction)
    assert arm.hold.reason is HoldReason.ACTIONS_INVALID
    assert not speeds.any()


def test_a_message_with_any_other_additional_axis_is_refused():
    chunk = create_chunk(create_rig("pose"), get_start_pose("pose"), START_NS, 0.5)
    message = codecs.encode_chunk(chunk)
    assert (codecs.decode_chunk(message).actions == chunk.actions).all()
    with pytest.raises(PesError, match="each action needs a position"):
        codecs.decode_chunk(message.replace(b"limits.speed", b"limits.speex"))
