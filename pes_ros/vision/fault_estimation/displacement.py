"""The displacement of the image by a fault: smooth, as by a lens, or piecewise, as by shards.

Only edges that the similar clean frames share are evidence, because objects may be anywhere.
Where there are none, a sample has a random displacement of the size that is seen elsewhere.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.vision.fault_estimation.filters import (
    compute_edge_features,
    compute_gradients,
    sample_segments,
    to_gray,
)
from pes_ros.vision.fault_estimation.matching import match_contrast
from pes_ros.vision.lenses.optics import create_pixel_grid

_RADIUS_PX = 11
_SIDE = 2 * _RADIUS_PX + 1
_SHIFTS = create_pixel_grid(_SIDE, _SIDE).reshape(-1, 2) - _RADIUS_PX
_SQUARED_LENGTHS = (_SHIFTS**2).sum(1)
_ZERO_SHIFT = len(_SHIFTS) // 2
_TEMPLATE_FRAME_COUNT = 24
_MISSING_EDGE_WEIGHT = 0.7
"""Below 1, because a cover can hide an edge."""
_SCORE_PER_NAT = 4.0
_COVERED_LOG_LIKELIHOOD = -2.0
_WINDOW_CELLS = 7
_MIN_WINDOW_ENERGY = 8.0
_MIN_MATCH_RATIO = 0.75
_DISPLACED_FRACTIONS = 0.15, 0.45
"""From the first to the second fraction of displaced edges, a displacement becomes certain."""
_SMOOTH_PRIOR_STD_PX = 2.5
_SMOOTH_FIELD_COUNT = 5
_SMOOTH_SEARCH_SHAPE = 8, 200
"""The iterations and the population of the search for a smooth displacement."""
_SMOOTH_ELITE_COUNT = 25
_MIN_CELL_SCORE_RANGE = 1.5
_PARTITION_COUNT = 24
_SHIFT_STDS_PX = np.array([0.3, 1.0, 1.7, 2.7, 4.0])
_LOG_PRIORS = -_SQUARED_LENGTHS / (2 * _SHIFT_STDS_PX[:, None] ** 2)
_PRIORS = np.exp(_LOG_PRIORS) / np.exp(_LOG_PRIORS).sum(1, keepdims=True)
_MODEL_TEMPERATURE = 8.0
"""Divides a model's log evidence, which overstates what a few correlated edges can show."""
_MIN_FRACTURE_SLOPE = 6.0
_MIN_FRACTURE_FRACTION = 0.1
_MIN_FRACTURE_STD_FRACTION = 0.4
"""With sharp damage in the image, shards differ by at least this part of the displacement."""


