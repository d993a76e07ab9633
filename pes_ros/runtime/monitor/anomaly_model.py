"""A statistical model of a camera's normal images, and an image's anomaly scores under it.

The features are in log intensity, which makes them robust to lighting. There are five scores:
unexpected edges and unexpected intensity in a grid of cells (a crack or an occlusion), the loss of
static horizontal and vertical gradients (a bump or defocus), and darkness.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.errors import PesError
from pes_ros.runtime.monitor.scoring import DEBOUNCE_FRAMES, MONITOR_TENSOR_GROUP, FrameScore
from pes_ros.system.mapped_arrays import copy_rows
from pes_ros.vision.color_jitter import apply_color_jitter

MAX_CALIBRATION_FRAMES = 4500
RUN_LENGTH = 2 * DEBOUNCE_FRAMES
"""Calibration frames are subsampled in runs of this many consecutive frames."""

_MISSING_EDGES = "the static edges are missing: the camera is moved, covered or out of focus"
_FAULT_DESCRIPTIONS = {
    4: "the image is dark, or the lens is covered",
    0: "the image has unexpected edges: it is cracked, covered or another view",
    2: _MISSING_EDGES,
    3: _MISSING_EDGES,
    1: "part of the image is occluded, or it is another view",
}
"""By score index, in order of precedence: darkness and cracks raise the later scores too."""

_IMAGE_SIZE_PX = 84
_GRID_SIZE = 21
_LOG_TABLE = np.log1p(np.arange(256, dtype=np.float32) / 24)
_MIN_CELL_STD = 0.015
_MIN_GRADIENT_VARIANCE = 0.03**2
_MAX_SQUARED_Z_SCORE = 25.0
"""Each cell's contribution is clipped, so that one new object cannot trigger an alarm."""
_THRESHOLD_FACTORS = np.array([1.5, 1.5, 1.5, 1.5, 1.3], np.float32)
"""For each score, the ratio of its threshold to its highest value on normal frames."""
_FOLD_COUNT = 3
_EPSILON = 1e-3
_UPPER_QUARTILE_INDEX = _GRID_SIZE**2 * 3 // 4
_MIN_TEMPLATE_RESPONSE = 0.15


class ImageFeatures(NamedTuple):
    """The features of one image, or of several with a leading batch axis."""

    gradients: Array
    """(2, pixels): the horizontal and vertical gradients of log intensity."""
    cells: Array
    """(2, cells): each grid cell's edge strength, and its intensity minus the upper quartile."""
    brightness: Array
    """The mean gray level."""

    def select_rows(self, rows: Array | slice) -> "ImageFeatures":
        return ImageFeatures(*(values[rows] for values in self))


