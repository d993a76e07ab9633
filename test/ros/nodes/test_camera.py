"""The camera node in its own process."""

import cv2
import numpy as np
import pytest
from rclpy.qos import ReliabilityPolicy

from pes_ros.data.episodes.episode import CompressedFrame
from pes_ros.devices.cameras.calibration import CameraCalibration
from pes_ros.errors import PesError
from pes_ros.messages import images, topics
from pes_ros.ros.bringup.graph import GraphDescription, NodeSpec
from pes_ros.ros.bringup.graph_runner import start_graph
from support.camera_driver import DRIVER_IMAGE, run_camera_driver
from support.rigs import capture_messages

IMAGE = topics.IMAGE.with_prefix("wrist")
IMAGE_RAW = topics.IMAGE_RAW.with_prefix("wrist")
IMAGE_COMPRESSED = topics.IMAGE_COMPRESSED.with_prefix("wrist")
DEPTH = topics.DEPTH.with_prefix("wrist")
CAMERA_INFO = topics.CAMERA_INFO.with_prefix("wrist")
CALIBRATION = CameraCalibration.from_pinhole((1280, 720), (900.0, 900.0), (640.0, 360.0))


def start_camera_node(device, **settings):
    parameters = {"/pes/wrist/camera": {"view": "test", "device": device, **settings}}
    graph = GraphDescription([NodeSpec("camera", "/pes/wrist")], parameters)
    return start_graph(graph, separate_processes=True)


@pytest.mark.parametrize(
    ("message_type", "reliability"),
    [
        (images.IMAGE, ReliabilityPolicy.BEST_EFFORT),
        (images.COMPRESSED_IMAGE, ReliabilityPolicy.RELIABLE),
    ],
)
def test_720p_rgbd_from_a_driver_follows_crop_and_lens_changes(message_type, reliability):
    device = {
        "topic": "/cam/color",
        "depth_topic": "/cam/depth",
        "info_topic": "/cam/info",
        "delay_s": 0.02,
    }
    with (
        start_camera_node(device, depth=True) as graph,
        run_camera_driver(message_type, reliability, CALIBRATION) as driver_stamps_ns,
        capture_messages(graph.client, IMAGE, IMAGE_RAW, DEPTH, CAMERA_INFO) as received,
    ):
        graph.client.set_remote_parameter("wrist/camera", "crop", [0.5, 0.0, 1.0, 1.0])
        graph.client.set_remote_parameter("wrist/camera", "lens", "mask")
        image_count = len(received[IMAGE])
        graph.client.wait_until(lambda: len(received[IMAGE]) > image_count + 4, "more images")

    first_header, first_image = images.decode_image(received[IMAGE][0])
    _, last_image = images.decode_image(received[IMAGE][-1])
    assert first_header.stamp_ns + 20_000_000 in driver_stamps_ns
    tolerance = 0 if message_type == images.IMAGE else 2
    colors = np.array([first_image[50, 5, :3], last_image[50, 5, :3], last_image[0, 0, :3]], int)
    assert np.abs(colors - [(255, 0, 0), (0, 0, 255), (0, 0, 0)]).max() <= tolerance
    assert first_image.shape == (84, 84, 4)
    assert first_image[..., 3].all()
    _, raw_image = images.decode_image(received[IMAGE_RAW][-1])
    assert cv2.absdiff(raw_image, DRIVER_IMAGE)[1:].mean() <= tolerance
    assert (images.decode_depth(received[DEPTH][-1])[1] == 0.5).all()
    assert images.decode_calibration(received[CAMERA_INFO][-1]) == CALIBRATION


def test_simulated_faults_change_in_mid_run_and_spare_the_recorded_topic(tmp_path):
    overlay_path = tmp_path / "green.png"
    cv2.imwrite(str(overlay_path), np.full((2, 2, 4), (0, 255, 0, 255), np.uint8))
    with (
        start_camera_node({"topic": "/cam/color"}) as graph,
        run_camera_driver(images.IMAGE, ReliabilityPolicy.RELIABLE, CALIBRATION),
        capture_messages(graph.client, IMAGE, IMAGE_RAW, IMAGE_COMPRESSED) as received,
    ):
        client = graph.client

        def set_parameter(name, value):
            client.set_remote_parameter("wrist/camera", name, value)

        def wait_for_images():
            counts = {topic: len(messages) + 4 for topic, messages in received.items()}
            client.wait_until(
                lambda: all(len(received[topic]) > count for topic, count in counts.items()),
                "more images",
            )

        set_parameter("overlay", str(overlay_path))
        with pytest.raises(PesError, match="No such file"):
            set_parameter("overlay", str(tmp_path / "absent.png"))
        with pytest.raises(PesError, match="needs a simulator"):
            set_parameter("camera_offset", [0.1, 0.0, 0.0, 0.0, 0.0, 0.0])
        wait_for_images()
        for topic in (IMAGE, IMAGE_RAW):
            assert (images.decode_image(received[topic][-1])[1] == (0, 255, 0)).all()
        recorded = CompressedFrame(received[IMAGE_COMPRESSED][-1]).decode_color()
        assert cv2.absdiff(recorded, DRIVER_IMAGE)[1:].mean() <= 2

        set_parameter("disconnect", True)
        client.wait_until(lambda: "disconnect" in client.get_diagnostic("wrist/camera"), "a report")
        set_parameter("overlay", "")
        set_parameter("camera_offset", [0.0, 0.0, 0.0, 0.0, 0.0, 180.0])
        set_parameter("disconnect", False)
        wait_for_images()
        _, image = images.decode_image(received[IMAGE][-1])
        assert image[50, [5, -5]].tolist() == [[0, 0, 255], [255, 0, 0]]


def test_node_reports_a_missing_camera_and_opens_it_when_it_appears(tmp_path):
    camera_path = tmp_path / "camera.avi"
    video_path = tmp_path / "video.avi"
    with start_camera_node({"opencv": str(camera_path)}) as graph:
        client = graph.client
        client.wait_until(
            lambda: "cannot open" in client.get_diagnostic("wrist/camera"), "the open error"
        )
        writer = cv2.VideoWriter(str(video_path), cv2.VideoWriter.fourcc(*"MJPG"), 30, (64, 48))
        for intensity in range(0, 250, 5):
            writer.write(np.full((48, 64, 3), intensity, np.uint8))
        writer.release()
        video_path.rename(camera_path)
        with capture_messages(client, IMAGE) as received:
            assert images.decode_image(received[IMAGE][0])[1].shape == (84, 84, 3)


def test_node_plays_a_d435_recording(external_data):
    pytest.importorskip("pyrealsense2", reason="the realsense extra is not installed")
    device = {
        "realsense": str(external_data / "realsense_d435.bag"),
        "allow_identical_frames": True,
    }
    with (
        start_camera_node(device, depth=True) as graph,
        capture_messages(graph.client, IMAGE, CAMERA_INFO) as received,
    ):
        assert images.decode_image(received[IMAGE][0])[1].shape == (84, 84, 4)
        assert images.decode_calibration(received[CAMERA_INFO][0]).width == 640