class DisplacementEstimate:
    """Samples displacements, given each scene's faulty image and its nearest clean frames.

    Attributes:
        matched_fraction: The fraction of the shared edges that the images show nearby.
        probability: The probability that there is any displacement.
    """

    def __init__(
        self, images: Sequence[Array], neighbors: Sequence[ImageArray], rng: np.random.Generator
    ) -> None:
        volumes = [_correlate_edges(*pair) for pair in zip(images, neighbors, strict=True)]
        # The scenes share their static edges, so their evidence is not independent.
        matches, energies = np.sum(volumes, axis=0) / np.float32(len(volumes) ** 0.5)
        scores = 2 * matches - _MISSING_EDGE_WEIGHT * energies
        self._scores = scores.reshape(-1, len(_SHIFTS))
        self._grid = create_pixel_grid(*images[0].shape[:2])
        self.matched_fraction, self.probability, self._std_px = _measure_displaced_edges(
            scores, matches, energies
        )
        self._fields = [np.zeros_like(self._grid)]
        if self.probability:
            self._fields += [self._sample_smooth_field(rng) for _ in range(_SMOOTH_FIELD_COUNT)]
        self._residual_scores = np.hstack([self._shift_scores(field) for field in self._fields])

    def sample_sources(
        self, guides: Sequence[ImageArray], count: int, rng: np.random.Generator
    ) -> list[Array | None]:
        """Return `count` values of `OpticalModel.source`, which jump only at edges of `guides`.

        Each is a smooth field plus a shift for each segment of a random partition.
        """
        if not self.probability:
            return [None] * count
        partitions = [
            sample_segments(guides[index % len(guides)], rng) for index in range(_PARTITION_COUNT)
        ]
        likelihoods, log_evidence = zip(*map(self._compute_likelihoods, partitions), strict=True)
        slopes = np.linalg.norm(compute_gradients(to_gray(guides[-1]), 0), axis=0)
        is_fractured = (slopes > _MIN_FRACTURE_SLOPE).mean() > _MIN_FRACTURE_FRACTION
        min_std_px = is_fractured * min(_MIN_FRACTURE_STD_FRACTION * self._std_px, 2.5)
        logits = np.where(min_std_px > _SHIFT_STDS_PX, -np.inf, log_evidence) / _MODEL_TEMPERATURE
        sources: list[Array | None] = []
        for _ in range(count):
            choice = (logits + rng.gumbel(size=logits.shape)).argmax()
            partition, field, std = np.unravel_index(choice, logits.shape)
            cumulative = (likelihoods[partition][:, field] * _PRIORS[std]).cumsum(1)
            thresholds = rng.random((len(cumulative), 1)) * cumulative[:, -1:]
            shifts = _SHIFTS[(cumulative < thresholds).sum(1)]
            source = self._grid + self._fields[field] + shifts[partitions[partition]]
            sources.append(source if rng.random() < self.probability else None)
        return sources

    def _compute_likelihoods(self, labels: Array) -> tuple[Array, Array]:
        """Return the likelihoods (segments, fields, shifts) and the log evidence (fields, stds)."""
        membership = labels[::2, ::2].ravel() == np.arange(labels.max() + 1)[:, None]
        scores = (membership.astype(np.float32) @ self._residual_scores).astype(np.float64)
        logs = np.maximum(scores / _SCORE_PER_NAT, _COVERED_LOG_LIKELIHOOD)
        peaks = logs.max(1, keepdims=True)
        likelihoods = np.exp(logs - peaks).reshape(len(logs), len(self._fields), -1)
        return likelihoods, np.log(likelihoods @ _PRIORS.T + 1e-300).sum(0) + peaks.sum()

    def _shift_scores(self, field: Array) -> Array:
        """Return the scores (cells, shifts) of shifts that are added to `field`."""
        offsets = np.rint(field[::2, ::2]).reshape(-1, 1, 2).astype(np.int32)
        columns, rows = (
            (offsets[..., axis] + np.arange(_SIDE)).clip(0, _SIDE - 1) for axis in range(2)
        )
        indices = (rows[:, :, None] * _SIDE + columns[:, None]).reshape(self._scores.shape)
        return np.take_along_axis(self._scores, indices, 1)

    def _sample_smooth_field(self, rng: np.random.Generator) -> Array:
        """Fit a similarity transform with radial distortion, by the cross-entropy method.

        The prior has a random mean, so that the fields differ where no edge constrains them.
        """
        basis = _create_smooth_basis(self._grid)
        cells = np.flatnonzero(np.ptp(self._scores, axis=1) > _MIN_CELL_SCORE_RANGE)
        cell_basis = basis[:, ::2, ::2].reshape(len(basis), -1, 2)[:, cells].reshape(len(basis), -1)
        iteration_count, population = _SMOOTH_SEARCH_SHAPE
        prior_mean = rng.normal(0, _SMOOTH_PRIOR_STD_PX / 2, len(basis))
        mean: Array = prior_mean
        covariance = (1.5 * _SMOOTH_PRIOR_STD_PX) ** 2 * np.eye(len(basis))
        for _ in range(iteration_count):
            parameters = rng.multivariate_normal(mean, covariance, population).astype(np.float32)
            shifts = (parameters @ cell_basis + _RADIUS_PX + 0.5).clip(0, _SIDE - 1).astype(int)
            scores = self._scores[cells, shifts[:, 1::2] * _SIDE + shifts[:, ::2]].sum(1)
            log_priors = -((parameters - prior_mean) ** 2).sum(1) / (2 * _SMOOTH_PRIOR_STD_PX**2)
            rows = np.argsort(scores / _SCORE_PER_NAT + log_priors)[-_SMOOTH_ELITE_COUNT:]
            mean = parameters[rows].mean(0)
            covariance = np.cov(parameters[rows].T) + 0.02 * np.eye(len(basis))
        return np.tensordot(parameters[rows[-1]], basis, 1)


