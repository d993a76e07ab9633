"""The topics of a `<slot>/camera` node: the original frames and the encoder's input images."""

import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from typing import Any

from rclpy.parameter import Parameter

from pes_ros.devices.cameras.camera_device import CapturedFrame
from pes_ros.devices.cameras.camera_pipeline import CameraOutput, CameraPipeline
from pes_ros.messages import images, topics
from pes_ros.messages.serialization import MessageHeader
from pes_ros.messages.status import EncoderFraming, format_camera_settings
from pes_ros.ros.framework.node import RECORDING_QOS, NodeDiagnostics, PesNode
from pes_ros.ros.framework.parameters import MutableSettings, declare_settings
from pes_ros.ros.io.aligned_image_publisher import AlignedImagePublisher
from pes_ros.vision.faults.camera_fault import CameraFault, FaultInjector
from pes_ros.vision.preprocessing import Camera, ImagePreprocessor

_FAULT_FIELDS = tuple(field.name for field in fields(CameraFault))
MUTABLE_CAMERA_FIELDS = (
    "lens",
    "lens_strength",
    "lens_seed",
    "crop",
    "aspect_ratio",
    *_FAULT_FIELDS,
)
_MAX_PENDING_FRAMES = 30


@dataclass(frozen=True)
class CameraPublisherSettings(CameraFault, Camera):
    """A camera and its simulated faults. They are one class, so that a request is atomic."""

    def get_camera(self) -> Camera:
        return Camera(**{field.name: getattr(self, field.name) for field in fields(Camera)})

    def get_fault(self) -> CameraFault:
        return CameraFault(**{name: getattr(self, name) for name in _FAULT_FIELDS})


