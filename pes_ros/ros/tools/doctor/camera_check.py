"""Check a camera, through its driver's topic, its running camera node or the device itself."""

from collections.abc import Iterator
from contextlib import closing

from pes_ros.config.rig import Rig
from pes_ros.core.synchronization.timing import MAX_CAMERA_LATENCY_S
from pes_ros.devices.cameras.camera_device import CapturedFrame
from pes_ros.devices.cameras.capture import FrameValidator, open_source
from pes_ros.errors import PesError
from pes_ros.messages import topics
from pes_ros.messages.images import decode_image
from pes_ros.messages.serialization import MessageHeader
from pes_ros.ros.framework.node import PesNode
from pes_ros.ros.io.topic_source import TopicFrameSource
from pes_ros.ros.tools.doctor.check_result import CheckResult, run_check
from pes_ros.ros.tools.doctor.stream_check import StreamCheck

_DEVICE_FRAME_COUNT = 15
_MAX_LOSS_FRACTION = 0.2


class CameraCheck:
    """Checks the rate, the latency and the frame loss of the camera in `slot`."""

    def __init__(self, node: PesNode, rig: Rig, slot: str) -> None:
        self._node = node
        self._slot = slot
        self._device = rig.devices[slot]
        self._has_depth = rig.cameras[slot].depth
        self._validator = FrameValidator(self._device)
        self._is_subscribed = False
        self.stream = StreamCheck(
            self._device.source,
            max_age_s=MAX_CAMERA_LATENCY_S + self._device.delay_s,
            max_loss_fraction=_MAX_LOSS_FRACTION,
        )

    def subscribe(self) -> None:
        image_topic = topics.IMAGE.with_prefix(self._slot)
        if self._device.topic:
            TopicFrameSource(self._node, self._device, self._has_depth, self._on_frame)
            self._is_subscribed = True
        elif self._node.count_publishers(image_topic.name):
            # A camera node has the device open, so check that node's output instead.
            self._node.subscribe(image_topic, self._on_image)
            self._is_subscribed = True

    def run_checks(self) -> Iterator[CheckResult]:
        yield run_check(f"{self._slot} camera", self._check_frames)

    def _on_image(self, raw: bytes) -> None:
        self.stream.add_message(*decode_image(raw))

    def _on_frame(self, frame: CapturedFrame) -> None:
        try:
            valid_frame = self._validator.validate_frame(frame, self._node.get_time_ns())
        except PesError as error:
            self.stream.error = str(error)
        else:
            self.stream.add_message(MessageHeader(valid_frame.stamp_ns, ""))

    def _check_frames(self) -> str:
        if not self._is_subscribed:
            with closing(open_source(self._device, self._has_depth)) as source:
                for _ in range(_DEVICE_FRAME_COUNT):
                    self._on_frame(source.read())
        return self.stream.check_timing()
