"""Faults in one shared graph: a Cartesian rig beside the stand-in robot, one process a node."""

from contextlib import contextmanager

import numpy as np
import pytest
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from pes_ros.core.actions import HOLD
from pes_ros.core.cartesian_space import AXES
from pes_ros.errors import PesError
from pes_ros.messages import codecs, topics
from pes_ros.messages.topics import Topic
from pes_ros.ros.bringup.graph import NodeSpec
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.ros.framework.node import LATCHED_QOS
from support.faults import (
    add_publisher,
    assert_fault_disables_arm,
    call_periodically,
    inject_standin_fault,
    suspend_process,
)
from support.pes_commands import assert_problems_match, run_doctor
from support.rigs import (
    STANDIN_NODE,
    STANDIN_POSE_TOPIC,
    STANDIN_RIG_PATH,
    capture_messages,
    compute_travel_m,
    create_standin_graph,
    create_standin_rig,
    start_motion,
)

UNBOUNDED_WORKSPACE = "[0.8, 0.3, 0.5]", "[1000, 0.3, 0.5]"


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    rig = create_standin_rig(tmp_path_factory.mktemp("rig"))
    with start_graph(create_standin_graph(rig), separate_processes=True) as running_graph:
        yield running_graph


@pytest.fixture
def client(graph):
    return graph.client


def assert_fault_stops_robot(client, fault_context, expected_reason):
    """Assert that the fault disables the arm, which then rests with its gripper still closed."""
    received, settled_ns = assert_fault_disables_arm(
        client, fault_context, expected_reason, STANDIN_POSE_TOPIC, settling_s=0.4
    )
    assert client.get_diagnostic(STANDIN_NODE, "knuckle") == "0.8"
    assert compute_travel_m(received, settled_ns) < 1e-4


@pytest.mark.parametrize(
    ("fault", "expected_reason", "expected_camera_message"),
    [
        ("camera_unplugged", "no new frame from scene", "no frames from /standin/scene/image"),
        ("camera_frozen", "no new frame from scene", "frozen"),
        ("camera_future", "no new frame from scene", "in the future"),
        ("camera_late", "s apart", "stamps: arrival"),
        ("state_silent", "robot state is stale", "ok"),
        ("state_nan", "not a finite pose", "ok"),
        ("state_future", "stamped in the future", "ok"),
        ("stalled", "commanded but not moving", "ok"),
        ("pushed", "a force of 78.0 N", "ok"),
    ],
)
def test_robot_or_camera_fault_stops_the_robot(
    client, fault, expected_reason, expected_camera_message
):
    @contextmanager
    def inject_fault_and_check_camera():
        with inject_standin_fault(client, fault):
            yield
            client.wait_until(
                lambda: expected_camera_message in client.get_diagnostic("scene/camera"),
                "the camera's diagnostics",
                5,
            )

    assert_fault_stops_robot(client, inject_fault_and_check_camera(), expected_reason)


@pytest.mark.parametrize(
    "topic",
    [
        topics.POLICY_ACTIONS,
        topics.GRIPPER_STATE,
        STANDIN_POSE_TOPIC,
        Topic("/standin/wrench", codecs.WRENCH_TYPE),
        Topic("/standin/command", codecs.POSE_TYPE),
        Topic("/standin/gripper", codecs.GRIPPER_COMMAND_TYPE),
    ],
    ids=lambda topic: topic.name,
)
def test_duplicate_publisher_stops_the_robot(client, topic):
    expected_reason = f"a second publisher is on {topic.absolute_name}"
    assert_fault_stops_robot(client, add_publisher(client, topic), expected_reason)


@pytest.mark.parametrize(
    ("robot_name", "x_m", "expected_reason"),
    [
        ("standin", np.nan, "not finite"),
        ("standin", -500.0, "far outside"),
        ("ur5e", 0.4, "meant for robot 'ur5e'"),
    ],
)
def test_invalid_action_from_another_program_stops_the_robot(
    client, robot_name, x_m, expected_reason
):
    message = JointTrajectory(joint_names=[f"{robot_name}/script/{axis}" for axis in AXES])
    message.header.frame_id = "base_link"
    message.points = [JointTrajectoryPoint(positions=[x_m, 0.0, 0.2, 1.0, 0.0, 0.0, 0.0, 1.0])]
    with add_publisher(client, topics.TELEOP_ACTIONS) as publisher:
        fault_context = call_periodically(client, 0.02, lambda: publisher.publish(message))
        assert_fault_stops_robot(client, fault_context, expected_reason)


def test_clock_jump_stops_the_robot(client):
    start_motion(client)
    with capture_messages(client, STANDIN_POSE_TOPIC) as received:
        jump_ns = client.get_time_ns()
        client.set_remote_parameter("arm", "use_sim_time", True)
        client.spin_for(0.5)
        client.set_remote_parameter("arm", "use_sim_time", False)
    assert client.get_diagnostic("arm").startswith("hold: stopped: time jumped. Check the clock")
    assert compute_travel_m(received, jump_ns) < 0.2 * 0.15


def test_arm_resumes_after_a_short_fault(client):
    start_motion(client)
    with capture_messages(client, topics.EXECUTED_ACTION) as received:
        actions = received[topics.EXECUTED_ACTION]
        client.set_remote_parameter(STANDIN_NODE, "fault", "camera_unplugged")
        client.wait_until(lambda: codecs.decode_chunk(actions[-1]).source == HOLD, "a hold")
        client.set_remote_parameter(STANDIN_NODE, "fault", "none")
        client.wait_until(lambda: not client.arm_status.code, "the arm to resume", 5)


