import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rclpy

from pes_ros.messages import topics
from pes_ros.messages.images import encode_image
from pes_ros.messages.serialization import MessageHeader
from pes_ros.ros.bringup.graph import GraphDescription
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.ros.client import graph_listener
from pes_ros.ros.framework.dds_profile import DdsProfile

IMAGE = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)


@pytest.fixture
def host_node():
    """A node of the calling program, under another DDS profile than the listener's."""
    graph = GraphDescription(namespace="/lab")
    with start_graph(graph, separate_processes=False, dds_profile=DdsProfile.CAMERA) as running:
        yield running.client


def test_live_capture_leaves_the_callers_nodes_and_environment_unchanged(host_node, monkeypatch):
    # This test runs at idle priority, where discovery can be delayed for many seconds.
    monkeypatch.setattr(graph_listener, "CONNECTION_TIMEOUT_S", 120)
    publisher = host_node.create_topic_publisher(topics.IMAGE.with_prefix("wrist"))
    host_node.create_steady_timer(
        0.02, lambda: publisher.publish(encode_image(MessageHeader(0, ""), IMAGE))
    )
    environment = dict(os.environ)
    sigint_handler = signal.getsignal(signal.SIGINT)
    with ThreadPoolExecutor() as pool:
        future = pool.submit(graph_listener.capture_live_images, "wrist", 0.1, "lab")
        host_node.wait_until(future.done, "the capture", 180)
    assert future.result()
    assert all(np.array_equal(image, IMAGE) for image in future.result())
    assert dict(os.environ) == environment
    assert signal.getsignal(signal.SIGINT) is sigint_handler
    assert rclpy.ok()
