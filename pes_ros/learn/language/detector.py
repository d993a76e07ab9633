"""Object detection by name, with an open-vocabulary detector of the OWL family."""

from collections.abc import Sequence

import torch

from pes_ros.core.array_types import ImageArray
from pes_ros.data.annotation.hindsight import BoundingBoxes
from pes_ros.learn.hub import load_hub_model
from pes_ros.learn.training.precision import enable_autocast, select_device

_MIN_SCORE = 0.02


class OpenVocabularyDetector:
    """Runs the detector `model_name`, which is a name on Hugging Face or a directory."""

    def __init__(self, model_name: str) -> None:
        self._device = select_device()
        self._processor, model = load_hub_model(
            model_name, "AutoProcessor", "AutoModelForZeroShotObjectDetection"
        )
        self._model = model.to(self._device)

    def __call__(self, frame: ImageArray, object_names: Sequence[str]) -> BoundingBoxes:
        """Return each detected object's box (left, top, right, bottom), as fractions of `frame`.

        Each box is assigned to its highest-scoring name, and each name keeps its best box.
        """
        queries = [[f"a photo of a {name}" for name in object_names]]
        inputs = self._processor(text=queries, images=frame, truncation=True, return_tensors="pt")
        with enable_autocast(self._device):
            outputs = self._model(**inputs.to(self._device))
        scores = outputs.logits[0].float().sigmoid()
        assigned_scores = scores * (scores == scores.amax(1, keepdim=True))
        best_scores, box_indices = assigned_scores.max(0)
        centers, sizes = outputs.pred_boxes[0, box_indices].float().chunk(2, 1)
        boxes = torch.cat([centers - sizes / 2, centers + sizes / 2], 1).cpu().numpy()
        return {
            name: box
            for name, box, score in zip(object_names, boxes, best_scores, strict=True)
            if score > _MIN_SCORE
        }
