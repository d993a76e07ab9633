"""Training of the harm models of a policy's encoders, from their checkpoints and clean frames."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.data.samples.training_set import TrainingSet
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.monitoring.fault_mixture import FaultMixture
from pes_ros.learn.monitoring.harm_meter import HarmMeter
from pes_ros.learn.monitoring.harm_training import fit_harm_models
from pes_ros.learn.monitoring.samples import generate_samples
from pes_ros.runtime.checkpoint import read_checkpoint
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.monitor.cell_features import SceneReference
from pes_ros.runtime.monitor.harm_model import HarmModel
from pes_ros.runtime.monitor.recalibration import write_with_monitor
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints, get_fallback_path
from pes_ros.system.mapped_arrays import copy_rows
from pes_ros.system.progress import print_status

MIN_STEP_COUNT = 1000
"""A shorter training keeps the statistical model, which is better than an undertrained one."""

_MAX_FAULT_COUNT = 4000
_MAX_TRAINING_FRAME_COUNT = 3000
_MAX_REFERENCE_FRAME_COUNT = 1000
_MAX_CALIBRATION_FRAME_COUNT = 2400
_CALIBRATION_INTERVAL = 4
_MAX_SEQUENCE_LENGTH = 400

_HARM_THRESHOLD = 0.25
_FALLBACK_HARM_THRESHOLD = 0.55
"""Up to this harm, an encoder still does better than running without its camera."""
_SEVERE_HARM_THRESHOLD = 0.65
"""An encoder that is trained on severe faults by behavior cloning has features that vary more under
them than a distilled one's. This is just below the harm of an image with no information."""


def train_monitors(
    policy_directory: Path, training_set: TrainingSet, config: TrainingConfig
) -> None:
    """Replace the monitor of each encoder and fallback encoder of a policy with a harm model.

    The checkpoints are rewritten in place, and keep their labels. They are left as they are if
    the policy is blind, or if `config.steps` is below `MIN_STEP_COUNT`.
    """
    if config.blind or config.steps < MIN_STEP_COUNT:
        return
    policy = PolicyCheckpoints.from_directory(policy_directory)
    rng = np.random.default_rng(config.seed)
    training_rows, calibration_sequences = _split_frames(training_set, rng)
    images = {slot: copy_rows(training_set.images[slot], training_rows) for slot in policy.encoders}
    task_indices = training_set.task_indices[training_rows]
    task_instructions = {
        index: policy.decoder.resolve_task_instruction(training_set.tasks[index].text)
        for index in np.unique(task_indices)
    }
    instructions = [task_instructions[index] for index in task_indices]
    threshold = _SEVERE_HARM_THRESHOLD if config.faults == "severe" else _HARM_THRESHOLD
    for slot, primary in policy.encoders.items():
        thresholds = {primary: threshold}
        if (fallback_path := get_fallback_path(policy_directory, slot)).exists():
            thresholds[Encoder(fallback_path)] = _FALLBACK_HARM_THRESHOLD
        projection = policy.decoder.slot_specs[slot].projection
        meter = HarmMeter(primary, projection, images[slot], instructions)
        reference_stride = math.ceil(len(training_rows) / _MAX_REFERENCE_FRAME_COUNT)
        reference = SceneReference.from_images(meter.images[::reference_stride])
        alignment = primary.alignment_reference
        background = alignment.background[..., :3] if alignment else None
        samples = generate_samples(
            meter,
            list(thresholds),
            reference=reference,
            mixture=FaultMixture(meter.images.shape[1:3], list(images.values()), rng, background),
            fault_count=min(config.steps, _MAX_FAULT_COUNT),
            rng=rng,
        )
        models = fit_harm_models(
            samples, meter.images, reference, list(thresholds.values()), config.seed
        )
        for encoder, model in zip(thresholds, models, strict=True):
            sequences = (
                copy_rows(training_set.images[slot], rows) for rows in calibration_sequences
            )
            _write_calibrated_model(encoder, model, sequences)


def _write_calibrated_model(
    encoder: Encoder, model: HarmModel, sequences: Iterable[ImageArray]
) -> None:
    calibrated = model.extend_threshold(sequences)
    if calibrated.threshold > 2 * model.threshold:
        print_status(
            f"The episodes of the {encoder.info.slot} camera differ much from each other, so its "
            "monitor detects only severe faults. Record more episodes, and remove any with a fault."
        )
    write_with_monitor(read_checkpoint(encoder.path, "encoder"), calibrated, encoder.path)


def _split_frames(training_set: TrainingSet, rng: np.random.Generator) -> tuple[Array, list[Array]]:
    """Return the rows to train on, and sequences of rows from other episodes to calibrate on."""
    episode_indices = training_set.episode_indices[~training_set.source_domain_mask]
    rows = np.arange(len(episode_indices))
    episode_count = episode_indices[-1] + 1
    # With too few episodes to set one aside, parts of the episodes take their place.
    has_few_episodes = episode_count < _CALIBRATION_INTERVAL
    groups = rows * 2 * _CALIBRATION_INTERVAL // len(rows) if has_few_episodes else episode_indices
    is_calibration = groups % _CALIBRATION_INTERVAL == _CALIBRATION_INTERVAL // 2
    training_rows = np.sort(rng.permutation(rows[~is_calibration])[:_MAX_TRAINING_FRAME_COUNT])

    calibration_rows = rows[is_calibration]
    sequences = [
        part
        for run in np.split(calibration_rows, np.flatnonzero(np.diff(calibration_rows) > 1) + 1)
        for part in np.array_split(run, math.ceil(len(run) / _MAX_SEQUENCE_LENGTH))
    ]
    stride = math.ceil(len(calibration_rows) / _MAX_CALIBRATION_FRAME_COUNT)
    return training_rows, sequences[::stride]
