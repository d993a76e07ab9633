"""Write demonstrations of a two-joint arm with `EpisodeWriter`, without ROS or a simulator.

Usage: python examples/write_episodes.py [OUTPUT_DIRECTORY]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from pes_ros import EpisodeWriter

output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp())
rng = np.random.default_rng(0)


def capture_image(state: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """Simulate a camera: draw the goal in green and the joint positions in red."""
    image = np.zeros((96, 96, 3), np.uint8)
    for channel, positions in ((1, goal), (0, state)):
        row, column = (44 + 40 * positions).astype(int)
        image[row : row + 8, column : column + 8, channel] = 255
    return image


# For a Cartesian arm, give `base_frame` and `tool_point` instead of `joints`.
with EpisodeWriter(
    output_directory / "reach",
    robot="planar_arm",
    joints=["shoulder", "elbow"],
    rate_hz=20,
    task_text="reach the green square",
) as writer:
    for _ in range(5):
        state = np.zeros(2)
        goal = rng.uniform(-1, 1, 2)
        for step in range(40):
            # An action is an absolute target, in the same layout and units as a state.
            action = goal * (step + 1) / 40
            writer.add_frame({"scene": capture_image(state, goal)}, state, action)
            state = action
        print("Saved", writer.finish_episode("success"))

print(f"Train on them with: pes train {writer.path} --out {output_directory / 'policy'}")
