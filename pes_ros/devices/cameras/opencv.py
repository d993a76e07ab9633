"""Capture through OpenCV, from a V4L2 device, a video file or a network stream."""

import time

import cv2
import numpy as np

from pes_ros.devices.cameras.camera_device import CameraDevice, CapturedFrame
from pes_ros.errors import PesError

_TIMEOUT_MS = 2000
_V4L2_MANUAL_EXPOSURE = 1


class OpenCvSource:
    """A `FrameSource` on `cv2.VideoCapture`. A video file is played at its own frame rate."""

    def __init__(self, device: CameraDevice) -> None:
        self._name = device.opencv
        self._is_v4l2 = device.opencv.startswith("/dev/")
        if self._is_v4l2:
            self._capture = cv2.VideoCapture(self._name, cv2.CAP_V4L2)
        else:
            timeouts = (
                cv2.CAP_PROP_OPEN_TIMEOUT_MSEC,
                _TIMEOUT_MS,
                cv2.CAP_PROP_READ_TIMEOUT_MSEC,
                _TIMEOUT_MS,
            )
            self._capture = cv2.VideoCapture(self._name, cv2.CAP_FFMPEG, timeouts)
        if not self._capture.isOpened():
            raise PesError(f"cannot open {self._name}")
        file_rate_hz = self._capture.get(cv2.CAP_PROP_FPS) or device.rate_hz
        self._period_s = 1 / file_rate_hz if device.playback_field else 0.0
        self._next_frame_time_s = time.monotonic()
        try:
            self._configure(device)
        except PesError:
            self.close()
            raise

    def read(self) -> CapturedFrame:
        time.sleep(max(0.0, self._next_frame_time_s - time.monotonic()))
        self._next_frame_time_s += self._period_s
        is_grabbed = self._capture.grab()
        stamp_ns = time.time_ns()
        is_decoded, bgr = self._capture.retrieve() if is_grabbed else (False, None)
        if not is_decoded or bgr is None:
            raise PesError(f"{self._name} gives no more frames")
        # V4L2 stamps each buffer on the monotonic clock, which shows how long it was queued.
        age_ns = time.monotonic_ns() - round(1e6 * self._capture.get(cv2.CAP_PROP_POS_MSEC))
        if self._is_v4l2 and 0 <= age_ns < _TIMEOUT_MS * 1e6:
            stamp_ns = time.time_ns() - age_ns
        return CapturedFrame(stamp_ns, np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), np.uint8))

    def close(self) -> None:
        self._capture.release()

    def _configure(self, device: CameraDevice) -> None:
        capture = self._capture
        if self._is_v4l2:
            # Without compression, most USB cameras reach their full rate only at small sizes.
            capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, device.width_px)
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, device.height_px)
            capture.set(cv2.CAP_PROP_FPS, device.rate_hz)
            width = capture.get(cv2.CAP_PROP_FRAME_WIDTH)
            height = capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
            if (width, height) != (device.width_px, device.height_px):
                raise PesError(
                    f"{self._name} offers {width:.0f}x{height:.0f}: set width_px and height_px "
                    "to that size"
                )
        if device.exposure is not None and not (
            capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, _V4L2_MANUAL_EXPOSURE)
            and capture.set(cv2.CAP_PROP_EXPOSURE, device.exposure)
        ):
            raise PesError(f"{self._name} cannot set its exposure to {device.exposure}")
        if device.white_balance_k is not None and not (
            capture.set(cv2.CAP_PROP_AUTO_WB, 0)
            and capture.set(cv2.CAP_PROP_WB_TEMPERATURE, device.white_balance_k)
        ):
            raise PesError(f"{self._name} cannot set its white balance to {device.white_balance_k}")
