"""Registration of an edge field to a camera's templates, by a homography.

A homography maps a position in the reference's field to a position in the live field.
"""

from dataclasses import dataclass

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.vision.alignment.edges import CHANCE_MATCH, FIELD_SIZE_PX, compute_match, sample_field
from pes_ros.vision.alignment.homography import transform_edges
from pes_ros.vision.alignment.search import CorrelationSearch
from pes_ros.vision.alignment.templates import EdgeTemplates

_SCORE_OFFSETS_PX = np.array([[-1.25], [0], [1.25]], np.float32)
_SCORE_OFFSET_WEIGHTS = np.array([[0.8], [1], [0.8]], np.float32)
_EFFECTIVE_POINT_COUNT = 30
"""A template counts as this many measurements of 1 px error. Parallax correlates its points."""

# The parameters are the first eight entries of a homography minus the identity, in coordinates
# that are centered on the image and divided by `FIELD_SIZE_PX`. Each row is one standard deviation
# of an independent cause, for a focal length of about the image's size.
_PRIOR_FACTORS = np.array(
    [
        [0, 0, 0.09, 0, 0, 0, -0.11, 0],  # yaw
        [0, 0, 0, 0, 0, 0.09, 0, -0.11],  # pitch
        [0, -0.1, 0, 0.1, 0, 0, 0, 0],  # roll
        [0, 0, 0.05, 0, 0, 0, 0, 0],  # translation along x
        [0, 0, 0, 0, 0, 0.05, 0, 0],  # translation along y
        [0.04, 0, 0, 0, 0.04, 0, 0, 0],  # translation along z
        [0, 0.02, 0, 0, 0, 0, 0, 0],  # parallax of a slanted surface
        [0, 0, 0, 0, 0.02, 0, 0, 0],
        [0.005, 0, 0, 0, 0, 0, 0, 0],
        [0, 0, 0, 0.005, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 0, 0.03, 0],  # another focal length
        [0, 0, 0, 0, 0, 0, 0, 0.03],
    ]
)
_PRIOR_PRECISION = np.linalg.inv(_PRIOR_FACTORS.T @ _PRIOR_FACTORS)


@dataclass(frozen=True)
class TemplateScores:
    """How well each template matches a field under a homography, as arrays (..., templates)."""

    matched: Array
    """The weight of the points at which the field has an edge."""
    visible: Array
    """The weight of the points that lie inside the field."""

    @property
    def evidence(self) -> Array:
        """The matched weight in excess of chance."""
        return np.asarray(self.matched - CHANCE_MATCH * self.visible)

    @property
    def fraction(self) -> Array:
        """The fraction of the visible weight that is matched."""
        return np.asarray(self.matched / np.maximum(self.visible, 1e-6))


class ProjectedTemplates:
    """Edge points (..., templates, points) at the positions where a live field should show them."""

    def __init__(self, positions: Array, normals: Array, weights: Array) -> None:
        self._probes = positions[..., None, :] + _SCORE_OFFSETS_PX * normals[..., None, :]
        self._normals = normals[..., None, :]
        self._weights = weights
        self._visible = weights.sum(-1)

    def score_field(self, field: Array) -> TemplateScores:
        """Match each point with the best edge of `field` within about a pixel."""
        matches = compute_match(sample_field(field, self._probes), self._normals)
        best_matches = (matches * _SCORE_OFFSET_WEIGHTS).max(-2)
        return TemplateScores((best_matches * self._weights).sum(-1), self._visible)


