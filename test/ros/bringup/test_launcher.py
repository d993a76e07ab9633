"""The `graph` executable, which the launch files start."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from pes_ros.errors import PesError
from pes_ros.ros.bringup import launcher
from pes_ros.ros.bringup.graph import GraphDescription
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.ros.bringup.launch_arguments import create_command_line
from support.rigs import STANDIN_RIG_PATH

LAUNCHER_COMMAND = sys.executable, "-m", launcher.__name__
STANDIN_ARGUMENTS = f"config={STANDIN_RIG_PATH}", "decoder=none"
NODE_NAMES = {"arm", "overlay", "teleop", "wrist/camera", "scene/camera"}
SEGMENT_LOCK_PATTERN = re.compile(r"/dev/shm/fast[a-z]+_[0-9a-f]{16}_el")


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def get_node_processes(supervisor):
    return {process.name(): process for process in psutil.Process(supervisor.pid).children()}


def list_segment_files(process):
    """Return the files of the Fast DDS segments whose lock `process` holds."""
    open_paths = [os.path.realpath(link) for link in Path(f"/proc/{process.pid}/fd").iterdir()]
    lock_paths = filter(SEGMENT_LOCK_PATTERN.fullmatch, open_paths)
    return [Path(path) for lock in lock_paths for path in (lock, lock.removesuffix("_el"))]


@pytest.fixture
def client():
    with start_graph(GraphDescription(), separate_processes=True) as running_graph:
        yield running_graph.client


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "stderr.log"


@pytest.fixture
def supervisor(client, log_path):
    """The launcher's process, once each of its nodes has published diagnostics."""
    command = [*LAUNCHER_COMMAND, *STANDIN_ARGUMENTS, "--ros-args", "-r", "arm/enable:=remapped"]
    with log_path.open("w") as log_file, subprocess.Popen(command, stderr=log_file) as process:
        try:
            client.wait_until(lambda: all(map(client.get_diagnostic, NODE_NAMES)), "every node")
            yield process
        finally:
            process.terminate()


def test_every_node_but_the_arm_restarts_with_its_current_parameters(client, supervisor, log_path):
    original_nodes = get_node_processes(supervisor)
    assert original_nodes.keys() == NODE_NAMES
    client.wait_until(
        lambda: "/pes/remapped" in dict(client.get_service_names_and_types()), "the remapping"
    )
    client.set_remote_parameter("wrist/camera", "lens", "mask")
    with pytest.raises(PesError, match="Unknown lens"):
        client.set_remote_parameter("wrist/camera", "lens", "missing")

    orphaned_files = list_segment_files(original_nodes["wrist/camera"])
    original_nodes["arm"].kill()
    original_nodes["wrist/camera"].kill()
    original_nodes["overlay"].terminate()
    client.spin_for(0.5)
    client.diagnostics.clear()
    client.wait_until(lambda: all(map(client.get_diagnostic, NODE_NAMES - {"arm"})), "the restarts")
    assert client.get_diagnostic("wrist/camera", "lens").startswith("mask")
    client.wait_until(
        lambda: client.count_publishers("wrist/image") == 1, "the killed node's lease to expire", 10
    )
    current_nodes = get_node_processes(supervisor)
    assert current_nodes.keys() == NODE_NAMES - {"arm"}
    restarted_names = {name for name, node in current_nodes.items() if node != original_nodes[name]}
    assert restarted_names == {"wrist/camera", "overlay"}

    current_files = [path for node in current_nodes.values() for path in list_segment_files(node)]
    supervisor.send_signal(signal.SIGINT)
    assert supervisor.wait(30) == 1
    assert not any(map(is_running, current_nodes.values()))
    assert orphaned_files and current_files
    assert [path for path in (*orphaned_files, *current_files) if path.exists()] == []
    log = log_path.read_text()
    assert "/pes/arm exited with status -9. It is not restarted." in log
    assert "Traceback" not in log


def test_every_node_exits_when_the_supervisor_is_killed(client, supervisor):
    nodes = get_node_processes(supervisor)
    assert nodes.keys() == NODE_NAMES
    supervisor.kill()
    client.wait_until(lambda: not any(map(is_running, nodes.values())), "the nodes to exit", 20)


def test_sighup_stops_every_node_including_an_unresponsive_one(supervisor, log_path):
    nodes = get_node_processes(supervisor)
    nodes["overlay"].suspend()
    supervisor.send_signal(signal.SIGHUP)
    assert supervisor.wait(30) == 1
    assert not any(map(is_running, nodes.values()))
    assert "Killed /pes/overlay, still running" in log_path.read_text()


def test_the_graph_stops_when_its_parent_launch_process_is_killed():
    arguments = create_command_line({"config": STANDIN_RIG_PATH, "decoder": "none"})
    # The trailing command keeps the shell from replacing itself with the launcher.
    with psutil.Popen(["sh", "-c", '"$@"; true', "sh", *LAUNCHER_COMMAND, *arguments]) as parent:
        processes = []
        while is_running(parent) and len(processes) <= len(NODE_NAMES):
            time.sleep(0.05)
            processes = parent.children(recursive=True)
        parent.kill()
    try:
        deadline_s = time.monotonic() + 20
        while any(map(is_running, processes)) and time.monotonic() < deadline_s:
            time.sleep(0.05)
        assert len(processes) == len(NODE_NAMES) + 1
        assert not any(map(is_running, processes))
    finally:
        for process in filter(is_running, processes):
            process.kill()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGQUIT])
def test_a_keyboard_signal_during_forking_stops_every_node(signal_number):
    command = [*LAUNCHER_COMMAND, *STANDIN_ARGUMENTS]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            children_path = Path(f"/proc/{process.pid}/task/{process.pid}/children")
            while process.poll() is None and len(children_path.read_text().split()) < 2:
                time.sleep(0.0005)
            os.killpg(process.pid, signal_number)
            assert process.wait(30) == 0
        finally:
            process.kill()
