"""Save what LeRobot's loader reads. Run with LeRobot's Python: DATASET OUT.npz."""

import sys
import tempfile

import numpy as np
from lerobot.datasets.dataset_tools import delete_episodes
from lerobot.datasets.lerobot_dataset import LeRobotDataset

dataset = LeRobotDataset("local/export", root=sys.argv[1], delta_timestamps={"action": [0, 0.05]})
items = [dataset[index] for index in range(len(dataset))]
with tempfile.TemporaryDirectory() as directory:
    edited = delete_episodes(dataset, [0], output_dir=f"{directory}/edited", repo_id="local/edited")
    remaining_frame_count = len(edited)
np.savez(
    sys.argv[2],
    states=[item["observation.state"] for item in items],
    actions=[item["action"][0] for item in items],
    wrist=[item["observation.images.wrist"].permute(1, 2, 0) * 255 for item in items],
    tasks=[item["task"] for item in items],
    mean_action=dataset.meta.stats["action"]["mean"],
    frames_without_the_first_episode=remaining_frame_count,
)
