"""Detection and correction of a camera's bump, over a stream of images."""

import math
from dataclasses import dataclass

import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.errors import PesError
from pes_ros.vision.alignment.edges import compute_edge_field, compute_field_shape
from pes_ros.vision.alignment.estimator import BumpEstimate, BumpEstimator
from pes_ros.vision.alignment.homography import change_coordinates, create_resize_matrix
from pes_ros.vision.alignment.reference import AlignmentReference
from pes_ros.vision.alignment.registration import ProjectedTemplates, TemplateScores
from pes_ros.vision.alignment.search_schedule import SearchSchedule
from pes_ros.vision.alignment.warp import CameraWarp

_IDENTITY = np.eye(3)
_CHECK_PERIOD_FRAMES = 2
_MIN_ALIGNED_FRACTION = 0.65
"""If this fraction of a template is where it belongs, the camera has not moved."""
_MIN_PUT_BACK_LEAD = 0.1
_MIN_PUT_BACK_FRACTION = 0.5
_MIN_BUMP_PX = 3.0
_MAX_DISAGREEMENT_PX = 2.5
_CONFIRMING_MARGIN = 0.2
"""The sum of margins, over consecutive images that agree, at which a warp starts."""
_MARGIN_RANGE = 0.04, 0.1
"""What one image adds to that sum, so that a warp takes two to five images."""
_MIN_UPDATE_PX = 0.4
_MAX_AVERAGED_COUNT = 12
_MIN_TRACKED_RATIO = 0.55
"""A warp still holds while its evidence is at least this fraction of the most that it had."""
_MIN_IMPROVEMENT = 0.05


@dataclass(kw_only=True)
class _Track:
    """The running estimate of a bump, as homographies between edge fields."""

    mean_homography: Array
    published_homography: Array
    templates: ProjectedTemplates
    """The templates under `published_homography`."""
    best_evidence: float
    estimate_count: int = 1


