"""Edge templates: the edges that recur at the same position in a camera's images."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.vision.alignment.edges import (
    CHANCE_MATCH,
    compute_edge_field,
    compute_match,
    sample_field,
    to_channels,
    to_gray,
)

_MAX_POINT_COUNT = 192
_MIN_POINT_COUNT = 12
_CLUSTER_COUNT = 20
_MIN_CLUSTER_SIZE = 5
_CLUSTERING_ITERATIONS = 6
_MAX_TEMPLATE_COUNT = 8
_MIN_TEMPLATE_GAIN = 0.004
"""The fraction by which another template must raise the images' total evidence."""
_MIN_RECURRENCE = 0.2
_MIN_FIXED_FREQUENCY = 0.75
_MIN_CLUSTER_FREQUENCY = 0.6
_MIN_OVERALL_FREQUENCY = 0.15
_FULL_WEIGHT_CONTRAST = 20.0
"""The intensity gradient, in levels per pixel, below which an edge's weight is reduced."""
_PARALLAX_PX = 3.0
_MAX_VARIANT_COUNT = 3
_MIN_OCCLUDER_POINT_COUNT = 22


@dataclass(frozen=True, eq=False)
class EdgeTemplates:
    """Sets of edge points, as arrays (templates, points) that are padded with zero weights.

    Template 0 has the fixed edges, which nearly every image shows. Each other template has the
    edges of a cluster of images, such as those with an open gripper.
    """

    positions: Array
    """The complex64 position x + iy in the edge field."""
    normals: Array
    """The complex64 unit vector that points to the brighter side."""
    weights: Array
    """The float32 weights. Their sum is 1 in an average image's template."""


class _Template(NamedTuple):
    positions: Array
    normals: Array
    weights: Array


def extract_templates(images: ImageArray) -> EdgeTemplates | None:
    """Return the templates of `images` (n, height, width, 3 or 4), or None if no edge is fixed."""
    extractor = _TemplateExtractor(images)
    fixed = extractor.extract_template(np.ones(len(images), bool), _MIN_FIXED_FREQUENCY)
    if fixed is None:
        return None
    candidates = [
        template
        for is_member in extractor.cluster_images()
        if (template := extractor.extract_template(is_member, _MIN_CLUSTER_FREQUENCY))
    ]
    templates, mean_weight = extractor.select_templates(candidates or [fixed])
    variants = [_simulate_parallax(template) for template in templates]
    templates += [variant for variant in variants if variant][:_MAX_VARIANT_COUNT]
    padded = [
        [np.pad(array, (0, _MAX_POINT_COUNT - len(array))) for array in template]
        for template in (fixed, *templates)
    ]
    positions, normals, weights = map(np.array, zip(*padded, strict=True))
    return EdgeTemplates(positions, normals, (weights / mean_weight).astype(np.float32))


