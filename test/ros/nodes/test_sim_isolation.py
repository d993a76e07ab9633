"""A simulation never commands a real robot that is in the same ROS domain."""

import json
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from pes_ros.config.rig import load_sim_rig
from pes_ros.control.arm.hold_reason import HoldReason
from pes_ros.messages import codecs, topics
from pes_ros.messages.serialization import MessageHeader
from pes_ros.ros.bringup.graph import NodeSpec, describe_graph
from pes_ros.ros.bringup.graph_runner import start_graph
from support.rigs import (
    STANDIN_POSE_TOPIC,
    capture_messages,
    compute_travel_m,
    create_standin_graph,
    create_standin_rig,
    remove_policy,
    start_teleop_stream,
)


def start_simulated_node(executable):
    description = replace(describe_graph(load_sim_rig()), nodes=[NodeSpec(executable, "/pes")])
    return start_graph(description, separate_processes=True)


def test_neither_the_demo_nor_the_default_graph_moves_an_enabled_robot(tmp_path):
    rig = remove_policy(create_standin_rig(tmp_path))
    sim_description = describe_graph(load_sim_rig())
    parameters_path = tmp_path / "simulated.yaml"
    sim_description.write_parameters(parameters_path)
    with (
        start_graph(create_standin_graph(rig), separate_processes=True) as graph,
        ExitStack() as stack,
    ):
        client = graph.client
        start_teleop_stream(client, rig.robot, x_m=0.4)

        def start_module(module, *arguments):
            command = [sys.executable, "-m", module, *arguments]
            process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        with capture_messages(client, STANDIN_POSE_TOPIC) as received:
            demo_arguments = ["demo", "--heal", "--task", "lift", "--episodes", "1", "--json"]
            demo = start_module("pes_ros.cli", *demo_arguments)
            client.wait_until(lambda: demo.poll() is not None, "the demo to exit", 180)
            phases = json.loads(demo.stdout.read())["phases"]
            assert [phase["name"] for phase in phases] == ["unwatched", "held", "stitched"]

            client.enable_arm(True)
            ros_arguments = "--ros-args", "--params-file", parameters_path, "-r"
            processes = {
                node: start_module(node.module, *ros_arguments, f"__ns:={node.namespace}")
                for node in sim_description.nodes
            }
            simulator = processes[NodeSpec("sim", "/pes")]
            client.wait_until(lambda: simulator.poll() is not None, "the simulator to exit", 60)
        assert simulator.returncode == 1
    assert compute_travel_m(received) < 1e-9


def test_simulator_exits_when_a_robot_appears_after_startup():
    with start_simulated_node("sim") as graph:
        client = graph.client
        client.wait_until(lambda: client.get_diagnostic("sim"), "the simulator")
        client.create_topic_publisher(topics.CURRENT_POSE)
        client.wait_until(lambda: graph.supervisor.poll() is not None, "the simulator to exit", 20)
    assert graph.supervisor.returncode == 1


def test_simulated_arm_sends_nothing_to_a_driver_on_the_standard_topics():
    rig = load_sim_rig()
    commands = []
    with start_simulated_node("arm") as graph:
        client = graph.client
        for topic in (topics.TARGET_POSE, topics.GRIPPER_COMMAND):
            client.subscribe(topic, commands.append)
        pose_publisher = client.create_topic_publisher(topics.CURRENT_POSE)

        def publish_pose():
            header = MessageHeader(client.get_time_ns(), rig.robot.base_frame)
            pose_publisher.publish(codecs.encode_pose(header, np.array(rig.arm.home)))

        client.create_steady_timer(0.02, publish_pose)
        with capture_messages(client, topics.EXECUTED_ACTION):
            client.spin_for(1)
    assert commands == []
    assert client.arm_status.code is HoldReason.NOT_SIMULATOR
