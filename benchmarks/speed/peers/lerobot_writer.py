"""Measure LeRobot's dataset writer on two cameras at 30 Hz, with the frames in memory.

Arguments: a .npy file of frames, an output directory, and the episode duration in seconds.
"""

import json
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset

_RATE_HZ = 30
_EPISODE_COUNT = 2
_CAMERA_KEYS = "observation.images.wrist", "observation.images.scene"
_STREAMING_SETTINGS = {"streaming_encoding": True, "encoder_drop_on_full": False}
SETTINGS: dict[str, dict[str, Any]] = {
    "PNG, then AV1": {"image_writer_threads": 8},
    "streaming AV1": _STREAMING_SETTINGS,
    "streaming H.264, ultrafast": {
        **_STREAMING_SETTINGS,
        "rgb_encoder": RGBEncoderConfig(vcodec="h264", preset="ultrafast"),
        "encoder_threads": 1,
    },
}


def measure_recording(
    frames: Any, root: Path, duration_s: float, settings: dict[str, Any]
) -> dict[str, float]:
    camera = {"dtype": "video", "shape": frames.shape[1:], "names": ["height", "width", "channels"]}
    vector = {"dtype": "float32", "shape": (8,), "names": None}
    features = dict.fromkeys(_CAMERA_KEYS, camera) | {"observation.state": vector, "action": vector}
    dataset = LeRobotDataset.create("local/bench", _RATE_HZ, features, root=root, **settings)
    vectors = dict.fromkeys(("observation.state", "action"), np.zeros(8, np.float32))
    frame_count = round(duration_s * _RATE_HZ)
    pauses_s = []
    initial_cpu_s = sum(os.times()[:4])
    for _ in range(_EPISODE_COUNT):
        start_s = time.perf_counter()
        for index in range(frame_count):
            time.sleep(max(0, start_s + index / _RATE_HZ - time.perf_counter()))
            images = dict.fromkeys(_CAMERA_KEYS, frames[index % len(frames)])
            dataset.add_frame({**images, **vectors, "task": "look"})
        start_s = time.perf_counter()
        dataset.save_episode()
        pauses_s.append(time.perf_counter() - start_s)
    cpu_s = sum(os.times()[:4]) - initial_cpu_s
    dataset.finalize()
    return {
        "cpu_ms": round(1000 * cpu_s / (_EPISODE_COUNT * frame_count * len(_CAMERA_KEYS)), 2),
        "pause_ms": round(1000 * statistics.median_low(pauses_s), 1),
    }


def main(frames_path: str, output_directory: str, duration_s: str) -> None:
    frames = np.load(frames_path)
    results = {
        name: measure_recording(frames, Path(output_directory, name), float(duration_s), settings)
        for name, settings in SETTINGS.items()
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
