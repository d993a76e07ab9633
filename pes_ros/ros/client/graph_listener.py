"""Observe a graph that is already running in the current ROS domain."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rclpy.context import Context
from rclpy.executors import SingleThreadedExecutor

from pes_ros.core.array_types import ImageArray
from pes_ros.messages import topics
from pes_ros.messages.images import decode_image
from pes_ros.ros.bringup.graph import resolve_namespace
from pes_ros.ros.client.graph_client import GraphClient
from pes_ros.ros.framework.dds_profile import DdsProfile, use_dds_profile
from pes_ros.system.progress import print_status

CONNECTION_TIMEOUT_S = 10.0
"""How long to wait for the first message from a graph that should be running."""


@contextmanager
def connect_to_graph(namespace: str = topics.NAMESPACE) -> Iterator[GraphClient]:
    """Yield a client in `namespace`, without starting any other node.

    The client has its own rclpy context, so the caller may run other nodes, and the environment
    variables are left unchanged.
    """
    absolute_namespace = resolve_namespace(namespace)
    context = Context()
    with ExitStack() as stack:
        with use_dds_profile(DdsProfile.CONTROL):
            # Unlike `rclpy.init`, this leaves the process's signal handlers and logging alone.
            context.init(args=[], initialize_logging=False)
            stack.callback(context.try_shutdown)
            executor = SingleThreadedExecutor(context=context)
            stack.callback(executor.shutdown)
            client = GraphClient(executor, absolute_namespace)
            stack.callback(client.destroy_node)
        yield client


def capture_live_images(
    slot: str, duration_s: float, namespace: str = topics.NAMESPACE
) -> list[ImageArray]:
    """Return the preprocessed images that the encoder of `slot` receives over `duration_s`."""
    images: list[ImageArray] = []
    with connect_to_graph(namespace) as client:
        topic = topics.IMAGE.with_prefix(slot)
        topic_name = client.resolve_topic_name(topic.name)
        client.subscribe(topic, lambda raw: images.append(decode_image(raw)[1]))
        description = f"{topic_name} (is the launch file running?)"
        client.wait_until(lambda: images, description, CONNECTION_TIMEOUT_S)
        print_status(f"Capturing {topic_name} for {duration_s:g} s. Keep the arm moving.")
        client.spin_for(duration_s)
    return images
