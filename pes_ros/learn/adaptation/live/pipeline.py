"""`LiveAdapter`: from a damaged camera's frames to a checked encoder checkpoint."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pes_ros.config.adaptation import LiveAdaptationSettings
from pes_ros.core.array_types import ImageArray
from pes_ros.data.samples.frame_store import FrameStore
from pes_ros.data.splits import TRAINING_EPISODES
from pes_ros.errors import PesError, require_known
from pes_ros.learn.adaptation.distillation import DistillationTrainer
from pes_ros.learn.adaptation.live.monitor import calibrate_monitor
from pes_ros.learn.adaptation.live.synthetic_set import SyntheticSet
from pes_ros.learn.adaptation.loss import DistillationLoss
from pes_ros.learn.adaptation.student import StudentEncoder, export_student
from pes_ros.learn.adaptation.teacher import DistillationBatch, TeacherPolicy
from pes_ros.learn.checkpoints.calibration import EncoderCalibration
from pes_ros.learn.checkpoints.restore import load_weights
from pes_ros.learn.training.precision import select_device
from pes_ros.runtime.checkpoint import read_checkpoint
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints, get_fallback_path
from pes_ros.runtime.recovery.adaptation import AdaptationRefusedError
from pes_ros.runtime.recovery.fallbacks import accepts_images
from pes_ros.vision.fault_estimation.estimator import FaultEstimate, estimate_fault
from pes_ros.vision.preprocessing import Camera

_FEATURE_WEIGHT = 0.3
_COMPACT_LEARNING_RATE = 2e-3
_OTHER_LEARNING_RATE = 5e-4
"""Deeper networks are more sensitive to fixed batch statistics."""
_MAX_HARM_FOR_FIXED_STATISTICS = 0.3
_STATISTICS_STEP_FRACTION = 0.6
"""After a larger harm, the batch statistics are updated in this first part of the steps. They are
otherwise fixed, because their noise in small batches costs precision."""
_MAX_PRIMARY_ERROR_RATIO = 1.3
"""The policy's own encoder is more precise, so it is the better start even if a little behind."""
_MIN_MATCHED_FRACTION = 0.2
_MIN_CHANGED_FRACTION = 0.004
_MAX_ERROR_RATIO = 0.9
"""Errors are measured under the estimated fault, which favors the encoder that is trained on it."""
_MIN_HARM = 0.04
_MAX_HARM = 0.55
"""As for a fallback: above this harm, an encoder is no better than running without its camera."""


