"""Write a dataset of two episodes with numbered images. Run with LeRobot's Python: DIRECTORY."""

import sys
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

sys.path.append(str(Path(__file__).parents[2]))
from support.reference import create_numbered_image

image_feature = {"shape": (64, 96, 3), "names": ["height", "width", "channels"]}
features = {
    "observation.images.hand": {"dtype": "video", **image_feature},
    "observation.images.top": {"dtype": "image", **image_feature},
    "observation.state": {
        "dtype": "float32",
        "shape": (7,),
        "names": ["x", "y", "z", "roll", "pitch", "yaw", "width"],
    },
    "action": {"dtype": "float32", "shape": (7,), "names": None},
    "next.reward": {"dtype": "float32", "shape": (1,), "names": None},
}
dataset = LeRobotDataset.create("local/sample", 10, features, root=sys.argv[1], robot_type="arm")
for episode, task in enumerate(["push the block", "pull the block"]):
    for step in range(6):
        # Units are millimeters and degrees. An action is a delta of up to 20 mm and 10 degrees.
        state = [400 + 10 * step, 100 * episode, 200, 180, 0, 5 * step, 85 - 17 * step]
        dataset.add_frame(
            {
                "observation.images.hand": create_numbered_image(6 * episode + step),
                "observation.images.top": create_numbered_image(6 * episode + step + 1),
                "observation.state": np.float32(state),
                "action": np.float32([0.5, 0, 0, 0, 0, 0.5, step > 2]),
                "next.reward": np.float32([episode == 0 and step == 5]),
                "task": task,
            }
        )
    dataset.save_episode()
dataset.finalize()
