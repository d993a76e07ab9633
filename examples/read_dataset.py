"""Read episodes as NumPy arrays with `Dataset`, and batch their frames with PyTorch.

Usage: python examples/read_dataset.py [OUTPUT_DIRECTORY]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from torch.utils.data import DataLoader

from pes_ros import Dataset, EpisodeWriter

output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp())
path = output_directory / "lift"

# Any dataset can be read: recorded, collected or imported. This one is synthetic.
with EpisodeWriter(path, robot="arm", base_frame="base", tool_point="tool", rate_hz=20) as writer:
    for outcome in ("success", "failure", "success"):
        # Position in meters, quaternion (x, y, z, w), and gripper opening.
        poses = np.linspace([0.4, 0, 0.1, 1, 0, 0, 0, 0], [0.4, 0, 0.3, 1, 0, 0, 0, 0], 31)
        for index in range(30):
            image = np.full((48, 64, 3), 8 * index, np.uint8)
            writer.add_frame({"wrist": image}, state=poses[index], action=poses[index + 1])
        writer.finish_episode(outcome)

dataset = Dataset(path)
for episode in dataset:
    print(episode.id, episode.outcome, f"{len(episode)} frames")

episode = dataset[0]
print("axes:", episode.axes)
print("images:", episode.images["wrist"].shape)
print("states:", episode.states.shape, "actions:", episode.actions.shape)

# These are the frames that `pes train` uses, each with the next 8 actions.
frames = dataset.get_training_frames(chunk_length=8)
batch = next(iter(DataLoader(frames, batch_size=16, shuffle=True)))
print("batch:", batch["images"]["wrist"].shape, batch["state"].shape, batch["actions"].shape)