@dataclass(frozen=True)
class AnomalyModel:
    """The statistics of a camera's normal images, and the threshold of each score."""

    template: Array
    """(2, pixels): weights under which the mean gradients sum to 1."""
    mean: Array
    """(2, cells): the mean of `ImageFeatures.cells`."""
    std: Array
    """(2, cells): their standard deviation."""
    thresholds: Array
    """(5,): the highest normal value of each raw score."""

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> "AnomalyModel | None":
        """Return the model in a checkpoint's tensor group, or None if the group is empty."""
        if not tensors:
            return None
        expected_shapes = {
            "template": (2, _IMAGE_SIZE_PX**2),
            "mean": (2, _GRID_SIZE**2),
            "std": (2, _GRID_SIZE**2),
            "thresholds": _THRESHOLD_FACTORS.shape,
        }
        shapes = {
            name: tensor.shape for name, tensor in tensors.items() if np.isfinite(tensor).all()
        }
        if shapes != expected_shapes:
            raise PesError("its monitor's calibration is damaged")
        return cls(**{name: tensor.astype(np.float32) for name, tensor in tensors.items()})

    def to_tensors(self) -> dict[str, Array]:
        """Return the tensors by their names in an encoder checkpoint."""
        return {
            f"{MONITOR_TENSOR_GROUP}/{name}": np.asarray(value, np.float32)
            for name, value in vars(self).items()
        }

    def create_scorer(self) -> "AnomalyModel":
        """Return this model, whose scores depend on no earlier frame."""
        return self

    def score_image(self, image: ImageArray) -> FrameScore:
        """Return the highest anomaly score of `image`, and its likely cause."""
        scores = self.compute_anomaly_scores(extract_features(image))
        value = float(scores.max())
        return FrameScore(value, describe_anomaly(scores) if value > 1 else "")

    def extend_thresholds(self, images: ImageArray) -> "AnomalyModel":
        """Return a copy whose thresholds also accept the consecutive `images`."""
        max_scores = debounce_scores(self.compute_raw_scores(extract_batch_features(images))).max(0)
        return replace(
            self, thresholds=np.maximum(self.thresholds, _THRESHOLD_FACTORS * max_scores)
        )

    def compute_anomaly_scores(self, features: ImageFeatures) -> Array:
        """Return the scores (..., 5) relative to their thresholds. Above 1 is anomalous."""
        scores: Array = self.compute_raw_scores(features) / self.thresholds
        return scores

    def compute_raw_scores(self, features: ImageFeatures) -> Array:
        """Return the unnormalized scores (..., 5). Higher is more anomalous."""
        z_scores = (features.cells - self.mean) / self.std
        scores = np.empty((*z_scores.shape[:-2], len(_THRESHOLD_FACTORS)), np.float32)
        scores[..., :2] = np.minimum(z_scores * z_scores, _MAX_SQUARED_Z_SCORE).sum(-1)
        scores[..., 2:4] = (features.gradients[..., None, :] @ self.template[..., None])[..., 0, 0]
        scores[..., 4] = features.brightness
        scores[..., 2:] = 1 / np.maximum(scores[..., 2:], _EPSILON)
        return scores


def extract_features(image: ImageArray) -> ImageFeatures:
    """Return the features of one uint8 `image` (height, width, 3 or 4). Depth is ignored."""
    size = _IMAGE_SIZE_PX, _IMAGE_SIZE_PX
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY if image.shape[2] == 3 else cv2.COLOR_RGBA2GRAY)
    if gray.shape != size:
        gray = cv2.resize(gray, size, interpolation=cv2.INTER_AREA)
    log_gray = cv2.LUT(gray, _LOG_TABLE)
    gradients = np.zeros((2, *size), np.float32)
    np.subtract(log_gray[:, 1:], log_gray[:, :-1], gradients[0, :, 1:])
    np.subtract(log_gray[1:], log_gray[:-1], gradients[1, 1:])
    edges, intensity = (
        cv2.resize(plane, (_GRID_SIZE, _GRID_SIZE), interpolation=cv2.INTER_AREA).ravel()
        for plane in (cv2.magnitude(*gradients), log_gray)
    )
    upper_quartile = np.partition(intensity, _UPPER_QUARTILE_INDEX)[_UPPER_QUARTILE_INDEX]
    cells = np.array([edges, intensity - upper_quartile])
    return ImageFeatures(gradients.reshape(2, -1), cells, np.array(cv2.mean(gray)[0]))


def extract_batch_features(images: ImageArray) -> ImageFeatures:
    """Return the stacked features of `images`. Preallocation halves the peak memory."""
    example = extract_features(images[0])
    batch = ImageFeatures(
        *(np.empty((len(images), *value.shape), value.dtype) for value in example)
    )
    for index, image in enumerate(images):
        for values, value in zip(batch, extract_features(image), strict=True):
            values[index] = value
    return batch


def stack_features(features: Iterable[ImageFeatures]) -> ImageFeatures:
    """Stack the features of single images along a new batch axis."""
    return ImageFeatures(*map(np.array, zip(*features, strict=True)))


def describe_anomaly(scores: Array) -> str:
    """Return the likely cause of anomaly `scores` (5,), of which at least one is above 1."""
    return next(text for index, text in _FAULT_DESCRIPTIONS.items() if scores[index] > 1)


