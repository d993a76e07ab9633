"""Recalibration of a harm model on live frames, which may include a camera fault.

The perceptrons stay as they were trained. They compare a frame with the scene's reference and its
normal summary, so fitting those again makes a changed scene normal.
"""

from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.errors import PesError
from pes_ros.runtime.monitor.cell_features import SceneReference, extract_cell_features
from pes_ros.runtime.monitor.damage_features import summarize_images
from pes_ros.runtime.monitor.fault_causes import CAUSE_DESCRIPTIONS, FaultCause
from pes_ros.runtime.monitor.harm_model import HarmModel
from pes_ros.runtime.monitor.recalibration_checks import (
    KNOWN_FAULT_SCORE,
    count_outliers,
    find_known_faults,
    require_detection,
    require_edges,
    require_frames,
    require_sensitivity,
)
from pes_ros.runtime.monitor.scoring import DEBOUNCE_FRAMES

_MAX_ITERATIONS = 6
_ABRUPT_CHANGE_RATIO = 2.0
"""The least difference between two frames that is abrupt, relative to the 90th percentile."""
_MAX_FIT_FRAME_COUNT = 300
_LENS_FAULTS = FaultCause.CRACK, FaultCause.BLUR
"""The causes that no change of the scene explains."""
_REQUIRED_FAULTS = ("an occlusion",)


def recalibrate_harm_model(images: ImageArray, previous: HarmModel) -> tuple[HarmModel, int]:
    """Return a model for `images` (n, height, width, 3), and the number of rejected outliers.

    The first frames define the normal view. Raises `PesError` if too many of the others differ
    from it, if the lens is damaged, or if the result is much less sensitive than `previous`.
    """
    require_frames(images)
    scores, causes = _score_images(previous, images)
    is_same_view = (scores[:DEBOUNCE_FRAMES] <= 1).all()
    is_known_fault = scores > KNOWN_FAULT_SCORE if is_same_view else find_known_faults(scores)
    is_inlier = _find_inliers(images, previous, ~is_known_fault) | (is_same_view & (scores <= 1))
    outlier_count = count_outliers(is_inlier)
    inliers = images[is_inlier]
    model = fit_scene(previous, inliers)
    require_edges(model.reference.edge_strength / previous.reference.edge_strength)
    for cause in _LENS_FAULTS:
        if ((scores > 1) & (causes == cause))[is_inlier].mean() > 0.5:
            raise PesError(f"{CAUSE_DESCRIPTIONS[cause]}, which needs another encoder")
    model = model.extend_threshold([inliers])
    require_sensitivity(model, previous, inliers, _REQUIRED_FAULTS)
    require_detection(model, images[is_known_fault])
    return model, outlier_count


def _score_images(model: HarmModel, images: ImageArray) -> tuple[Array, Array]:
    """Return each image's harm relative to the threshold, and its cause."""
    template = model.reference.template
    estimates = [model.estimate_harm(extract_cell_features(image, template)) for image in images]
    harms, causes = np.reshape(estimates, (-1, 2)).T
    return harms / model.threshold, causes


def _find_inliers(images: ImageArray, previous: HarmModel, is_candidate: Array) -> Array:
    """Return a mask of the first segment, and of the segments that connect to it.

    The arm moves continuously, and a fault begins and ends abruptly. A segment between two abrupt
    changes connects if a model of the inliers so far accepts some of its frames.
    """
    differences = np.array([cv2.norm(*pair, cv2.NORM_L1) for pair in pairwise(images)])
    max_difference = _ABRUPT_CHANGE_RATIO * np.quantile(differences, 0.9)
    segment_indices = np.append(0, np.cumsum(differences > max_difference))
    is_inlier = (segment_indices == 0) & is_candidate
    for _ in range(_MAX_ITERATIONS):
        rows = np.flatnonzero(is_candidate & ~is_inlier)
        if not (len(rows) and is_inlier.any()):
            break
        # The deviations of a part of the frames understate the scene's.
        model = fit_scene(previous, images[is_inlier], min_std=previous.reference.std)
        accepted_rows = rows[_score_images(model, images[rows])[0] <= 1]
        if not len(accepted_rows):
            break
        is_inlier |= np.isin(segment_indices, segment_indices[accepted_rows]) & is_candidate
    return np.asarray(is_inlier)


def fit_scene(previous: HarmModel, images: ImageArray, min_std: Array | float = 0) -> HarmModel:
    """Return a copy of `previous` for which `images` are the normal scene."""
    samples = images[:: 1 + len(images) // _MAX_FIT_FRAME_COUNT]
    reference = SceneReference.from_images(samples)
    reference = replace(reference, std=np.maximum(reference.std, min_std))
    normal_summary = summarize_images(samples, reference, previous.damage_model).mean(0)
    return replace(previous, reference=reference, normal_summary=normal_summary)
