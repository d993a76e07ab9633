import shutil
from dataclasses import replace

import pytest

from pes_ros.config.rig import load_sim_rig
from pes_ros.core.synchronization.synchronizer import Observation
from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.data.samples.training_set import load_training_set
from pes_ros.learn.config import TrainingConfig
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.sim.lazy_renderer import render_on_demand


@pytest.fixture(scope="session")
def cameras():
    return load_sim_rig().cameras


@pytest.fixture(scope="session")
def small_settings():
    """Tests share this architecture, because each new one costs seconds of ONNX translation."""
    return {
        "steps": 40,
        "batch_size": 16,
        "feature_width": 16,
        "latent_width": 8,
        "decoder_width": 32,
        "faults": "none",
        "fallback": False,
    }


@pytest.fixture(scope="session")
def small_config(small_settings):
    return TrainingConfig(**small_settings)


@pytest.fixture(scope="session")
def training_set(dataset, cameras, small_config, tmp_path_factory):
    scratch_directory = tmp_path_factory.mktemp("training_set")
    return load_training_set(
        dataset, cameras, small_config.action_count, render_on_demand, scratch_directory
    )


@pytest.fixture
def train_small_policy(dataset, anchors, cameras, small_config, tmp_path):
    """A function that trains a small policy into `tmp_path / name`, and loads it."""
    from pes_ros.learn.training.run import run_training

    def train_small_policy(name="policy", overwrite=False, **settings):
        out = tmp_path / name
        config = replace(small_config, **settings)
        run_training(dataset, out, cameras, anchors, config, render_on_demand, overwrite)
        return PolicyCheckpoints({"decoder": out / "decoder.safetensors"})

    return train_small_policy


@pytest.fixture
def predict_actions(training_set):
    """A function that runs a policy on one frame of `training_set`."""

    def predict_actions(policy, frame_index, stamp_ns=0, images=training_set.images):
        latents = {
            slot: encoder(images[slot][frame_index]) for slot, encoder in policy.encoders.items()
        }
        observation = Observation(stamp_ns, latents, training_set.states[frame_index])
        return policy.decoder(observation).actions

    return predict_actions


@pytest.fixture
def dataset_copy(dataset, tmp_path):
    """A copy of `dataset`, without an anchor set."""
    return shutil.copytree(dataset, tmp_path / "data", ignore=shutil.ignore_patterns("anchors.*"))


@pytest.fixture(scope="session")
def anchors_path(anchors, tmp_path_factory):
    path = tmp_path_factory.mktemp("anchors") / "anchors.safetensors"
    anchors.save(path)
    return path


@pytest.fixture
def dataset_halves(dataset, tmp_path):
    """Two datasets with two of the episodes each."""
    halves = (tmp_path / "first", tmp_path / "second")
    for index, directory in enumerate(list_episode_directories(dataset)):
        shutil.copytree(directory, halves[index // 2] / directory.name)
    return halves
