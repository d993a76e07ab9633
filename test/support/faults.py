"""Context managers that inject a fault into a running graph, and a check of the resulting hold."""

import os
import signal
from contextlib import contextmanager

from pes_ros.messages import topics
from pes_ros.messages.status import ArmStatus, decode_status
from support.rigs import STANDIN_NODE, capture_messages, start_motion


@contextmanager
def inject_standin_fault(client, fault):
    client.set_remote_parameter(STANDIN_NODE, "fault", fault)
    try:
        client.wait_until(lambda: client.get_diagnostic(STANDIN_NODE, "fault") == fault, fault)
        yield
    finally:
        client.set_remote_parameter(STANDIN_NODE, "fault", "none")


@contextmanager
def add_publisher(client, topic):
    publisher = client.create_topic_publisher(topic)
    try:
        yield publisher
    finally:
        client.destroy_publisher(publisher)


@contextmanager
def call_periodically(client, period_s, callback):
    timer = client.create_steady_timer(period_s, callback)
    try:
        yield
    finally:
        client.destroy_timer(timer)


@contextmanager
def suspend_process(process_id):
    os.kill(process_id, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(process_id, signal.SIGCONT)


def assert_fault_disables_arm(client, fault_context, expected_reason, state_topic, settling_s):
    """Enter `fault_context` while the arm moves, and assert that it disables itself for the reason.

    Return the messages on `state_topic`, and the time `settling_s` after the fault ended.
    The reaction time is tested in test/control, on a controlled clock.
    """
    watched_topics = topics.EXECUTED_ACTION, topics.ARM_STATUS, state_topic
    start_motion(client)
    with capture_messages(client, *watched_topics) as received:
        client.spin_for(0.05)
        received[topics.ARM_STATUS].clear()
        with fault_context:
            client.wait_until(lambda: not client.arm_status.enabled, "the arm to disable itself", 5)
        client.spin_for(settling_s)
        settled_ns = client.get_time_ns()
    statuses = [decode_status(ArmStatus, message.data) for message in received[topics.ARM_STATUS]]
    assert any(expected_reason in (status.hold or "") for status in statuses), statuses
    assert all(bool(status.code) == bool(status.hold) for status in statuses)
    assert not statuses[-1].enabled
    assert not client.arm_status.enabled
    return received, settled_ns
