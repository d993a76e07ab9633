"""Train a policy with `train_policy`, and a second one whose encoder can be swapped into it.

Usage: python examples/train_policy.py [OUTPUT_DIRECTORY]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from pes_ros import EpisodeWriter, train_policy

output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp())
dataset = output_directory / "reach"

# Any dataset works: recorded, collected or imported. Here, two joints move to a green square.
with EpisodeWriter(dataset, robot="planar_arm", joints=["shoulder", "elbow"], rate_hz=20) as writer:
    for goal in np.random.default_rng(0).uniform(-1, 1, (8, 2)):
        image = np.full((96, 96, 3), 100, np.uint8)
        row, column = (40 + 36 * goal).astype(int)
        image[row : row + 16, column : column + 16] = (0, 255, 0)
        positions = np.linspace([0, 0], goal, 16)
        for index in range(15):
            writer.add_frame({"scene": image}, positions[index], positions[index + 1])
        writer.finish_episode("success")

# The keyword arguments are the options of `pes train`. A real task needs thousands of steps.
base = train_policy(dataset, output_directory / "base", steps=60, batch_size=16)
print(f"Error on held-out episodes: {base.held_out_error:.3f} {base.distance_unit}")
print(f"To see the loss: tensorboard --logdir {base.policy / 'logs'}")

# The first policy's directory is all that is needed to train a compatible encoder.
donor = train_policy(
    dataset,
    output_directory / "donor",
    compatible_with=base.policy,
    lens={"scene": "fisheye"},
    steps=60,
    batch_size=16,
    seed=1,
)
verdict, reason = donor.verdicts["scene"]
print(f"The fisheye encoder looks {verdict}: {reason}.")
