"""Detect a real robot in the ROS domain of a simulation or a playback."""

from collections.abc import Collection

from pes_ros.errors import PesError
from pes_ros.messages import topics
from pes_ros.ros.framework.node import PesNode

DISCOVERY_DELAY_S = 1.5
"""The delay before the first check. A robot that is discovered later still stops the node."""


def require_no_robot(node: PesNode, own_topics: Collection[topics.Topic]) -> None:
    """Raise `PesError` if robot state has a publisher besides `node`, which has `own_topics`."""
    for topic in (topics.CURRENT_POSE, topics.JOINT_POSITIONS):
        expected_count = 1 if topic in own_topics else 0
        if node.count_publishers(topic.name) > expected_count:
            raise PesError(
                f"Another node publishes {node.resolve_topic_name(topic.name)}, and it may be "
                f"a real robot. Stop it, or run {node.get_name()} under another ROS_DOMAIN_ID."
            )
