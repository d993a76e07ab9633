"""Swaps of encoders and decoders in running nodes, with frames published_latents in lockstep."""

import shutil
from itertools import cycle, islice

import numpy as np
import pytest

from pes_ros.errors import PesError
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from support.checkpoints import get_shipped_checkpoint
from support.streams import (
    PERIOD_NS,
    SLOTS,
    create_random_image,
    predict_without_ros,
    stream_frames,
)


@pytest.fixture
def stream():
    with stream_frames() as stream:
        yield stream


def test_100_swaps_lose_no_frame_and_no_incompatible_encoder_reaches_the_decoder(
    stream, bad_encoders
):
    compatible_encoders = [
        (slot, get_shipped_checkpoint(name, slot))
        for name in ("mask", "fisheye", "base")
        for slot in SLOTS
    ]
    for index, (slot, path) in enumerate(islice(cycle(compatible_encoders), 100)):
        stream.client.set_remote_parameter(f"{slot}/encoder", "checkpoint", str(path))
        if index % 10 == 0:
            with pytest.raises(PesError, match="probes disagree"):
                stream.client.set_remote_parameter(
                    "wrist/encoder", "checkpoint", str(bad_encoders["probes"])
                )
        stream.wait_for_frames(2)

    assert len(stream.actions_by_stamp) > 220
    assert set(np.diff(list(stream.actions_by_stamp))) == {PERIOD_NS}
    encoders = {
        encoder.label: encoder for encoder in (Encoder(path) for _, path in compatible_encoders)
    }
    published_latents = [item for latents in stream.latents.values() for item in latents.items()]
    assert {label for _, (label, _) in published_latents} == set(encoders)
    for stamp_ns, (label, vector) in published_latents:
        assert np.array_equal(vector, encoders[label](create_random_image(stamp_ns)))


def test_the_decoder_swaps_without_losing_a_frame(stream):
    for name in ("mask", "base", "fisheye") * 3:
        stream.client.set_remote_parameter(
            "policy", "checkpoint", str(get_shipped_checkpoint(name, "decoder"))
        )
        stream.wait_for_frames(2)

    assert set(np.diff(list(stream.actions_by_stamp))) == {PERIOD_NS}
    stamp_ns, actions = stream.actions_by_stamp.popitem()
    files = {slot: get_shipped_checkpoint("base", slot) for slot in SLOTS}
    expected_policy = PolicyCheckpoints(
        {"decoder": get_shipped_checkpoint("fisheye", "decoder"), **files}
    )
    assert actions == pytest.approx(predict_without_ros(expected_policy, [stamp_ns]))


def test_only_setting_the_checkpoint_reads_its_file_again(stream, tmp_path):
    client = stream.client
    path = tmp_path / "wrist.safetensors"

    def get_active_label():
        stream.wait_for_frames(3)
        return list(stream.latents["wrist"].values())[-1][0]

    shutil.copy(get_shipped_checkpoint("base", "wrist"), path)
    client.set_remote_parameter("wrist/encoder", "checkpoint", str(path))
    decoder = shutil.copy(
        get_shipped_checkpoint("base", "decoder"), tmp_path / "decoder.safetensors"
    )
    client.set_remote_parameter("policy", "checkpoint", str(decoder))
    label = get_active_label()
    shutil.copy(get_shipped_checkpoint("mask", "wrist"), path)
    decoder.unlink()
    client.set_remote_parameter("wrist/encoder", "auto_swap", False)
    client.set_remote_parameter("policy", "instruction", "")
    assert get_active_label() == label
    client.set_remote_parameter("wrist/encoder", "checkpoint", str(path))
    assert get_active_label() == Encoder(path).label != label
