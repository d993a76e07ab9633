import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Independent, MixtureSameFamily, Normal

from pes_ros.learn.networks.heads import GaussianMixtureHead


def test_the_mixture_loss_is_the_negative_log_likelihood():
    head = GaussianMixtureHead(1, 7)
    parameters = torch.randn(9, head.width)
    chunks = torch.randn(9, 1, 7)
    logits, means, stds = head.split_parameters(parameters)
    mixture = MixtureSameFamily(Categorical(logits=logits), Independent(Normal(means, stds), 2))
    nll = head.compute_nll(parameters, chunks, torch.ones(1))
    assert torch.allclose(nll, -mixture.log_prob(chunks))


def test_a_mixture_predicts_the_larger_mode_of_bimodal_actions():
    torch.manual_seed(0)
    head = GaussianMixtureHead(2, 7)
    chunks = torch.tensor([1.0] * 6 + [-1.0] * 4)[:, None, None].expand(-1, 2, 7)
    parameters = torch.randn(1, head.width, requires_grad=True)
    optimizer = torch.optim.Adam([parameters], 0.03)
    for _ in range(300):
        optimizer.zero_grad()
        head.compute_nll(parameters, chunks, torch.ones(2) / 2).mean().backward()
        optimizer.step()
    mode = head.compute_mode(parameters).detach().numpy()
    assert mode == pytest.approx(np.ones((1, 2, 7)), abs=0.1)
