"""The camera node's frame processing and stream health, independent of ROS."""

from dataclasses import dataclass

from pes_ros.core.actions import SECOND_NS
from pes_ros.core.array_types import ImageArray
from pes_ros.devices.cameras.camera_device import CameraDevice, CapturedFrame
from pes_ros.devices.cameras.capture import FrameValidator
from pes_ros.vision.faults.camera_fault import CameraFault, FaultInjector
from pes_ros.vision.preprocessing import ImagePreprocessor

_FRAME_TIMEOUT_NS = SECOND_NS // 4


@dataclass(frozen=True)
class CameraOutput:
    """One processed frame."""

    frame: CapturedFrame
    """The full-size frame, with its corrected stamp and its calibration."""
    color: ImageArray
    """`frame.color` after any simulated overlay or rotation."""
    image: ImageArray
    """The encoder's input (height, width, channels), after the crop, the resize and the lens."""
    view: str


class CameraPipeline:
    """Validates and preprocesses the frames of one camera slot.

    Only `injector` and `preprocessor` change pixels, as they do in evaluation.
    Without a `device`, frames come from the simulator or a recording and are not validated.
    """

    def __init__(self, preprocessor: ImagePreprocessor, device: CameraDevice | None = None) -> None:
        self.preprocessor = preprocessor
        """Another thread may replace this while a frame is being processed."""
        self.injector = FaultInjector(CameraFault(), is_rendered=False)
        """The simulated faults. Another thread may replace this too."""
        self._source_name = device.source if device else preprocessor.camera.view
        self._validator = FrameValidator(device) if device else None
        self._failure: str | None = None
        self._last_published_ns = 0
        self.latency_ns = 0
        """The age of the last frame when it had been published."""

    @property
    def lost_frame_count(self) -> int:
        return self._validator.drop_counter.lost_count if self._validator else 0

    def process_frame(self, frame: CapturedFrame, now_ns: int) -> CameraOutput | None:
        """Return what to publish for `frame`, or None during a simulated disconnection.

        Raises:
            PesError: The frame is frozen or badly stamped.
        """
        injector = self.injector
        if injector.fault.disconnect:
            return None
        if self._validator:
            frame = self._validator.validate_frame(frame, now_ns)
        preprocessor = self.preprocessor
        camera_matrix = None
        if frame.calibration and any(injector.fault.camera_offset):
            camera_matrix = frame.calibration.scale_matrix(*frame.color.shape[:2])
        pixels = injector(frame.to_image(), camera_matrix)
        return CameraOutput(frame, pixels[..., :3], preprocessor(pixels), preprocessor.camera.view)

    def record_success(self, output: CameraOutput, now_ns: int) -> None:
        """Record that `output` was published at `now_ns`, which clears any failure."""
        self._failure = None
        self._last_published_ns = now_ns
        self.latency_ns = now_ns - output.frame.stamp_ns

    def record_failure(self, reason: str) -> bool:
        """Record why a frame was lost, and return whether this is the first failure in a row."""
        is_first_failure = not self._failure
        self._failure = reason
        return is_first_failure

    def find_problem(self, now_ns: int) -> str | None:
        """Return the current failure or frame timeout, or None if the stream is healthy."""
        if self.injector.fault.disconnect:
            return "no frames, because `disconnect` is set"
        if self._failure:
            return self._failure
        if now_ns - self._last_published_ns > _FRAME_TIMEOUT_NS:
            return f"no frames from {self._source_name}"
        return None
