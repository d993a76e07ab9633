"""Faults in one shared graph: a joint-space rig beside the stand-in robot, one process a node."""

from dataclasses import replace

import numpy as np
import pytest

from pes_ros.config.rig import load_rig
from pes_ros.core.actions import ActionChunk
from pes_ros.errors import PesError
from pes_ros.messages import codecs, topics
from pes_ros.messages.serialization import MessageHeader
from pes_ros.ros.bringup.graph import NodeSpec
from pes_ros.ros.bringup.graph_runner import start_graph
from support.faults import (
    add_publisher,
    assert_fault_disables_arm,
    call_periodically,
    inject_standin_fault,
    suspend_process,
)
from support.joint_rigs import (
    ARM_COMMANDS,
    CLOSED,
    HAND_COMMANDS,
    JOINT_STATES,
    RIG_FILE,
    create_joint_rig,
    describe_with_standin,
    get_positions,
)
from support.pes_commands import assert_problems_match, run_doctor
from support.rigs import capture_messages, start_motion

ROBOT = load_rig(RIG_FILE).robot
UNBOUNDED_JOINTS = [
    ("max_position: 2", "max_position: 1000"),
    ("max_position: 3", "max_position: 1000"),
]


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    rig = create_joint_rig(tmp_path_factory.mktemp("rig"))
    with start_graph(describe_with_standin(rig), separate_processes=True) as running_graph:
        yield running_graph


@pytest.fixture
def client(graph):
    return graph.client


def assert_fault_stops_joints(client, fault_context, expected_reason):
    """Assert that the fault disables the arm, which then rests with its gripper still closed."""
    received, _ = assert_fault_disables_arm(
        client, fault_context, expected_reason, JOINT_STATES, settling_s=0.3
    )
    assert get_positions(received, "knuckle")[-1] == pytest.approx(CLOSED, abs=1e-3)
    for joint in ("shoulder", "wrist"):
        assert np.ptp(get_positions(received, joint)[-15:]) < 1e-3


@pytest.mark.parametrize(
    ("fault", "expected_reason"),
    [
        ("camera_unplugged", "no new frame from scene"),
        ("camera_frozen", "no new frame from scene"),
        ("camera_future", "no new frame from scene"),
        ("camera_late", "s apart"),
        ("state_silent", "robot state is stale"),
        ("state_nan", "not a finite joint position"),
        ("state_future", "stamped in the future"),
        ("joint_missing", "robot state is stale; no position of elbow, knuckle"),
        ("stalled", "is commanded but not moving"),
        ("pushed", "a force of 78.0 N"),
    ],
)
def test_robot_or_camera_fault_stops_the_joints(client, fault, expected_reason):
    assert_fault_stops_joints(client, inject_standin_fault(client, fault), expected_reason)


@pytest.mark.parametrize(
    "topic",
    [topics.POLICY_ACTIONS, topics.JOINT_POSITIONS, JOINT_STATES, ARM_COMMANDS, HAND_COMMANDS],
    ids=lambda topic: topic.name,
)
def test_duplicate_publisher_stops_the_joints(client, topic):
    expected_reason = f"a second publisher is on {topic.absolute_name}"
    assert_fault_stops_joints(client, add_publisher(client, topic), expected_reason)


@pytest.mark.parametrize(
    ("robot", "position", "expected_reason"),
    [
        (ROBOT, np.nan, "not finite"),
        (ROBOT, -500.0, "far outside the joint limits"),
        (replace(ROBOT, name="ur5e"), 0.0, "meant for robot 'ur5e'"),
        (replace(ROBOT, units="unstated"), 0.0, "unstated_units"),
        (replace(ROBOT, joints=ROBOT.joints[1:]), 0.0, "<axis> for shoulder, elbow"),
    ],
)
def test_invalid_action_from_another_program_stops_the_joints(
    client, robot, position, expected_reason
):
    actions = np.full((4, len(robot.joints)), position)
    with add_publisher(client, topics.TELEOP_ACTIONS) as publisher:

        def publish_chunk():
            chunk = ActionChunk.from_rate(client.get_time_ns(), actions, 20, robot, "script")
            publisher.publish(codecs.encode_chunk(chunk))

        fault_context = call_periodically(client, 0.02, publish_chunk)
        assert_fault_stops_joints(client, fault_context, expected_reason)


