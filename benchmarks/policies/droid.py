"""Conversion of a DROID rig's recordings, in Ctrl-World's layout, to a pes_ros dataset.

`droid_3cam/pickplace` has 10 episodes of one Franka rig, with two exterior views and a wrist view.
Each of the 11 episodes of `droid_3cam/droid_subset` has another scene, so they train no policy.

Usage: python -m benchmarks.policies.droid OUTPUT_DIRECTORY, with PES_TEST_DATA set.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from pes_ros import EpisodeWriter
from pes_ros.formats.video import read_video_frames

SLOTS = "exterior_1", "exterior_2", "wrist"
"""In the order of an annotation's videos."""
RATE_HZ = 4.0
"""The frame rate of the videos. The annotations have no timestamps."""


def get_droid_directory() -> Path:
    return Path(os.environ["PES_TEST_DATA"]) / "droid_3cam"


def import_pickplace(output_directory: Path) -> None:
    """Write the episodes. No commands were recorded, so each action is the next state."""
    source_directory = get_droid_directory() / "pickplace"
    with EpisodeWriter(
        output_directory,
        robot="droid_franka",
        rate_hz=RATE_HZ,
        base_frame="panda_link0",
        tool_point="panda_link8",
        gripper="robotiq_2f_85",
    ) as writer:
        for path in sorted(source_directory.glob("annotation/val/*.json")):
            annotation = json.loads(path.read_text())
            # A row has the position, extrinsic XYZ Euler angles and the gripper's closure.
            rows = np.array(annotation["states"])
            quaternions = Rotation.from_euler("xyz", rows[:, 3:6]).as_quat()
            states = np.column_stack([rows[:, :3], quaternions, 1 - rows[:, 6].clip(0, 1)])
            times_s = np.arange(len(states) - 1) / RATE_HZ
            videos = [
                read_video_frames(source_directory / video["video_path"], times_s, RATE_HZ)
                for video in annotation["videos"]
            ]
            writer.task_text = annotation["texts"][0]
            for state, action, *frames in zip(states[:-1], states[1:], *videos, strict=True):
                writer.add_frame(dict(zip(SLOTS, frames, strict=True)), state, action)
            writer.finish_episode()


if __name__ == "__main__":
    import_pickplace(Path(sys.argv[1]))
