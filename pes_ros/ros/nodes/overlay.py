"""The `overlay` node. It subscribes and renders only while it has a subscriber or a window."""

from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from std_msgs.msg import String

from pes_ros.core.array_types import ImageArray
from pes_ros.devices.window import ImageWindow
from pes_ros.messages import images, topics
from pes_ros.messages.serialization import MessageHeader
from pes_ros.messages.status import parse_diagnostics
from pes_ros.ros.framework.node import RECORDING_QOS, PesNode, run_node
from pes_ros.ros.framework.node_settings import OverlayNodeSettings
from pes_ros.ros.framework.parameters import declare_settings
from pes_ros.vision.overlay_pipeline import OverlayPipeline

_CHECK_PERIOD_S = 0.25
_KEY_POLL_PERIOD_S = 0.025


class OverlayNode(PesNode):
    """Publishes the output of an `OverlayPipeline`, and forwards its window's keys to teleop."""

    def __init__(self, namespace: str | None = None) -> None:
        super().__init__("overlay", namespace)
        settings = declare_settings(self, OverlayNodeSettings)
        self._slots = settings.slots
        self._pipeline = OverlayPipeline(settings.slots, self.get_namespace())
        self._window = ImageWindow("pes_ros") if settings.window else None
        if self._window:
            self._key_publisher = self.create_topic_publisher(topics.TELEOP_KEYS)
            self.create_steady_timer(_KEY_POLL_PERIOD_S, self._forward_keys)
        self._overlay_publisher = self.create_topic_publisher(topics.OVERLAY)
        self._input_subscriptions: list[Any] = []
        self.create_steady_timer(_CHECK_PERIOD_S, self._on_check_timer)

    def _on_check_timer(self) -> None:
        if not (self._window or self._overlay_publisher.get_subscription_count()):
            while self._input_subscriptions:
                self.destroy_subscription(self._input_subscriptions.pop())
        elif not self._input_subscriptions:
            self._subscribe_to_inputs()
        else:
            now_ns = self.get_time_ns()
            self._publish_overlay(self._pipeline.refresh_if_stale(now_ns), now_ns)

    def _subscribe_to_inputs(self) -> None:
        self._input_subscriptions = [
            self.subscribe(topics.DIAGNOSTICS, self._on_diagnostics, RECORDING_QOS),
            *(
                self.subscribe(topics.IMAGE.with_prefix(slot), partial(self._on_image, slot))
                for slot in self._slots
            ),
        ]

    def _forward_keys(self) -> None:
        if self._window and (key := self._window.poll_key()):
            self._key_publisher.publish(String(data=key))

    def _on_diagnostics(self, array: DiagnosticArray) -> None:
        self._pipeline.process_diagnostics(parse_diagnostics(array), self.get_time_ns())

    def _on_image(self, slot: str, raw: bytes) -> None:
        header, image = images.decode_image(raw)
        overlay = self._pipeline.process_image(slot, image, self.get_time_ns())
        self._publish_overlay(overlay, header.stamp_ns)

    def _publish_overlay(self, overlay: ImageArray | None, stamp_ns: int) -> None:
        if overlay is None:
            return
        if self._window:
            self._window.show(overlay)
        self._overlay_publisher.publish(images.encode_image(MessageHeader(stamp_ns, ""), overlay))
        self.count_cycle()


NODE = OverlayNode


def main() -> int:
    return run_node(NODE)


if __name__ == "__main__":
    raise SystemExit(main())
