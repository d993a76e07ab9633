"""A learned model of how much a camera fault harms one encoder, and of the fault's cause.

One perceptron estimates the damage in each cell of a frame. A second maps a summary of that damage
to the error that such faults cause in the decoder's features.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.errors import PesError
from pes_ros.runtime.monitor.cell_features import (
    CELLS_SHAPE,
    GRADIENTS_SHAPE,
    SceneReference,
    extract_cell_features,
)
from pes_ros.runtime.monitor.damage_features import summarize_frame
from pes_ros.runtime.monitor.fault_causes import CAUSE_DESCRIPTIONS, FaultCause
from pes_ros.runtime.monitor.perceptron import Perceptron
from pes_ros.runtime.monitor.scoring import MONITOR_TENSOR_GROUP, FrameScore
from pes_ros.runtime.monitor.temporal_filters import MAX_THRESHOLD, AdaptiveThreshold, FlickerFilter

HARM_THRESHOLD_TENSOR = "harm_threshold"
FLICKER_DESCRIPTION = "the image flickers"

_HARM_MARGIN = 1.3
"""A threshold tolerates this multiple of the harm that is estimated for normal frames."""
_THRESHOLD_STEP = 1.05


@dataclass(frozen=True)
class HarmModel:
    """Estimates harm, which is 0 for no effect and 1 for the features of an unrelated frame."""

    reference: SceneReference
    damage_model: Perceptron
    normal_summary: Array
    """The mean of `summarize_frame` over normal frames."""
    head: Perceptron
    """Maps a summary minus `normal_summary` to the harm's square root and the causes' logits."""
    threshold: float
    """The highest harm that the encoder tolerates."""

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> "HarmModel":
        """Return the model in a checkpoint's tensor group. Raises `PesError` if it is malformed."""
        arrays = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
        try:
            model = cls(
                SceneReference(
                    arrays["template"].reshape(GRADIENTS_SHAPE),
                    arrays["cell_mean"].reshape(CELLS_SHAPE),
                    np.abs(arrays["cell_std"]).reshape(CELLS_SHAPE),
                ),
                Perceptron.from_tensors(arrays, "damage_model"),
                arrays["normal_summary"],
                Perceptron.from_tensors(arrays, "head"),
                arrays[HARM_THRESHOLD_TENSOR].item(),
            )
            is_valid = all(np.isfinite(array).all() for array in arrays.values()) and (
                model.threshold > 0
                and model._run_head(model.reference.mean).shape == (1 + len(FaultCause),)
            )
        except (KeyError, ValueError, IndexError):
            is_valid = False
        if not is_valid:
            raise PesError("its monitor's calibration is damaged")
        return model

    def to_tensors(self) -> dict[str, Array]:
        """Return the tensors by their names in an encoder checkpoint."""
        tensors = {
            "template": self.reference.template.astype(np.float16),
            "cell_mean": self.reference.mean.astype(np.float16),
            "cell_std": self.reference.std.astype(np.float16),
            **self.damage_model.to_tensors("damage_model"),
            "normal_summary": self.normal_summary,
            **self.head.to_tensors("head"),
            HARM_THRESHOLD_TENSOR: np.array([self.threshold], np.float32),
        }
        return {f"{MONITOR_TENSOR_GROUP}/{name}": tensor for name, tensor in tensors.items()}

    def create_scorer(self) -> "HarmScorer":
        """Return a scorer with no history."""
        return HarmScorer(self)

    def estimate_harm(self, cells: Array) -> tuple[float, FaultCause]:
        """Return the harm of a frame with the features `cells`, and its most likely cause."""
        outputs = self._run_head(cells)
        return max(float(outputs[0]), 0.0) ** 2, FaultCause(int(outputs[1:].argmax()))

    def extend_threshold(self, sequences: Iterable[ImageArray]) -> "HarmModel":
        """Return a copy whose threshold accepts `sequences` of consecutive normal images."""
        threshold = self.threshold
        for images in sequences:
            estimates = map(self.create_scorer().estimate_harm, images)
            harms = [_HARM_MARGIN * harm for harm, _ in estimates]
            while threshold < MAX_THRESHOLD and AdaptiveThreshold(threshold).detect_fault(harms):
                threshold *= _THRESHOLD_STEP
        return replace(self, threshold=threshold)

    def _run_head(self, cells: Array) -> Array:
        summary = summarize_frame(cells, self.reference, self.damage_model)
        return self.head(summary - self.normal_summary)


class HarmScorer:
    """Scores consecutive frames with `model`."""

    def __init__(self, model: HarmModel) -> None:
        self._model = model
        self._threshold = AdaptiveThreshold(model.threshold)
        self._flicker_filter = FlickerFilter()

    def score_image(self, image: ImageArray) -> FrameScore:
        """Score the next preprocessed uint8 `image` (height, width, 3 or 4). Depth is ignored."""
        harm, description = self.estimate_harm(image)
        value = self._threshold.update(harm)
        return FrameScore(value, description if value > 1 else "")

    def estimate_harm(self, image: ImageArray) -> tuple[float, str]:
        """Return the harm of the next `image`, with any flicker, and its likely cause."""
        cells = extract_cell_features(image, self._model.reference.template)
        frame_harm, cause = self._model.estimate_harm(cells)
        harm = self._flicker_filter.update(frame_harm, cells[0])
        is_flickering = self._flicker_filter.is_flickering and (
            harm > frame_harm or cause == FaultCause.EXPOSURE
        )
        return harm, FLICKER_DESCRIPTION if is_flickering else CAUSE_DESCRIPTIONS[cause]
