import numpy as np
import pytest

from pes_ros.core.interpolation import compute_interpolation_weights

EPOCH_NS = 1_800_000_000 * 10**9


def test_interpolation_clamps_at_both_ends_and_keeps_precision_at_unix_times():
    times_ns = EPOCH_NS + np.array([0, 100, 400])
    values = np.array([0.0, 1.0, 4.0])
    queries_ns = EPOCH_NS + np.array([-50, 25, 250, 900])
    indices, weights = compute_interpolation_weights(times_ns, queries_ns)
    assert (values[indices] * weights).sum(-1) == pytest.approx([0, 0.25, 2.5, 4])
