"""The stitching methods, compared with their formulas."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from torch.nn.functional import normalize

from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.methods.whitened import WhitenedMethod
from pes_ros.learn.registry import METHODS

CONFIG = TrainingConfig(feature_width=16, latent_width=4, trained_anchors=12)


@dataclass(frozen=True)
class MethodOutputs:
    similarities: np.ndarray
    penalty: float
    latents: np.ndarray
    anchor_latents: np.ndarray


@torch.no_grad()
def run_method(name, **settings):
    torch.manual_seed(0)
    method = METHODS[name](replace(CONFIG, **settings), 12).eval()
    embeddings = torch.randn(20, 16)
    anchor_embeddings = torch.randn(12, 16)
    projection = method.build_projection(anchor_embeddings, torch.ones(12, dtype=torch.bool))
    return MethodOutputs(
        similarities=projection.sender(embeddings).numpy(),
        penalty=method(embeddings, anchor_embeddings)[1].item(),
        latents=normalize(method.latent(embeddings)).numpy(),
        anchor_latents=normalize(method.latent(anchor_embeddings)).numpy(),
    )


def average_off_diagonal(matrix):
    return np.abs(matrix[~np.eye(len(matrix), dtype=bool)]).mean()


@pytest.mark.parametrize("weight", [0.002, 3.0])
def test_pes_publishes_cosines_and_penalizes_covariance(weight):
    outputs = run_method("pes", disentanglement_weight=weight)
    expected_cosines = 1 - cdist(outputs.latents, outputs.anchor_latents, "cosine")
    expected_penalty = weight * average_off_diagonal(np.cov(outputs.latents.T))
    assert outputs.similarities == pytest.approx(expected_cosines, abs=1e-5)
    assert outputs.penalty == pytest.approx(expected_penalty, rel=1e-4)


def test_the_disentanglement_loss_can_penalize_correlation():
    outputs = run_method("pes", disentanglement="correlation")
    expected_penalty = 0.002 * average_off_diagonal(np.corrcoef(outputs.latents.T))
    assert outputs.penalty == pytest.approx(expected_penalty, rel=1e-4)


def test_the_ablations_change_only_the_loss():
    pes, no_disent, l1l2 = map(run_method, ("pes", "pes-no-disent", "pes-l1l2"))
    assert np.array_equal(pes.similarities, no_disent.similarities)
    assert np.array_equal(pes.similarities, l1l2.similarities)
    assert no_disent.penalty == 0
    expected_difference = 0.001 * (np.abs(pes.latents).mean() + 1 / 12)
    assert l1l2.penalty - pes.penalty == pytest.approx(expected_difference, rel=1e-4)


def test_the_linear_baseline_is_the_weighted_sum_of_four_measures():
    outputs = run_method("cannistraci-linear")
    weights = {"cosine": -0.75, "cityblock": 0.1, "euclidean": 0.1, "chebyshev": 0.05}
    expected = 0.75 + sum(
        weight * cdist(outputs.latents, outputs.anchor_latents, metric)
        for metric, weight in weights.items()
    )
    assert outputs.similarities == pytest.approx(expected, abs=1e-5)
    assert outputs.penalty == 0


@pytest.mark.parametrize("name", ["pes", "cannistraci-linear", "cannistraci-nonlinear"])
def test_anchor_gradients_are_finite_for_a_frame_that_equals_an_anchor(name):
    anchor_embeddings = torch.randn(12, 16, requires_grad=True)
    features, _ = METHODS[name](CONFIG, 12)(anchor_embeddings.detach(), anchor_embeddings)
    features.pow(3).sum().backward()
    assert anchor_embeddings.grad.isfinite().all()
    assert anchor_embeddings.grad.any(1).all()


def test_whitened_stitching_undoes_an_affine_difference_between_encoders(small_config):
    torch.manual_seed(0)
    anchor_embeddings = torch.randn(200, 16)
    embeddings = torch.randn(9, 16)
    transform = torch.linalg.qr(torch.randn(16, 16))[0] * torch.linspace(1, 3, 16)
    base = WhitenedMethod(small_config, 200).eval()
    donor = WhitenedMethod(small_config, 200).eval()
    valid_mask = torch.ones(200, dtype=torch.bool)
    base_projection = base.build_projection(anchor_embeddings, valid_mask)
    donor_projection = donor.build_projection(anchor_embeddings @ transform + 5, valid_mask)
    latents = donor_projection.sender(embeddings @ transform + 5)
    features = latents @ base_projection.reader + base_projection.offset
    assert torch.allclose(features, base(embeddings, anchor_embeddings)[0], atol=0.02)
