"""The settings of a slot's frame source, and the interface of an open source."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Final, Literal, Protocol

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.devices.cameras.calibration import CameraCalibration
from pes_ros.errors import PesError
from pes_ros.validation.field_types import Interval, PositiveInt
from pes_ros.validation.parser import validate_fields
from pes_ros.vision.depth import append_depth_channel

SOURCE_STAMP: Final = "source"
ARRIVAL_STAMP: Final = "arrival"
REALSENSE_RECORDING_SUFFIXES = (".bag", ".db3")


@dataclass(frozen=True)
class CameraDevice:
    """A frame source, which exactly one of `realsense`, `opencv` and `topic` names."""

    realsense: str = ""
    """A RealSense serial number in quotes, or a .bag or .db3 recording."""
    opencv: str = ""
    """A path under /dev/v4l/by-id or /dev/v4l/by-path, a video file, or a stream's URL."""
    topic: str = ""
    """Another driver's Image or CompressedImage topic."""
    depth_topic: str = ""
    """With `topic`: the topic of the depth image, which must be aligned to the color image."""
    info_topic: str = ""
    """With `topic`: the driver's CameraInfo topic."""
    width_px: PositiveInt = 640
    """The frame width to request from the device."""
    height_px: PositiveInt = 480
    """The frame height to request from the device."""
    rate_hz: PositiveInt = 30
    """The frame rate to request, or a topic's rate. Dropped frames are counted against it."""
    delay_s: Annotated[float, Interval(ge=0, le=1)] = 0.0
    """The delay from exposure to the source's stamp, which is subtracted from each stamp."""
    stamps: Literal["source", "arrival"] = SOURCE_STAMP
    """The origin of stamps. If the source's are wrong, use `arrival` and set `delay_s`."""
    exposure: float | None = None
    """A fixed exposure, in the device's units. By default, exposure is automatic."""
    white_balance_k: float | None = None
    """A fixed color temperature. By default, white balance is automatic."""
    calibration: str = ""
    """A calibration YAML file, which replaces the device's own calibration."""
    allow_identical_frames: bool = False
    """Accept identical consecutive frames, which by default indicate a frozen camera."""

    def __post_init__(self) -> None:
        validate_fields(self)
        if sum(map(bool, (self.realsense, self.opencv, self.topic))) != 1:
            raise PesError("set exactly one of realsense, opencv and topic.")
        if self.opencv.removeprefix("/dev/video").isdecimal():
            raise PesError(
                f"opencv: {self.opencv} may be another camera after a restart. Use its path "
                "under /dev/v4l/by-id or /dev/v4l/by-path."
            )
        if self.topic and (self.exposure, self.white_balance_k) != (None, None):
            raise PesError("set exposure and white balance in the driver that publishes the topic.")
        if (self.depth_topic or self.info_topic) and not self.topic:
            raise PesError("depth_topic and info_topic require topic.")

    @property
    def source(self) -> str:
        return self.topic or self.opencv or self.realsense

    @property
    def playback_field(self) -> str:
        """The name of the field that holds a file to play back, or "" for a live source."""
        if self.realsense.endswith(REALSENSE_RECORDING_SUFFIXES):
            return "realsense"
        is_live = "://" in self.opencv or Path(self.opencv).is_relative_to("/dev")
        return "opencv" if self.opencv and not is_live else ""

    def require_depth(self, is_required: bool) -> None:
        """Raise `PesError` if depth `is_required` and this source provides none."""
        if is_required and not (self.realsense or self.depth_topic):
            raise PesError("a camera with `depth: true` needs a RealSense or a depth_topic.")


@dataclass(frozen=True)
class CapturedFrame:
    """One frame from a source, at the source's resolution."""

    stamp_ns: int
    """The source's best estimate of the capture time, on the system clock."""
    color: ImageArray
    depth_m: Array | None = None
    """Depth of shape (height, width), aligned to `color`, with NaN where there is no reading."""
    calibration: CameraCalibration | None = None

    def to_image(self) -> ImageArray:
        """Return the input of a `Preprocessor`: `color`, with any depth as a fourth channel."""
        if self.depth_m is None:
            return self.color
        return append_depth_channel(self.color, self.depth_m)


class FrameSource(Protocol):
    """An open camera. Opening and reading raise `PesError` if it is unavailable."""

    def read(self) -> CapturedFrame: ...

    def close(self) -> None: ...
