"""Calibration of an anomaly model on live frames, which may include a camera fault."""

from dataclasses import replace

import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.runtime.monitor.anomaly_model import (
    AnomalyModel,
    ImageFeatures,
    calibrate_anomaly_model,
    extract_batch_features,
    fit_anomaly_model,
)
from pes_ros.runtime.monitor.recalibration_checks import (
    count_outliers,
    find_known_faults,
    require_detection,
    require_edges,
    require_frames,
    require_sensitivity,
)
from pes_ros.runtime.monitor.scoring import DEBOUNCE_FRAMES

_MAX_ITERATIONS = 20
_MAX_BRIGHTNESS_DROP = 2.0
_DEFAULT_THRESHOLDS = np.array([1500, 2500, 4, 4, 0], np.float32)
"""Outlier thresholds for an encoder without an anomaly model: typical of the shipped encoders."""

_ALWAYS_REQUIRED_FAULTS = "a crack", "darkness"


def calibrate_robustly(
    images: ImageArray, previous: AnomalyModel | None
) -> tuple[AnomalyModel, int]:
    """Return a model for `images` (n, height, width, 3), and the number of rejected outliers.

    The first frames define the normal view. Raises `PesError` if too many of the others differ
    from it, or if the result is much less sensitive than `previous`.
    """
    require_frames(images)
    features = extract_batch_features(images)
    scores = (
        previous.compute_anomaly_scores(features).max(-1) if previous else np.zeros(len(images))
    )
    is_known_fault = find_known_faults(scores)
    is_inlier = _find_inliers(features, previous) & ~is_known_fault
    del features  # Up to 250 MB, and calibration allocates as much again.
    outlier_count = count_outliers(is_inlier)
    inliers = images[is_inlier]
    model = calibrate_anomaly_model(inliers, np.zeros(len(inliers), int))
    if previous:
        # Cross-validation on a few episodes inflates the thresholds. Only the last, for
        # darkness, is in absolute units and cannot be compared.
        thresholds = np.append(
            np.minimum(model.thresholds, previous.thresholds)[:-1], model.thresholds[-1]
        )
        model = replace(model, thresholds=thresholds).extend_thresholds(inliers)
        require_edges(model.mean[0].mean() / previous.mean[0].mean())
    require_sensitivity(model, previous, inliers, _ALWAYS_REQUIRED_FAULTS)
    require_detection(model, images[is_known_fault])
    return model, outlier_count


def _find_inliers(features: ImageFeatures, previous: AnomalyModel | None) -> Array:
    """Search from both ends, because sharp frames pass a test that is fitted to blurred ones."""
    is_inlier = _grow_inliers(features, np.arange(DEBOUNCE_FRAMES), previous)
    is_inlier &= _grow_inliers(features, np.flatnonzero(is_inlier)[-DEBOUNCE_FRAMES:], previous)
    return is_inlier


def _grow_inliers(
    features: ImageFeatures, seed_rows: Array, previous: AnomalyModel | None
) -> Array:
    """Grow a mask of inliers from `seed_rows`, refitting to it until it stops growing.

    The thresholds are fixed, so that no frame can raise the threshold that it is tested against.
    """
    thresholds = (previous.thresholds if previous else _DEFAULT_THRESHOLDS).copy()
    seed_brightness = max(features.brightness[seed_rows].mean(), 1)
    thresholds[-1] = max(thresholds[-1], _MAX_BRIGHTNESS_DROP / seed_brightness)
    is_inlier = np.isin(np.arange(len(features.brightness)), seed_rows)
    for _ in range(_MAX_ITERATIONS):
        fitted = fit_anomaly_model(features.select_rows(is_inlier))
        std = np.maximum(fitted.std, previous.std) if previous else fitted.std
        scores = replace(fitted, std=std, thresholds=thresholds).compute_anomaly_scores(features)
        is_accepted = is_inlier | (scores.max(-1) <= 1)
        if (is_accepted == is_inlier).all():
            break
        is_inlier = is_accepted
    return is_inlier
