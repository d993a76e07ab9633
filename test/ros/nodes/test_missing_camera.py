"""A real arm's graph with cameras at 12 Hz, one of which is unplugged while the arm moves."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pes_ros.messages import codecs, topics
from pes_ros.messages.status import RecoveryStatus
from pes_ros.ros.bringup.graph_runner import start_graph
from support.faults import inject_standin_fault
from support.recovery import set_optional_slots
from support.rigs import (
    STANDIN_NODE,
    capture_messages,
    create_standin_graph,
    create_standin_rig,
    start_motion,
)

CAMERA_RATE_HZ = 12


def measure_peak_speed(client):
    """Return the highest speed along x, in m/s, that is commanded over any five cycles."""
    with capture_messages(client, topics.EXECUTED_ACTION) as received:
        client.spin_for(0.2)
    chunks = [codecs.decode_chunk(raw) for raw in received[topics.EXECUTED_ACTION]][::5]
    durations_s = np.diff([chunk.times_ns[0] for chunk in chunks]) / 1e9
    return (np.diff([chunk.actions[0, 0] for chunk in chunks]) / durations_s).max()


def test_the_arm_runs_at_reduced_speed_once_allowed_and_speeds_up_again(tmp_path):
    rig = create_standin_rig(tmp_path)
    set_optional_slots(Path(rig.models["decoder"]), ["scene"])
    rig = replace(rig, monitoring=replace(rig.monitoring, monitor="off"))
    graph = create_standin_graph(rig)
    graph.parameters[STANDIN_NODE]["camera_rate_hz"] = float(CAMERA_RATE_HZ)
    max_speed = rig.arm.limits.max_speed_m_s
    with start_graph(graph, separate_processes=True) as running_graph:
        client = running_graph.client
        statuses = []
        client.subscribe_status(topics.POLICY_RECOVERY, RecoveryStatus, statuses.append)

        def wait_for_step(step):
            client.wait_until(lambda: statuses[-1].steps["scene"] == step, f"the step {step}", 10)

        start_motion(client)
        with inject_standin_fault(client, "camera_unplugged"):
            commands = "param set /pes/policy allow_missing_camera true", "call /pes/arm/enable"
            client.wait_until(
                lambda: all(command in client.get_diagnostic("arm") for command in commands),
                "the hold's remedies",
                10,
            )
        wait_for_step("none")
        client.spin_for(1.2)
        client.set_remote_parameter("policy", "allow_missing_camera", True)
        client.set_remote_parameter("policy", "reduced_speed_fraction", 0.25)
        start_motion(client)
        with inject_standin_fault(client, "camera_unplugged"):
            wait_for_step("without_camera")
            client.spin_for(0.4)
            assert measure_peak_speed(client) == pytest.approx(0.25 * max_speed, rel=0.1)
            assert client.get_diagnostic("policy", "recovery/scene") == "without_camera"
        wait_for_step("none")
        assert measure_peak_speed(client) > 0.5 * max_speed
        assert client.get_arm_status().enabled
