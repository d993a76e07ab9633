"""The `<slot>/camera` node for a real camera: a RealSense, an OpenCV source or a driver's topic."""

import threading
from functools import partial

from pes_ros.devices.cameras.camera_device import CapturedFrame
from pes_ros.devices.cameras.camera_pipeline import CameraPipeline
from pes_ros.devices.cameras.capture import capture_frames, open_source
from pes_ros.errors import PesError
from pes_ros.ros.framework.dds_profile import DdsProfile
from pes_ros.ros.framework.node import NodeDiagnostics, run_node
from pes_ros.ros.framework.node_settings import CameraNodeSettings
from pes_ros.ros.framework.parameters import declare_settings
from pes_ros.ros.io.camera_publisher import MUTABLE_CAMERA_FIELDS, CameraPublisherNode
from pes_ros.ros.io.topic_source import TopicFrameSource
from pes_ros.vision.preprocessing import ImagePreprocessor

MUTABLE_FIELDS = MUTABLE_CAMERA_FIELDS
_CLOSE_TIMEOUT_S = 2.0


class CameraNode(CameraPublisherNode):
    """Publishes a device's frames, which a capture thread or a subscription delivers."""

    def __init__(self, namespace: str | None = None) -> None:
        super().__init__(namespace, MUTABLE_FIELDS, defaults=None)
        self._stop_event = threading.Event()
        connect = partial(open_source, self._device, self.camera.depth)
        self._capture_thread = threading.Thread(
            target=capture_frames,
            args=(connect, self._on_frame, self.on_input_rejected, self._stop_event),
            daemon=True,
        )
        if self._device.topic:
            TopicFrameSource(self, self._device, self.camera.depth, self._on_frame)
        else:
            self._capture_thread.start()

    def create_pipeline(self, preprocessor: ImagePreprocessor) -> CameraPipeline:
        self._device = declare_settings(self, CameraNodeSettings).device
        self._device.require_depth(preprocessor.camera.depth)
        return CameraPipeline(preprocessor, self._device)

    def on_input_rejected(self, reason: str) -> None:
        is_first_failure = self._pipeline.record_failure(reason)
        super().on_input_rejected(reason)
        if is_first_failure:
            self.publish_diagnostics()

    def collect_diagnostics(self) -> NodeDiagnostics:
        return NodeDiagnostics(
            problem=self._pipeline.find_problem(self.get_time_ns()),
            values={
                "lost_frames": self._pipeline.lost_frame_count,
                "latency_ms": round(self._pipeline.latency_ns / 1e6, 1),
            },
            settings=super().collect_diagnostics().settings,
        )

    def on_shutdown(self) -> None:
        self._stop_event.set()
        if self._capture_thread.is_alive():
            self._capture_thread.join(_CLOSE_TIMEOUT_S)

    def _on_frame(self, frame: CapturedFrame) -> None:
        try:
            output = self.publish_frame(frame)
        except PesError as error:
            self.on_input_rejected(str(error))
            return
        if output:
            self._pipeline.record_success(output, self.get_time_ns())


NODE = CameraNode


def main() -> int:
    return run_node(NODE, DdsProfile.CAMERA)


if __name__ == "__main__":
    raise SystemExit(main())
