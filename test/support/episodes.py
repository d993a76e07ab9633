"""Synthetic episodes of a robot that tracks its commands exactly, without ROS or a simulator."""

import itertools
import time

import numpy as np

from pes_ros.core.actions import ActionChunk, Robot
from pes_ros.data.episodes.bag_writer import KEPT, MCAP_NAME, SUCCESS, BagWriter, EpisodeInfo
from pes_ros.data.episodes.discovery import UNFINISHED_DIRECTORY
from pes_ros.data.episodes.episode import read_episode
from pes_ros.data.recording.episode_recorder import EpisodeRecorder, create_episode_id
from pes_ros.messages import codecs, images, topics
from pes_ros.messages.serialization import MessageHeader

ROBOT = Robot("standin", "base_link", "tool0", "knuckle")
STEP_COUNT = 30
PERIOD_NS = 50_000_000
START_NS = 1_800_000_000 * 10**9


def make_episode_info(name, **overrides):
    fields = {"task_text": "push", "robot": ROBOT, "rate_hz": 20.0, "views": {"wrist": "hand"}}
    return EpisodeInfo(id=name, **fields | overrides)


def make_pose(x):
    return np.array([0.4 + x, 0, 0.2, 1, 0, 0, 0])


def encode_step_messages(
    info, now_ns, x=0.0, source="teleop", commanded_opening=1.0, opening=1.0, gray_level=0
):
    """Yield one period's topics and messages. Each camera is 40 gray levels above the previous."""
    header = MessageHeader(now_ns, ROBOT.base_frame)
    action = np.append(make_pose(x), commanded_opening)
    chunk = ActionChunk.from_rate(now_ns, action[None], 20, ROBOT, source)
    yield topics.CURRENT_POSE, codecs.encode_pose(header, make_pose(x))
    yield topics.GRIPPER_STATE, codecs.encode_gripper_state(header, opening)
    yield topics.EXECUTED_ACTION, codecs.encode_chunk(chunk)
    for slot_index, slot in enumerate(info.views):
        image = np.full((48, 64, 3), (gray_level + 40 * slot_index) % 256, np.uint8)
        raw = images.encode_compressed_image(header, image)
        yield topics.IMAGE_COMPRESSED.with_prefix(slot), raw
        if slot in info.depth:
            raw = images.encode_compressed_depth(header, np.full((48, 64), 0.5))
            yield topics.DEPTH_COMPRESSED.with_prefix(slot), raw


def write_episode(
    directory, steps, outcome=KEPT, should_drop=lambda index, topic: False, **info_overrides
):
    """Write and read an episode. Each of `steps` has keywords of `encode_step_messages`."""
    info = make_episode_info(directory.name, **info_overrides)
    directory.parent.mkdir(exist_ok=True)
    bag = BagWriter(directory, info)
    for index, step in enumerate(steps):
        now_ns = START_NS + index * PERIOD_NS
        for topic, raw in encode_step_messages(info, now_ns, **{"gray_level": index, **step}):
            if not should_drop(index, topic):
                bag.write(topic, now_ns, raw)
    bag.finish(outcome)
    return read_episode(directory)


def write_chunk_per_step(bag, info, step_count):
    """Write each step as an MCAP chunk, and return the offset at which each chunk ends."""
    chunk_ends = []
    for index in range(step_count):
        now_ns = START_NS + index * PERIOD_NS
        for topic, raw in encode_step_messages(info, now_ns):
            bag.write(topic, now_ns, raw)
        bag.sync()
        chunk_ends.append(bag.file.tell())
    return chunk_ends


def write_unfinished_bag(dataset, name="cut"):
    """Write four steps as a killed recorder leaves them. Return the file and the chunks' ends."""
    workspace = dataset / UNFINISHED_DIRECTORY / name
    workspace.mkdir(parents=True)
    info = make_episode_info(name)
    bag = BagWriter(workspace / name, info)
    chunk_ends = write_chunk_per_step(bag, info, step_count=4)
    bag.file.close()
    return workspace / name / MCAP_NAME, chunk_ends


def make_linear_steps(count, start=0.0, **step):
    return [{"x": start + 0.002 * index, **step} for index in range(count)]


def feed_recorder(recorder, step_indices):
    for index in step_indices:
        now_ns = START_NS + index * PERIOD_NS
        for topic, raw in encode_step_messages(recorder.info, now_ns):
            recorder.add(topic, now_ns, raw)


def record_until_killed(dataset, log_path):
    """Record episodes and log each save. After the first, steps run at 20 Hz and are logged too."""
    with log_path.open("w", buffering=1) as log:
        for episode_index in itertools.count():
            recorder = EpisodeRecorder(dataset, make_episode_info(create_episode_id()))
            for step_index in range(STEP_COUNT):
                feed_recorder(recorder, [step_index])
                if episode_index:
                    print(recorder.info.id, step_index + 1, file=log)
                    time.sleep(0.05)
            print(recorder.finish(SUCCESS).name, "saved", file=log)


def snapshot_tree(directory):
    """Return the modification time and content of everything under `directory`."""
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in (directory, *directory.rglob("*"))
    }
