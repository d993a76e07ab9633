"""The camera pipeline's output and its report of the stream's health."""

import numpy as np
import pytest

from pes_ros.core.actions import SECOND_NS
from pes_ros.devices.cameras.calibration import CameraCalibration
from pes_ros.devices.cameras.camera_device import CameraDevice, CapturedFrame
from pes_ros.devices.cameras.camera_pipeline import CameraPipeline
from pes_ros.errors import PesError
from pes_ros.vision.faults.camera_fault import CameraFault, FaultInjector
from pes_ros.vision.preprocessing import Camera, ImagePreprocessor

NOW_NS = 1000 * SECOND_NS
COLOR = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
PREPROCESSOR = ImagePreprocessor(Camera("hand", lens="fisheye", crop=(0.25, 0.0, 1.0, 1.0)))


def test_image_equals_the_preprocessors_and_the_stamp_is_corrected():
    pipeline = CameraPipeline(PREPROCESSOR, CameraDevice(topic="/camera", delay_s=0.02))
    output = pipeline.process_frame(CapturedFrame(NOW_NS, COLOR), NOW_NS)
    assert np.array_equal(output.image, PREPROCESSOR(COLOR))
    assert np.array_equal(output.frame.color, COLOR)
    assert (output.view, output.frame.stamp_ns) == ("hand", NOW_NS - 20_000_000)


def test_a_simulated_rotation_uses_the_calibration_and_leaves_the_recorded_frame():
    pipeline = CameraPipeline(PREPROCESSOR)
    pipeline.injector = FaultInjector(
        CameraFault(camera_offset=(0, 0, 0, 0, 0, 180)), is_rendered=False
    )
    # The calibration is for twice the frame's size, where the principal point is (69.5, 59.5).
    calibration = CameraCalibration.from_pinhole((320, 240), (300, 300), (139.5, 119.5))
    output = pipeline.process_frame(CapturedFrame(NOW_NS, COLOR, calibration=calibration), NOW_NS)
    assert np.array_equal(output.color[:, :140], COLOR[::-1, 139::-1])
    assert np.array_equal(output.image, PREPROCESSOR(output.color))
    assert output.frame.color is COLOR


def test_a_disconnected_camera_has_no_output_and_reports_why():
    pipeline = CameraPipeline(PREPROCESSOR)
    pipeline.injector = FaultInjector(CameraFault(disconnect=True), is_rendered=False)
    assert pipeline.process_frame(CapturedFrame(NOW_NS, COLOR), NOW_NS) is None
    assert "`disconnect` is set" in pipeline.find_problem(NOW_NS)


def test_only_a_devices_frames_are_validated():
    frame = CapturedFrame(NOW_NS, COLOR)
    virtual_pipeline = CameraPipeline(PREPROCESSOR)
    device_pipeline = CameraPipeline(PREPROCESSOR, CameraDevice(topic="/camera"))
    virtual_pipeline.process_frame(frame, NOW_NS)
    device_pipeline.process_frame(frame, NOW_NS)
    assert virtual_pipeline.process_frame(frame, NOW_NS).frame is frame
    with pytest.raises(PesError, match="frozen"):
        device_pipeline.process_frame(frame, NOW_NS)


def test_failure_is_reported_until_the_next_frame_and_then_a_timeout():
    pipeline = CameraPipeline(PREPROCESSOR, CameraDevice(topic="/camera"))
    assert pipeline.record_failure("cannot open")
    assert not pipeline.record_failure("cannot read")
    assert pipeline.find_problem(NOW_NS) == "cannot read"
    pipeline.record_success(pipeline.process_frame(CapturedFrame(NOW_NS, COLOR), NOW_NS), NOW_NS)
    assert pipeline.find_problem(NOW_NS) is None
    assert pipeline.find_problem(NOW_NS + SECOND_NS) == "no frames from /camera"