class CameraPublisherNode(PesNode):
    """The base class of camera nodes. It publishes an optional topic only for a subscriber."""

    def __init__(
        self,
        namespace: str | None,
        mutable_fields: tuple[str, ...],
        defaults: Camera | None,
        is_rendered: bool = False,
        **options: Any,
    ) -> None:
        super().__init__("camera", namespace, **options)
        self._is_rendered = is_rendered
        settings = declare_settings(
            self,
            CameraPublisherSettings,
            mutable_fields,
            CameraPublisherSettings(**vars(defaults)) if defaults else None,
        )
        self._pipeline = self.create_pipeline(self.create_preprocessor(settings.get_camera()))
        self._pipeline.injector = self._create_injector(settings)
        MutableSettings(self, settings, self._prepare_settings, self._apply_settings)
        self._image_publisher = self.create_topic_publisher(topics.IMAGE)
        self._raw_image_publisher = self.create_topic_publisher(topics.IMAGE_RAW)
        self._aligned_image_publisher = AlignedImagePublisher(self)
        self._depth_publisher = self.create_topic_publisher(topics.DEPTH)
        self._info_publisher = self.create_topic_publisher(topics.CAMERA_INFO)
        self._compressed_image_publisher = self.create_topic_publisher(
            topics.IMAGE_COMPRESSED, RECORDING_QOS
        )
        self._compressed_depth_publisher = self.create_topic_publisher(
            topics.DEPTH_COMPRESSED, RECORDING_QOS
        )
        self.subscribe_status(topics.ENCODER_FRAMING, EncoderFraming, self._on_framing)
        # Compression has its own thread, so that recording never delays the next frame.
        self._compression_pool = ThreadPoolExecutor(1)
        self._compression_capacity = threading.Semaphore(_MAX_PENDING_FRAMES)

    @property
    def camera(self) -> Camera:
        return self._pipeline.preprocessor.camera

    @property
    def fault(self) -> CameraFault:
        return self._pipeline.injector.fault

    def create_preprocessor(self, camera: Camera) -> ImagePreprocessor:
        """Return the preprocessor for `camera`. A subclass may raise PesError to refuse it."""
        return ImagePreprocessor(camera)

    def create_pipeline(self, preprocessor: ImagePreprocessor) -> CameraPipeline:
        """Return the node's pipeline. The constructor calls this once."""
        return CameraPipeline(preprocessor)

    def publish_frame(self, frame: CapturedFrame) -> CameraOutput | None:
        """Process `frame`, publish the result, and return it. A disconnected camera has none.

        The compressed topics are for recording, so they have no lens, overlay or image rotation.
        """
        output = self._pipeline.process_frame(frame, self.get_time_ns())
        if output is None:
            return None
        frame = output.frame
        header = MessageHeader(frame.stamp_ns, output.view)
        self._image_publisher.publish(images.encode_image(header, output.image))
        if self._raw_image_publisher.get_subscription_count():
            self._raw_image_publisher.publish(images.encode_image(header, output.color))
        self._aligned_image_publisher.publish_frame(header, output.color, self.camera)
        if frame.depth_m is not None and self._depth_publisher.get_subscription_count():
            self._depth_publisher.publish(images.encode_depth(header, frame.depth_m))
        if frame.calibration and self._info_publisher.get_subscription_count():
            self._info_publisher.publish(images.encode_calibration(header, frame.calibration))
        is_recorded = self._compressed_image_publisher.get_subscription_count() > 0
        if is_recorded and self._compression_capacity.acquire(blocking=False):
            future = self._compression_pool.submit(self._publish_compressed, header, frame)
            future.add_done_callback(lambda _: self._compression_capacity.release())
        self.count_cycle()
        return output

    def collect_diagnostics(self) -> NodeDiagnostics:
        settings = format_camera_settings(self.camera)
        if description := str(self.fault):
            settings["fault"] = description
        return NodeDiagnostics(settings=settings)

    def _on_framing(self, framing: EncoderFraming) -> None:
        """Adopt the crop and the aspect ratio that the running encoder was trained with."""
        self.set_parameters_atomically(
            [
                Parameter("crop", value=list(framing.crop)),
                Parameter("aspect_ratio", value=framing.aspect_ratio),
            ]
        )

    def _publish_compressed(self, header: MessageHeader, frame: CapturedFrame) -> None:
        color_message = images.encode_compressed_image(header, frame.color)
        self._compressed_image_publisher.publish(color_message)
        if frame.depth_m is not None and self._compressed_depth_publisher.get_subscription_count():
            depth_message = images.encode_compressed_depth(header, frame.depth_m)
            self._compressed_depth_publisher.publish(depth_message)

    def _create_injector(self, settings: CameraPublisherSettings) -> FaultInjector:
        return FaultInjector(settings.get_fault(), is_rendered=self._is_rendered)

    def _prepare_settings(
        self, settings: CameraPublisherSettings, changed_names: Collection[str]
    ) -> tuple[ImagePreprocessor, FaultInjector]:
        injector = self._pipeline.injector
        # A change of framing must succeed even if the overlay's file no longer exists.
        if any(name in _FAULT_FIELDS for name in changed_names):
            injector = self._create_injector(settings)
        return self.create_preprocessor(settings.get_camera()), injector

    def _apply_settings(self, prepared: tuple[ImagePreprocessor, FaultInjector]) -> None:
        self._pipeline.preprocessor, self._pipeline.injector = prepared


class VirtualCameraNode(CameraPublisherNode):
    """A camera node inside the process of the sim node or the playback node.

    `require_view` raises PesError for a view that the hosting node cannot supply. With
    `is_rendered`, the hosting node supplies the frames of `fault.move_camera(camera)`.
    """

    def __init__(
        self,
        namespace: str,
        require_view: Callable[[str], None],
        defaults: Camera | None,
        is_rendered: bool = False,
    ) -> None:
        self._require_view = require_view
        # Local remapping rules override the process's rules, which name the hosting node.
        remap_arguments = ["--ros-args", "-r", f"__ns:={namespace}", "-r", "__node:=camera"]
        mutable_fields = (*MUTABLE_CAMERA_FIELDS, "view", "depth")
        super().__init__(namespace, mutable_fields, defaults, is_rendered, cli_args=remap_arguments)

    def create_preprocessor(self, camera: Camera) -> ImagePreprocessor:
        self._require_view(camera.view)
        return super().create_preprocessor(camera)
