"""A third-party 720p RGB-D camera driver, under the DDS profile that the manual prescribes."""

import multiprocessing
from contextlib import contextmanager
from itertools import count

import numpy as np
from rclpy.qos import QoSProfile

from pes_ros.messages import images
from pes_ros.messages.serialization import MessageHeader
from pes_ros.messages.topics import Topic
from pes_ros.ros.bringup.graph import GraphDescription
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.ros.framework.dds_profile import DdsProfile

DRIVER_IMAGE = np.zeros((720, 1280, 3), np.uint8)
"""Red on the left and blue on the right."""
DRIVER_IMAGE[:, :640, 0] = 255
DRIVER_IMAGE[:, 640:, 2] = 255


def publish_frames(stamp_pipe, message_type, reliability, calibration):
    is_raw = message_type == images.IMAGE
    encode_color = images.encode_image if is_raw else images.encode_compressed_image
    qos = QoSProfile(depth=2, reliability=reliability)
    with start_graph(
        GraphDescription(),
        separate_processes=True,
        private_domain=False,
        dds_profile=DdsProfile.CAMERA,
    ) as graph:
        node = graph.client
        color_publisher = node.create_topic_publisher(Topic("/cam/color", message_type), qos)
        depth_publisher = node.create_topic_publisher(Topic("/cam/depth", images.IMAGE), qos)
        info_publisher = node.create_topic_publisher(Topic("/cam/info", images.CAMERA_INFO), qos)
        for frame_index in count():
            header = MessageHeader(node.get_time_ns(), "optical")
            stamp_pipe.send(header.stamp_ns)
            # Identical frames would be rejected as a frozen camera.
            DRIVER_IMAGE[0, 0] = frame_index % 256
            info_publisher.publish(images.encode_calibration(header, calibration))
            depth_publisher.publish(images.encode_depth(header, np.full((720, 1280), 0.5)))
            color_publisher.publish(encode_color(header, DRIVER_IMAGE))
            node.spin_for(0.1)


@contextmanager
def run_camera_driver(message_type, reliability, calibration):
    """Run the driver in its own process, because Fast DDS loads only one profile in each.

    Yield a list that holds the stamps of the published frames after the context exits.
    """
    receiver, sender = multiprocessing.Pipe(duplex=False)
    stamps_ns = []
    process = multiprocessing.get_context("spawn").Process(
        target=publish_frames, args=(sender, message_type, reliability, calibration)
    )
    process.start()
    try:
        yield stamps_ns
    finally:
        process.terminate()
        process.join()
        while receiver.poll():
            stamps_ns.append(receiver.recv())