class Realigner:
    """Warps a camera's preprocessed images back to `reference` after a bump.

    A warp starts when consecutive images give the same reliable estimate. It stays while the
    reference is hidden, and ends when the camera is put back. Nothing depends on a clock.

    Attributes:
        warp: The correction in force, or None. Each change assigns a new object.
    """

    warp: CameraWarp | None
    _track: _Track | None
    _candidate: BumpEstimate | None
    """The previous image's estimate, while it waits for confirmation."""
    _margin_sum: float
    _schedule: SearchSchedule

    def __init__(self, reference: AlignmentReference) -> None:
        self.reference = reference
        self._estimator = BumpEstimator(reference)
        self._registration = self._estimator.registration
        self._unmoved_templates = self._registration.project_templates(_IDENTITY)
        self._single_templates = [
            self._registration.project_templates(_IDENTITY, slice(index, index + 1))
            for index in range(len(reference.templates.weights))
        ]
        self.reset()

    @property
    def is_estimating(self) -> bool:
        """Whether a mismatch began within the last few images, and is still being searched."""
        return self._schedule.is_in_burst or (self._candidate is not None and not self._track)

    def reset(self) -> None:
        """Discard the warp and all evidence."""
        self._template_index = 1
        self._frame_index = 0
        self._next_check_index = 0
        self._set_track(None)

    def process_image(self, image: ImageArray) -> ImageArray:
        """Return the uint8 `image` (height, width, 3 or 4) corrected, or itself without a warp."""
        if self._frame_index >= self._next_check_index:
            self._check_image(image)
            is_busy = self._schedule.is_in_burst or self._candidate
            self._next_check_index = self._frame_index + (1 if is_busy else _CHECK_PERIOD_FRAMES)
        self._frame_index += 1
        return self.warp.correct_image(image) if self.warp else image

    def _check_image(self, image: ImageArray) -> None:
        if compute_field_shape(*image.shape[:2]) != self.reference.field_shape:
            raise PesError(
                f"The image has shape {image.shape}, and the alignment reference was "
                "computed for another size or aspect ratio."
            )
        field = compute_edge_field(image)
        track = self._track
        # On a healthy camera, the template that fitted the previous image usually settles it.
        previous_template = self._single_templates[self._template_index]
        if not track and previous_template.score_field(field).fraction[0] >= _MIN_ALIGNED_FRACTION:
            self._set_track(None)
            return
        unmoved = self._unmoved_templates.score_field(field)
        current = track.templates.score_field(field) if track else unmoved
        self._template_index = 1 + int(unmoved.evidence[1:].argmax())
        if self._is_unmoved(unmoved, current):
            self._set_track(None)
            return
        evidence = float(current.evidence.max())
        is_tracking = track is not None and evidence > _MIN_TRACKED_RATIO * track.best_evidence
        if track and is_tracking:
            self._refine_track(track, image, field, current)
        is_due = self._schedule.should_search(self._frame_index, evidence, is_tracking)
        if is_due or self._candidate:
            estimate = self._estimator.estimate_bump(image, field)
            self._update_candidate(
                image, estimate, self._compute_margin(estimate, unmoved, current)
            )

    def _is_unmoved(self, unmoved: TemplateScores, current: TemplateScores) -> bool:
        """Return whether the camera is at its reference pose, given the scores of an image."""
        if not self._track:
            return bool(unmoved.fraction[self._template_index] >= _MIN_ALIGNED_FRACTION)
        distance_px = self._estimator.compute_distance_px(self._track.mean_homography, _IDENTITY)
        lead = unmoved.evidence.max() - max(current.evidence.max(), 0)
        is_put_back = lead > _MIN_PUT_BACK_LEAD and unmoved.fraction[0] > _MIN_PUT_BACK_FRACTION
        return bool(is_put_back or distance_px < _MIN_BUMP_PX / 2)

    def _compute_margin(
        self, estimate: BumpEstimate, unmoved: TemplateScores, current: TemplateScores
    ) -> float:
        """Return a positive number if `estimate` should become the warp."""
        rivals = [_IDENTITY, self._track.published_homography] if self._track else [_IDENTITY]
        if not estimate.is_plausible or any(
            self._estimator.compute_distance_px(estimate.homography, rival) < _MIN_BUMP_PX
            for rival in rivals
        ):
            return -math.inf
        if not self._track:
            return self._estimator.compute_margin(estimate, _IDENTITY, unmoved)
        # A warp yields to a second bump, or to a clearer match than it ever had.
        return max(
            self._estimator.compute_margin(estimate, self._track.published_homography, current),
            estimate.evidence - self._track.best_evidence - _MIN_IMPROVEMENT,
        )

    def _update_candidate(self, image: ImageArray, estimate: BumpEstimate, margin: float) -> None:
        previous = self._candidate
        self._candidate = estimate if margin > 0 else None
        if not self._candidate:
            return
        if not previous or (
            self._estimator.compute_distance_px(estimate.homography, previous.homography)
            > _MAX_DISAGREEMENT_PX
        ):
            self._margin_sum = 0.0
        self._margin_sum += float(np.clip(margin, *_MARGIN_RANGE))
        if self._margin_sum >= _CONFIRMING_MARGIN - 1e-6:
            track = _Track(
                mean_homography=estimate.homography,
                published_homography=estimate.homography,
                templates=self._registration.project_templates(estimate.homography),
                best_evidence=estimate.evidence,
            )
            self._set_track(track)
            self._publish_warp(estimate.homography, image)

    def _refine_track(
        self, track: _Track, image: ImageArray, field: Array, scores: TemplateScores
    ) -> None:
        track.best_evidence = max(track.best_evidence, float(scores.evidence.max()))
        refined = self._registration.refine_homographies(
            field, track.mean_homography[None], scores.evidence.argmax()[None], (1.5,)
        )[0]
        track.estimate_count = min(track.estimate_count + 1, _MAX_AVERAGED_COUNT)
        mean = track.mean_homography + (refined - track.mean_homography) / track.estimate_count
        track.mean_homography = mean
        if self._estimator.compute_distance_px(mean, track.published_homography) > _MIN_UPDATE_PX:
            track.published_homography = mean
            track.templates = self._registration.project_templates(mean)
            self._publish_warp(mean, image)

    def _publish_warp(self, homography: Array, image: ImageArray) -> None:
        to_image = create_resize_matrix(self.reference.field_shape, image.shape)
        self.warp = CameraWarp(
            matrix=change_coordinates(homography, to_image),
            image_shape=(image.shape[0], image.shape[1]),
            background=self.reference.background,
        )

    def _set_track(self, track: _Track | None) -> None:
        """Replace the track, and discard the warp and the state of the search."""
        self.warp = None
        self._track = track
        self._candidate = None
        self._margin_sum = 0.0
        self._schedule = SearchSchedule(self._frame_index)
