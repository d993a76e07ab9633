"""Fork one process per node, and restart the nodes that exit.

The supervisor imports the nodes before it forks, so they share the import time and the memory.
As a program, it reads a pickled graph and directory from standard input, and runs the graph until
standard input is closed.
"""

import gc
import multiprocessing
import os
import pickle
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import islice
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from rclpy.type_support import check_for_type_support

from pes_ros.messages import topics
from pes_ros.ros.bringup.graph import GraphDescription, NodeSpec
from pes_ros.ros.bringup.restart_policy import SIMULATED_ROBOTS, RestartBackoff, should_restart
from pes_ros.ros.framework.node import NODE_STOP_SIGNALS, import_interface_class
from pes_ros.ros.framework.saved_parameters import SAVED_PARAMETERS, write_json
from pes_ros.ros.framework.shared_memory import remove_stale_segments
from pes_ros.system.malloc import trim_heap
from pes_ros.system.progress import print_status

PROCESS_IDS_FILE = "process_ids.json"
"""A file in the run's directory that maps fully qualified node names to current process IDs."""

_SIMULATOR_EXECUTABLE = "sim"
_POLL_PERIOD_S = 0.1
_STOP_TIMEOUT_S = 8.0
"""This must be less than the 10 s after which launch sends SIGKILL to the supervisor."""


def run_graph(
    graph: GraphDescription,
    ros_arguments: Sequence[str],
    directory: Path,
    should_stop: Callable[[], bool],
    on_started: Callable[[], None] = lambda: None,
) -> int:
    """Run `graph` until a stop signal arrives or `should_stop` is true. Return the exit status.

    This process must not have initialized ROS, because it forks. `ros_arguments` are passed to
    every node, and `directory` is for temporary files.
    """
    os.environ.update(graph.environment)
    remove_stale_segments()
    _import_nodes(graph)
    supervisor = _NodeSupervisor(graph, ros_arguments, directory)
    try:
        supervisor.start_nodes(graph.nodes)
        on_started()
        supervisor.supervise_nodes(should_stop)
    finally:
        _stop_nodes(supervisor.processes)
        remove_stale_segments()
    return int(any(process.exitcode for process in supervisor.processes.values()))


class _NodeSupervisor:
    def __init__(
        self, graph: GraphDescription, ros_arguments: Sequence[str], directory: Path
    ) -> None:
        self.processes: dict[NodeSpec, BaseProcess] = {}
        self._namespace = graph.namespace
        self._ros_arguments = ros_arguments
        self._directory = directory
        self._parameters_path = directory / "parameters.yaml"
        graph.write_parameters(self._parameters_path)
        self._node_by_sentinel: dict[Any, NodeSpec] = {}
        """The running nodes, by `Process.sentinel`."""
        self._start_times_s: dict[NodeSpec, float] = {}
        self._restart_times_s: dict[NodeSpec, float] = {}
        self._backoffs = defaultdict[NodeSpec, RestartBackoff](RestartBackoff)
        self._signal_pipe, wakeup_fd = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(wakeup_fd)
        for signal_number in NODE_STOP_SIGNALS:
            signal.signal(signal_number, lambda *_: None)

    def start_nodes(self, nodes: Sequence[NodeSpec]) -> None:
        # Python discards a signal that arrives during a fork. Each node unblocks these itself.
        signal.pthread_sigmask(signal.SIG_BLOCK, NODE_STOP_SIGNALS)
        for node in nodes:
            process = multiprocessing.get_context("fork").Process(
                target=self._run_node_process, args=(node,)
            )
            process.start()
            self.processes[node] = process
            self._node_by_sentinel[process.sentinel] = node
            self._start_times_s[node] = time.monotonic()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, NODE_STOP_SIGNALS)
        process_ids = {node.name: process.pid for node, process in self.processes.items()}
        write_json(self._directory / PROCESS_IDS_FILE, process_ids)

    def supervise_nodes(self, should_stop: Callable[[], bool]) -> None:
        """Restart nodes that exit, until a stop is requested or no node remains."""
        while self._node_by_sentinel or self._restart_times_s:
            ready_handles = wait([self._signal_pipe, *self._node_by_sentinel], _POLL_PERIOD_S)
            if self._signal_pipe in ready_handles or should_stop():
                return
            for node in [self._node_by_sentinel.pop(sentinel) for sentinel in ready_handles]:
                if not self._schedule_restart(node) and node.executable in SIMULATED_ROBOTS:
                    return
            self._restart_due_nodes()

    def _schedule_restart(self, node: NodeSpec) -> bool:
        """Report that `node` has exited, and return whether it will be restarted."""
        process = self.processes[node]
        process.join()
        exit_code = process.exitcode or 0
        message = f"The node {node.name} exited with status {exit_code}."
        if not should_restart(node.executable, exit_code):
            print_status(f"{message} It is not restarted.")
            return False
        now_s = time.monotonic()
        delay_s = self._backoffs[node].compute_next_delay_s(now_s - self._start_times_s[node])
        self._restart_times_s[node] = now_s + delay_s
        print_status(f"{message} Restarting it in {delay_s:g} s.")
        return True

    def _restart_due_nodes(self) -> None:
        now_s = time.monotonic()
        nodes = [node for node, time_s in self._restart_times_s.items() if time_s <= now_s]
        for node in nodes:
            del self._restart_times_s[node]
        if nodes:
            remove_stale_segments()
            self.start_nodes(nodes)

    def _run_node_process(self, node: NodeSpec) -> None:
        # Otherwise a signal to this node would reach the supervisor, and stop the whole graph.
        signal.set_wakeup_fd(-1)
        # Standard output is reserved for the supervisor's start notification.
        os.dup2(2, 1)
        # Set the process name that `top` shows and `pgrep` matches.
        Path("/proc/self/comm").write_text(node.name.removeprefix(f"{self._namespace}/"))
        SAVED_PARAMETERS.open(self._directory / f"{node.name[1:].replace('/', '.')}.json")
        sys.argv[1:] = [*node.create_ros_arguments(self._parameters_path), *self._ros_arguments]
        sys.exit(import_module(node.module).main())


