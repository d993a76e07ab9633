"""The encoder and policy nodes in lockstep: each frame is sent after the previous one's action.

No scheduling delay can drop a frame, so these tests do not need an idle machine.
"""

from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from pes_ros.config.monitor import MonitorSettings
from pes_ros.config.rig import load_sim_rig
from pes_ros.core.synchronization.synchronizer import Observation
from pes_ros.messages import codecs, images, topics
from pes_ros.messages.serialization import MessageHeader
from pes_ros.ros.bringup.graph import describe_graph
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.ros.framework.node import RECORDING_QOS

RIG = replace(load_sim_rig(), monitoring=MonitorSettings("off"))
SLOTS = list(RIG.cameras)
PERIOD_NS = 50_000_000


def create_random_image(stamp_ns):
    return np.random.default_rng(stamp_ns).integers(256, size=(84, 84, 3), dtype=np.uint8)


class FrameStream:
    def __init__(self, client):
        self.client = client
        self.stamp_ns = PERIOD_NS
        self.actions_by_stamp = {}
        self.waits_for_actions = True
        self.latents = {slot: {} for slot in SLOTS}
        self.image_publishers = [
            client.create_topic_publisher(topics.IMAGE.with_prefix(slot)) for slot in SLOTS
        ]
        self.pose_publisher = client.create_topic_publisher(topics.CURRENT_POSE)
        self.gripper_publisher = client.create_topic_publisher(topics.GRIPPER_STATE)
        client.subscribe(topics.POLICY_ACTIONS, self.on_actions, RECORDING_QOS)
        for slot in SLOTS:
            topic = topics.LATENT.with_prefix(slot)
            client.subscribe(topic, partial(self.store_latent, slot), RECORDING_QOS)
        client.create_steady_timer(0.05, self.on_timer)

    def wait_for_frames(self, count):
        target_count = len(self.actions_by_stamp) + count
        self.client.wait_until(
            lambda: len(self.actions_by_stamp) >= target_count, "every frame's action", 30
        )

    def on_timer(self):
        """Send new frames until discovery completes, then resend the best-effort state."""
        if self.actions_by_stamp and self.waits_for_actions:
            self.send_state()
        else:
            self.send_next_frame()

    def send_state(self):
        header = MessageHeader(self.stamp_ns, RIG.robot.base_frame)
        self.gripper_publisher.publish(codecs.encode_gripper_state(header, 1.0))
        self.pose_publisher.publish(codecs.encode_pose(header, np.array(RIG.arm.home)))

    def send_next_frame(self):
        self.stamp_ns += PERIOD_NS
        self.send_state()
        for publisher in self.image_publishers:
            header = MessageHeader(self.stamp_ns, "camera")
            publisher.publish(images.encode_image(header, create_random_image(self.stamp_ns)))

    def on_actions(self, raw):
        chunk = codecs.decode_chunk(raw)
        if chunk.stamp_ns == self.stamp_ns and all(self.latents.values()):
            self.actions_by_stamp[self.stamp_ns] = chunk.actions
            self.send_next_frame()

    def store_latent(self, slot, raw):
        header, *latent = codecs.decode_latent(raw)
        self.latents[slot][header.stamp_ns] = latent


@contextmanager
def stream_frames(rig=RIG):
    graph = describe_graph(rig)
    nodes = [node for node in graph.nodes if node.executable in ("encoder", "policy")]
    with start_graph(replace(graph, nodes=nodes), separate_processes=True) as running_graph:
        stream = FrameStream(running_graph.client)
        stream.wait_for_frames(20)
        yield stream


def predict_without_ros(policy, stamps_ns, instruction=None):
    """Run `policy` directly on the frames of `stamps_ns`, and return the last one's actions."""
    for stamp_ns in stamps_ns:
        latents = {
            slot: encoder(create_random_image(stamp_ns), instruction)
            for slot, encoder in policy.encoders.items()
        }
        chunk = policy.decoder(Observation(stamp_ns, latents, np.array([*RIG.arm.home, 1.0, 0.0])))
    return chunk.actions
