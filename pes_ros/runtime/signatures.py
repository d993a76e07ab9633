"""The signatures of encoders and decoder slots, their comparison and their serialization."""

import base64
import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Final, Literal, TypeVar

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from pes_ros.core.array_types import Array
from pes_ros.core.size_limits import MAX_ANCHOR_TIMESTEP_COUNT
from pes_ros.errors import PesError
from pes_ros.runtime.action_errors import ActionErrors
from pes_ros.runtime.migration import migrate_message
from pes_ros.validation.parser import parse_value

Verdict = Literal["good", "doubtful", "bad"]
GOOD: Final = "good"
DOUBTFUL: Final = "doubtful"
BAD: Final = "bad"
VERDICTS: tuple[Verdict, ...] = GOOD, DOUBTFUL, BAD
"""From best to worst. Only a `BAD` encoder is refused."""

MAX_PROBE_ERROR = 0.95
"""Just below the error of a constant output. Swaps succeed up to about here: docs/results.md."""
MIN_SHARED_PROBES = 4
_MAX_GOOD_ERROR_BOUND = 1.0
"""For `GOOD`, the upper bound of the probe error must not exceed the error of a constant."""
_MAX_GOOD_WEIGHTED_ERROR = 0.56
_MAX_WEIGHTED_ERROR = 0.875
"""The limits of the probe error times the policy's dependence on the slot's camera."""
_PREDICTABLE_METHODS = "whitened", "pes"
"""With other methods, swaps have failed despite a low probe error."""
_ROUNDING_ERROR = 0.01
"""The largest probe error of the encoder that the decoder was trained with."""


@dataclass(frozen=True)
class LatentInterface:
    """The representation of a latent, on which an encoder and a decoder must agree."""

    method: str
    anchor_set: str
    """The identifier of the anchor set."""
    width: int
    """The length of the latent vector."""
    image_size_px: int
    text_encoder_id: str = ""
    """For a language-conditioned policy, the identifier of its text encoder."""
    instruction_width: int = 0

    def __post_init__(self) -> None:
        max_width = MAX_ANCHOR_TIMESTEP_COUNT
        if not 1 <= self.width <= max_width:
            raise PesError(f"width must be in [1, {max_width}], got {self.width}.")
        if not 0 <= self.instruction_width <= max_width:
            raise PesError(
                f"instruction_width must be in [0, {max_width}], got {self.instruction_width}."
            )

    def __str__(self) -> str:
        return f"{self.method}-{self.anchor_set[:12]}-{self.width}"


@dataclass(frozen=True)
class EncoderSignature:
    """An encoder's interface, and its latents for the anchor set's probe images."""

    interface: LatentInterface
    probe_vectors: Array
    """(probes, width). A row is zero if the camera has no image of that probe."""
    action_errors: Array | None = None
    """For an adapted encoder, the result of `ActionErrors.to_array`."""

    def __post_init__(self) -> None:
        if self.action_errors is not None:
            ActionErrors.from_array(self.action_errors)


@dataclass(frozen=True)
class SlotSpec:
    """The input that a decoder was trained to receive in one slot."""

    interface: LatentInterface
    projection: Array
    """(width, features): the projection that the decoder applies to a latent before all else."""
    probe_features: Array
    """(probes, features): the projected probe vectors of the encoder that it was trained with."""
    dependence: Array | None = None
    """(1,): the action error without this camera, as a fraction of that without any camera."""

    def __post_init__(self) -> None:
        if self.dependence is not None and self.dependence.shape != (1,):
            raise PesError(f"dependence must have the shape (1,), got {self.dependence.shape}.")

    def compute_digest(self) -> int:
        """Return a hash of the probe features, which is short enough to be exact as a float64."""
        content = self.probe_features.astype("<f4").tobytes()
        return int.from_bytes(hashlib.sha256(content).digest()[:6], "big")


SignatureType = TypeVar("SignatureType", EncoderSignature, SlotSpec)


def compute_probe_error(signature: EncoderSignature, slot_spec: SlotSpec) -> float:
    """Return the RMS error of the projected probe vectors, scaled so that a constant scores 1."""
    shared_indices = _find_shared_probes(signature, slot_spec)
    expected = slot_spec.probe_features
    difference = signature.probe_vectors[shared_indices].astype(np.float32) @ slot_spec.projection
    difference -= expected[shared_indices]
    variance = expected[expected.any(axis=1)].var(axis=0).mean()
    return float(np.sqrt(np.square(difference).mean() / variance))


def get_action_errors(signature: EncoderSignature, slot_spec: SlotSpec) -> ActionErrors | None:
    """Return the encoder's action errors, if they were measured with this decoder's slot."""
    if signature.action_errors is None:
        return None
    errors = ActionErrors.from_array(signature.action_errors)
    return errors if errors.slot_digest == slot_spec.compute_digest() else None


