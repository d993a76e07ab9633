"""The GPU code paths, as far as they can run without a GPU."""

import numpy as np
import pytest
import torch

from pes_ros.core.cartesian_space import CARTESIAN
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.networks.film import ConditionedSequential
from pes_ros.learn.networks.model import PolicyNetwork
from pes_ros.learn.training import augmentation, precision
from pes_ros.learn.training.augmentation import RandomCropper
from pes_ros.learn.training.batches import BatchSampler
from pes_ros.learn.training.optimizer import ScheduledOptimizer

CPU = torch.device("cpu")
META = torch.device("meta")


@pytest.mark.parametrize("channel_count", [3, 4])
def test_crops_on_the_device_equal_crops_on_the_host(monkeypatch, channel_count):
    images = np.random.default_rng(0).integers(0, 256, (6, 84, 84, channel_count), np.uint8)
    original_images = images.copy()
    indices = np.array([5, 0, 0, 3])
    host_crops = RandomCropper(images, 1.0, CPU)(indices, np.random.default_rng(1))
    monkeypatch.setattr(augmentation, "_fits_on_device", lambda *_: True)
    device_crops = RandomCropper(images, 1.0, CPU)(indices, np.random.default_rng(1))
    assert host_crops.shape == (4, 80, 80, channel_count)
    assert not host_crops[1].equal(host_crops[2])
    assert device_crops.equal(host_crops)
    assert (images == original_images).all()


@pytest.mark.parametrize("fits_on_device", [True, False])
@pytest.mark.parametrize(("encoder", "method"), [("compact", "pes"), ("resnet18", "whitened")])
def test_a_step_leaves_no_tensor_on_the_host(
    training_set, cameras, monkeypatch, fits_on_device, encoder, method
):
    """The `meta` device computes nothing, but like a GPU it rejects CPU operands."""
    monkeypatch.setattr(augmentation, "_fits_on_device", lambda *_: fits_on_device)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda _: False)
    monkeypatch.setattr(torch, "cov", lambda rows: rows @ rows.T)
    config = TrainingConfig(encoder=encoder, method=method, labels="noisy", batch_size=4)
    sampler = BatchSampler(training_set, config, META)
    with META:
        model = PolicyNetwork(cameras, config, 4, CARTESIAN)
        anchor_crops = dict.fromkeys(cameras, torch.zeros(4, 80, 80, 3, dtype=torch.uint8))
    model.decoder.set_normalization(sampler.normalization)
    _, loss = model(sampler.sample_batch(0), anchor_crops)
    loss.backward()
    assert {weight.grad.device for weight in model.parameters()} == {META}


def test_small_gradients_do_not_underflow_in_float16(monkeypatch):
    monkeypatch.setattr(precision, "get_autocast_dtype", lambda _: torch.float16)
    network = ConditionedSequential(torch.nn.Linear(4, 1))
    optimizer = ScheduledOptimizer(network, 1e-3, 10)
    optimizer.step(0, 1e-9 * precision.embed_images(network, torch.ones(1, 4)).float().sum())
    assert network[0].weight.grad.flatten().tolist() == pytest.approx([1e-9] * 4, rel=0.01)
