import os
import subprocess
import sys

import pytest

HOST_PROGRAM = """
import logging, os, random, sys
from pathlib import Path

# These libraries set environment variables of their own when they are imported.
import cv2, sklearn

from pes_ros.learn.registry import ENCODERS, METHODS

assert "resnet18" in list(ENCODERS) and "pes" in list(METHODS)
assert "torch" not in sys.modules

from pes_ros.data.anchors.anchor_set import AnchorSet
from pes_ros.sim.lazy_renderer import render_on_demand
from pes_ros.vision.preprocessing import Camera

dataset, anchors, out = map(Path, sys.argv[1:])
snapshot = AnchorSet.load(anchors).snapshots[0]
image = render_on_demand("lift", snapshot, Camera("agentview"))

import numpy as np
import torch


def get_host_state():
    return {
        "environment": dict(os.environ),
        "blocked modules": [name for name, module in sys.modules.items() if module is None],
        "dlopen flags": sys.getdlopenflags(),
        "log handlers": list(logging.root.handlers),
        "thread count": torch.get_num_threads(),
        "cudnn benchmark": torch.backends.cudnn.benchmark,
        "torch generator": torch.get_rng_state().tolist(),
        "numpy generator": str(np.random.get_state()),
        "python generator": random.getstate(),
    }


torch.set_num_threads(2)
expected_state = get_host_state()

from pes_ros import adapt_encoder, train_policy

train_policy(dataset, out, anchors=anchors, without=["scene"], steps=2, batch_size=4)
adapt_encoder(dataset, out, "wrist", out / "new.safetensors", lens="blur", episodes=1, steps=1)
state = get_host_state()
assert state == expected_state, [key for key in state if state[key] != expected_state[key]]
assert (render_on_demand("lift", snapshot, Camera("agentview")) == image).all()
"""


@pytest.mark.slow
def test_training_after_rendering_does_not_crash_and_leaves_the_host_unchanged(
    dataset_copy, anchors_path, tmp_path
):
    """Mesa and Triton each have an LLVM, and PyTorch imports Triton to optimize and to export."""
    environment = dict(os.environ)
    environment.pop("TORCHINDUCTOR_CACHE_DIR", None)
    command = [sys.executable, "-c", HOST_PROGRAM, dataset_copy, anchors_path, tmp_path / "policy"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stdout == ""
    assert (tmp_path / "policy/new.safetensors").exists()