def assess_signature(signature: EncoderSignature, slot_spec: SlotSpec) -> tuple[Verdict, str]:
    """Return the predicted quality of a swap, which is one of `VERDICTS`, and the reason."""
    if reason := find_incompatibility(signature, slot_spec):
        return BAD, reason
    if action_errors := get_action_errors(signature, slot_spec):
        doubt = action_errors.find_doubt()
        return (DOUBTFUL, doubt) if doubt else (GOOD, str(action_errors))
    error = compute_probe_error(signature, slot_spec)
    probe_count = len(_find_shared_probes(signature, slot_spec))
    upper_bound = error * (1 + probe_count**-0.5)
    summary = (
        f"its probe error is {error:.2f} on {probe_count} probes, with an upper bound of about "
        f"{upper_bound:.2f}"
    )
    if upper_bound > _MAX_GOOD_ERROR_BOUND:
        return DOUBTFUL, f"{summary}, and a constant output scores 1. Add episodes or replays"
    if error * _get_dependence(slot_spec) > _MAX_GOOD_WEIGHTED_ERROR:
        return DOUBTFUL, f"{summary}, which is high for a camera that the policy depends on"
    method = slot_spec.interface.method
    if method not in _PREDICTABLE_METHODS and error > _ROUNDING_ERROR:
        return DOUBTFUL, f"{summary}, but with the method {method} that does not predict success"
    return GOOD, summary


def is_comparable(signature: EncoderSignature, slot_spec: SlotSpec) -> bool:
    """Return whether the interfaces agree, so that the probe error is defined."""
    return _find_interface_mismatch(signature, slot_spec) is None


def find_incompatibility(signature: EncoderSignature, slot_spec: SlotSpec) -> str | None:
    """Return why the encoder is incompatible with the slot, or None if it is compatible."""
    if reason := _find_interface_mismatch(signature, slot_spec):
        return reason
    if action_errors := get_action_errors(signature, slot_spec):
        return action_errors.find_defect()
    error = compute_probe_error(signature, slot_spec)
    if not error <= MAX_PROBE_ERROR:
        return (
            f"its probes disagree with the decoder's (error {error:.2f}, limit {MAX_PROBE_ERROR}): "
            "it maps the same timesteps to different latents"
        )
    if error * _get_dependence(slot_spec) > _MAX_WEIGHTED_ERROR:
        return (
            f"its probes disagree with the decoder's (error {error:.2f}), and no other camera "
            "makes up for that"
        )
    return None


def serialize_signatures(signatures: Mapping[str, SignatureType]) -> str:
    """Return JSON with each signature's interface, and its arrays as base64 safetensors."""
    entries = {}
    for name, signature in signatures.items():
        arrays = {field.name: getattr(signature, field.name) for field in fields(signature)[1:]}
        arrays = {key: array for key, array in arrays.items() if array is not None}
        encoded_arrays = base64.b64encode(save(arrays)).decode()
        entries[name] = {**asdict(signature.interface), "arrays": encoded_arrays}
    return json.dumps(entries)


def parse_signatures(signature_type: type[SignatureType], text: str) -> dict[str, SignatureType]:
    """Invert `serialize_signatures`. Raises `PesError` if `text` is malformed."""
    signatures = {}
    try:
        for name, entry in json.loads(text).items():
            arrays = migrate_message(load(base64.b64decode(entry.pop("arrays"))))
            interface = parse_value(LatentInterface, migrate_message(entry))
            signatures[name] = signature_type(interface, **arrays)
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RecursionError,
        SafetensorError,
    ) as error:
        raise PesError(f"Not a signature message from a pes_ros node: {error!r}") from error
    return signatures


def _get_dependence(slot_spec: SlotSpec) -> float:
    """Return 0 for the specification from an older policy node, which has none."""
    return 0.0 if slot_spec.dependence is None else float(slot_spec.dependence[0])


def _find_shared_probes(signature: EncoderSignature, slot_spec: SlotSpec) -> Array:
    is_shared = signature.probe_vectors.any(axis=1) & slot_spec.probe_features.any(axis=1)
    return np.flatnonzero(is_shared)


def _find_interface_mismatch(signature: EncoderSignature, slot_spec: SlotSpec) -> str | None:
    actual = signature.interface
    expected = slot_spec.interface
    if actual.method != expected.method:
        return f"it uses the method {actual.method!r} and the decoder needs {expected.method!r}"
    if actual.anchor_set != expected.anchor_set:
        return (
            f"it has the anchor set {actual.anchor_set[:12]} and the decoder needs "
            f"{expected.anchor_set[:12]}; train it with the decoder's anchors"
        )
    if actual.text_encoder_id != expected.text_encoder_id:
        return (
            f"it takes {_describe_text_input(actual)}, and the policy gives "
            f"{_describe_text_input(expected)}"
        )
    if actual.image_size_px != expected.image_size_px:
        return (
            f"its image size is {actual.image_size_px} px and the slot's is "
            f"{expected.image_size_px} px"
        )
    probe_count = len(slot_spec.probe_features)
    expected_shape = probe_count, len(slot_spec.projection)
    if signature.probe_vectors.shape != expected_shape:
        return (
            f"its probe vectors have shape {signature.probe_vectors.shape} and the decoder needs "
            f"{expected_shape}"
        )
    shared_count = len(_find_shared_probes(signature, slot_spec))
    if shared_count < min(MIN_SHARED_PROBES, probe_count):
        return (
            f"its camera and the decoder's have {shared_count} probes in common, and a check needs "
            f"{MIN_SHARED_PROBES}; replay more episodes"
        )
    return None


def _describe_text_input(interface: LatentInterface) -> str:
    if not interface.text_encoder_id:
        return "no instruction"
    return f"instructions from the text encoder {interface.text_encoder_id}"
