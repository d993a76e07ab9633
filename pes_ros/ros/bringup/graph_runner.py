"""Run a graph without `ros2 launch`, either in this process or with one process per node."""

import gc
import json
import os
import pickle
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from subprocess import PIPE, Popen

import rclpy
from rclpy.signals import SignalHandlerOptions

from pes_ros.errors import PesError
from pes_ros.ros.bringup import supervisor
from pes_ros.ros.bringup.graph import GraphDescription, NodeSpec
from pes_ros.ros.client.graph_client import GraphClient
from pes_ros.ros.framework.dds_profile import DdsProfile, select_dds_profile
from pes_ros.ros.framework.domain_isolation import claim_private_environment
from pes_ros.ros.framework.executor import CachedWaitSetExecutor
from pes_ros.ros.framework.shared_memory import remove_stale_segments

_LOG_LEVEL_ARGUMENTS = "--ros-args", "--log-level", "warn"


@dataclass(frozen=True)
class RunningGraph:
    """A started graph, and the client that controls it."""

    client: GraphClient
    supervisor: "Popen[bytes] | None"
    """None if the nodes run in this process."""
    graph: GraphDescription
    directory: Path
    """The run's temporary directory."""

    @property
    def process_ids(self) -> dict[NodeSpec, int]:
        """Each node's current process ID, which a restart changes. Empty without a supervisor."""
        if not self.supervisor:
            return {}
        ids_by_name = json.loads((self.directory / supervisor.PROCESS_IDS_FILE).read_text())
        return {node: ids_by_name[node.name] for node in self.graph.nodes}


@contextmanager
def start_graph(
    graph: GraphDescription,
    *,
    separate_processes: bool,
    private_domain: bool = True,
    dds_profile: DdsProfile = DdsProfile.CONTROL,
) -> Iterator[RunningGraph]:
    """Run `graph` until the context exits.

    The graph's environment variables stay set in this process afterwards.

    Args:
        graph: The nodes to start. With no nodes, only the client starts.
        separate_processes: Run each node in its own process. Otherwise the nodes share the
            client's executor, and run only while the client spins.
        private_domain: Move this process to an unused ROS domain that is restricted to loopback.
        dds_profile: The profile for this process.
    """
    os.environ.update(graph.environment)
    if private_domain:
        os.environ.update(claim_private_environment())
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        supervisor_process = None
        if separate_processes and graph.nodes:
            supervisor_process = stack.enter_context(_start_supervisor(graph, directory))
        else:
            remove_stale_segments()
        parameters_path = directory / "host_parameters.yaml"
        graph.write_parameters(parameters_path)
        select_dds_profile(dds_profile)
        ros_arguments = [*_LOG_LEVEL_ARGUMENTS, "--params-file", str(parameters_path)]
        rclpy.init(args=ros_arguments, signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.try_shutdown)
        executor = CachedWaitSetExecutor()
        for spec in [] if supervisor_process else graph.nodes:
            node = import_module(spec.module).NODE(spec.namespace)
            for process_node in (node, *node.colocated_nodes):
                executor.add_node(process_node)
                stack.callback(process_node.destroy_node)
            stack.callback(node.on_shutdown)
        client = GraphClient(executor, graph.namespace)
        stack.callback(client.destroy_node)
        # A full collection of the imported objects would stall the executor for a control period.
        gc.freeze()
        stack.callback(gc.unfreeze)
        yield RunningGraph(client, supervisor_process, graph, directory)


@contextmanager
def _start_supervisor(graph: GraphDescription, directory: Path) -> Iterator["Popen[bytes]"]:
    command = [sys.executable, "-m", supervisor.__name__, *_LOG_LEVEL_ARGUMENTS]
    with Popen(command, stdin=PIPE, stdout=PIPE, bufsize=0) as process:
        assert process.stdin and process.stdout
        try:
            pickle.dump((graph, directory), process.stdin)
            if not process.stdout.readline():
                raise PesError("The nodes failed to start. See the error above.")
            yield process
        finally:
            # On KeyboardInterrupt, Popen.__exit__ would not wait for the nodes to stop.
            process.communicate()
