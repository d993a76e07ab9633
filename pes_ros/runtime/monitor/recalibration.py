"""Recalibration of a monitor model on live frames, saved in a copy of the encoder checkpoint."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pes_ros.core.actions import SECOND_NS
from pes_ros.core.array_types import ImageArray
from pes_ros.errors import PesError
from pes_ros.runtime.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from pes_ros.runtime.encoder import Encoder, compute_encoder_digest
from pes_ros.runtime.monitor.anomaly_model import (
    MAX_CALIBRATION_FRAMES,
    RUN_LENGTH,
    AnomalyModel,
)
from pes_ros.runtime.monitor.harm_model import HarmModel
from pes_ros.runtime.monitor.harm_recalibration import recalibrate_harm_model
from pes_ros.runtime.monitor.robust_calibration import calibrate_robustly
from pes_ros.runtime.monitor.scoring import MONITOR_TENSOR_GROUP, MonitorModel
from pes_ros.runtime.policy_checkpoints import create_saved_encoder_path


def write_with_monitor(source: Checkpoint, model: MonitorModel, output_path: Path) -> None:
    """Write a copy of the encoder checkpoint `source` that has `model` as its monitor model."""
    # The stored keys are copied without migration, so that the encoder keeps its label.
    tensors = source.get_stored_tensors_without(MONITOR_TENSOR_GROUP) | model.to_tensors()
    write_checkpoint(output_path, "encoder", source.stored_header, tensors)


def recalibrate_model(
    images: ImageArray, previous: AnomalyModel | HarmModel | None
) -> tuple[MonitorModel, int]:
    """Return a model of the kind of `previous` for live `images`, and the number of outliers."""
    if isinstance(previous, HarmModel):
        return recalibrate_harm_model(images, previous)
    return calibrate_robustly(images, previous)


@dataclass(frozen=True)
class RecalibrationResult:
    """The recalibrated copy of the encoder, and the counts of sampled and rejected frames."""

    encoder: Encoder
    frame_count: int
    outlier_count: int


class Recalibration:
    """Samples images evenly over `duration_s`, then calibrates on a worker thread."""

    def __init__(self, encoder: Encoder, duration_s: float) -> None:
        self._encoder = encoder
        self._duration_ns = duration_s * SECOND_NS
        self._images: list[ImageArray] = []
        self._start_ns: int | None = None
        self._future: Future[RecalibrationResult] | None = None

    def add_image(self, image: ImageArray, now_ns: int) -> RecalibrationResult | None:
        """Return the result once it is ready. Raises `PesError` if the calibration is refused."""
        if self._future:
            return self._future.result() if self._future.done() else None
        if self._start_ns is None:
            self._start_ns = now_ns
        progress = (now_ns - self._start_ns) / self._duration_ns
        frame_quota = min(progress, 1) * (MAX_CALIBRATION_FRAMES - RUN_LENGTH)
        if len(self._images) % RUN_LENGTH or len(self._images) <= frame_quota:
            self._images.append(image[..., :3].copy())
        if progress >= 1:
            executor = ThreadPoolExecutor(1)
            self._future = executor.submit(self._calibrate_and_save)
            executor.shutdown(wait=False)
        return None

    def _calibrate_and_save(self) -> RecalibrationResult:
        encoder = self._encoder
        model, outlier_count = recalibrate_model(np.array(self._images), encoder.anomaly_model)
        source = read_checkpoint(encoder.path, "encoder")
        if compute_encoder_digest(source) != encoder.digest:
            raise PesError(f"{encoder.path} was overwritten after it was loaded")
        output_path = create_saved_encoder_path(encoder.info.slot)
        write_with_monitor(source, model, output_path)
        recalibrated = Encoder(output_path, encoder.device)
        return RecalibrationResult(recalibrated, len(self._images), outlier_count)