@pytest.mark.parametrize(
    ("node", "expected_reason"),
    [
        (NodeSpec("encoder", "/pes/wrist"), "no new frame from wrist"),
        (NodeSpec("policy", "/pes"), "actions are stale"),
    ],
    ids=["encoder", "policy"],
)
def test_suspended_node_stops_the_joints(graph, node, expected_reason):
    fault_context = suspend_process(graph.process_ids[node])
    assert_fault_stops_joints(graph.client, fault_context, expected_reason)


def test_clock_jump_disables_the_arm(client):
    start_motion(client)
    client.set_remote_parameter("arm", "use_sim_time", True)
    client.spin_for(0.5)
    client.set_remote_parameter("arm", "use_sim_time", False)
    assert client.get_diagnostic("arm").startswith("hold: stopped: time jumped. Check the clock")


def test_joint_limit_changes_only_while_the_arm_is_disabled(client):
    parameter = "joint_limits.shoulder.max_speed"
    start_motion(client)
    with pytest.raises(PesError, match="read-only while the arm is enabled"):
        client.set_remote_parameter("arm", parameter, 0.05)
    client.enable_arm(False)
    client.set_remote_parameter("arm", parameter, 0.05)
    start_motion(client)
    with capture_messages(client, JOINT_STATES) as received:
        client.spin_for(0.3)
    client.enable_arm(False)
    client.set_remote_parameter("arm", parameter, 0.5)
    shoulder_travel_rad = np.ptp(get_positions(received, "shoulder"))
    wrist_travel_rad = np.ptp(get_positions(received, "wrist"))
    assert 0 < shoulder_travel_rad < 0.2 * wrist_travel_rad


def test_doctor_accepts_any_joint_order_for_a_trajectory_controller(client, tmp_path):
    client.enable_arm(False)
    replacements = [*UNBOUNDED_JOINTS, ("[shoulder, elbow]}", "[elbow, shoulder]}")]
    assert run_doctor(RIG_FILE, replacements, tmp_path) == {}


def test_doctor_reports_wrong_joint_names_and_a_forward_controllers_order(client, tmp_path):
    client.enable_arm(False)
    joints = [name.replace("elbow", "forearm") for name in ROBOT.joints]
    conversions = ", ".join(f"{name}: {{source: lead_{name}, scale: 1}}" for name in joints)
    leader = f"{{topic: /standin/joint_states, joints: {{{conversions}}}}}"
    replacements = [
        *UNBOUNDED_JOINTS,
        ("[wrist, roll, knuckle]}", "[roll, wrist, knuckle]}"),
        ("elbow", "forearm"),
        ("\narm:\n", f"\nteleop: {{leaders: {{arm: {leader}}}}}\narm:\n"),
    ]
    expected_fragments = {
        "joint states": "no recent position of forearm",
        "/standin/arm_controller": "expects the joints ['elbow', 'shoulder']",
        "/standin/hand_controller": "expects the joints ['wrist', 'roll', 'knuckle']",
        "leader arm": "Unknown source joint 'lead_shoulder'",
    }
    assert_problems_match(run_doctor(RIG_FILE, replacements, tmp_path), expected_fragments)


def test_another_devices_joints_on_the_state_topic_do_not_stop_the_arm(client):
    with add_publisher(client, JOINT_STATES) as publisher:

        def publish_wheel_state():
            header = MessageHeader(client.get_time_ns(), "")
            publisher.publish(codecs.encode_joint_state(header, ["wheel"], np.zeros(1)))

        with call_periodically(client, 0.1, publish_wheel_state):
            client.spin_for(0.5)
            start_motion(client)
            client.spin_for(0.5)
            assert client.arm_status.enabled
