"""Cartesian tests that need their own graph, because they end a node or use another rig."""

import os
import signal
from dataclasses import replace

import pytest

from pes_ros.config.rig import load_rig
from pes_ros.core.actions import POLICY
from pes_ros.errors import PesError
from pes_ros.messages import codecs, topics
from pes_ros.ros.bringup.graph import NodeSpec, describe_graph
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.system.paths import get_share_directory
from support.rigs import (
    STANDIN_NODE,
    STANDIN_POSE_TOPIC,
    capture_messages,
    compute_travel_m,
    create_standin_graph,
    create_standin_rig,
    find_first_hold_ns,
    remove_policy,
    start_motion,
    start_teleop_stream,
    wait_until_home,
)

ARM_NODE = NodeSpec("arm", "/pes")
MAX_LEAD_M = 0.03
SERVO_STOPPING_DISTANCE_M = 0.2 * 0.1 + 0.003
"""The maximum speed times Servo's command timeout, with a margin."""


def start_standin_graph(rig, controller="fzi"):
    return start_graph(create_standin_graph(rig, controller), separate_processes=True)


def test_command_topic_without_a_subscriber_disables_the_arm(tmp_path):
    rig = remove_policy(create_standin_rig(tmp_path))
    rig = replace(rig, driver=replace(rig.driver, command_topic="/nowhere"))
    with start_standin_graph(rig) as graph:
        client = graph.client
        client.wait_until(lambda: client.get_diagnostic("arm"), "the arm node")
        client.spin_for(0.2)
        client.enable_arm(True)
        client.wait_until(lambda: "after a fault" in client.get_diagnostic("arm"), "the timeout")
        assert "no controller subscribes to /nowhere" in client.get_diagnostic("arm")


@pytest.mark.parametrize(
    "node",
    [NodeSpec("encoder", "/pes/scene"), NodeSpec("policy", "/pes")],
    ids=["encoder", "policy"],
)
def test_arm_holds_and_keeps_its_grasp_when_a_node_is_killed(tmp_path, node):
    with start_standin_graph(create_standin_rig(tmp_path, "servo"), "servo") as graph:
        client = graph.client
        start_motion(client)
        with capture_messages(client, topics.EXECUTED_ACTION, STANDIN_POSE_TOPIC) as received:
            os.kill(graph.process_ids[node], signal.SIGKILL)
            kill_ns = client.get_time_ns()
            client.wait_until(
                lambda: client.get_diagnostic("arm", "enabled") == "False",
                "the arm to disable itself",
            )
        settled_ns = find_first_hold_ns(received, kill_ns) + 300_000_000
        assert compute_travel_m(received, settled_ns) == 0
        assert "actions are stale" in client.get_diagnostic("arm")
        assert client.get_diagnostic(STANDIN_NODE, "knuckle") == "0.8"


@pytest.mark.parametrize(
    ("controller", "stop_signal", "max_travel_m"),
    [
        ("fzi", signal.SIGKILL, MAX_LEAD_M),
        ("crisp", signal.SIGKILL, MAX_LEAD_M),
        ("servo", signal.SIGKILL, SERVO_STOPPING_DISTANCE_M),
        ("crisp", signal.SIGINT, MAX_LEAD_M),
        ("servo", signal.SIGTERM, SERVO_STOPPING_DISTANCE_M),
        ("servo", signal.SIGHUP, SERVO_STOPPING_DISTANCE_M),
    ],
)
def test_robot_stops_when_the_arm_node_exits(tmp_path, controller, stop_signal, max_travel_m):
    rig = remove_policy(create_standin_rig(tmp_path, controller))
    command_topic = topics.DriverTopics.from_driver(rig.driver).command
    with start_standin_graph(rig, controller) as graph:
        client = graph.client
        start_teleop_stream(client, rig.robot, x_m=900.0)
        with capture_messages(client, STANDIN_POSE_TOPIC, command_topic) as received:
            client.spin_for(0.2)
            os.kill(graph.process_ids[ARM_NODE], stop_signal)
            signal_ns = client.get_time_ns()
            client.spin_for(0.8)
    assert compute_travel_m(received) > 0.02
    assert compute_travel_m(received, signal_ns) <= max_travel_m
    uses_twist = controller == "servo"
    decode_command = codecs.decode_twist if uses_twist else codecs.decode_pose
    previous_x, last_x = (decode_command(raw)[1][0] for raw in received[command_topic][-2:])
    # A stop command is a zero twist, or a target that is moved back to the measured pose.
    has_sent_stop = last_x == 0 if uses_twist else last_x < previous_x
    assert has_sent_stop == (stop_signal != signal.SIGKILL)


def test_arm_goes_home_on_request_and_ends_disabled(tmp_path):
    rig = remove_policy(create_standin_rig(tmp_path, "servo"))
    state_topics = STANDIN_POSE_TOPIC, topics.CURRENT_POSE, topics.GRIPPER_STATE
    with (
        start_standin_graph(rig, "servo") as graph,
        capture_messages(graph.client, *state_topics) as received,
    ):
        assert compute_travel_m(received) == 0
        graph.client.spin_for(0.2)
        graph.client.send_arm_home()
        wait_until_home(graph.client)
    _, final_pose = codecs.decode_pose(received[STANDIN_POSE_TOPIC][-1])
    _, final_opening = codecs.decode_gripper_state(received[topics.GRIPPER_STATE][-1])
    assert final_pose == pytest.approx(rig.arm.home, abs=2e-3)
    assert final_opening == 1


def test_dry_run_computes_commands_and_sends_none(tmp_path):
    with start_standin_graph(create_standin_rig(tmp_path, dry_run=True)) as graph:
        client = graph.client
        start_motion(client)
        with capture_messages(client, STANDIN_POSE_TOPIC, topics.EXECUTED_ACTION) as received:
            client.spin_for(0.5)
        assert codecs.decode_chunk(received[topics.EXECUTED_ACTION][-1]).source == POLICY
        assert compute_travel_m(received) == 0
        assert client.count_publishers("/standin/command") == 0
        assert client.count_publishers("/standin/gripper") == 0


def test_simulated_ur5e_follows_twists():
    rig = load_rig(get_share_directory() / "config/sim_ur5e.yaml")
    with pytest.raises(PesError, match="was trained on"):
        describe_graph(rig)
    rig = replace(remove_policy(rig), sim=replace(rig.sim, auto_reset=False))
    twist_topic = topics.TWIST.with_prefix(topics.SIM_PREFIX)
    with (
        start_graph(describe_graph(rig), separate_processes=True) as graph,
        capture_messages(graph.client, topics.CURRENT_POSE, twist_topic) as received,
    ):
        graph.client.send_arm_home()
        graph.client.spin_for(3)
    _, initial_pose = codecs.decode_pose(received[topics.CURRENT_POSE][0])
    _, final_pose = codecs.decode_pose(received[topics.CURRENT_POSE][-1])
    assert initial_pose[:3] != pytest.approx(rig.arm.home[:3], abs=0.02)
    assert final_pose[:3] == pytest.approx(rig.arm.home[:3], abs=0.01)
