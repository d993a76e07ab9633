"""A frame source that subscribes to the image topics of a third-party camera driver."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from rclpy.qos import QoSProfile, ReliabilityPolicy

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.devices.cameras.calibration import CameraCalibration
from pes_ros.devices.cameras.camera_device import CameraDevice, CapturedFrame
from pes_ros.messages import images
from pes_ros.messages.topics import Topic
from pes_ros.ros.framework.node import DRIVER_STATE_QOS, PesNode

_DISCOVERY_PERIOD_S = 0.25
_MAX_DEPTH_OFFSET_NS = 15_000_000


class _MatchedSubscription(NamedTuple):
    message_type: str
    reliability: ReliabilityPolicy
    subscription: Any


class TopicFrameSource:
    """Calls `callback` with each color frame, paired with its depth image if `depth` is set.

    Each subscription takes its publisher's message type and reliability. Best effort loses large
    frames, so it is used only if the publisher offers nothing else.
    """

    def __init__(
        self,
        node: PesNode,
        device: CameraDevice,
        depth: bool,
        callback: Callable[[CapturedFrame], None],
    ) -> None:
        self._node = node
        self._callback = callback
        self._requires_depth = depth
        self._handlers = {device.topic: self._on_color}
        if depth:
            self._handlers[device.depth_topic] = self._on_depth
        self._subscriptions: dict[str, _MatchedSubscription] = {}
        self._stamped_color: tuple[int, ImageArray] | None = None
        self._stamped_depth: tuple[int, Array] | None = None
        self._calibration: CameraCalibration | None = None
        if device.info_topic:
            info_topic = Topic(device.info_topic, images.CAMERA_INFO)
            node.subscribe(info_topic, self._on_camera_info, DRIVER_STATE_QOS)
        node.create_steady_timer(_DISCOVERY_PERIOD_S, self._update_subscriptions)

    def _update_subscriptions(self) -> None:
        for topic_name in self._handlers:
            resolved_name = self._node.resolve_topic_name(topic_name)
            publishers = self._node.get_publishers_info_by_topic(resolved_name)
            if publishers:
                self._match_publisher(topic_name, publishers[-1])

    def _match_publisher(self, topic_name: str, publisher_info: Any) -> None:
        message_type = publisher_info.topic_type
        reliability = publisher_info.qos_profile.reliability
        if message_type not in (images.IMAGE, images.COMPRESSED_IMAGE):
            self._node.on_input_rejected(
                f"{topic_name} is a {message_type}, not an Image or a CompressedImage"
            )
            return
        current = self._subscriptions.get(topic_name)
        if current:
            if (current.message_type, current.reliability) == (message_type, reliability):
                return
            self._node.destroy_subscription(current.subscription)
        subscription = self._node.subscribe(
            Topic(topic_name, message_type),
            partial(self._handlers[topic_name], message_type == images.COMPRESSED_IMAGE),
            QoSProfile(depth=2, reliability=reliability),
        )
        self._subscriptions[topic_name] = _MatchedSubscription(
            message_type, reliability, subscription
        )

    def _on_camera_info(self, raw: bytes) -> None:
        self._calibration = images.decode_calibration(raw)

    def _on_color(self, is_compressed: bool, raw: bytes) -> None:
        header, color = images.decode_driver_image(raw, is_compressed)
        self._stamped_color = header.stamp_ns, color
        self._emit_frame_if_complete()

    def _on_depth(self, is_compressed: bool, raw: bytes) -> None:
        decode_depth = images.decode_compressed_depth if is_compressed else images.decode_depth
        header, depth_m = decode_depth(raw)
        self._stamped_depth = header.stamp_ns, depth_m
        self._emit_frame_if_complete()

    def _emit_frame_if_complete(self) -> None:
        if self._stamped_color is None:
            return
        stamp_ns, color = self._stamped_color
        depth_stamp_ns, depth_m = self._stamped_depth or (0, None)
        is_paired = depth_m is not None and abs(stamp_ns - depth_stamp_ns) <= _MAX_DEPTH_OFFSET_NS
        if self._requires_depth and not is_paired:
            return
        self._stamped_color = None
        self._stamped_depth = None
        # If the driver does not stamp its frames, the arrival time is the best estimate.
        stamp_ns = stamp_ns or self._node.get_time_ns()
        self._callback(CapturedFrame(stamp_ns, color, depth_m, self._calibration))