def test_idle_arm_returns_to_its_full_command_rate_when_enabled(client):
    client.enable_arm(False)
    client.set_remote_parameter("arm", "limits.max_speed_m_s", 0.2)
    client.spin_for(0.3)
    start_motion(client)
    with capture_messages(client, topics.EXECUTED_ACTION) as received:
        client.spin_for(0.3)
    actions = received[topics.EXECUTED_ACTION]
    observation_stamps_ns = {codecs.decode_chunk(raw).stamp_ns for raw in actions}
    assert len(actions) > 1.5 * len(observation_stamps_ns)


def test_limits_change_only_while_the_arm_is_disabled(client):
    parameter = "limits.max_speed_m_s"
    start_motion(client)
    with pytest.raises(PesError, match="read-only while the arm is enabled"):
        client.set_remote_parameter("arm", parameter, 0.02)
    client.enable_arm(False)
    with pytest.raises(PesError, match="must be positive"):
        client.set_remote_parameter("arm", parameter, -1.0)
    client.set_remote_parameter("arm", parameter, 0.02)
    start_motion(client)
    with capture_messages(client, STANDIN_POSE_TOPIC) as received:
        client.spin_for(0.5)
    client.enable_arm(False)
    client.set_remote_parameter("arm", parameter, 0.2)
    stamps_ns = [codecs.decode_pose(raw)[0].stamp_ns for raw in received[STANDIN_POSE_TOPIC]]
    duration_s = (stamps_ns[-1] - stamps_ns[0]) / 1e9
    assert 0 < compute_travel_m(received) < 0.03 * duration_s


def test_doctor_passes_a_correct_rig(client, tmp_path):
    client.enable_arm(False)
    assert run_doctor(STANDIN_RIG_PATH, [UNBOUNDED_WORKSPACE], tmp_path) == {}


def test_doctor_reports_each_misconfiguration(client, tmp_path):
    client.enable_arm(False)
    replacements = [
        UNBOUNDED_WORKSPACE,
        ("base_frame: base_link", "base_frame: base"),
        ("backend: pose", "backend: twist"),
        ("joint: knuckle", "joint: finger"),
        ("command: /standin/gripper", "command: /gripper"),
        ("/standin/wrench", "/wrench"),
        ("  home:", "  # home:"),
        ("  wrist:", "  hand:"),
        ("{topic: /standin/wrist/image}", "{opencv: /dev/v4l/by-id/absent}"),
        ("arm:\n", "models: {decoder: models/stack/base/decoder.safetensors}\narm:\n"),
    ]
    with inject_standin_fault(client, "camera_late"):
        problems = run_doctor(STANDIN_RIG_PATH, replacements, tmp_path)
    expected_fragments = {
        "checkpoints": "was trained on",
        "robot pose": "in frame 'base_link', not 'base'",
        "robot command": "must be geometry_msgs/msg/TwistStamped",
        "gripper state": "driver.gripper.joint",
        "gripper command": "nothing subscribes to /gripper",
        "wrench": "Topics of that type: /standin/wrench",
        "home": "Set arm.home",
        "hand camera": "cannot open",
        "scene camera": "behind this computer's clock",
    }
    assert_problems_match(problems, expected_fragments)


def test_doctor_reports_a_reversed_gripper_a_force_offset_and_a_missing_joint(client, tmp_path):
    client.enable_arm(False)
    bound = "{min_position: -1, max_position: 1, max_speed: 1}"
    joint_bounds = f"{{elbow: {bound}, hip: {bound}}}"
    replacements = [
        UNBOUNDED_WORKSPACE,
        ("open_position: 0.0", "open_position: 0.8"),
        ("closed_position: 0.8", "closed_position: 0.0"),
        ("max_force_n: 40", "max_force_n: 3"),
        ("  limits:", f"  action_timeout_s: 0.05\n  joint_bounds: {joint_bounds}\n  limits:"),
    ]
    expected_fragments = {
        "gripper state": "in reverse",
        "wrench": "zero the sensor",
        "joint states": "lacks hip",
        "timing": "action_timeout_s is 0.05",
    }
    assert_problems_match(run_doctor(STANDIN_RIG_PATH, replacements, tmp_path), expected_fragments)


def test_malformed_status_messages_are_ignored_and_counted(client):
    def get_rejected_count():
        return int(client.get_diagnostic("policy", "rejected_messages") or 0)

    initial_count = get_rejected_count()
    texts = ["not json", '{"enabled": "yes"}', "[]"]
    publisher = client.create_topic_publisher(topics.ARM_STATUS, LATCHED_QOS)
    for text in texts:
        publisher.publish(String(data=text))
    client.wait_until(
        lambda: get_rejected_count() >= initial_count + len(texts), "three rejections", 10
    )
    client.destroy_publisher(publisher)
    start_motion(client)


@pytest.mark.parametrize(
    ("node", "expected_reason"),
    [
        (NodeSpec("encoder", "/pes/wrist"), "no new frame from wrist"),
        (NodeSpec("policy", "/pes"), "actions are stale"),
    ],
    ids=["encoder", "policy"],
)
def test_suspended_node_stops_the_robot(graph, node, expected_reason):
    fault_context = suspend_process(graph.process_ids[node])
    assert_fault_stops_robot(graph.client, fault_context, expected_reason)
