"""Small joint-space datasets in LeRobot's v2 layout."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pes_ros.vision.video_writer import VideoWriter
from support.reference import create_numbered_image

JOINTS = ["pan.pos", "lift.pos", "gripper.pos"]
STEP_COUNT = 24
RATE_HZ = 10
DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"


def compute_states(episode_index, step_count=STEP_COUNT):
    steps = np.arange(step_count)
    return np.column_stack([20 + 2 * steps + episode_index, -60 + steps, 50.0 * (steps < 12) + 2])


def compute_actions(episode_index):
    return compute_states(episode_index, STEP_COUNT + 1)[1:]


def write_v2_dataset(
    root,
    version="v2.1",
    episode_count=3,
    state_names=JOINTS,
    action_names=JOINTS,
    cameras=("observation.images.top",),
    get_states=compute_states,
    get_actions=compute_actions,
):
    """Write a dataset with two episodes per chunk. An image encodes episode index plus step."""
    for index in range(episode_count):
        location = {"episode_chunk": index // 2, "episode_index": index}
        columns = {
            "observation.state": get_states(index).tolist(),
            "action": get_actions(index).tolist(),
            "timestamp": np.arange(STEP_COUNT, dtype=np.float32) / RATE_HZ,
            "episode_index": np.full(STEP_COUNT, index),
        }
        path = root / DATA_PATH.format(**location)
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), path)
        for key in cameras:
            video_path = root / VIDEO_PATH.format(video_key=key, **location)
            with VideoWriter(video_path, RATE_HZ, 64, 96, random_access=True) as video:
                for step in range(STEP_COUNT):
                    video.write(create_numbered_image(index + step))
    features = {key: {"dtype": "video"} for key in cameras}
    features["observation.state"] = {"dtype": "float32", "names": state_names}
    features["action"] = {"dtype": "float32", "names": action_names}
    info = {
        "codebase_version": version,
        "robot_type": "arm",
        "fps": RATE_HZ,
        "total_episodes": episode_count,
        "chunks_size": 2,
        "data_path": DATA_PATH,
        "video_path": VIDEO_PATH,
        "features": features,
    }
    (root / "meta").mkdir()
    (root / "meta/info.json").write_text(json.dumps(info))
    records = [
        {"episode_index": index, "tasks": ["push"], "length": STEP_COUNT}
        for index in range(episode_count)
    ]
    lines = (json.dumps(record) + "\n" for record in records)
    (root / "meta/episodes.jsonl").write_text("".join(lines))
    return root
