"""Measure in the simulator how a cracked lens hurts a policy, and how an encoder swap restores it.

Usage: python examples/evaluate_policy.py [OUTPUT_DIRECTORY]
"""

import sys
from pathlib import Path

from pes_ros import evaluate_policy

output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else "runs/examples")
conditions = {
    "cracked": {},
    "swapped": {"wrist": "models/lift/broken/wrist.safetensors"},
}
for name, encoder in conditions.items():
    result = evaluate_policy(
        "models/lift/base",
        task="lift",
        episodes=1,  # A measurement needs about 100.
        max_steps=60,
        lens={"wrist": "broken"},
        encoder=encoder,
        video=output_directory / f"{name}.mp4",
        overwrite=True,
    )
    print(f"{name}: {result.successes} of {result.episodes} succeeded. See {result.videos[0]}.")