class LiveAdapter:
    """Adapts the encoder of one `slot` of `policy`, whose clean training frames are in `store`."""

    def __init__(self, policy: PolicyCheckpoints, store: FrameStore, slot: str) -> None:
        require_known("slot", slot, policy.encoders)
        self._teacher = TeacherPolicy(policy, select_device())
        self._store = store
        self._slot = slot
        self._primary = policy.encoders[slot]
        fallback_path = get_fallback_path(policy.decoder.path.parent, slot)
        self._fallback = Encoder(fallback_path) if fallback_path.exists() else None

    def adapt(
        self,
        frames: ImageArray,
        out: Path,
        settings: LiveAdaptationSettings,
        *,
        camera: Camera | None = None,
        active_encoder: Encoder | None = None,
        on_progress: Callable[[float], None] | None = None,
    ) -> dict[str, Any]:
        """Write an encoder for the fault in `frames` to `out`, and return its provenance.

        Args:
            frames: The camera's preprocessed uint8 images (n, height, width, 3 or 4).
            out: The new checkpoint. Nothing is written if the adaptation is refused.
            settings: The settings of the training.
            camera: The camera that the checkpoint names. By default, that of the slot's encoder.
            active_encoder: An encoder to improve on, besides the policy's own and its fallback.
            on_progress: Called with the fraction of the training steps that have begun.

        Raises:
            AdaptationRefusedError: The frames show another view, no harmful fault or too little,
                or the result is no better than an existing encoder.
        """
        shape = self._primary.info.camera.shape
        if frames.ndim != 4 or not len(frames) or not self._primary.accepts_shape(frames.shape[1:]):
            raise PesError(f"Expected `frames` of shape (n, {shape}), got {frames.shape}.")
        if active_encoder:
            self._require_same_input(active_encoder)
        frames = frames[..., : shape[2]]
        teacher = self._teacher
        slot = self._slot
        torch.manual_seed(settings.seed)
        rng = np.random.default_rng(settings.seed)
        estimate = estimate_fault(frames, self._store.images[slot], rng)
        self._require_trained_view(estimate, frames)
        data = SyntheticSet(teacher, self._store, slot, estimate, settings.lighting, rng)
        student, previous_error = self._select_student(data)
        if active_encoder:
            features = self._run_encoder(active_encoder, data)
            previous_error = min(previous_error, self._compute_error(features, data.validation))
        self._train_student(student, data, settings, on_progress)

        features = _run_student(student, data.validation)
        error = self._compute_error(features, data.validation)
        harm = _compute_harm(features, data.validation.features[slot])
        _require_improvement(error, previous_error, harm)
        monitor = calibrate_monitor(self._primary.anomaly_model, data.validation_runs, frames)
        frame_count = len(self._store.states)
        return export_student(
            student,
            teacher,
            slot,
            camera=camera or self._primary.info.camera,
            validation=data.validation,
            images=data.validation_images,
            calibration=replace(EncoderCalibration.from_encoder(self._primary), monitor=monitor),
            provenance={
                "config": asdict(settings),
                "episodes": len(np.unique(self._store.episode_indices)),
                "frames": frame_count,
                TRAINING_EPISODES: list(self._store.episode_ids),
                "minutes": round(frame_count / teacher.policy.decoder.info.rate_hz / 60, 2),
                "live_frames": len(frames),
                "live_scenes": estimate.scene_count,
                "estimated_error": error,
                "previous_estimated_error": previous_error,
                "estimated_harm": harm,
            },
            path=out,
        )

    def _require_same_input(self, encoder: Encoder) -> None:
        camera, expected = encoder.info.camera, self._primary.info.camera
        if (camera.crop, camera.shape) != (expected.crop, expected.shape):
            raise AdaptationRefusedError(
                f"{encoder.path} has another crop or image shape than the policy's training "
                "frames. Adapt from demonstrations"
            )

    def _require_trained_view(self, estimate: FaultEstimate, frames: ImageArray) -> None:
        """Any image can be explained as a cover, so the estimate needs this independent check."""
        is_known = self._fallback and accepts_images(self._fallback, list(frames))
        if estimate.matched_fraction < _MIN_MATCHED_FRACTION and not is_known:
            raise AdaptationRefusedError(
                f"the frames have {estimate.matched_fraction:.0%} of the edges of the nearest "
                f"training frames (minimum {_MIN_MATCHED_FRACTION:.0%}): the camera was moved or "
                "shows too little. Try another pose of the arm, or adapt from demonstrations"
            )

    def _select_student(self, data: SyntheticSet) -> tuple[StudentEncoder, float]:
        """Return the encoder to start from, and the lowest error of the policy's encoders."""
        teacher = self._teacher
        slot = self._slot
        validation = data.validation
        student = StudentEncoder(teacher, slot, self._primary.info.camera).to(teacher.device)
        features = _run_student(student, validation)
        harm = _compute_harm(features, validation.features[slot])
        if harm < _MIN_HARM or data.compute_changed_fraction() < _MIN_CHANGED_FRACTION:
            raise AdaptationRefusedError(
                "the frames show no occlusion or other fault that affects the policy's encoder"
            )
        error = self._compute_error(features, validation)
        if not self._fallback:
            return student, error
        fallback = StudentEncoder(teacher, slot, self._primary.info.camera).to(teacher.device)
        load_weights(fallback, read_checkpoint(self._fallback.path, "encoder"))
        fallback_error = self._compute_error(_run_student(fallback, validation), validation)
        is_primary_better = error <= _MAX_PRIMARY_ERROR_RATIO * fallback_error
        return student if is_primary_better else fallback, min(error, fallback_error)

    def _train_student(
        self,
        student: StudentEncoder,
        data: SyntheticSet,
        settings: LiveAdaptationSettings,
        on_progress: Callable[[float], None] | None,
    ) -> None:
        harm = _compute_harm(
            _run_student(student, data.validation), data.validation.features[self._slot]
        )
        statistics_fraction = (
            _STATISTICS_STEP_FRACTION if harm > _MAX_HARM_FOR_FIXED_STATISTICS else 0
        )
        fractions = (step / settings.steps for step in range(settings.steps))

        def sample_batch(rng: np.random.Generator) -> DistillationBatch:
            fraction = next(fractions)
            student.train(fraction < statistics_fraction)
            if on_progress:
                on_progress(fraction)
            return data.sample_batch(rng)

        encoder_kind = self._teacher.config.encoder
        default_rate = _COMPACT_LEARNING_RATE if encoder_kind == "compact" else _OTHER_LEARNING_RATE
        DistillationTrainer(
            self._teacher,
            self._slot,
            student,
            sample_batch,
            step_count=settings.steps,
            learning_rate=settings.learning_rate or default_rate,
            seed=settings.seed,
            feature_weight=_FEATURE_WEIGHT,
            action_count=None,
        ).fit()

    def _run_encoder(self, encoder: Encoder, data: SyntheticSet) -> Tensor:
        """Return the decoder features of the validation images, for any compatible checkpoint."""
        decoder = self._teacher.policy.decoder
        instructions = [decoder.resolve_instruction(text) for text in decoder.info.instructions]
        latents = [
            encoder(image, instructions[row % len(instructions)] if instructions else None)
            for image, row in zip(data.validation_images, data.validation_rows, strict=True)
        ]
        projection = self._teacher.projections[self._slot]
        features = torch.tensor(np.array(latents)) @ projection.reader + projection.offset
        return features.to(self._teacher.device)

    @torch.no_grad()
    def _compute_error(self, features: Tensor, batch: DistillationBatch) -> float:
        loss = DistillationLoss(self._teacher, batch.features, batch.states)
        return float(loss.compute_action_error({self._slot: features}))


@torch.no_grad()
def _run_student(student: StudentEncoder, batch: DistillationBatch) -> Tensor:
    features: Tensor = student.eval()(batch.crops, batch.instructions)
    return features


def _compute_harm(features: Tensor, expected_features: Tensor) -> float:
    """Return the error of `features`, relative to the difference between unrelated frames."""
    spread = (expected_features[:, None] - expected_features).abs().mean()
    return float((features - expected_features).abs().mean() / (spread + 1e-6))


def _require_improvement(error: float, previous_error: float, harm: float) -> None:
    if not error < _MAX_ERROR_RATIO * previous_error:
        raise AdaptationRefusedError(
            f"the adapted encoder is hardly better than an existing one: its estimated action "
            f"error is {error:.3f}, against {previous_error:.3f}"
        )
    if harm > _MAX_HARM:
        raise AdaptationRefusedError(
            f"the adapted encoder's estimated harm is {harm:.2f} (maximum {_MAX_HARM}): the camera "
            "shows too little, or the policy has too few episodes. Clean or replace the camera"
        )
