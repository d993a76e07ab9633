"""Inference with an encoder checkpoint: from one camera's image to a latent."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.errors import PesError
from pes_ros.runtime.action_errors import ACTION_ERRORS_TENSOR
from pes_ros.runtime.checkpoint import Checkpoint, read_checkpoint
from pes_ros.runtime.monitor.anomaly_model import AnomalyModel
from pes_ros.runtime.monitor.harm_model import HARM_THRESHOLD_TENSOR, HarmModel
from pes_ros.runtime.monitor.scoring import MONITOR_TENSOR_GROUP
from pes_ros.runtime.onnx_session import OnnxSession
from pes_ros.runtime.signatures import EncoderSignature, LatentInterface
from pes_ros.runtime.text_encoder import Instruction
from pes_ros.vision.alignment.reference import ALIGNMENT_TENSOR_GROUP, AlignmentReference
from pes_ros.vision.preprocessing import Camera


@dataclass(frozen=True)
class EncoderInfo:
    """The header of an encoder checkpoint."""

    slot: str
    interface: LatentInterface
    camera: Camera
    """The view and the preprocessing that the encoder was trained on."""
    provenance: dict[str, Any]


class LabeledLatent(NamedTuple):
    """A latent vector and its origin."""

    label: str
    """The encoder's label, followed by the tag of any instruction."""
    vector: Array

    @property
    def encoder_label(self) -> str:
        return self.label.partition("#")[0]


def parse_encoder_info(checkpoint: Checkpoint) -> EncoderInfo:
    """Parse an encoder's header, even if the lens plugin of its training is not installed."""
    camera = checkpoint.header.get("camera")
    if not (isinstance(camera, dict) and isinstance(camera.get("lens"), str)):
        return checkpoint.parse_info(EncoderInfo)
    header = checkpoint.header | {"camera": camera | {"lens": Camera.lens}}
    info = replace(checkpoint, header=header).parse_info(EncoderInfo)
    return replace(info, camera=replace(info.camera, lens=camera["lens"]))


def compute_encoder_digest(checkpoint: Checkpoint) -> str:
    """Return a digest without the calibrations, and without the weights that the graph repeats."""
    return checkpoint.compute_digest_without(
        MONITOR_TENSOR_GROUP, ALIGNMENT_TENSOR_GROUP, "weights"
    )


class Encoder:
    """Runs an encoder checkpoint on `device`, which is `cpu` or `cuda`.

    Attributes:
        label: Identifies this encoder and its interface in every latent. Recalibration keeps it.
        alignment_reference: The view to which a bumped camera is realigned, if one is stored.
    """

    def __init__(self, path: Path, device: str = "cpu") -> None:
        checkpoint = read_checkpoint(path, "encoder")
        self.path = path
        self.device = device
        self.info = parse_encoder_info(checkpoint)
        interface = self.info.interface
        self.digest = compute_encoder_digest(checkpoint)
        self.label = f"{self.digest[:16]}@{interface}"
        probe_vectors = checkpoint.get_tensor("probe_vectors", None, interface.width)
        action_errors = checkpoint.tensors.get(ACTION_ERRORS_TENSOR)
        try:
            self.signature = EncoderSignature(interface, probe_vectors, action_errors)
            self.anomaly_model = _read_monitor_model(checkpoint)
            self.alignment_reference = AlignmentReference.from_tensors(
                checkpoint.get_tensor_group(ALIGNMENT_TENSOR_GROUP)
            )
        except PesError as error:
            raise PesError(f"{path}: {error}.") from error
        self._input_shape = self.info.camera.shape
        example_inputs: dict[str, Array] = {"image": np.full(self._input_shape, 128, np.uint8)}
        if interface.text_encoder_id:
            example_inputs["instruction"] = np.zeros(interface.instruction_width, np.float32)
        self._session = OnnxSession(checkpoint, example_inputs, (interface.width,), device)

    def __call__(self, image: ImageArray, instruction: Instruction | None = None) -> Array:
        """Return the latent (width,) of a preprocessed uint8 `image`."""
        self.require_image_shape(image.shape)
        inputs: dict[str, Array] = {"image": image[..., : self._input_shape[2]]}
        if self.info.interface.text_encoder_id:
            if (
                not instruction
                or instruction.text_encoder_id != self.info.interface.text_encoder_id
            ):
                raise PesError("waiting for the policy's instruction")
            inputs["instruction"] = instruction.vector
        return self._session(inputs)

    def label_latent(self, vector: Array, instruction: Instruction | None) -> LabeledLatent:
        """Label `vector` as this encoder's output for `instruction`."""
        return LabeledLatent(self.label + instruction.tag if instruction else self.label, vector)

    def compute_mean_latent(self) -> Array:
        """Return the mean of the probe vectors, which has no information about any image."""
        return np.asarray(self.signature.probe_vectors.mean(0, np.float32))

    def compute_novelty(self, latent: Array) -> float:
        """Return the distance of `latent` from the probes' mean, relative to the farthest probe."""
        vectors = self.signature.probe_vectors
        probes = vectors[vectors.any(axis=1)].astype(np.float32)
        mean = probes.mean(0)
        return float(np.linalg.norm(latent - mean) / np.linalg.norm(probes - mean, axis=1).max())

    def accepts_shape(self, shape: tuple[int, ...]) -> bool:
        """Return whether an image of `shape` can be encoded. An RGB encoder ignores depth."""
        return shape[:2] == self._input_shape[:2] and shape[2] >= self._input_shape[2]

    def require_image_shape(self, shape: tuple[int, ...]) -> None:
        """Raise `PesError` with the reason if an image of `shape` cannot be encoded."""
        if shape[:2] != self._input_shape[:2]:
            raise PesError(f"The image has shape {shape}; {self.path} takes {self._input_shape}.")
        if shape[2] < self._input_shape[2]:
            raise PesError(f"{self.path} needs depth, and the camera gives none. Set its `depth`.")


def _read_monitor_model(checkpoint: Checkpoint) -> AnomalyModel | HarmModel | None:
    tensors = checkpoint.get_tensor_group(MONITOR_TENSOR_GROUP)
    model_class = HarmModel if HARM_THRESHOLD_TENSOR in tensors else AnomalyModel
    return model_class.from_tensors(tensors)
