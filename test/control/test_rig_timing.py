"""Rates, latencies and deadlines, on a controlled clock."""

from dataclasses import replace

import numpy as np
import pytest

from pes_ros.control.arm.hold_reason import HoldReason
from pes_ros.control.rig_timing import RigTiming
from pes_ros.core.actions import SECOND_NS
from pes_ros.errors import PesError
from support.virtual_rig import BACK_ENDS, VirtualGraph, VirtualRigTiming, create_rig

SETTLING_S = 2.0
MEASURED_S = 15.0
HOLD_DEADLINE_S = 0.15


def create_unbounded_rig(back_end, **arm):
    """Return a rig with the shipped real rigs' speed, and no upper limit on the first axis."""
    rig = create_rig(back_end, **arm)
    if back_end == "joints":
        limits = {
            name: replace(
                limit,
                max_position=1e3 if name == "shoulder" else limit.max_position,
                max_tracking_error=0.15,
            )
            for name, limit in rig.arm.joint_limits.items()
        }
        return replace(rig, arm=replace(rig.arm, joint_limits=limits))
    limits = replace(
        rig.arm.limits,
        workspace_max_m=(1e3, 0.3, 0.5),
        max_speed_m_s=0.08,
        max_acceleration_m_s2=0.5,
        max_angular_speed_rad_s=0.4,
    )
    return replace(rig, arm=replace(rig.arm, limits=limits))


def find_doctor_error(rig, timing):
    rates_hz = dict(zip(rig.cameras, timing.camera_rates_hz, strict=True))
    measured = RigTiming(rates_hz, max(timing.latencies_s), timing.state_rate_hz)
    try:
        measured.validate(rig.arm, rig.robot)
        measured.validate_policy(timing.chunk_length, timing.policy_rate_hz)
    except PesError as error:
        return str(error)
    return None


def start_graph(back_end, rig, timing, seed=0):
    graph = VirtualGraph(back_end, rig, timing, seed)
    graph.run_for(SETTLING_S)
    graph.arm.enable(graph.now_ns)
    graph.run_for(SETTLING_S)
    return graph


def measure_speed_fraction(graph, duration_s):
    start = graph.robot.pose[0]
    graph.run_for(duration_s)
    return (graph.robot.pose[0] - start) / duration_s / graph.max_speed


def sample_timing(seed):
    rng = np.random.default_rng(seed)
    return VirtualRigTiming(
        camera_rates_hz=tuple(rng.choice([10, 15, 20, 30, 60, 90], 2, replace=False).tolist()),
        latencies_s=tuple(rng.choice([0, 0.05, 0.12, 0.25], 2).tolist()),
        loss_fraction=0.05,
        state_rate_hz=int(rng.choice([10, 20, 100, 1000])),
        policy_rate_hz=int(rng.choice([5, 10, 20, 50])),
    )


def check_timing(back_end, timing, seed, duration_s=MEASURED_S):
    """Assert that the rig runs at full speed or is refused. Return its speed, or None."""
    rig = create_unbounded_rig(back_end)
    graph = start_graph(back_end, rig, timing, seed)
    timing_error = find_doctor_error(rig, timing)
    if timing_error and graph.timing_error:
        assert "`chunk_length`" in timing_error
        assert "`chunk_length`" in graph.timing_error
        assert not graph.arm.enabled
        return None
    speed = measure_speed_fraction(graph, duration_s)
    assert speed >= 0.95, (timing, timing_error, graph.arm.hold)
    graph.synchronizer.flush()
    for slot, frame_count in graph.frame_counts.items():
        unused_count = sum(graph.synchronizer.drop_counts[slot].values())
        assert unused_count + graph.observation_count >= frame_count >= unused_count
    return speed


@pytest.mark.parametrize("seed", range(12))
def test_a_rig_runs_at_full_speed_or_is_refused(seed):
    check_timing(BACK_ENDS[seed % 3], sample_timing(seed), seed)


@pytest.mark.parametrize(
    ("timing", "runs"),
    [
        (VirtualRigTiming(camera_rates_hz=(30, 15), loss_fraction=0.02), True),
        (VirtualRigTiming(camera_rates_hz=(60, 30), latencies_s=(0.01, 0.2)), True),
        (VirtualRigTiming(camera_rates_hz=(10, 90), state_rate_hz=10, loss_fraction=0.05), True),
        (
            VirtualRigTiming(camera_rates_hz=(30, 20), latencies_s=(0.03, 0.0), policy_rate_hz=50),
            True,
        ),
        (VirtualRigTiming(latencies_s=(0.16, 0.16), policy_rate_hz=50), False),
        (VirtualRigTiming((15, 10), (0.05, 0.12), 0.2, state_rate_hz=10, policy_rate_hz=50), False),
        (VirtualRigTiming(latencies_s=(0.16, 0.16), policy_rate_hz=50, chunk_length=16), True),
    ],
)
def test_slow_and_delayed_cameras_need_no_configuration(timing, runs):
    assert bool(check_timing("pose", timing, 0, duration_s=10)) == runs


def test_a_state_too_slow_for_the_speed_limit_is_refused_by_the_doctor_and_the_arm():
    rig = create_rig("pose")
    timing = VirtualRigTiming(state_rate_hz=10)
    assert "require 13 Hz" in find_doctor_error(rig, timing)
    hold = start_graph("pose", rig, timing).arm.hold
    assert hold.cause is HoldReason.STATE_TOO_SLOW
    assert "Raise its rate" in hold.message


def test_the_launch_refuses_declared_rates_that_cannot_run():
    rig = create_rig("pose")
    rig.validate_timing(8, 20)
    slow_devices = {**rig.devices, "scene": replace(rig.devices["scene"], rate_hz=10)}
    with pytest.raises(PesError, match="`chunk_length` of 12"):
        replace(rig, devices=slow_devices).validate_timing(8, 50)
    arm = replace(rig.arm, action_timeout_s=0.11)
    with pytest.raises(PesError, match=r"action_timeout_s is 0\.11"):
        replace(rig, devices=slow_devices, arm=arm).validate_timing(8, 20)


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize(
    ("stream", "offset_s", "reason"),
    [
        ("scene", None, HoldReason.ACTIONS_STALE),
        ("scene", -1, HoldReason.ACTIONS_STALE),
        ("pose", None, HoldReason.STATE_STALE),
        ("pose", 5, HoldReason.STATE_INVALID),
    ],
    ids=["camera timeout", "camera late", "state timeout", "state in the future"],
)
def test_a_fault_is_a_hold_within_the_deadline(back_end, stream, offset_s, reason):
    for seed in range(3):
        graph = start_graph(back_end, create_unbounded_rig(back_end), VirtualRigTiming(), seed)
        assert graph.arm.hold is None
        if offset_s is None:
            graph.muted_streams.add(stream)
        else:
            graph.stamp_offsets_ns[stream] = offset_s * SECOND_NS
        graph.run_for(HOLD_DEADLINE_S, until=lambda graph=graph: graph.arm.hold)
        assert graph.arm.hold
        assert graph.arm.hold.reason in (reason, HoldReason.ACTIONS_STALE)
        graph.run_for(0.52)
        assert graph.arm.hold.reason is HoldReason.FAULT_TIMEOUT
        assert graph.arm.hold.cause is reason
