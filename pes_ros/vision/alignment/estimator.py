"""The estimate of a camera's displacement from one image, and the tests of its reliability."""

import cmath
import math
from dataclasses import dataclass

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.vision.alignment.edges import compute_edge_field
from pes_ros.vision.alignment.homography import fit_similarity, transform_positions
from pes_ros.vision.alignment.reference import AlignmentReference
from pes_ros.vision.alignment.registration import Registration, TemplateScores
from pes_ros.vision.alignment.warp import ImageOffset

_PRIOR_COST = 0.01
"""The evidence that a homography loses for each unit of squared distance from the prior's mean."""
_ROLL_RADIUS_PX = 30
_MIN_MATCHED_FRACTION = 0.45
_MIN_EVIDENCE = 0.12
_MIN_UNIQUENESS = 0.03
_MIN_DISTINCT_DISTANCE_PX = 4.0

# The terms of `compute_margin`, in units of evidence. They are rounded from a logistic regression
# that separates bumps from lens faults and unseen poses, on simulated and real cameras.
_UNIQUENESS_WEIGHT = 1.3
_MAX_UNIQUENESS = 0.25
_FIXED_FRACTION_WEIGHT = 0.4
_UNSEEN_FIXED_FRACTION = 0.6
"""Stands for the matched fraction of the fixed edges if most of them have left the view."""
_LINE_DENSITY_WEIGHT = 4.0
_DISTANCE_WEIGHT_PER_PX = 0.04
_MAX_DISTANCE_PX = 14.0
_FIXED_WEIGHTS = 0.6, 0.8
_MARGIN_THRESHOLDS = 0.97, 0.7
"""For each of `_FIXED_WEIGHTS`. A view that is mostly fixed has fewer false matches."""


@dataclass(frozen=True, kw_only=True)
class BumpEstimate:
    """The homography that best explains one image."""

    homography: Array
    """From the reference's edge field to the image's."""
    evidence: float
    """The matched weight of the best template in excess of chance. An average template weighs 1."""
    is_plausible: bool
    """Whether enough of the template is visible and matched to consider the estimate at all."""
    uniqueness: float
    """The lead in evidence over the best clearly different homography."""
    fixed_fraction: float
    """The matched fraction of the fixed edges."""
    excess_line_density: float
    """Positive if the image has more thin lines than clean ones have, as it does behind a crack."""


class BumpEstimator:
    """Registers images to `reference`. It keeps no state between images."""

    def __init__(self, reference: AlignmentReference) -> None:
        self.registration = Registration(reference.templates, reference.field_shape)
        self._reference = reference
        self._fixed_weight = float(reference.templates.weights[0].sum())

    def estimate_bump(self, image: ImageArray, field: Array) -> BumpEstimate:
        """Search for the homography of `image`, whose edge field is `field`."""
        homographies = self.registration.search_homographies(field)
        scores = self.registration.score_templates(field, homographies)
        costs = _PRIOR_COST * self.registration.compute_prior_distance(homographies) ** 2
        posteriors = scores.evidence.max(1) - costs
        index = posteriors.argmax()
        homography = homographies[index]
        distinct_posteriors = [
            posterior
            for posterior, other in zip(posteriors, homographies, strict=True)
            if self.compute_distance_px(homography, other) > _MIN_DISTINCT_DISTANCE_PX
        ]
        template_index = scores.evidence[index].argmax()
        evidence = float(scores.evidence[index, template_index])
        matched_fraction = float(scores.fraction[index, template_index])
        fixed_fraction = float(scores.fraction[index, 0])
        if scores.visible[index, 0] < 0.3 * self._fixed_weight:
            fixed_fraction = _UNSEEN_FIXED_FRACTION
        return BumpEstimate(
            homography=homography,
            evidence=evidence,
            is_plausible=evidence > _MIN_EVIDENCE and matched_fraction > _MIN_MATCHED_FRACTION,
            uniqueness=float(posteriors[index] - max(distinct_posteriors, default=0)),
            fixed_fraction=fixed_fraction,
            excess_line_density=self._reference.line_model.compute_excess_density(
                image, homography
            ),
        )

    def compute_margin(
        self, estimate: BumpEstimate, rival: Array, rival_scores: TemplateScores
    ) -> float:
        """Return a positive number if `estimate` is reliable enough to replace `rival` (3, 3).

        `rival_scores` are those of `rival` on the image of `estimate`.
        """
        if estimate.uniqueness < _MIN_UNIQUENESS:
            return -math.inf
        distance_px = self.compute_distance_px(estimate.homography, rival)
        return float(
            (estimate.evidence - rival_scores.evidence.max())
            + _UNIQUENESS_WEIGHT * min(estimate.uniqueness, _MAX_UNIQUENESS)
            + _FIXED_FRACTION_WEIGHT * (estimate.fixed_fraction - rival_scores.fraction[0])
            + _DISTANCE_WEIGHT_PER_PX * min(distance_px, _MAX_DISTANCE_PX)
            - _LINE_DENSITY_WEIGHT * estimate.excess_line_density
            - np.interp(self._fixed_weight, _FIXED_WEIGHTS, _MARGIN_THRESHOLDS)
        )

    def estimate_offset(self, image: ImageArray) -> ImageOffset | None:
        """Return the offset of `image`, however small, or None if it does not match the view."""
        size = self._reference.field_shape[::-1]
        image = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
        estimate = self.estimate_bump(image, compute_edge_field(image))
        if not estimate.is_plausible:
            return None
        return ImageOffset.from_homography(estimate.homography, *self._reference.field_shape)

    def compute_distance_px(self, first: Array, second: Array) -> float:
        """Return how far two homographies differ at the reference's edges, in shift or rotation.

        Scale is left out, because a gripper that opens looks like a zoom.
        """
        templates = self._reference.templates
        positions = transform_positions(np.array([first, second]), templates.positions[1])
        shift, factor = fit_similarity(positions[0], positions[1], templates.weights[1])
        return max(abs(shift), _ROLL_RADIUS_PX * abs(cmath.phase(factor)))
