"""Policies that can recover from camera faults, and monitors whose scores a test prescribes."""

import shutil

import numpy as np

from pes_ros.runtime.checkpoint import read_checkpoint, write_checkpoint
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.monitor.anomaly_model import calibrate_anomaly_model
from pes_ros.runtime.monitor.scoring import MONITOR_TENSOR_GROUP, FrameScore
from pes_ros.runtime.policy_checkpoints import (
    DECODER,
    get_checkpoint_path,
    get_fallback_path,
)
from pes_ros.vision.alignment.calibration import compute_alignment_reference
from pes_ros.vision.alignment.reference import ALIGNMENT_TENSOR_GROUP
from support.checkpoints import get_shipped_checkpoint

SLOTS = "wrist", "scene"


def write_recovery_policy(directory, task="lift", optional_slots=SLOTS):
    """Write a shipped base policy, with its `broken` encoders as fallbacks."""
    for slot in SLOTS:
        fallback_path = get_fallback_path(directory, slot)
        fallback_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(get_shipped_checkpoint("broken", slot, task), fallback_path)
    for name in (*SLOTS, DECODER):
        shutil.copy(get_shipped_checkpoint("base", name, task), directory)
    set_optional_slots(get_checkpoint_path(directory, DECODER), optional_slots, task)
    return directory


def add_alignment_reference(encoder_path, images):
    """Rewrite an encoder so that a bumped camera is realigned to the view in `images`."""
    encoder = read_checkpoint(encoder_path)
    tensors = encoder.get_stored_tensors_without(ALIGNMENT_TENSOR_GROUP)
    tensors |= compute_alignment_reference(np.array(images)).to_tensors()
    write_checkpoint(encoder_path, "encoder", encoder.stored_header, tensors)


def write_statistical_encoder(path, source_path, images):
    """Copy an encoder as release 0.1.0 made it: with a statistical model, and no realignment."""
    encoder = read_checkpoint(source_path)
    tensors = {
        name: value
        for name, value in encoder.tensors.items()
        if not name.startswith((ALIGNMENT_TENSOR_GROUP, MONITOR_TENSOR_GROUP))
    }
    tensors |= calibrate_anomaly_model(np.array(images), np.zeros(len(images), int)).to_tensors()
    write_checkpoint(path, "encoder", encoder.stored_header, tensors)
    return path


def set_optional_slots(decoder_path, slots, task="stack"):
    """Rewrite a decoder so that it can spare exactly `slots`, by taking their mean latents."""
    decoder = read_checkpoint(decoder_path)
    tensors = {name: value for name, value in decoder.tensors.items() if "missing/" not in name}
    for slot in slots:
        encoder = Encoder(get_shipped_checkpoint("base", slot, task))
        tensors[f"missing/{slot}"] = encoder.compute_mean_latent()
    write_checkpoint(decoder_path, "decoder", decoder.header, tensors)


class PrescribedMonitorModel:
    """Looks up each image's score by the value of its first pixel. The default is 0.5."""

    def __init__(self, scores):
        self.scores = scores

    def create_scorer(self):
        return self

    def score_image(self, image):
        value = self.scores.get(image[0, 0, 0], 0.5)
        return FrameScore(value, "it is damaged" if value > 1 else "")


def mark_image(image, marker):
    """Return a copy of `image` that a `PrescribedMonitorModel` looks up as `marker`."""
    marked = np.array(image)
    marked[0, 0, 0] = marker
    return marked