def _correlate_edges(image: Array, neighbors: ImageArray) -> Array:
    """Return (2, height / 2, width / 2, shifts): the match and the energy of the shared edges."""
    frames = neighbors[:_TEMPLATE_FRAME_COUNT]
    features = compute_edge_features(to_gray(match_contrast(image, frames[0])), 0.8)
    template = np.mean([compute_edge_features(to_gray(frame), 0.8) for frame in frames], axis=0)
    template = np.pad(template, ((0, 0), (_RADIUS_PX,) * 2, (_RADIUS_PX,) * 2), "edge")
    energy = (template**2).sum(0)
    height, width = image.shape[:2]
    cell_size = width // 2, height // 2
    volume = np.empty((2, len(_SHIFTS), *cell_size[::-1]), np.float32)
    for index, (top, left) in enumerate(np.ndindex(_SIDE, _SIDE)):
        window = np.s_[..., top : top + height, left : left + width]
        products = features * template[window]
        for sums, plane in zip(volume, (products[0] + products[1], energy[window]), strict=True):
            sums[index] = 4 * cv2.resize(plane, cell_size, interpolation=cv2.INTER_AREA)
    return np.ascontiguousarray(volume.transpose(0, 2, 3, 1))


def _measure_displaced_edges(
    scores: Array, matches: Array, energies: Array
) -> tuple[float, float, float]:
    """Return the matched fraction, and a displacement's probability and standard deviation."""
    step = _WINDOW_CELLS // 2
    window_scores, window_matches, window_energies = (
        np.lib.stride_tricks.sliding_window_view(volume, (_WINDOW_CELLS,) * 2, (0, 1))[
            ::step, ::step
        ]
        .sum((-2, -1))
        .reshape(-1, len(_SHIFTS))
        for volume in (scores, matches, energies)
    )
    rows = np.arange(len(window_scores))
    best = (window_scores / _SCORE_PER_NAT - _SQUARED_LENGTHS / 30).argmax(1)
    null_energies = window_energies[:, _ZERO_SHIFT]
    null_matches = window_matches[:, _ZERO_SHIFT]
    best_matches = window_matches[rows, best]
    weights = null_energies * (
        (null_energies > _MIN_WINDOW_ENERGY) & (best_matches > _MIN_MATCH_RATIO * null_energies)
    )
    is_displaced = null_matches < _MIN_MATCH_RATIO * best_matches
    displaced_weight = weights @ is_displaced
    fraction = displaced_weight / (weights.sum() + _MIN_WINDOW_ENERGY)
    variance = (weights * is_displaced) @ _SQUARED_LENGTHS[best] / (displaced_weight + 1)
    return (
        float(weights.sum() / (null_energies @ (null_energies > _MIN_WINDOW_ENERGY) + 1)),
        float(np.interp(fraction, _DISPLACED_FRACTIONS, (0, 1))),
        max(1.0, 0.7 * variance**0.5),
    )


def _create_smooth_basis(grid: Array) -> Array:
    """Return fields (5, height, width, 2): two shifts, a rotation, a zoom and a distortion."""
    center = grid.mean((0, 1))
    radial = (grid - center) / center.mean()
    fields = (
        np.broadcast_to((1, 0), grid.shape),
        np.broadcast_to((0, 1), grid.shape),
        radial[..., ::-1] * (-1, 1),
        2 * radial,
        2 * radial * (radial**2).sum(-1, keepdims=True),
    )
    return np.array(fields, np.float32)
