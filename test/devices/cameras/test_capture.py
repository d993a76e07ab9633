import numpy as np
import pytest

from pes_ros.devices.cameras.calibration import load_calibration
from pes_ros.devices.cameras.camera_device import CameraDevice, CapturedFrame
from pes_ros.devices.cameras.capture import FrameValidator
from pes_ros.errors import PesError

MILLISECOND_NS = 1_000_000


def create_frame(stamp_ms, gray_level=None):
    return CapturedFrame(
        stamp_ms * MILLISECOND_NS,
        np.full((480, 640, 3), stamp_ms % 251 if gray_level is None else gray_level, np.uint8),
    )


def test_validator_subtracts_the_delay_and_counts_dropped_frames():
    validator = FrameValidator(CameraDevice(topic="t", delay_s=0.05))
    stamps = [
        validator.validate_frame(create_frame(stamp_ms), (stamp_ms + 20) * MILLISECOND_NS).stamp_ns
        for stamp_ms in (1000, 1033, 1066, 1166, 1200, 1233, 1290, 1300)
    ]
    assert (stamps[0], validator.drop_counter.lost_count) == (950 * MILLISECOND_NS, 2)


def test_validator_rejects_old_stamps_unless_stamping_on_arrival():
    with pytest.raises(PesError, match=r"0\.6 s behind.*stamps: arrival"):
        FrameValidator(CameraDevice(topic="t")).validate_frame(
            create_frame(1000), 1600 * MILLISECOND_NS
        )
    validator = FrameValidator(CameraDevice(topic="t", stamps="arrival", delay_s=0.05))
    assert (
        validator.validate_frame(create_frame(1000), 1600 * MILLISECOND_NS).stamp_ns
        == 1550 * MILLISECOND_NS
    )


def test_validator_tolerates_a_short_backlog():
    validator = FrameValidator(CameraDevice(topic="t"))
    validator.validate_frame(create_frame(1000), 1020 * MILLISECOND_NS)
    assert (
        validator.validate_frame(create_frame(1033), 1600 * MILLISECOND_NS).stamp_ns
        == 1033 * MILLISECOND_NS
    )


def test_validator_rejects_repeated_frames_and_future_stamps():
    validator = FrameValidator(CameraDevice(topic="t"))
    validator.validate_frame(create_frame(100, gray_level=5), 200 * MILLISECOND_NS)
    for frame, reason in (
        (create_frame(133, 5), "frozen"),
        (create_frame(100, 6), "frozen"),
        (create_frame(900), "future"),
    ):
        with pytest.raises(PesError, match=reason):
            validator.validate_frame(frame, 200 * MILLISECOND_NS)


def test_calibration_file_overrides_the_device_and_must_match_the_frame_size(external_data):
    path = external_data / "usb_cam_camera_info.yaml"
    calibration = load_calibration(path)
    assert (calibration.width, calibration.model) == (640, "plumb_bob")
    assert (calibration.k[0], calibration.d[0]) == (438.783367, -0.361976)
    validator = FrameValidator(CameraDevice(topic="t", calibration=str(path)))
    assert validator.validate_frame(create_frame(1), MILLISECOND_NS).calibration == calibration
    with pytest.raises(PesError, match="the calibration is 640x480"):
        validator.validate_frame(
            CapturedFrame(2 * MILLISECOND_NS, np.zeros((48, 64, 3), np.uint8)), MILLISECOND_NS
        )


def test_ini_calibration_is_reported_with_its_converter(tmp_path):
    path = tmp_path / "ost.txt"
    path.write_text("# oST version 5.0\n\n[image]\n\nwidth\n640\n")
    with pytest.raises(PesError, match=r"is an INI file.*camera_calibration_parsers"):
        load_calibration(path)
