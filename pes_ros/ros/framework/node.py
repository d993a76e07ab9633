"""The base class of every node, its QoS profiles, and the main loop of a node's process."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from multiprocessing import parent_process
from typing import Any

import cv2
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import String
from std_srvs.srv import Trigger

from pes_ros.core.actions import SECOND_NS
from pes_ros.errors import PesError
from pes_ros.messages import topics
from pes_ros.messages.status import RecordedSettings, StatusT, decode_status, encode_status
from pes_ros.messages.topics import Topic
from pes_ros.ros.framework.dds_profile import DdsProfile, select_dds_profile
from pes_ros.ros.framework.executor import CachedWaitSetExecutor, dispatch_next_message
from pes_ros.system.malloc import retain_freed_memory, trim_heap
from pes_ros.system.signals import STOP_SIGNALS

STREAM_QOS = QoSProfile(depth=2)
COMMAND_QOS = QoSProfile(depth=1)
LATCHED_QOS = QoSProfile(depth=4, durability=DurabilityPolicy.TRANSIENT_LOCAL)
DRIVER_STATE_QOS = QoSProfile(depth=4, reliability=ReliabilityPolicy.BEST_EFFORT)
"""A best-effort subscription is compatible with both reliable and best-effort publishers."""
LATEST_STATE_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
RECORDING_QOS = QoSProfile(depth=100)

NODE_STOP_SIGNALS = [*STOP_SIGNALS, signal.SIGQUIT]
"""By default, SIGQUIT from the keyboard would kill the arm node before it sends a stop."""

_DIAGNOSTICS_PERIOD_S = 0.5


@dataclass(frozen=True)
class NodeDiagnostics:
    """One node's entry on `/diagnostics`. A `problem` raises its level to WARN."""

    problem: str | None = None
    values: Mapping[str, object] = field(default_factory=dict)
    settings: Mapping[str, object] = field(default_factory=dict)
    """Values that are also published on `<node>/settings`, for the recorder to store."""


def import_interface_class(type_name: str) -> Any:
    """Return the class of a type such as `sensor_msgs/msg/Image`.

    Some types exist only in a full ROS 2 installation. A missing one raises PesError.
    """
    module_path, _, class_name = type_name.rpartition("/")
    try:
        return getattr(import_module(module_path.replace("/", ".")), class_name)
    except (ImportError, AttributeError) as error:
        package = type_name.partition("/")[0].replace("_", "-")
        raise PesError(f"This rig needs {type_name}. Install ros-$ROS_DISTRO-{package}.") from error


class _PolledCallbackGroup(MutuallyExclusiveCallbackGroup):  # type: ignore[misc]
    """A group of subscriptions that executors exclude from their wait sets."""

    def __init__(self) -> None:
        super().__init__()
        self.subscriptions: list[Any] = []

    def can_execute(self, entity: Any) -> bool:
        return entity not in self.subscriptions


class StatusPublisher:
    """Publishes a dataclass of `messages.status` on a latched topic."""

    def __init__(self, node: "PesNode", topic: Topic) -> None:
        self._publisher = node.create_topic_publisher(topic, LATCHED_QOS)
        self._last_message: object = None

    def publish(self, message: object) -> None:
        """Publish `message`, even if it equals the previous one."""
        self._last_message = message
        self._publisher.publish(String(data=encode_status(message)))

    def update(self, message: object) -> bool:
        """Publish `message` if it differs from the previous one, and return whether it did."""
        if message == self._last_message:
            return False
        self.publish(message)
        return True


