"""The executor's dispatch of subscriptions, timers, services and QoS events."""

from itertools import count

import pytest
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import String

from pes_ros.messages.topics import STRING_TYPE, Topic
from pes_ros.ros.bringup.graph import GraphDescription
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.ros.framework.node import RECORDING_QOS

TOPIC = Topic("text", STRING_TYPE)


@pytest.fixture
def client():
    with start_graph(GraphDescription(), separate_processes=False) as graph:
        yield graph.client


def test_messages_arrive_in_order_while_services_and_timers_run(client):
    received = []
    counter = count()
    publisher = client.create_topic_publisher(TOPIC, RECORDING_QOS)
    client.subscribe(TOPIC, lambda message: received.append(int(message.data)), RECORDING_QOS)
    client.create_trigger_service("echo", lambda: "echo")
    client.wait_until(publisher.get_subscription_count, "the subscription to match")
    client.create_steady_timer(0.002, lambda: publisher.publish(String(data=str(next(counter)))))

    assert [client.call_trigger("echo") for _ in range(20)] == ["echo"] * 20
    client.wait_until(lambda: len(received) > 100, "100 messages")
    assert received == list(range(len(received)))


def test_callback_may_destroy_another_ready_subscription(client):
    received = []
    subscriptions = []
    publisher = client.create_topic_publisher(TOPIC)

    def on_message(message):
        received.append(message.data)
        while subscriptions:
            client.destroy_subscription(subscriptions.pop())

    subscriptions += [client.subscribe(TOPIC, on_message) for _ in range(2)]
    client.spin_for(0.1)
    publisher.publish(String(data="once"))
    client.wait_until(lambda: received, "the message")
    client.spin_for(0.1)
    assert received == ["once"]


def test_polled_subscription_queues_messages_until_polled(client):
    received = []
    publisher = client.create_topic_publisher(TOPIC)
    client.subscribe(TOPIC, lambda message: received.append(message.data), polled=True)
    for text in "abc":
        publisher.publish(String(data=text))
    client.spin_for(0.2)
    assert not received
    client.poll_subscriptions()
    assert received == ["b", "c"]


def test_qos_mismatch_logs_a_warning(client, capfd):
    client.subscribe(TOPIC, print)
    client.spin_for(0.1)
    best_effort = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
    client.create_topic_publisher(TOPIC, best_effort)
    log_parts = []

    def is_warning_logged():
        log_parts.append(capfd.readouterr().err)
        return "incompatible QoS" in "".join(log_parts)

    client.wait_until(is_warning_logged, "the warning", 10)
    assert "RELIABILITY" in "".join(log_parts)
