"""The `standin` node: a driver and two cameras without physics, with injectable faults.

Its rig file is config/standin.yaml. If its `config` parameter names a joint-space rig, it imitates
that rig's controllers instead.
"""

import time

from pes_ros.messages import codecs
from pes_ros.messages.topics import Topic
from pes_ros.ros.framework.dds_profile import DdsProfile
from pes_ros.ros.framework.node import COMMAND_QOS, NodeDiagnostics, PesNode, run_node
from pes_ros.ros.framework.parameters import MutableSettings, declare_settings
from pes_ros.ros.io.standin_controller import StandinControllerNode
from pes_ros.sim.standin.cameras import SCENE_IMAGE_TOPIC, WRIST_IMAGE_TOPIC
from pes_ros.sim.standin.pipeline import (
    JOINT_STATE_TOPIC,
    POSE_TOPIC,
    WRENCH_TOPIC,
    StandinPipeline,
)
from pes_ros.sim.standin.settings import StandinSettings

MUTABLE_FIELDS = ("fault",)
_STATE_RATE_HZ = 100
_GRIPPER_COMMAND_TOPIC = Topic("gripper", codecs.GRIPPER_COMMAND_TYPE)


class StandinNode(PesNode):
    """Steps a `StandinPipeline` in real time, and hosts a node for each joint controller."""

    def __init__(self, namespace: str | None = None) -> None:
        super().__init__("standin", namespace)
        settings = declare_settings(self, StandinSettings, MUTABLE_FIELDS)
        self._settings = MutableSettings(self, settings, lambda new_settings, _: new_settings)
        self._pipeline = StandinPipeline(settings)
        self._last_step_s = time.monotonic()
        self._controller_nodes = [
            StandinControllerNode(controller_settings, controller)
            for controller_settings, controller in self._pipeline.joint_controllers
        ]
        self.colocated_nodes += self._controller_nodes
        output_topics = [WRENCH_TOPIC, WRIST_IMAGE_TOPIC, SCENE_IMAGE_TOPIC]
        if not self._controller_nodes:
            output_topics += [POSE_TOPIC, JOINT_STATE_TOPIC]
            self.subscribe(self._pipeline.command_topic, self._on_command, COMMAND_QOS)
            self.subscribe(
                _GRIPPER_COMMAND_TOPIC, self._pipeline.process_gripper_command, COMMAND_QOS
            )
        self._topic_publishers = {
            topic: self.create_topic_publisher(topic) for topic in output_topics
        }
        self.create_steady_timer(1 / _STATE_RATE_HZ, self._run_step)
        self.create_steady_timer(1 / settings.camera_rate_hz, self._publish_images)

    def collect_diagnostics(self) -> NodeDiagnostics:
        values = {
            "fault": self._settings.current.fault,
            "frames": self._pipeline.cameras.frame_count,
            "knuckle": self._pipeline.knuckle_position,
        }
        return NodeDiagnostics(values=values)

    def _on_command(self, raw: bytes) -> None:
        publisher_count = self.count_publishers(self._pipeline.command_topic.name)
        self._pipeline.process_command(raw, publisher_count)

    def _run_step(self) -> None:
        steady_s = time.monotonic()
        dt_s = steady_s - self._last_step_s
        self._last_step_s = steady_s
        state = self._pipeline.step(self._settings.current.fault, self.get_time_ns(), dt_s)
        for node, raw in zip(self._controller_nodes, state.controller_states, strict=False):
            node.state_publisher.publish(raw)
        for topic, raw in state.messages.items():
            self._topic_publishers[topic].publish(raw)
        self.count_cycle()

    def _publish_images(self) -> None:
        fault = self._settings.current.fault
        for topic, raw in self._pipeline.cameras.capture_images(fault, self.get_time_ns()):
            self._topic_publishers[topic].publish(raw)


NODE = StandinNode


def main() -> int:
    return run_node(NODE, DdsProfile.CAMERA)


if __name__ == "__main__":
    raise SystemExit(main())
