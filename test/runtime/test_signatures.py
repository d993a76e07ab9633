"""The verdict on an encoder's signature, and the serialization of signatures."""

from dataclasses import replace

import numpy as np
import pytest

from pes_ros.errors import PesError
from pes_ros.runtime.action_errors import ActionErrors
from pes_ros.runtime.camera_dependence import estimate_dependences
from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.signatures import (
    EncoderSignature,
    SlotSpec,
    assess_signature,
    parse_signatures,
    serialize_signatures,
)
from support.checkpoints import get_shipped_checkpoint

SLOT_SPEC = Decoder(get_shipped_checkpoint("base", "decoder", "lift")).slot_specs["scene"]


def create_probe_vectors(probe_error):
    features = SLOT_SPEC.probe_features
    noise = np.random.default_rng(0).normal(0, probe_error * features.std(0), features.shape)
    return (features + noise) @ np.linalg.pinv(SLOT_SPEC.projection.astype(float))


@pytest.mark.parametrize(
    ("probe_error", "probe_count", "expected"),
    [
        (0.3, 64, "good"),
        (0.92, 64, "doubtful"),
        (0.75, 5, "doubtful"),
        (1.1, 64, "bad"),
        (0, 3, "bad"),
    ],
)
def test_the_verdict_depends_on_the_probe_error_and_count(probe_error, probe_count, expected):
    vectors = create_probe_vectors(probe_error)
    vectors[probe_count:] = 0
    verdict, _ = assess_signature(EncoderSignature(SLOT_SPEC.interface, vectors), SLOT_SPEC)
    assert verdict == expected


@pytest.mark.parametrize(
    ("method", "probe_error", "expected"),
    [("pes", 0.3, "good"), ("pes-l1l2", 0.3, "doubtful"), ("pes-l1l2", 0, "good")],
)
def test_with_an_unpredictable_method_only_the_original_encoder_is_good(
    method, probe_error, expected
):
    slot_spec = replace(SLOT_SPEC, interface=replace(SLOT_SPEC.interface, method=method))
    signature = EncoderSignature(slot_spec.interface, create_probe_vectors(probe_error))
    assert assess_signature(signature, slot_spec)[0] == expected


@pytest.mark.parametrize(
    ("dependence", "probe_error", "expected"),
    [(0.4, 0.8, "good"), (1.0, 0.4, "good"), (1.0, 0.8, "doubtful"), (1.0, 0.93, "bad")],
)
def test_an_indispensable_camera_needs_a_lower_probe_error(dependence, probe_error, expected):
    slot_spec = replace(SLOT_SPEC, dependence=np.array([dependence]))
    signature = EncoderSignature(slot_spec.interface, create_probe_vectors(probe_error))
    assert assess_signature(signature, slot_spec)[0] == expected


def test_the_dependence_is_on_the_camera_that_changes_the_actions():
    def predict_actions(latents):
        return (3 * latents["near"] + 0 * latents["far"])[None] @ SLOT_SPEC.projection

    dependences = estimate_dependences({"near": SLOT_SPEC, "far": SLOT_SPEC}, predict_actions)
    assert dependences == pytest.approx({"near": 1, "far": 0})


def create_adapted_signature(probe_error, encoder_error, error_without_camera):
    errors = ActionErrors(
        slot_digest=SLOT_SPEC.compute_digest(),
        encoder=encoder_error,
        without_camera=error_without_camera,
        without_any_camera=1.0,
    )
    vectors = create_probe_vectors(probe_error)
    return EncoderSignature(SLOT_SPEC.interface, vectors, errors.to_array())


@pytest.mark.parametrize(
    ("probe_error", "encoder_error", "error_without_camera", "expected"),
    [
        (1.1, 0.3, 0.45, "good"),
        (0.3, 0.45, 0.45, "doubtful"),
        (0.3, 0.2, 0.1, "doubtful"),
        (0.3, 0.6, 0.45, "bad"),
        (0.3, 0.6, 1.0, "doubtful"),
        (0.3, 0.8, 1.0, "bad"),
    ],
)
def test_an_adapted_encoder_is_judged_by_its_action_error(
    probe_error, encoder_error, error_without_camera, expected
):
    signature = create_adapted_signature(probe_error, encoder_error, error_without_camera)
    received = parse_signatures(EncoderSignature, serialize_signatures({"new": signature}))["new"]
    slot_spec = parse_signatures(SlotSpec, serialize_signatures({"scene": SLOT_SPEC}))["scene"]
    assert assess_signature(received, slot_spec)[0] == expected


def test_action_errors_count_only_with_the_decoder_that_they_were_measured_with():
    other_spec = replace(SLOT_SPEC, probe_features=1.01 * SLOT_SPEC.probe_features)
    assert assess_signature(create_adapted_signature(1.1, 0.3, 0.45), other_spec)[0] == "bad"
    with pytest.raises(PesError, match="four non-negative numbers"):
        create_adapted_signature(0.3, np.nan, 0.45)


def test_serialization_preserves_a_slot_spec_and_refuses_a_malformed_message():
    parsed = parse_signatures(SlotSpec, serialize_signatures({"scene": SLOT_SPEC}))["scene"]
    assert parsed.interface == SLOT_SPEC.interface
    assert parsed.dependence == SLOT_SPEC.dependence
    assert (parsed.projection == SLOT_SPEC.projection).all()
    with pytest.raises(PesError, match="Not a signature message"):
        parse_signatures(SlotSpec, '{"wrist": 3}')
