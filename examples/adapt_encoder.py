"""Adapt a shipped policy's wrist encoder to a cracked lens with `adapt_encoder`.

Usage: python examples/adapt_encoder.py [OUTPUT_DIRECTORY]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from pes_ros import adapt_encoder

output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp())
dataset = output_directory / "lift"

# Adaptation needs episodes through the policy's own cameras. These come from the simulator.
collect_options = ["--task=lift", "--episodes=3", "--workers=1", f"--out={dataset}"]
subprocess.run([sys.executable, "-m", "pes_ros.cli", "collect", *collect_options], check=True)

# The keyword arguments are the options of `pes adapt`. More episodes and steps work better.
result = adapt_encoder(
    dataset,
    policy="models/lift/base",
    slot="wrist",
    out=output_directory / "wrist.safetensors",
    lens="broken",
    steps=100,
)
print(f"Wrote {result.encoder}. It looks {result.verdict}: {result.reason}.")