def _import_nodes(graph: GraphDescription) -> None:
    for node in graph.nodes:
        # The simulator's imports take seconds, and no other node needs them.
        if node.executable != _SIMULATOR_EXECUTABLE:
            import_module(node.module)
    _load_message_libraries()
    gc.collect()
    trim_heap()
    # Garbage collection in a node would write to every object, and so copy the shared pages.
    gc.freeze()


def _load_message_libraries() -> None:
    """Load the type support before forking. rclpy would load it lazily, once in each node."""
    for topic in vars(topics).values():
        if isinstance(topic, topics.Topic):
            import_interface_class(topic.type)
    for name, module in list(sys.modules.items()):
        if name.endswith((".msg", ".srv")):
            classes = (value for value in vars(module).values() if hasattr(value, "_TYPE_SUPPORT"))
            # One class loads the library of its whole package.
            for interface_class in islice(classes, 1):
                check_for_type_support(interface_class)


def _stop_nodes(processes: dict[NodeSpec, BaseProcess]) -> None:
    """Send SIGTERM to each running node, and SIGKILL to any that exceeds `_STOP_TIMEOUT_S`."""
    running = {node: process for node, process in processes.items() if process.is_alive()}
    for process in running.values():
        process.terminate()
    deadline_s = time.monotonic() + _STOP_TIMEOUT_S
    killed_names = []
    for node, process in running.items():
        process.join(max(0.0, deadline_s - time.monotonic()))
        if process.is_alive():
            process.kill()
            process.join()
            killed_names.append(node.name)
    for node, process in running.items():
        if process.exitcode and node.name not in killed_names:
            print_status(f"The node {node.name} exited with status {process.exitcode} on shutdown.")
    if killed_names:
        print_status(
            f"Killed {', '.join(killed_names)}, still running {_STOP_TIMEOUT_S:g} s after SIGTERM."
        )


def main() -> int:
    graph, directory = pickle.load(sys.stdin.buffer)
    return run_graph(
        graph,
        sys.argv[1:],
        directory,
        should_stop=lambda: bool(wait([sys.stdin.fileno()], timeout=0)),
        on_started=lambda: print("started", flush=True),
    )


if __name__ == "__main__":
    raise SystemExit(main())