class PesNode(Node):  # type: ignore[misc]
    """A node whose subscriptions and timers keep running while it serves a parameter request."""

    def __init__(self, name: str, namespace: str | None, **options: Any) -> None:
        super().__init__(name, namespace=namespace, **options)
        self.colocated_nodes: list[PesNode] = []
        """Additional nodes that run in this node's process."""
        self.data_callback_group = MutuallyExclusiveCallbackGroup()
        self._polled_group = _PolledCallbackGroup()
        self._diagnostics_publisher = self.create_topic_publisher(topics.DIAGNOSTICS, RECORDING_QOS)
        self._settings_publisher: StatusPublisher | None = None
        self._rejected_count = 0
        self._last_rejection = ""
        self._cycle_count = 0
        self._count_start_ns = self.get_time_ns()
        self._rate_hz = 0.0
        self.create_steady_timer(_DIAGNOSTICS_PERIOD_S, self._on_diagnostics_timer)

    def get_time_ns(self) -> int:
        """Return the node's ROS time, which follows `/clock` if `use_sim_time` is set."""
        return int(self.get_clock().now().nanoseconds)

    def create_topic_publisher(self, topic: Topic, qos: QoSProfile = STREAM_QOS) -> Any:
        """Create a publisher that accepts both message objects and serialized bytes."""
        return self.create_publisher(import_interface_class(topic.type), topic.name, qos)

    def subscribe(
        self,
        topic: Topic,
        callback: Callable[[Any], None],
        qos: QoSProfile = STREAM_QOS,
        polled: bool = False,
    ) -> Any:
        """Subscribe to `topic`, and return the subscription.

        `callback` receives a String or a DiagnosticArray as a message object, and any other type as
        serialized bytes. If it raises PesError, the message is counted as rejected. Messages on a
        `polled` topic do not wake the executor, and stay queued until `poll_subscriptions`.
        """

        def on_message(message: Any) -> None:
            try:
                callback(message)
            except PesError as error:
                self._rejected_count += 1
                self._last_rejection = str(error)
                self.on_input_rejected(str(error))

        subscription = self.create_subscription(
            import_interface_class(topic.type),
            topic.name,
            on_message,
            qos,
            callback_group=self._polled_group if polled else self.data_callback_group,
            raw=topic.type not in (topics.STRING_TYPE, topics.DIAGNOSTICS.type),
        )
        if polled:
            self._polled_group.subscriptions.append(subscription)
        return subscription

    def subscribe_status(
        self, topic: Topic, status_class: type[StatusT], callback: Callable[[StatusT], None]
    ) -> None:
        """Call `callback` with each valid `status_class` message on the latched `topic`."""
        self.subscribe(
            topic, lambda message: callback(decode_status(status_class, message.data)), LATCHED_QOS
        )

    def poll_subscriptions(self) -> None:
        """Run the callback of each polled subscription for every queued message."""
        for subscription in self._polled_group.subscriptions:
            while dispatch_next_message(subscription):
                pass

    def create_trigger_service(self, name: str, handler: Callable[[], str]) -> None:
        """Create a Trigger service that responds with `handler`'s return value or its error."""

        def on_request(request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            try:
                response.message = handler()
                response.success = True
            except (PesError, OSError) as error:
                response.message = str(error)
            return response

        self.create_service(Trigger, name, on_request)

    def create_steady_timer(self, period_s: float, callback: Callable[[], None]) -> Any:
        """Create a timer on the steady clock, so that watchdogs still run if `/clock` stops."""
        return self.create_timer(
            period_s, callback, self.data_callback_group, Clock(clock_type=ClockType.STEADY_TIME)
        )

    def count_cycle(self) -> None:
        """Count one cycle toward the `rate_hz` in the diagnostics."""
        self._cycle_count += 1

    def on_input_rejected(self, reason: str) -> None:
        """Log that a message could not be used. Subclasses may also report it."""
        self.get_logger().warning(reason, throttle_duration_sec=2.0)

    def collect_diagnostics(self) -> NodeDiagnostics:
        """Return the node's current diagnostics. Subclasses override this."""
        return NodeDiagnostics()

    def on_shutdown(self) -> None:
        """Run at shutdown, while publishing still works. Subclasses override this."""

    def publish_diagnostics(self) -> None:
        """Publish the diagnostics now, in addition to their periodic publication."""
        diagnostics = self.collect_diagnostics()
        values = {"rate_hz": round(self._rate_hz, 1), **diagnostics.settings, **diagnostics.values}
        if self._rejected_count:
            values["rejected_messages"] = self._rejected_count
            values["last_rejection"] = self._last_rejection
        if diagnostics.settings:
            self._publish_settings(diagnostics.settings)
        entry = DiagnosticStatus(
            level=DiagnosticStatus.WARN if diagnostics.problem else DiagnosticStatus.OK,
            name=self.get_fully_qualified_name(),
            message=diagnostics.problem or "ok",
            hardware_id="pes_ros",
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        array = DiagnosticArray(status=[entry])
        array.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics_publisher.publish(array)

    def _publish_settings(self, settings: Mapping[str, object]) -> None:
        if not self._settings_publisher:
            topic = topics.NODE_SETTINGS.with_prefix(self.get_name())
            self._settings_publisher = StatusPublisher(self, topic)
        values = {key: str(value) for key, value in settings.items()}
        self._settings_publisher.update(RecordedSettings(values))

    def _on_diagnostics_timer(self) -> None:
        now_ns = self.get_time_ns()
        self._rate_hz = self._cycle_count * SECOND_NS / max(1, now_ns - self._count_start_ns)
        self._cycle_count = 0
        self._count_start_ns = now_ns
        self.publish_diagnostics()


def run_node(
    create_node: Callable[[], PesNode], dds_profile: DdsProfile = DdsProfile.CONTROL
) -> int:
    """Spin a node until one of `NODE_STOP_SIGNALS` arrives, then return the exit status."""
    received_signals: list[int] = []
    # rclpy's own handlers close the context first, after which no stop command can be sent.
    for stop_signal in NODE_STOP_SIGNALS:
        signal.signal(stop_signal, lambda number, _: received_signals.append(number))
    # The supervisor blocks these signals while it forks.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, NODE_STOP_SIGNALS)
    select_dds_profile(dds_profile)
    # The nodes share the cores, and waking a thread pool takes longer than processing a frame.
    cv2.setNumThreads(0)
    retain_freed_memory()
    # A SCHED_BATCH thread does not preempt the publisher that woke it, which finishes first.
    if dds_profile is not DdsProfile.ARM and os.sched_getscheduler(0) == os.SCHED_OTHER:
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    # A node must stop commanding the robot if its supervisor is killed.
    supervisor = parent_process()
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = create_node()
        executor = CachedWaitSetExecutor()
        for process_node in (node, *node.colocated_nodes):
            executor.add_node(process_node)
        # A full garbage collection of the imported objects would take a whole control period.
        gc.freeze()
        trim_heap()
        try:
            while not received_signals and (not supervisor or supervisor.pid == os.getppid()):
                executor.spin_once()
        finally:
            node.on_shutdown()
        # A forked process exits without destructors, so Fast DDS would leave its shared memory.
        for process_node in (*node.colocated_nodes, node):
            process_node.destroy_node()
    except PesError as error:
        print(f"pes: {error}", file=sys.stderr)
        return 1
    finally:
        rclpy.try_shutdown()
    return 0
