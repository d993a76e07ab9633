"""The `recorder` node, which writes one bag for each episode. It cannot delay control."""

import json
from collections.abc import Callable
from functools import partial

from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import String

from pes_ros.data.episodes.bag_writer import FAILURE, KEPT, SUCCESS
from pes_ros.data.recording.recorder_session import RecorderSession
from pes_ros.messages import topics
from pes_ros.messages.state_codec import StateCodec
from pes_ros.messages.status import (
    ArmStatus,
    EpisodeOutcome,
    EpisodeStart,
    RecordedSettings,
    decode_status,
)
from pes_ros.messages.topics import Topic
from pes_ros.ros.framework.node import (
    LATCHED_QOS,
    RECORDING_QOS,
    NodeDiagnostics,
    PesNode,
    StatusPublisher,
    run_node,
)
from pes_ros.ros.framework.node_settings import RecorderNodeSettings
from pes_ros.ros.framework.parameters import MutableSettings, declare_settings
from pes_ros.runtime.text_encoder import parse_instruction

MUTABLE_FIELDS = "task_text", "replay_of"
_CHECK_PERIOD_S = 0.2
_DRIVER_RECORDING_QOS = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)


class RecorderNode(PesNode):
    """Connects a `RecorderSession` to the recorded topics and to the recorder's services."""

    def __init__(self, namespace: str | None = None) -> None:
        super().__init__("recorder", namespace)
        settings = declare_settings(self, RecorderNodeSettings, MUTABLE_FIELDS)
        self._status_publisher = StatusPublisher(self, topics.RECORDER_STATUS)
        self._session = RecorderSession(
            settings,
            get_time_ns=self.get_time_ns,
            logger=self.get_logger(),
            on_status_change=self.publish_diagnostics,
        )
        MutableSettings(self, settings, lambda new_settings, _: new_settings, self._set_settings)
        self._subscribe_to_robot(settings)
        self._subscribe_to_cameras(settings.slots)
        self._subscribe_to_events(settings)
        self._create_services()
        self.create_steady_timer(_CHECK_PERIOD_S, self._check_health)

    def collect_diagnostics(self) -> NodeDiagnostics:
        session = self._session
        status = session.status
        values = {
            "out": session.dataset_directory,
            "recording": status.recording,
            "saved": session.saved_count,
        }
        if session.recorder:
            values["frames"] = session.recorder.pairer.frame_count
            values["unused_frames"] = json.dumps(session.recorder.pairer.count_unused_frames())
        return NodeDiagnostics(status.problem or None, values)

    def publish_diagnostics(self) -> None:
        self._status_publisher.update(self._session.status)
        super().publish_diagnostics()

    def on_shutdown(self) -> None:
        self._session.close()

    def _subscribe_to_robot(self, settings: RecorderNodeSettings) -> None:
        graph_topics = (*StateCodec(settings.robot).topics, topics.SIM_SNAPSHOT)
        source_names = {topic: topic.name for topic in graph_topics}
        # The driver's topics are stored under the graph's standard names.
        source_names[topics.JOINT_STATES] = settings.joint_states_topic
        source_names[topics.WRENCH] = settings.wrench_topic
        for topic, source_name in source_names.items():
            if source_name:
                on_message = partial(self._session.process_message, topic)
                self.subscribe(Topic(source_name, topic.type), on_message, _DRIVER_RECORDING_QOS)
        on_action = partial(self._session.process_message, topics.EXECUTED_ACTION)
        self.subscribe(topics.EXECUTED_ACTION, on_action, RECORDING_QOS)

    def _subscribe_to_cameras(self, slots: tuple[str, ...]) -> None:
        for slot in slots:
            for slot_topic in (topics.IMAGE_COMPRESSED, topics.DEPTH_COMPRESSED):
                topic = slot_topic.with_prefix(slot)
                self.subscribe(topic, partial(self._session.process_message, topic), RECORDING_QOS)
            info_topic = topics.CAMERA_INFO.with_prefix(slot)
            self.subscribe(info_topic, partial(self._session.process_calibration, info_topic))

    def _subscribe_to_events(self, settings: RecorderNodeSettings) -> None:
        slot_nodes = [f"{slot}/{name}" for slot in settings.slots for name in ("camera", "encoder")]
        for node_name in ("policy", *slot_nodes):
            self.subscribe_status(
                topics.NODE_SETTINGS.with_prefix(node_name),
                RecordedSettings,
                partial(self._on_node_settings, node_name),
            )
        self.subscribe_status(topics.SIM_START, EpisodeStart, self._session.process_episode_start)
        self.subscribe(topics.INSTRUCTION, self._on_instruction, LATCHED_QOS)
        if settings.automatic:
            # This subscription is not latched: an earlier episode's outcome must not end this one.
            self.subscribe(topics.SIM_OUTCOME, self._on_outcome)
            self.subscribe_status(topics.ARM_STATUS, ArmStatus, self._session.process_arm_status)

    def _create_services(self) -> None:
        session = self._session
        handlers: dict[str, Callable[[], str]] = {
            "start": session.start_episode,
            "keep": partial(session.finish_episode, KEPT),
            "success": partial(session.finish_episode, SUCCESS),
            "failure": partial(session.finish_episode, FAILURE),
            "discard": session.discard_episode,
            "undo": session.undo_discard,
        }
        for request, handler in handlers.items():
            self.create_trigger_service(topics.RECORDER_SERVICES[request], handler)

    def _set_settings(self, settings: RecorderNodeSettings) -> None:
        self._session.settings = settings

    def _check_health(self) -> None:
        if problem := self._session.check_health():
            self.get_logger().warning(problem, throttle_duration_sec=2.0)

    def _on_node_settings(self, node_name: str, settings: RecordedSettings) -> None:
        self._session.process_node_settings(node_name, settings.values)

    def _on_instruction(self, message: String) -> None:
        instruction = parse_instruction(message.data)
        self._session.process_instruction(instruction.text if instruction else "")

    def _on_outcome(self, message: String) -> None:
        self._session.process_episode_outcome(decode_status(EpisodeOutcome, message.data))


NODE = RecorderNode


def main() -> int:
    return run_node(NODE)


if __name__ == "__main__":
    raise SystemExit(main())