class Registration:
    """Scores, refines and searches for homographies, for fields of `shape` (height, width)."""

    def __init__(self, templates: EdgeTemplates, shape: tuple[int, int]) -> None:
        self._templates = templates
        height, width = shape
        self._center = complex(width - 1, height - 1) / 2
        self._to_pixels = np.array(
            [
                [FIELD_SIZE_PX, 0, self._center.real],
                [0, FIELD_SIZE_PX, self._center.imag],
                [0, 0, 1],
            ]
        )
        self._to_normalized = np.linalg.inv(self._to_pixels)
        self._search = CorrelationSearch(templates, shape)

    def project_templates(
        self, homographies: Array, selection: slice = slice(None)
    ) -> ProjectedTemplates:
        """Return the templates in `selection` as `homographies` (..., 3, 3) move them."""
        templates = self._templates
        positions, normals = transform_edges(
            homographies[..., None, :, :],
            templates.positions[selection],
            templates.normals[selection],
        )
        weights = templates.weights[selection] * self._is_inside(positions)
        return ProjectedTemplates(positions, normals, weights)

    def score_templates(self, field: Array, homographies: Array) -> TemplateScores:
        """Return the scores (..., templates) for `homographies` (..., 3, 3)."""
        return self.project_templates(homographies).score_field(field)

    def search_homographies(self, field: Array) -> Array:
        """Return refined candidates (n, 3, 3), from the peaks of a coarse correlation."""
        homographies, template_indices = self._search.find_peaks(field)
        homographies = self.refine_homographies(field, homographies, template_indices, (2.5, 2.0))
        template_indices = self.score_templates(field, homographies).evidence.argmax(-1)
        return self.refine_homographies(field, homographies, template_indices, (2.0, 1.3))

    def refine_homographies(
        self,
        field: Array,
        homographies: Array,
        template_indices: Array,
        radii_px: tuple[float, ...],
    ) -> Array:
        """Move each homography (n, 3, 3) so that its template's points reach the nearest edges.

        There is one Gauss-Newton step for each of `radii_px`, the scale of the search for edges.
        """
        source = self._templates.positions[template_indices]
        source_normals = self._templates.normals[template_indices]
        template_weights = self._templates.weights[template_indices] * _EFFECTIVE_POINT_COUNT
        normalized = (source - self._center) / FIELD_SIZE_PX
        homogeneous = np.stack([normalized.real, normalized.imag, np.ones(source.shape)], 1)
        for radius_px in radii_px:
            positions, normals = transform_edges(homographies, source, source_normals)
            residuals_px, confidences = _measure_residuals(field, positions, normals, radius_px)
            weights = template_weights * confidences * self._is_inside(positions)
            matrices = self._to_normalized @ homographies @ self._to_pixels
            matrices /= matrices[:, 2:, 2:]
            scaled = homogeneous * (FIELD_SIZE_PX / (matrices[:, 2:] @ homogeneous))
            radial = ((positions - self._center) * normals.conj()).real / FIELD_SIZE_PX
            factors = np.stack([normals.real, normals.imag, -radial], 1)
            jacobian = (factors[:, :, None] * scaled[:, None]).reshape(len(matrices), 9, -1)[:, :8]
            weighted = jacobian * weights[:, None]
            parameters = (matrices - np.eye(3)).reshape(-1, 9, 1)[:, :8]
            steps = np.linalg.solve(
                weighted @ jacobian.transpose(0, 2, 1) + _PRIOR_PRECISION,
                weighted @ residuals_px[..., None] - _PRIOR_PRECISION @ parameters,
            )
            matrices.reshape(-1, 9)[:, :8] += steps[..., 0]
            homographies = self._to_pixels @ matrices @ self._to_normalized
        return homographies

    def compute_prior_distance(self, homographies: Array) -> Array:
        """Return the Mahalanobis distance (n,) of each homography from no motion of the camera."""
        matrices = self._to_normalized @ homographies @ self._to_pixels
        parameters = (matrices / matrices[:, 2:, 2:] - np.eye(3)).reshape(-1, 9)[:, :8]
        return np.asarray(np.sqrt((parameters @ _PRIOR_PRECISION * parameters).sum(1)))

    def _is_inside(self, positions: Array) -> Array:
        centered = positions - self._center
        is_inside_x = np.abs(centered.real) < self._center.real - 0.5
        return np.asarray(is_inside_x & (np.abs(centered.imag) < self._center.imag - 0.5))


def _measure_residuals(
    field: Array, positions: Array, normals: Array, radius_px: float
) -> tuple[Array, Array]:
    """Return the distance along each normal to the nearby edge, and a confidence from 0 to 1."""
    offsets_px = np.linspace(-2 * radius_px, 2 * radius_px, 7, dtype=np.float32)[:, None, None]
    rotated = sample_field(field, positions + offsets_px * normals) * normals.conj()
    strengths = np.square(np.maximum(rotated.real - np.abs(rotated.imag), 0))
    likelihoods = np.square(strengths) * np.exp(-0.5 * np.square(offsets_px / radius_px))
    totals = likelihoods.sum(0)
    residuals_px = (likelihoods * offsets_px).sum(0) / (totals + 1e-6)
    return residuals_px, totals / (totals + 0.3)
