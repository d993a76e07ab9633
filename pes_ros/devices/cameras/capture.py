"""The capture loop, which reconnects a failed source, and the validation of its frames."""

import math
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from pes_ros.core.actions import CLOCK_TOLERANCE_NS, SECOND_NS
from pes_ros.core.synchronization.drop_counter import DropCounter
from pes_ros.core.synchronization.timing import MAX_CAMERA_LATENCY_S
from pes_ros.devices.cameras.calibration import load_calibration
from pes_ros.devices.cameras.camera_device import (
    ARRIVAL_STAMP,
    CameraDevice,
    CapturedFrame,
    FrameSource,
)
from pes_ros.devices.cameras.opencv import OpenCvSource
from pes_ros.errors import PesError

MIN_RETRY_DELAY_S = 0.25
MAX_RETRY_DELAY_S = 4.0
_MAX_BACKLOG_NS = SECOND_NS


def open_source(device: CameraDevice, depth: bool) -> FrameSource:
    """Open the OpenCV or RealSense source of `device`, with a depth stream if `depth`."""
    if device.opencv:
        return OpenCvSource(device)
    try:
        from pes_ros.devices.cameras.realsense import RealSenseSource
    except ImportError as error:
        raise PesError(f"RealSense needs the `realsense` extra and libusb-1.0 ({error})") from error
    return RealSenseSource(device, depth)


def capture_frames(
    connect: Callable[[], FrameSource],
    on_frame: Callable[[CapturedFrame], None],
    on_error: Callable[[str], None],
    stop_event: threading.Event,
) -> None:
    """Pass frames to `on_frame` until `stop_event`. A failed source is reopened with backoff."""
    retry_delay_s = MIN_RETRY_DELAY_S
    while not stop_event.is_set():
        try:
            with closing(connect()) as source:
                while not stop_event.is_set():
                    on_frame(source.read())
                    retry_delay_s = MIN_RETRY_DELAY_S
        except PesError as error:
            on_error(str(error))
        stop_event.wait(retry_delay_s)
        retry_delay_s = min(2 * retry_delay_s, MAX_RETRY_DELAY_S)


class FrameValidator:
    """Corrects stamps, rejects frozen frames and implausible stamps, and counts dropped frames."""

    def __init__(self, device: CameraDevice) -> None:
        self._device = device
        self._calibration = (
            load_calibration(Path(device.calibration)) if device.calibration else None
        )
        self._previous_stamp_ns = 0
        self._previous_color = np.zeros((0, 0, 3), np.uint8)
        self._last_fresh_frame_ns = -math.inf
        self.drop_counter = DropCounter(rate_hz=device.rate_hz)

    def validate_frame(self, frame: CapturedFrame, now_ns: int) -> CapturedFrame:
        """Return `frame` with its corrected stamp and its calibration, or raise `PesError`."""
        source_ns = now_ns if self._device.stamps == ARRIVAL_STAMP else frame.stamp_ns
        self._require_plausible_age(now_ns - source_ns, now_ns)
        stamp_ns = source_ns - round(self._device.delay_s * SECOND_NS)
        lead_ns = stamp_ns - now_ns
        if lead_ns > CLOCK_TOLERANCE_NS:
            raise PesError(f"frames are stamped {lead_ns / SECOND_NS:.2f} s in the future")
        # Comparing every 64th row first avoids the full comparison for any live sensor.
        is_repeated = not self._device.allow_identical_frames and all(
            np.array_equal(frame.color[::step], self._previous_color[::step]) for step in (64, 1)
        )
        if is_repeated or stamp_ns == self._previous_stamp_ns:
            raise PesError("the camera is frozen: it repeats its last frame")
        calibration = self._calibration
        height, width = frame.color.shape[:2]
        if calibration and (calibration.width, calibration.height) != (width, height):
            raise PesError(
                f"frames are {width}x{height}; "
                f"the calibration is {calibration.width}x{calibration.height}"
            )
        self.drop_counter.add_stamp(stamp_ns)
        self._previous_stamp_ns = stamp_ns
        self._previous_color = frame.color
        return replace(frame, stamp_ns=stamp_ns, calibration=calibration or frame.calibration)

    def _require_plausible_age(self, age_ns: int, now_ns: int) -> None:
        """Reject old stamps, which would pair with old robot states. A short backlog may pass."""
        if age_ns <= MAX_CAMERA_LATENCY_S * SECOND_NS:
            self._last_fresh_frame_ns = now_ns
        elif now_ns - self._last_fresh_frame_ns > _MAX_BACKLOG_NS:
            raise PesError(
                f"frames are stamped {age_ns / SECOND_NS:.1f} s behind this computer's clock. "
                "Synchronize the clocks, or set the device's `stamps: arrival`"
            )
