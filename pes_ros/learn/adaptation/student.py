"""The encoder that adaptation trains, and its export."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.learn.adaptation.teacher import DistillationBatch, TeacherPolicy
from pes_ros.learn.adaptation.validation import Validation
from pes_ros.learn.checkpoints.calibration import EncoderCalibration
from pes_ros.learn.checkpoints.export import export_adapted_encoder
from pes_ros.learn.checkpoints.provenance import describe_versions
from pes_ros.learn.networks.encoders import create_encoder, load_matching_weights
from pes_ros.learn.training.precision import embed_images
from pes_ros.runtime.checkpoint import read_checkpoint
from pes_ros.runtime.encoder import EncoderInfo
from pes_ros.runtime.policy_checkpoints import DECODER
from pes_ros.vision.preprocessing import Camera


class StudentEncoder(nn.Module):
    """Maps crops to decoder features. It is initialized to the teacher's encoder for `slot`."""

    def __init__(self, teacher: TeacherPolicy, slot: str, camera: Camera) -> None:
        super().__init__()
        config = teacher.config
        self.encoder = create_encoder(camera, config)
        load_matching_weights(self.encoder, teacher.model.branches[slot].encoder.state_dict())
        self.head = nn.Linear(config.feature_width, config.latent_width)
        # The head starts as the least-squares affine fit to the teacher's stitching method.
        embeddings = torch.rand(4 * config.feature_width, config.feature_width)
        features = teacher.compute_decoder_features(slot, embeddings.to(teacher.device)).cpu()
        design_matrix = nn.functional.pad(embeddings, (0, 1), value=1.0)
        coefficients = torch.linalg.lstsq(design_matrix, features).solution
        self.head.load_state_dict({"weight": coefficients[:-1].T, "bias": coefficients[-1]})

    def forward(self, crops: Tensor, instructions: Tensor | None) -> Tensor:
        features: Tensor = self.head(embed_images(self.encoder, crops, instructions))
        return features


@torch.no_grad()
def export_student(
    student: StudentEncoder,
    teacher: TeacherPolicy,
    slot: str,
    *,
    camera: Camera,
    validation: DistillationBatch | Validation,
    images: ImageArray,
    calibration: EncoderCalibration,
    provenance: Mapping[str, Any],
    path: Path,
) -> dict[str, Any]:
    """Write `student` as an encoder checkpoint for `camera`, and return its complete provenance.

    The compatibility check rests on `validation`: a batch with center crops of frames that were not
    trained on, or the errors on one. The uncropped `images` calibrate int8 quantization.
    """
    policy = teacher.policy
    if isinstance(validation, DistillationBatch):
        validation = Validation.from_student(student, teacher, slot, validation)
    complete_provenance = {
        "adapted_for": read_checkpoint(policy.files[DECODER]).digest,
        **provenance,
        "device": teacher.device.type,
        **describe_versions({}),
    }
    export_adapted_encoder(
        student.encoder,
        student.head,
        projection=teacher.projections[slot],
        probe_features=_estimate_probe_features(
            policy.decoder.slot_specs[slot].probe_features, validation.feature_errors
        ),
        images=images,
        instructions=teacher.cycle_instructions(len(images)),
        info=EncoderInfo(slot, policy.encoders[slot].info.interface, camera, complete_provenance),
        calibration=calibration,
        path=path,
        action_errors=validation.action_errors,
    )
    return complete_provenance


def _estimate_probe_features(expected_features: Array, held_out_errors: Tensor) -> Tensor:
    """Add held-out errors to the decoder's probes, of which the new camera may have no images."""
    indices = np.linspace(0, len(held_out_errors) - 1, len(expected_features)).astype(int)
    probe_features = torch.tensor(expected_features) + held_out_errors.cpu()[indices]
    valid_mask = torch.tensor(expected_features.any(1))
    return probe_features * valid_mask[:, None]
