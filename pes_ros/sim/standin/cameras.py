"""The stand-in's two cameras, which pan across one image and number their frames."""

from collections.abc import Iterator

import numpy as np

from pes_ros.core.actions import SECOND_NS
from pes_ros.core.array_types import ImageArray
from pes_ros.messages import images
from pes_ros.messages.serialization import MessageHeader
from pes_ros.messages.topics import Topic
from pes_ros.sim.standin.settings import StandinFault, StandinSettings

WRIST_IMAGE_TOPIC = Topic("wrist/image", images.IMAGE)
SCENE_IMAGE_TOPIC = Topic("scene/image", images.IMAGE)
_COUNTER_BIT_COUNT = 16
_COUNTER_SQUARE_PX = 8
_STAMP_OFFSETS_NS = {"camera_future": 5 * SECOND_NS, "camera_late": -SECOND_NS}


def read_frame_number(image: ImageArray) -> int:
    """Return the number that `StandinCameras` drew on an image at least 128 pixels wide."""
    center_px = _COUNTER_SQUARE_PX // 2
    counter_width_px = _COUNTER_SQUARE_PX * _COUNTER_BIT_COUNT
    bits = image[center_px, center_px:counter_width_px:_COUNTER_SQUARE_PX, 0] > 127
    return int(bits @ 2 ** np.arange(_COUNTER_BIT_COUNT))


class StandinCameras:
    """Draws each frame's number along its top edge, in binary, as black and white squares."""

    def __init__(self, settings: StandinSettings) -> None:
        shape = settings.height_px, settings.width_px, 3
        self._image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        if settings.picture:
            self._image = images.decompress_image(np.fromfile(settings.picture, np.uint8))
        self.frame_count = 0

    def capture_images(self, fault: StandinFault, now_ns: int) -> Iterator[tuple[Topic, bytes]]:
        """Yield the topic and the serialized image of each camera that delivers a frame."""
        self.frame_count += 1
        # A constant image would compress to almost nothing in a bag.
        if fault != "camera_frozen":
            self._image = np.roll(self._image, 1, axis=1)
        self._draw_frame_number(self.frame_count)
        yield WRIST_IMAGE_TOPIC, images.encode_image(MessageHeader(now_ns, "wrist"), self._image)
        if fault == "camera_frozen":
            self._draw_frame_number(0)
        if fault != "camera_unplugged":
            header = MessageHeader(now_ns + _STAMP_OFFSETS_NS.get(fault, 0), "scene")
            yield SCENE_IMAGE_TOPIC, images.encode_image(header, self._image)

    def _draw_frame_number(self, number: int) -> None:
        bits = number >> np.arange(_COUNTER_BIT_COUNT) & 1
        counter = self._image[:_COUNTER_SQUARE_PX, : _COUNTER_SQUARE_PX * _COUNTER_BIT_COUNT]
        counter[:] = np.repeat(255 * bits, _COUNTER_SQUARE_PX)[: counter.shape[1], None]
