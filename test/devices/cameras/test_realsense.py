import threading
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest

from pes_ros.devices.cameras.camera_device import CameraDevice
from pes_ros.devices.cameras.capture import open_source
from pes_ros.errors import PesError

MILLISECOND_NS = 1_000_000
DEPTH_UNIT_M = 0.0001
"""The depth unit of a D405."""


@pytest.fixture
def rs():
    return pytest.importorskip("pyrealsense2", reason="the realsense extra is not installed")


def create_intrinsics(rs):
    intrinsics = rs.intrinsics()
    intrinsics.width = 64
    intrinsics.height = 48
    intrinsics.fx = 50
    intrinsics.fy = 51
    intrinsics.ppx = 32
    intrinsics.ppy = 24
    intrinsics.model = rs.distortion.brown_conrady
    return intrinsics


def add_stream(rs, hardware, stream_type, pixel_format, image, stream_id):
    stream = rs.video_stream()
    stream.type = stream_type
    stream.fmt = pixel_format
    stream.uid = stream_id
    stream.intrinsics = create_intrinsics(rs)
    stream.width = 64
    stream.height = 48
    stream.fps = 30
    stream.bpp = image[0, 0].nbytes
    sensor = hardware.add_sensor(str(stream_type))
    return sensor, sensor.add_video_stream(stream, True)


def send_frame(rs, sensor, profile, image, frame_number, stamp_ms):
    frame = rs.software_video_frame()
    frame.pixels = image
    frame.bpp = image[0, 0].nbytes
    frame.stride = image[0].nbytes
    frame.timestamp = stamp_ms
    frame.domain = rs.timestamp_domain.global_time
    frame.frame_number = frame_number
    frame.depth_units = DEPTH_UNIT_M
    frame.profile = profile.as_video_stream_profile()
    sensor.on_video_frame(frame)


@contextmanager
def run_software_camera(rs, dead_streams=()):
    """Stream a red wall at 0.5 m, with a patch of missing depth, while `streaming` is set."""
    hardware = rs.software_device()
    hardware.register_info(rs.camera_info.serial_number, "007")
    color = np.full((48, 64, 3), (255, 0, 0), np.uint8)
    depth = np.full((48, 64), 5000, np.uint16)
    depth[10:20, 10:20] = 0
    depth_sensor, depth_profile = add_stream(rs, hardware, rs.stream.depth, rs.format.z16, depth, 0)
    color_sensor, color_profile = add_stream(
        rs, hardware, rs.stream.color, rs.format.rgb8, color, 1
    )
    streams = (depth_sensor, depth_profile, depth), (color_sensor, color_profile, color)
    depth_sensor.add_read_only_option(rs.option.depth_units, DEPTH_UNIT_M)
    for name in ("exposure", "enable_auto_exposure", "white_balance", "enable_auto_white_balance"):
        option_range = rs.option_range()
        option_range.min = 0
        option_range.max = 10000
        option_range.step = 1
        option_range.default = 1
        color_sensor.add_option(getattr(rs.option, name), option_range)
    identity = rs.extrinsics()
    identity.rotation = [1, 0, 0, 0, 1, 0, 0, 0, 1]
    identity.translation = [0, 0, 0]
    depth_profile.register_extrinsics_to(color_profile, identity)
    hardware.create_matcher(rs.matchers.default)
    streaming = threading.Event()
    stop_event = threading.Event()

    def send_frames():
        frame_number = 0
        while not stop_event.wait(1 / 30):
            frame_number += 1
            stamp_ms = 1000 * time.time() - 40
            for sensor, profile, image in streams if streaming.is_set() else ():
                if profile.stream_type() not in dead_streams:
                    send_frame(rs, sensor, profile, image, frame_number, stamp_ms)

    thread = threading.Thread(target=send_frames)
    thread.start()
    try:
        yield hardware, color_sensor, streaming
    finally:
        stop_event.set()
        thread.join()


def test_realsense_yields_color_and_metric_depth_and_raises_when_silent(rs):
    from pes_ros.devices.cameras.realsense import RealSenseSource

    device = CameraDevice(
        realsense="007", width_px=64, height_px=48, exposure=120.0, white_balance_k=4000.0
    )
    with (
        run_software_camera(rs) as (hardware, sensor, streaming),
        closing(RealSenseSource(device, True, hardware)) as source,
    ):
        streaming.set()
        frames = [source.read() for _ in range(20)]
        assert time.time_ns() - frames[-1].stamp_ns >= 39 * MILLISECOND_NS
        streaming.clear()
        with pytest.raises(PesError, match="RealSense 007"):
            for _ in range(5):
                source.read()
        options = rs.option.enable_auto_exposure, rs.option.exposure, rs.option.white_balance
        assert list(map(sensor.get_option, options)) == [0, 120, 4000]
    assert tuple(frames[-1].color[0, 0]) == (255, 0, 0)
    assert frames[-1].depth_m[30, 30] == pytest.approx(0.5) and np.isnan(frames[-1].depth_m[15, 15])
    assert frames[-1].calibration.k == (50, 0, 32, 0, 51, 24, 0, 0, 1)


@pytest.mark.parametrize("stream", ["depth", "color"])
def test_realsense_does_not_repeat_a_dead_stream(rs, stream):
    from pes_ros.devices.cameras.realsense import RealSenseSource

    device = CameraDevice(realsense="007", width_px=64, height_px=48)
    dead_streams = []
    later_frames = []
    with (
        run_software_camera(rs, dead_streams) as (hardware, _, streaming),
        closing(RealSenseSource(device, True, hardware)) as source,
    ):
        streaming.set()
        for _ in range(5):
            source.read()
        dead_streams.append(getattr(rs.stream, stream))
        with pytest.raises(PesError, match=f"RealSense 007 gives no more {stream} frames"):
            for _ in range(10):
                later_frames.append(source.read())
    # One frame can be queued, and one in transit.
    assert len(later_frames) <= 2


def test_d435_recording_plays_once_with_aligned_depth(rs, external_data):
    with closing(
        open_source(CameraDevice(realsense=str(external_data / "realsense_d435.bag")), True)
    ) as source:
        frame = source.read()
        with pytest.raises(PesError, match="no more frames"):
            for _ in range(5):
                source.read()
    assert frame.color.shape == (480, 640, 3) and frame.depth_m.shape == (480, 640)
    assert 0.3 < np.nanmedian(frame.depth_m) < 3 and np.isnan(frame.depth_m).any()
    assert frame.calibration.k[0] == pytest.approx(613.2, abs=0.1)
    assert abs(time.time_ns() - frame.stamp_ns) < 60_000 * MILLISECOND_NS


def test_absent_realsense_is_reported_by_serial(rs):
    with pytest.raises(PesError, match="no RealSense has the serial 000; connected"):
        open_source(CameraDevice(realsense="000"), False)
