"""The conditions under which a recalibration on live frames is refused, for any monitor model."""

from collections.abc import Collection, Iterator

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.errors import PesError
from pes_ros.runtime.monitor.scoring import DEBOUNCE_FRAMES, MonitorModel
from pes_ros.vision.lenses.effects import Lens

KNOWN_FAULT_SCORE = 1.5
"""A lower score may be a false alarm, which is a reason to recalibrate."""

_MAX_OUTLIER_FRACTION = 0.25
_MIN_KNOWN_FAULT_FRAMES = 2 * DEBOUNCE_FRAMES
_MIN_FRAMES = 4 * DEBOUNCE_FRAMES
_TEST_FRAME_COUNT = 24
_MAX_DETECTION_RATE_LOSS = 0.5
_MIN_EDGE_RATIO = 0.5


def require_frames(images: ImageArray) -> None:
    """Refuse too few `images`."""
    if len(images) < _MIN_FRAMES:
        raise PesError(f"only {len(images)} frames arrived; at least {_MIN_FRAMES} are needed")


def find_known_faults(scores: Array) -> Array:
    """Return a mask of the frames that the previous `scores` clearly reject, if most are normal."""
    return np.asarray((scores > KNOWN_FAULT_SCORE) & (np.median(scores) <= 1))


def count_outliers(is_inlier: Array) -> int:
    """Return the number of outliers, and refuse too many."""
    outlier_count = int((~is_inlier).sum())
    if outlier_count > _MAX_OUTLIER_FRACTION * len(is_inlier):
        raise PesError(
            f"{outlier_count} of {len(is_inlier)} frames are outliers (limit "
            f"{_MAX_OUTLIER_FRACTION:.0%}): the view changed after the recalibration started"
        )
    return outlier_count


def require_edges(edge_ratio: float) -> None:
    """Refuse frames whose mean edge strength is a small `edge_ratio` of the previous one."""
    if edge_ratio < _MIN_EDGE_RATIO:
        raise PesError(
            f"the frames have {edge_ratio:.0%} of the previous calibration's edge strength "
            f"(minimum {_MIN_EDGE_RATIO:.0%}): the camera is covered or out of focus"
        )


def require_detection(model: MonitorModel, faulty_images: ImageArray) -> None:
    """Refuse a model that accepts most of the images in which the previous one found a fault."""
    if len(faulty_images) < _MIN_KNOWN_FAULT_FRAMES:
        return
    rate = _detect_faults(model, faulty_images).mean()
    if rate < 1 - _MAX_DETECTION_RATE_LOSS:
        raise PesError(
            f"the new calibration detects only {rate:.0%} of the {len(faulty_images)} "
            "frames in which the previous one found a fault"
        )


def require_sensitivity(
    model: MonitorModel,
    previous: MonitorModel | None,
    images: ImageArray,
    required_faults: Collection[str] = (),
) -> None:
    """Refuse a model that misses synthetic faults on `images` that `previous` detects.

    If `previous` rejects the images even without a fault, only `required_faults` are tested.
    """
    samples = images[np.linspace(0, len(images) - 1, _TEST_FRAME_COUNT, dtype=int)]
    is_comparable = ~_detect_faults(previous, samples) if previous else np.zeros(len(samples), bool)
    for name, faulty_images in _apply_synthetic_faults(samples):
        expected_rate = float(name in required_faults)
        if previous and is_comparable.mean() > 0.5:
            expected_rate = _detect_faults(previous, faulty_images[is_comparable]).mean()
        rate = _detect_faults(model, faulty_images).mean()
        min_rate = expected_rate - _MAX_DETECTION_RATE_LOSS
        if rate < min_rate:
            raise PesError(
                f"the new calibration detects {name} in {rate:.0%} of test frames (minimum "
                f"{min_rate:.0%}): the frames vary too much, or include a fault"
            )


def _detect_faults(model: MonitorModel, images: ImageArray) -> Array:
    return np.array([model.create_scorer().score_image(image).value > 1 for image in images])


def _apply_synthetic_faults(images: ImageArray) -> Iterator[tuple[str, ImageArray]]:
    """Yield each fault's name, and a copy of `images` with that fault."""
    height, width = images.shape[1:3]
    cracks = [Lens("broken", seed=seed).create_effect(height, width) for seed in range(4)]
    yield "a crack", np.array([cracks[index % 4](image) for index, image in enumerate(images)])
    yield "darkness", images // 5
    yield "defocus", np.array(list(map(Lens("blur", 3).create_effect(height, width), images)))
    center = width // 2, height // 2
    radius = min(height, width) // 2
    covered = [cv2.circle(image.copy(), center, radius, (60, 60, 60), -1) for image in images]
    yield "an occlusion", np.array(covered)