class _TemplateExtractor:
    def __init__(self, images: ImageArray) -> None:
        self._fields = np.array([compute_edge_field(image) for image in images])
        self._contrasts = np.array([_compute_contrast(image) for image in images])
        is_recurring = np.abs((self._fields * self._contrasts).mean(0)) > _MIN_RECURRENCE
        self._region = cv2.dilate(is_recurring.astype(np.uint8), np.ones((3, 3))) > 0

    def cluster_images(self) -> list[Array]:
        """Return the membership mask of each cluster, by k-means near the recurring edges."""
        image_count = len(self._fields)
        cluster_count = min(_CLUSTER_COUNT, image_count // (2 * _MIN_CLUSTER_SIZE))
        if cluster_count < 2 or not self._region.any():
            return [np.ones(image_count, bool)]
        values = self._fields[:, self._region] * self._contrasts[:, self._region]
        vectors = to_channels(values).reshape(image_count, -1)
        labels = _run_kmeans(vectors, cluster_count)
        masks = [labels == label for label in range(cluster_count)]
        return [mask for mask in masks if mask.sum() >= _MIN_CLUSTER_SIZE]

    def extract_template(self, is_member: Array, min_frequency: float) -> _Template | None:
        """Return the edges that more than `min_frequency` of the members show, if there are any."""
        positions, normals = _find_ridge_points(self._fields[is_member].mean(0))
        if len(positions) < _MIN_POINT_COUNT:
            return None
        matches = self._match_points(positions, normals)
        frequency = matches[is_member].mean(0)
        # An edge that is rare, and far from those that recur, belongs to one pose of the arm.
        is_in_region = sample_field(self._region, positions).real > 0.5
        is_kept = is_in_region | (matches.mean(0) > _MIN_OVERALL_FREQUENCY)
        is_kept &= frequency > min_frequency
        if is_kept.sum() < _MIN_POINT_COUNT:
            return None
        contrast = sample_field(self._contrasts[is_member].mean(0), positions).real
        weights = _balance_orientations(normals[is_kept], (frequency**2 * contrast)[is_kept])
        return _subsample_points(_Template(positions[is_kept], normals[is_kept], weights))

    def select_templates(self, candidates: list[_Template]) -> tuple[list[_Template], float]:
        """Greedily select those that explain the images best. Also return their mean weight."""
        evidence = np.array(
            [
                (self._match_points(positions, normals) - CHANCE_MATCH) @ weights
                for positions, normals, weights in candidates
            ]
        )
        indices = [int(evidence.sum(1).argmax())]
        while len(indices) < _MAX_TEMPLATE_COUNT:
            best = evidence[indices].max(0)
            gains = np.maximum(evidence - best, 0).sum(1)
            if gains.max() <= _MIN_TEMPLATE_GAIN * abs(best.sum()):
                break
            indices.append(int(gains.argmax()))
        templates = [candidates[index] for index in indices]
        totals = np.array([template.weights.sum() for template in templates])
        return templates, float(totals[evidence[indices].argmax(0)].mean())

    def _match_points(self, positions: Array, normals: Array) -> Array:
        samples = np.array([sample_field(field, positions) for field in self._fields])
        return compute_match(samples, normals)


def _run_kmeans(vectors: Array, cluster_count: int) -> Array:
    """Return each vector's label. OpenCV's own initialization would use a global generator."""
    rng = np.random.default_rng(0)
    distances = np.full(len(vectors), 1e12)
    labels = np.zeros(len(vectors), np.int32)
    for label in range(cluster_count):
        center = vectors[rng.choice(len(vectors), p=distances / distances.sum())]
        center_distances = np.square(vectors - center).sum(1) + 1e-6
        labels[center_distances < distances] = label
        distances = np.minimum(distances, center_distances)
    criteria = cv2.TERM_CRITERIA_MAX_ITER, _CLUSTERING_ITERATIONS, 0
    flags = cv2.KMEANS_USE_INITIAL_LABELS
    return np.ravel(cv2.kmeans(vectors, cluster_count, labels[:, None], criteria, 1, flags)[1])


def _compute_contrast(image: ImageArray) -> Array:
    """Return the gradient's magnitude as a fraction of `_FULL_WEIGHT_CONTRAST`, at most 1."""
    gray = to_gray(image)
    gradients = (cv2.Sobel(gray, cv2.CV_32F, x, 1 - x, scale=1 / 8) for x in (0, 1))
    return np.asarray(np.minimum(cv2.magnitude(*gradients) / _FULL_WEIGHT_CONTRAST, 1))


def _find_ridge_points(field: Array) -> tuple[Array, Array]:
    """Return the subpixel positions and the normals of the maxima across the field's edges."""
    y, x = np.add(np.nonzero(np.abs(field[1:-1, 1:-1]) > 0.3), 1)
    positions = (x + 1j * y).astype(np.complex64)
    normals = field[y, x] / np.abs(field[y, x])
    if not len(positions):
        return positions, normals
    before, center, after = (
        (sample_field(field, positions + step * normals) * normals.conj()).real
        for step in (-1, 0, 1)
    )
    is_maximum = (center > before) & (center >= after)
    offsets = (before - after) / (2 * np.minimum(before - 2 * center + after, -1e-6))
    return (positions + offsets * normals)[is_maximum], normals[is_maximum]


def _balance_orientations(normals: Array, weights: Array) -> Array:
    """Reduce the weights of a dominant orientation, which says nothing about a shift along it."""
    similarity = np.abs((normals[:, None] * normals.conj()).real) ** 16
    return np.asarray(weights / np.sqrt(similarity @ weights + 5))


def _subsample_points(template: _Template) -> _Template:
    """Sample systematically, in proportion to the weights, which keeps the points spread out."""
    if len(template.weights) <= _MAX_POINT_COUNT:
        return template
    spacing = template.weights.sum() / _MAX_POINT_COUNT
    quantiles = spacing * (np.arange(_MAX_POINT_COUNT) + 0.5)
    drawn_indices = np.searchsorted(np.cumsum(template.weights), quantiles)
    indices, counts = np.unique(drawn_indices, return_counts=True)
    return _Template(template.positions[indices], template.normals[indices], spacing * counts)


def _simulate_parallax(template: _Template) -> _Template | None:
    """Return `template` with the edges beside its main straight edge moved partly behind it.

    A gripper's fingers sink behind its palm like this when a wrist camera shifts by 1 cm. The
    result is None unless there is such a straight edge, with most other edges close on one side.
    """
    positions, normals, weights = template
    # Row i has the distance of each point from the tangent at point i.
    distances_px = ((positions - positions[:, None]) * normals[:, None].conj()).real
    is_collinear = (np.abs(distances_px) < 1.2) & ((normals * normals[:, None].conj()).real > 0.9)
    index = (is_collinear @ weights).argmax()
    side = np.sign(weights @ np.clip(distances_px[index], -1, 1))
    heights_px = side * distances_px[index]
    is_moved = heights_px > 1.5
    if (
        is_collinear[index].sum() < _MIN_OCCLUDER_POINT_COUNT
        or weights[is_moved & (heights_px < 4 * _PARALLAX_PX)].sum() < 0.3 * weights.sum()
    ):
        return None
    is_kept = ~is_moved | (heights_px > _PARALLAX_PX + 1.2)
    moved_positions = positions - np.complex64(side * _PARALLAX_PX * normals[index]) * is_moved
    return _Template(moved_positions[is_kept], normals[is_kept], weights[is_kept])
