"""Check the publishers and subscribers of a driver's topics."""

from typing import Any

from rclpy.qos import DurabilityPolicy

from pes_ros.errors import PesError
from pes_ros.messages.topics import Topic
from pes_ros.ros.framework.node import PesNode


def require_publisher(node: PesNode, topic: Topic, allow_multiple: bool = False) -> None:
    """Raise `PesError` unless `topic` has a publisher of its type, and by default only one."""
    publishers = node.get_publishers_info_by_topic(node.resolve_topic_name(topic.name))
    if not publishers:
        candidate_names = [
            name
            for name, type_names in node.get_topic_names_and_types()
            if topic.type in type_names and node.count_publishers(name)
        ]
        hint = "Check ROS_DOMAIN_ID. A driver on another computer needs loopback_only: false."
        if candidate_names:
            hint = f"Topics of that type: {', '.join(candidate_names)}."
        raise PesError(f"nothing publishes {topic.name}. Is the driver running? {hint}")
    _require_message_type(topic, publishers)
    if len(publishers) > 1 and not allow_multiple:
        raise PesError(f"{topic.name} has {len(publishers)} publishers; stop all but one.")


def check_command_topic(node: PesNode, topic: Topic) -> str:
    """Check that a controller subscribes to `topic`, and that only the arm node publishes it."""
    name = node.resolve_topic_name(topic.name)
    subscribers = node.get_subscriptions_info_by_topic(name)
    if not subscribers:
        raise PesError(f"nothing subscribes to {name}. Is the controller loaded and active?")
    _require_message_type(topic, subscribers)
    for subscriber in subscribers:
        if subscriber.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL:
            raise PesError(
                f"{subscriber.node_name} must subscribe to {name} with volatile durability, "
                "got transient-local."
            )
    publisher_names = [
        f"{publisher.node_namespace}/{publisher.node_name}"
        for publisher in node.get_publishers_info_by_topic(name)
    ]
    if publisher_names not in ([], [f"{node.get_namespace()}/arm"]):
        raise PesError(
            f"{name} must be published only by the arm node, got {', '.join(publisher_names)}."
        )
    return f"{subscribers[0].node_name} subscribes to {name}"


def _require_message_type(topic: Topic, endpoints: list[Any]) -> None:
    for endpoint in endpoints:
        if endpoint.topic_type != topic.type:
            raise PesError(
                f"the type of {topic.name} must be {topic.type}, got {endpoint.topic_type}."
            )
