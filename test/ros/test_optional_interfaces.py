"""Interfaces whose message packages exist only in a ROS 2 installation. See `make ros-test`."""

from dataclasses import replace

import pytest
from geometry_msgs.msg import TransformStamped
from rclpy.action import ActionServer, GoalResponse

from pes_ros.control.arm.hold_reason import HoldReason
from pes_ros.messages import codecs, topics
from pes_ros.messages.topics import Topic
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.ros.framework.node import LATCHED_QOS
from support.rigs import (
    capture_messages,
    create_standin_graph,
    create_standin_rig,
    start_motion,
    wait_until_ready,
)


def import_or_skip(module_name):
    reason = f"{module_name} is available only in a ROS 2 installation"
    return pytest.importorskip(module_name, reason=reason)


def create_gripper_action_graph(directory, **gripper_settings):
    rig = create_standin_rig(directory)
    gripper = replace(rig.driver.gripper, command="/hand", **gripper_settings)
    return create_standin_graph(replace(rig, driver=replace(rig.driver, gripper=gripper)))


def test_the_pose_is_composed_from_tf(tmp_path):
    tf2_messages = import_or_skip("tf2_msgs.msg")
    rig = create_standin_rig(tmp_path)
    driver = replace(rig.driver, pose_topic="/tf")
    rig = replace(rig, driver=driver, models={"decoder": "none"}, devices={})
    with start_graph(create_standin_graph(rig), separate_processes=True) as running_graph:
        client = running_graph.client

        def create_tf_message(parent_frame, child_frame, x_m):
            transform = TransformStamped(child_frame_id=child_frame)
            transform.header.frame_id = parent_frame
            transform.header.stamp = client.get_clock().now().to_msg()
            transform.transform.translation.x = x_m
            return tf2_messages.TFMessage(transforms=[transform])

        static_topic = Topic("/tf_static", codecs.TF_MESSAGE_TYPE)
        static_publisher = client.create_topic_publisher(static_topic, LATCHED_QOS)
        static_publisher.publish(create_tf_message("flange", "tool0", 0.125))
        publisher = client.create_topic_publisher(Topic("/tf", codecs.TF_MESSAGE_TYPE))
        client.create_steady_timer(
            0.02, lambda: publisher.publish(create_tf_message("base_link", "flange", 0.25))
        )
        with capture_messages(client, topics.CURRENT_POSE) as messages:
            header, pose = codecs.decode_pose(messages[topics.CURRENT_POSE][0])
    assert header.frame_id == "base_link"
    assert list(pose) == [0.375, 0, 0, 0, 0, 0, 1]


@pytest.mark.parametrize("interface", ["GripperCommand", "ParallelGripperCommand"])
def test_a_gripper_action_receives_one_goal_per_request(tmp_path, interface):
    action_class = getattr(import_or_skip("control_msgs.action"), interface, None)
    if not action_class:
        pytest.skip(f"this ROS distribution has no {interface}")
    commands = []

    def execute_goal(goal_handle):
        commands.append(goal_handle.request.command)
        goal_handle.succeed()
        return action_class.Result()

    graph = create_gripper_action_graph(tmp_path, interface=interface, max_effort=20.0)
    with start_graph(graph, separate_processes=True) as running_graph:
        client = running_graph.client
        client.wait_until(lambda: client.get_diagnostic("policy") == "ok", "the policy")
        client.wait_until(
            lambda: "/hand is not available" in client.get_diagnostic("arm", "inputs"), "a hold"
        )
        server = ActionServer(client, action_class, "/hand", execute_goal)
        start_motion(client)
        client.spin_for(0.5)
        server.destroy()
    (command,) = commands
    if interface == "GripperCommand":
        assert (command.position, command.max_effort) == (0.8, 20)
    else:
        assert command.name == ["knuckle"]
        assert (list(command.position), list(command.effort)) == ([0.8], [20])


@pytest.mark.parametrize(
    ("outcome", "is_failure"), [("rejected", True), ("aborted", True), ("stalled", False)]
)
def test_a_failed_gripper_goal_disables_the_arm(tmp_path, outcome, is_failure):
    action_class = import_or_skip("control_msgs.action").GripperCommand
    goals = []

    def on_goal(request):
        goals.append(request)
        return GoalResponse.REJECT if outcome == "rejected" else GoalResponse.ACCEPT

    def execute_goal(goal_handle):
        goal_handle.abort()
        return action_class.Result(stalled=outcome == "stalled")

    graph = create_gripper_action_graph(tmp_path, interface="GripperCommand")
    with start_graph(graph, separate_processes=True) as running_graph:
        client = running_graph.client
        server = ActionServer(client, action_class, "/hand", execute_goal, goal_callback=on_goal)
        client.create_steady_timer(0.02, client.executor.wake)
        client.wait_for_policy()
        wait_until_ready(client)
        for expected_goal_count in (1, 2):
            client.enable_arm(True)
            client.spin_for(0.6)
            assert (client.arm_status.code is HoldReason.GRIPPER_FAILURE) == is_failure
            assert len(goals) == expected_goal_count
            client.enable_arm(False)
            client.spin_for(0.3)
        server.destroy()
