"""Two computers, emulated by two network namespaces that a veth pair connects."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from pes_ros.messages import topics
from pes_ros.ros.bringup import launcher
from pes_ros.ros.bringup.graph_runner import start_graph
from support.checkpoints import get_shipped_checkpoint
from support.rigs import (
    STANDIN_NODE,
    STANDIN_POSE_TOPIC,
    STANDIN_RIG_PATH,
    capture_messages,
    compute_travel_m,
    create_standin_graph,
    create_standin_rig,
    find_first_hold_ns,
    start_motion,
)

TEST_DIRECTORY = Path(__file__).parents[2]
INTERFACE = "veth0"


def run_ip(arguments):
    """Run the `ip` command, and return whether it succeeded."""
    return subprocess.run(["ip", *arguments.split()], capture_output=True).returncode == 0


@pytest.fixture
def hosts():
    """The names of the robot's network namespace and of the remote computer's."""
    robot_host, remote_host = names = [f"pes-{role}-{os.getpid()}" for role in ("robot", "gpu")]
    if not (shutil.which("ip") and run_ip(f"netns add {robot_host}")):
        pytest.skip("creating network namespaces requires root and iproute2")
    try:
        assert run_ip(f"netns add {remote_host}")
        peer = f"peer name {INTERFACE} netns {remote_host}"
        assert run_ip(f"link add {INTERFACE} netns {robot_host} type veth {peer}")
        for host_number, name in enumerate(names, 1):
            for arguments in (
                f"addr add 192.0.2.{host_number}/24 dev {INTERFACE}",
                "link set lo up",
                f"link set {INTERFACE} up",
                f"route add 224.0.0.0/4 dev {INTERFACE}",
            ):
                assert run_ip(f"-n {name} {arguments}")
        yield names
    finally:
        for name in names:
            run_ip(f"netns delete {name}")


def create_host_command(host_name, *python_arguments):
    return ["ip", "netns", "exec", host_name, sys.executable, *python_arguments]


def create_default_environment(**variables):
    """Return an environment with ROS's default discovery, for use in a network namespace only."""
    environment = {name: value for name, value in os.environ.items() if "_PROFILES_" not in name}
    python_path = filter(None, [str(TEST_DIRECTORY), os.getenv("PYTHONPATH")])
    return environment | {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
        "PYTHONPATH": os.pathsep.join(python_path),
        **variables,
    }


@contextmanager
def run_on_host(host_name, *python_arguments, **variables):
    command = create_host_command(host_name, *python_arguments)
    environment = create_default_environment(**variables)
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def list_udp_addresses(host_name, supervisor):
    """Return the local address of each UDP socket of the supervisor's nodes."""
    owners = [f"pid={node.pid}," for node in psutil.Process(supervisor.pid).children()]
    lines = subprocess.check_output(["ss", "-N", host_name, "-Huanp"], text=True).splitlines()
    node_lines = [line for line in lines if any(owner in line for owner in owners)]
    return {line.split()[3].rpartition(":")[0] for line in node_lines}


def test_a_static_peer_reaches_only_the_arm_of_a_rig_that_is_not_loopback_only(hosts, tmp_path):
    robot_host, remote_host = hosts
    open_rig_path = tmp_path / "open.yaml"
    open_rig_path.write_text(
        STANDIN_RIG_PATH.read_text().replace("loopback_only: true", "loopback_only: false")
    )
    graph = "-m", launcher.__name__, "decoder=none", "teleop=false", "window=false"
    arm_client = "-m", "support.arm_client"
    peer_variables = {"ROS_STATIC_PEERS": "192.0.2.1", "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}
    with (
        run_on_host(
            robot_host, *graph, f"config={STANDIN_RIG_PATH}", "namespace=/closed"
        ) as closed,
        run_on_host(robot_host, *graph, f"config={open_rig_path}", "namespace=/open"),
        run_on_host(robot_host, *arm_client, "/closed", "/open") as local_client,
    ):
        # A program with default settings on the robot's computer reaches both arms.
        assert json.loads(local_client.stdout.readline()) == ["/closed", "/open"]
        with run_on_host(remote_host, *arm_client, "/open", **peer_variables) as remote_client:
            assert json.loads(remote_client.stdout.readline()) == ["/open"]
        assert list_udp_addresses(robot_host, closed) == {"127.0.0.1"}


def test_remote_encoders_drive_the_arm_and_a_link_failure_causes_a_hold(hosts, tmp_path):
    robot_host, remote_host = hosts
    # Shared memory is disabled, because two real computers would have none.
    environment = create_default_environment(FASTDDS_BUILTIN_TRANSPORTS="UDPv4")
    command = create_host_command(robot_host, __file__, remote_host, str(tmp_path))
    result = json.loads(subprocess.check_output(command, env=environment, timeout=180))
    assert result["travel_m"] > 0.02
    assert result["is_swapped"]
    assert result["hold_delay_ns"] < 500_000_000
    assert result["travel_after_hold_m"] < 1e-4
    assert "no new frame" in result["arm_message"]
    assert result["knuckle"] == "0.8"


def measure_link_failure(remote_host, directory):
    """Run in the robot's namespace: start remote encoders, swap one, and take the link down."""
    rig = create_standin_rig(directory)
    graph = create_standin_graph(replace(rig, remote=tuple(rig.cameras), loopback_only=False))
    with ExitStack() as stack:
        for slot in rig.cameras:
            command = create_host_command(remote_host, "-m", "pes_ros.ros.nodes.encoder")
            command += ["--ros-args", "-r", f"__ns:=/pes/{slot}"]
            command += ["-p", f"checkpoint:={rig.models[slot]}", "-p", "monitor:=off"]
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
        client = stack.enter_context(
            start_graph(graph, separate_processes=True, private_domain=False)
        ).client
        start_motion(client)
        original_label = client.get_diagnostic("policy", "encoder/wrist")
        checkpoint = str(get_shipped_checkpoint("mask", "wrist"))
        client.set_remote_parameter("wrist/encoder", "checkpoint", checkpoint)
        with capture_messages(client, topics.EXECUTED_ACTION, STANDIN_POSE_TOPIC) as messages:
            client.spin_for(0.7)
            run_ip(f"-n {remote_host} link set {INTERFACE} down")
            link_down_ns = client.get_time_ns()
            client.spin_for(1.0)
        return {
            "is_swapped": client.get_diagnostic("policy", "encoder/wrist") != original_label,
            "travel_m": compute_travel_m(messages),
            "hold_delay_ns": int(find_first_hold_ns(messages, link_down_ns) - link_down_ns),
            "travel_after_hold_m": compute_travel_m(messages, link_down_ns + 700_000_000),
            "arm_message": client.get_diagnostic("arm"),
            "knuckle": client.get_diagnostic(STANDIN_NODE, "knuckle"),
        }


if __name__ == "__main__":
    print(json.dumps(measure_link_failure(sys.argv[1], Path(sys.argv[2]))))
