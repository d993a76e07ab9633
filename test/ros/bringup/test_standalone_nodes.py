"""Nodes that are started individually, with only the parameters that have no default."""

import subprocess
import sys
from contextlib import ExitStack

from pes_ros.ros.bringup.graph import GraphDescription
from pes_ros.ros.bringup.graph_runner import start_graph
from support.checkpoints import get_shipped_checkpoint


def create_node_command(executable, namespace, *parameters):
    command = [sys.executable, "-m", f"pes_ros.ros.nodes.{executable}"]
    command += ["--ros-args", "-r", f"__ns:={namespace}"]
    for parameter in parameters:
        command += ["-p", parameter]
    return command


def format_checkpoint_parameter(name):
    return f"checkpoint:={get_shipped_checkpoint('base', name)}"


def test_the_nodes_complete_the_task_in_another_namespace_with_default_parameters():
    arm_parameters = "simulated:=true", "limits.max_acceleration_m_s2:=8"
    commands = [
        create_node_command("sim", "/lab/left"),
        create_node_command("arm", "/lab/left", *arm_parameters),
        create_node_command("policy", "/lab/left", format_checkpoint_parameter("decoder")),
        create_node_command("encoder", "/lab/left/wrist", format_checkpoint_parameter("wrist")),
        create_node_command("encoder", "/lab/left/scene", format_checkpoint_parameter("scene")),
    ]
    graph = GraphDescription(parameters={"/**": {"use_sim_time": False}})
    with start_graph(graph, separate_processes=True) as running_graph, ExitStack() as stack:
        for command in commands:
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
        client = running_graph.client
        client.wait_until(
            lambda: int(client.get_diagnostic("/lab/left/sim", "successes") or 0), "a success", 120
        )
    encoder_label = client.diagnostics["/lab/left/wrist/encoder"]["encoder"]
    assert client.diagnostics["/lab/left/policy"]["encoder/wrist"] == encoder_label