def debounce_scores(scores: Array) -> Array:
    """Return the rolling minimum of `scores` (frames, 5) over `DEBOUNCE_FRAMES` frames."""
    shifted_scores = [np.roll(scores, lag, 0) for lag in range(DEBOUNCE_FRAMES)]
    return np.asarray(np.min(shifted_scores, axis=0))


def fit_anomaly_model(features: ImageFeatures, mask: Array | None = None) -> AnomalyModel:
    """Fit the statistics to the rows of `features` in `mask`. The caller sets the thresholds."""
    gradients = features.gradients
    if mask is None:
        mask = np.ones(len(gradients), bool)
    row_weights = (mask / mask.sum()).astype(np.float32)
    mean_gradients = np.einsum("n,nkp->kp", row_weights, gradients)
    variance = np.einsum("n,nkp,nkp->kp", row_weights, gradients, gradients) - mean_gradients**2
    weights = mean_gradients / (variance + _MIN_GRADIENT_VARIANCE)
    template = weights / np.maximum((weights * mean_gradients).sum(1, keepdims=True), _EPSILON)
    cells = features.cells[mask]
    cell_std = cells.std(0) + np.float32(_MIN_CELL_STD)
    return AnomalyModel(template, cells.mean(0), cell_std, _THRESHOLD_FACTORS)


def calibrate_anomaly_model(images: ImageArray, episode_indices: Array) -> AnomalyModel:
    """Fit a model to a camera's consecutive training `images`, given each one's episode index.

    Each threshold is a multiple of the highest cross-validated score, under color jitter.
    """
    min_frame_count = _FOLD_COUNT * DEBOUNCE_FRAMES
    if len(images) < min_frame_count:
        raise PesError(
            f"A monitor cannot be calibrated on {len(images)} frames; it needs {min_frame_count}."
        )
    rng = np.random.default_rng(0)
    episode_ranks = rng.permutation(episode_indices.max() + 1)[episode_indices]
    rows = _select_calibration_rows(episode_ranks)
    features = extract_batch_features(_jitter_runs(copy_rows(images, rows), rng))
    fold_indices = np.arange(len(rows)) * _FOLD_COUNT // len(rows)
    fold_bounds = np.searchsorted(fold_indices, np.arange(_FOLD_COUNT + 1))
    held_out_scores = []
    for fold in range(_FOLD_COUNT):
        held_out = features.select_rows(slice(fold_bounds[fold], fold_bounds[fold + 1]))
        fold_model = fit_anomaly_model(features, fold_indices != fold)
        held_out_scores.append(fold_model.compute_raw_scores(held_out))
    max_scores = debounce_scores(np.concatenate(held_out_scores)).max(0)
    # A gradient score is disabled if a normal frame can lack the template's edges.
    gradient_scores = max_scores[2:4]
    gradient_scores[gradient_scores > 1 / _MIN_TEMPLATE_RESPONSE] = 1 / _EPSILON
    return replace(fit_anomaly_model(features), thresholds=_THRESHOLD_FACTORS * max_scores)


def _jitter_runs(images: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Apply one color jitter to the first half of each run of `images`, in place."""
    whole_runs = images[: len(images) // RUN_LENGTH * RUN_LENGTH]
    for half_run in whole_runs.reshape(-1, 2, DEBOUNCE_FRAMES, *images.shape[1:])[:, 0]:
        apply_color_jitter(half_run.reshape(1, -1, *half_run.shape[2:]), 1.0, rng)
    return images


def _select_calibration_rows(episode_ranks: Array) -> Array:
    """Take whole episodes by rank until there are enough frames, then subsample them evenly."""
    rows = np.argsort(episode_ranks, kind="stable")
    if len(rows) <= MAX_CALIBRATION_FRAMES:
        return rows
    rows = rows[episode_ranks[rows] <= episode_ranks[rows[MAX_CALIBRATION_FRAMES - 1]]]
    run_count = MAX_CALIBRATION_FRAMES // RUN_LENGTH
    run_starts = np.linspace(0, len(rows) - RUN_LENGTH, run_count, dtype=int)
    return np.asarray(rows[(run_starts[:, None] + np.arange(RUN_LENGTH)).ravel()])
