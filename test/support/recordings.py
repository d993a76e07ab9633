"""Episodes with given frame stamps and command sources, as a recorder writes them."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from pes_ros.core.actions import ActionChunk, Robot
from pes_ros.data.episodes.bag_writer import BagWriter, EpisodeInfo
from pes_ros.messages import codecs, images, topics
from pes_ros.messages.serialization import MessageHeader
from support.reference import create_numbered_image

ROBOT = Robot("arm", "base_link", "tool0", "two_finger")
MS = 10**6


def compute_measured_state(time_ms):
    """Return the state of a tool that points down, rotates, and is over 1 m from the base."""
    rotation = Rotation.from_euler("xz", [np.pi, time_ms / 1000 - 0.2])
    return np.array([1.1 + time_ms / 10_000, 0.1, 0.2, *rotation.as_quat(), 1 - time_ms / 4000])


def compute_commanded_action(time_ms):
    return compute_measured_state(time_ms) + np.array([0.07, 0, 0, 0, 0, 0, 0, -0.1])


def record_episode(name, frames_ms, outcome="success", source=lambda time_ms: "teleop", **setup):
    """Write an episode into the dataset `ours`. Each image encodes its index in `frames_ms`."""
    views = {"wrist": "hand_camera", "scene": "tripod"}
    info = EpisodeInfo(name, f"task {name}", ROBOT, 20.0, views, **setup)
    Path("ours").mkdir(exist_ok=True)
    bag = BagWriter(Path("ours", name), info)
    frames_ms = list(frames_ms)
    for time_ms in sorted({*frames_ms, *range(0, frames_ms[-1] + 60, 10)}):
        now_ns = (1000 + time_ms) * MS
        state = compute_measured_state(time_ms)
        header = MessageHeader(now_ns, ROBOT.base_frame)
        bag.write(topics.CURRENT_POSE, now_ns, codecs.encode_pose(header, state))
        bag.write(topics.GRIPPER_STATE, now_ns, codecs.encode_gripper_state(header, state[7]))
        actions = compute_commanded_action(time_ms)[None]
        chunk = ActionChunk.from_times(now_ns, np.array([now_ns]), actions, ROBOT, source(time_ms))
        bag.write(topics.EXECUTED_ACTION, now_ns, codecs.encode_chunk(chunk))
        for slot_index, slot in enumerate(views if time_ms in frames_ms else ()):
            image = create_numbered_image(frames_ms.index(time_ms) + slot_index)
            raw = images.encode_compressed_image(header, image)
            bag.write(topics.IMAGE_COMPRESSED.with_prefix(slot), now_ns, raw)
    bag.finish(outcome)
