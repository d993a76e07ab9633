"""A latency baseline: the graph's topics, message sizes and executor, with no computation."""

import multiprocessing
import signal
import sys
from functools import partial

import numpy as np

from benchmarks.speed.harness.mock_driver import (
    COMMAND_TOPIC,
    JOINTS_TOPIC,
    POSE_TOPIC,
    SLOTS,
    get_camera_topic,
    replace_stamp,
)
from pes_ros.config.rig import load_sim_rig
from pes_ros.core.actions import POLICY, ActionChunk
from pes_ros.messages import codecs, images, topics
from pes_ros.messages.serialization import MessageHeader, read_stamp_ns
from pes_ros.messages.topics import NAMESPACE, Topic
from pes_ros.ros.framework.dds_profile import DdsProfile
from pes_ros.ros.framework.node import (
    COMMAND_QOS,
    DRIVER_STATE_QOS,
    RECORDING_QOS,
    STREAM_QOS,
    PesNode,
    run_node,
)

_HEADER = MessageHeader(0, "frame")
_ACTIONS = np.tile([0.5, 0, 0.1, 1, 0, 0, 0, 1], (8, 1))
_QOS_BY_TOPIC = {COMMAND_TOPIC: COMMAND_QOS, topics.EXECUTED_ACTION: RECORDING_QOS}
_STATE_TOPIC_BY_DRIVER_TOPIC = {POSE_TOPIC: topics.CURRENT_POSE, JOINTS_TOPIC: topics.GRIPPER_STATE}


def _encode_actions(action_count: int) -> bytes:
    chunk = ActionChunk.from_rate(0, _ACTIONS[:action_count], 20, load_sim_rig().robot, POLICY)
    return codecs.encode_chunk(chunk)


_PAYLOAD_BY_TOPIC = {
    topics.IMAGE: images.encode_image(_HEADER, np.zeros((84, 84, 3), np.uint8)),
    topics.LATENT: codecs.encode_latent(_HEADER, "label", np.zeros(1024)),
    topics.POLICY_ACTIONS: _encode_actions(8),
    topics.EXECUTED_ACTION: _encode_actions(1),
    COMMAND_TOPIC: codecs.encode_pose(_HEADER, _ACTIONS[0]),
}


class RelayNode(PesNode):
    """Publishes a fixed payload on each of `outputs` once all `inputs` have the same stamp."""

    def __init__(
        self, name: str, namespace: str, inputs: list[Topic], outputs: list[Topic]
    ) -> None:
        super().__init__(name, namespace)
        self._stamp_ns_by_topic = dict.fromkeys(inputs, 0)
        self._publisher_by_topic = {
            topic: self.create_topic_publisher(topic, _QOS_BY_TOPIC.get(topic, STREAM_QOS))
            for topic in outputs
        }
        for topic in inputs:
            self.subscribe(topic, partial(self._on_input, topic))
        for driver_topic, state_topic in _STATE_TOPIC_BY_DRIVER_TOPIC.items():
            if name == "arm":
                publisher = self.create_topic_publisher(state_topic)
                self.subscribe(driver_topic, publisher.publish, DRIVER_STATE_QOS)
            elif name == "policy":
                self.subscribe(state_topic, lambda raw: None, DRIVER_STATE_QOS)

    def _on_input(self, topic: Topic, raw: bytes) -> None:
        stamp_ns = read_stamp_ns(raw)
        self._stamp_ns_by_topic[topic] = stamp_ns
        if len(set(self._stamp_ns_by_topic.values())) == 1:
            for output_topic, publisher in self._publisher_by_topic.items():
                publisher.publish(replace_stamp(_PAYLOAD_BY_TOPIC[output_topic], stamp_ns))


def _fork_relay(
    profile: DdsProfile, name: str, namespace: str, inputs: list[Topic], outputs: list[Topic]
) -> None:
    create_node = partial(RelayNode, name, namespace, inputs, outputs)
    context = multiprocessing.get_context("fork")
    context.Process(target=run_node, args=(create_node, profile), daemon=True).start()


def main() -> None:
    latent_topics = [topics.LATENT.with_prefix(slot) for slot in SLOTS]
    arm_outputs = [COMMAND_TOPIC, topics.EXECUTED_ACTION]
    _fork_relay(DdsProfile.CONTROL, "policy", NAMESPACE, latent_topics, [topics.POLICY_ACTIONS])
    _fork_relay(DdsProfile.ARM, "arm", NAMESPACE, [topics.POLICY_ACTIONS], arm_outputs)
    for slot in SLOTS:
        namespace = f"{NAMESPACE}/{slot}"
        _fork_relay(
            DdsProfile.CAMERA, "camera", namespace, [get_camera_topic(slot)], [topics.IMAGE]
        )
        _fork_relay(DdsProfile.CONTROL, "encoder", namespace, [topics.IMAGE], [topics.LATENT])
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    signal.pause()


if __name__ == "__main__":
    main()
