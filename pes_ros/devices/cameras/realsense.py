"""Capture of color and aligned depth from a RealSense camera or recording."""

import time
from contextlib import suppress
from typing import Any

import numpy as np
import pyrealsense2 as rs

from pes_ros.devices.cameras.calibration import CameraCalibration
from pes_ros.devices.cameras.camera_device import CameraDevice, CapturedFrame
from pes_ros.errors import PesError

_FIRST_FRAME_TIMEOUT_MS = 5000
_FRAME_TIMEOUT_MS = 1000
_ANY = 0
_ANY_INDEX = -1


class RealSenseSource:
    """A `FrameSource` on librealsense. `hardware`, an `rs.device`, overrides the serial number."""

    def __init__(self, device: CameraDevice, depth: bool, hardware: Any = None) -> None:
        self._name = f"RealSense {device.realsense}"
        self._pipeline = rs.pipeline()
        config = rs.config()
        self._align = rs.align(rs.stream.color) if depth else None
        self._timeout_ms = _FIRST_FRAME_TIMEOUT_MS
        self._last_frame_numbers: dict[str, int] = {}
        try:
            if device.playback_field:
                config.enable_device_from_file(device.realsense, repeat_playback=False)
                width = height = rate = _ANY
            else:
                self._pipeline.set_device(hardware or _find_device(device.realsense))
                width = device.width_px
                height = device.height_px
                rate = device.rate_hz
            config.enable_stream(rs.stream.color, _ANY_INDEX, width, height, rs.format.rgb8, rate)
            if depth:
                config.enable_stream(rs.stream.depth, _ANY_INDEX, _ANY, _ANY, rs.format.z16, rate)
            _set_manual_controls(self._pipeline.start(config).get_device(), device)
        except RuntimeError as error:
            self.close()
            raise PesError(f"cannot start {self._name}: {error}") from error

    def read(self) -> CapturedFrame:
        """Wait for a new frame on every stream. The pipeline repeats a dead stream's last frame."""
        deadline_s = time.monotonic() + self._timeout_ms / 1000
        try:
            while True:
                has_arrived, frames = self._pipeline.try_wait_for_frames(self._timeout_ms)
                if not has_arrived:
                    raise PesError(f"{self._name} gives no more frames")
                streams = {"color": frames.get_color_frame()}
                if self._align:
                    streams["depth"] = frames.get_depth_frame()
                stale_streams = [
                    name
                    for name, frame in streams.items()
                    if not frame or frame.frame_number == self._last_frame_numbers.get(name)
                ]
                if not stale_streams:
                    self._last_frame_numbers = {
                        name: frame.frame_number for name, frame in streams.items()
                    }
                    self._timeout_ms = _FRAME_TIMEOUT_MS
                    return self._convert_frames(frames)
                if time.monotonic() > deadline_s:
                    raise PesError(f"{self._name} gives no more {stale_streams[0]} frames")
        except RuntimeError as error:
            raise PesError(f"lost {self._name}: {error}") from error

    def close(self) -> None:
        # If the camera was unplugged, the pipeline may already have stopped.
        with suppress(RuntimeError):
            self._pipeline.stop()

    def _convert_frames(self, frames: Any) -> CapturedFrame:
        color = frames.get_color_frame()
        stamp_ns = time.time_ns()
        is_host_clock = color.frame_timestamp_domain != rs.timestamp_domain.hardware_clock
        if is_host_clock and not self._pipeline.get_active_profile().get_device().is_playback():
            stamp_ns = round(color.timestamp * 1e6)
        depth_m = None
        if self._align:
            depth = self._align.process(frames).get_depth_frame()
            raw_depth = np.asarray(depth.get_data())
            depth_m = np.where(
                raw_depth, raw_depth * np.float32(depth.get_units()), np.float32(np.nan)
            )
        # The image is copied, because holding the library's buffers exhausts its small pool.
        return CapturedFrame(
            stamp_ns=stamp_ns,
            color=np.array(color.get_data()),
            depth_m=depth_m,
            calibration=_read_calibration(color),
        )


def _find_device(serial: str) -> Any:
    """Look the camera up first, because `start` blocks for 15 s if it is absent."""
    hardware_by_serial = {
        hardware.get_info(rs.camera_info.serial_number): hardware
        for hardware in rs.context().query_devices()
    }
    if serial not in hardware_by_serial:
        raise PesError(
            f"no RealSense has the serial {serial}; "
            f"connected: {', '.join(hardware_by_serial) or 'none'}"
        )
    return hardware_by_serial[serial]


def _set_manual_controls(hardware: Any, device: CameraDevice) -> None:
    # On a D405 the color stream belongs to the stereo sensor.
    sensor = next(
        sensor
        for sensor in hardware.query_sensors()
        if any(profile.stream_type() == rs.stream.color for profile in sensor.profiles)
    )
    for value, auto_option, value_option in (
        (device.exposure, rs.option.enable_auto_exposure, rs.option.exposure),
        (device.white_balance_k, rs.option.enable_auto_white_balance, rs.option.white_balance),
    ):
        if value is not None:
            sensor.set_option(auto_option, 0)
            sensor.set_option(value_option, value)


def _read_calibration(frame: Any) -> CameraCalibration:
    intrinsics = frame.profile.as_video_stream_profile().intrinsics
    is_fisheye = intrinsics.model == rs.distortion.kannala_brandt4
    return CameraCalibration.from_pinhole(
        size=(intrinsics.width, intrinsics.height),
        focal_length=(intrinsics.fx, intrinsics.fy),
        principal_point=(intrinsics.ppx, intrinsics.ppy),
        model="equidistant" if is_fisheye else "plumb_bob",
        distortion=intrinsics.coeffs[:4] if is_fisheye else intrinsics.coeffs,
    )
