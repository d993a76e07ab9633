"""The policy node's logic: which latents it decodes, decoder swaps, and its status."""

import numpy as np
import pytest

from pes_ros.core.actions import SECOND_NS
from pes_ros.errors import PesError
from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.encoder import Encoder, LabeledLatent
from pes_ros.runtime.policy_pipeline import PolicyPipeline
from support.checkpoints import get_shipped_checkpoint

IMAGE = np.full((84, 84, 3), 200, np.uint8)


def load_encoders(policy="base", task="stack"):
    return {
        slot: Encoder(get_shipped_checkpoint(policy, slot, task)) for slot in ("wrist", "scene")
    }


def load_decoder(task="stack"):
    return Decoder(get_shipped_checkpoint("base", "decoder", task))


def register_encoders(pipeline, encoders):
    for slot, encoder in encoders.items():
        pipeline.register_encoders(slot, {encoder.label: encoder.signature})


def add_observation(pipeline, encoders, stamp_ns):
    pipeline.synchronizer.add_pose(stamp_ns, np.array([0.5, 0, 0, 1, 0, 0, 0]))
    pipeline.synchronizer.add_gripper(stamp_ns, 1.0)
    for slot, encoder in encoders.items():
        pipeline.synchronizer.add_view(slot, stamp_ns, LabeledLatent(encoder.label, encoder(IMAGE)))


@pytest.fixture
def pipeline():
    pipeline = PolicyPipeline(load_decoder())
    register_encoders(pipeline, load_encoders())
    return pipeline


def test_a_latent_that_arrives_before_its_signature_is_decoded_afterwards(pipeline):
    add_observation(pipeline, load_encoders("fisheye"), 1)
    with pytest.raises(PesError, match=r"signature of the wrist encoder .* has not arrived"):
        pipeline.predict_chunk()
    register_encoders(pipeline, load_encoders("fisheye"))
    assert pipeline.predict_chunk().stamp_ns == 1
    assert pipeline.predict_chunk() is None


@pytest.mark.parametrize("case", ["probes", "anchor_set", "method"])
def test_a_latent_of_an_incompatible_encoder_is_never_decoded(pipeline, bad_encoders, case):
    encoders = {**load_encoders(), "wrist": Encoder(bad_encoders[case])}
    register_encoders(pipeline, encoders)
    add_observation(pipeline, encoders, 1)
    with pytest.raises(PesError, match="wrist encoder is incompatible"):
        pipeline.predict_chunk()


def test_a_decoder_that_is_incompatible_with_the_active_encoders_is_refused(pipeline):
    original_decoder = pipeline.decoder
    with pytest.raises(PesError, match="disable the arm"):
        pipeline.swap_decoder(load_decoder("lift"))
    add_observation(pipeline, load_encoders(), 1)
    assert pipeline.decoder is original_decoder
    assert pipeline.predict_chunk()


def test_after_a_change_of_anchor_set_queued_latents_are_not_decoded(pipeline):
    add_observation(pipeline, load_encoders(), 1)
    pipeline.is_arm_disabled = True
    pipeline.swap_decoder(load_decoder("lift"))
    with pytest.raises(PesError, match="anchor set"):
        pipeline.predict_chunk()
    register_encoders(pipeline, load_encoders(task="lift"))
    add_observation(pipeline, load_encoders(task="lift"), 2)
    assert pipeline.predict_chunk().stamp_ns == 2


def test_a_problem_is_reported_only_after_the_chunks_have_stopped(pipeline):
    add_observation(pipeline, load_encoders(), SECOND_NS)
    pipeline.last_rejection = "an earlier message was malformed"
    assert pipeline.predict_chunk()
    pipeline.camera_faults["wrist"] = "it is dark"
    assert pipeline.describe_problem(SECOND_NS + 50_000_000) == ""
    assert pipeline.describe_problem(2 * SECOND_NS) == "wrist camera: it is dark"
    pipeline.camera_faults["wrist"] = ""
    assert pipeline.describe_problem(2 * SECOND_NS) == "no new frame from wrist, scene"


def test_chunks_that_end_before_they_arrive_are_refused():
    stamp_ns = 0
    pipeline = PolicyPipeline(
        load_decoder(), clock=lambda: stamp_ns + SECOND_NS // 2, check_timing=True
    )
    encoders = load_encoders()
    register_encoders(pipeline, encoders)
    with pytest.raises(PesError, match=r"a chunk covers 0\.40 s"):
        for stamp_ns in range(SECOND_NS, 2 * SECOND_NS, SECOND_NS // 20):
            add_observation(pipeline, encoders, stamp_ns)
            pipeline.predict_chunk()
    assert pipeline.latency_ns == SECOND_NS // 2
