"""The topic `<slot>/image_aligned`: full-size frames with any bump corrected."""

import numpy as np

from pes_ros.core.array_types import ImageArray
from pes_ros.messages import images, topics
from pes_ros.messages.serialization import MessageHeader
from pes_ros.messages.status import EncoderWarp
from pes_ros.ros.framework.node import PesNode
from pes_ros.vision.alignment.warp import CameraWarp
from pes_ros.vision.preprocessing import Camera


class AlignedImagePublisher:
    """Applies the encoder node's warp in the camera node, which has the full-size frames."""

    def __init__(self, node: PesNode) -> None:
        self._publisher = node.create_topic_publisher(topics.IMAGE_ALIGNED)
        self._warp: CameraWarp | None = None
        node.subscribe_status(topics.ENCODER_WARP, EncoderWarp, self._on_warp)

    def publish_frame(self, header: MessageHeader, frame: ImageArray, camera: Camera) -> None:
        """Publish the raw RGB `frame` of `camera` if there is a subscriber, with any warp."""
        if not self._publisher.get_subscription_count():
            return
        warp = self._warp
        if warp and warp.image_shape == camera.shape[:2]:
            frame = warp.correct_frame(frame, camera)
        self._publisher.publish(images.encode_image(header, frame))

    def _on_warp(self, message: EncoderWarp) -> None:
        matrix = message.homography
        self._warp = CameraWarp(np.array(matrix), message.image_shape) if matrix else None
