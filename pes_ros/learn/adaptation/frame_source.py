"""The clean training frames that adaptation starts from: the policy's own, or a dataset's."""

import tempfile
from dataclasses import replace
from pathlib import Path

import torch

from pes_ros.data.samples.frame_store import FrameStore
from pes_ros.data.samples.training_set import load_training_set
from pes_ros.learn.checkpoints.restore import read_training_config
from pes_ros.learn.training.batches import BatchSampler
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints, get_frame_store_path
from pes_ros.runtime.recovery.adaptation import require_frame_store
from pes_ros.sim.lazy_renderer import render_on_demand


def load_frame_store(policy: PolicyCheckpoints, dataset: Path | None = None) -> FrameStore:
    """Return the frames in the policy's directory or, if it has none, a sample of `dataset`."""
    directory = policy.decoder.path.parent
    if dataset and not get_frame_store_path(directory).exists():
        return create_frame_store(dataset, policy)
    require_frame_store(directory)
    return FrameStore.load(policy)


def create_frame_store(dataset: Path, policy: PolicyCheckpoints) -> FrameStore:
    """Sample `dataset`, which the policy's own cameras recorded, as training does."""
    config = replace(read_training_config(policy.decoder.info.provenance), faults="none")
    cameras = {slot: encoder.info.camera for slot, encoder in policy.encoders.items()}
    with tempfile.TemporaryDirectory() as directory:
        training_set = load_training_set(
            dataset,
            cameras,
            config.action_count,
            render_on_demand,
            Path(directory),
            config.keep_idle,
        )
        return BatchSampler(training_set, config, torch.device("cpu")).create_frame_store()
