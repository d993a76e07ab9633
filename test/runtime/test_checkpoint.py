"""Reading checkpoints, and refusing invalid ones."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from pes_ros.data.anchors.anchor_set import AnchorSet
from pes_ros.errors import PesError
from pes_ros.runtime.checkpoint import read_checkpoint, write_checkpoint
from pes_ros.runtime.compatibility import SlotContext, require_compatibility
from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.signatures import find_incompatibility
from pes_ros.system.paths import get_share_directory
from support.checkpoints import REJECTION_REASONS, get_shipped_checkpoint

SHIPPED_POLICIES = {
    "stack": ["base", "fisheye", "broken", "mask", "moved", "rgbd"],
    "lift": ["base", "fisheye", "broken", "moved"],
}


@pytest.mark.parametrize("case", REJECTION_REASONS)
def test_an_invalid_encoder_is_refused_with_the_reason(bad_encoders, case):
    decoder = Decoder(get_shipped_checkpoint("base", "decoder"))
    slot = SlotContext(name="wrist", slot_specs=decoder.slot_specs)
    with pytest.raises(PesError, match=REJECTION_REASONS[case]):
        require_compatibility(Encoder(bad_encoders[case]), slot)
    assert not (bad_encoders["pickle"].parent / "unpickled").exists()


def test_a_decoder_without_its_statistics_is_refused(tmp_path):
    checkpoint = read_checkpoint(get_shipped_checkpoint("base", "decoder"))
    del checkpoint.tensors["weights/state_mean"]
    write_checkpoint(tmp_path / "decoder", "decoder", checkpoint.header, checkpoint.tensors)
    with pytest.raises(PesError, match="lacks the tensor 'weights/state_mean'"):
        Decoder(tmp_path / "decoder")


def test_a_network_cannot_load_its_weights_from_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    checkpoint = read_checkpoint(get_shipped_checkpoint("base", "wrist"))
    model = onnx.load_from_string(checkpoint.tensors["onnx"].tobytes())
    onnx.save(model, "graph.onnx", save_as_external_data=True, location="weights.bin")
    tensors = checkpoint.tensors | {"onnx": np.frombuffer(model.SerializeToString(), np.uint8)}
    write_checkpoint(tmp_path / "encoder", "encoder", checkpoint.header, tensors)
    with pytest.raises(PesError, match="refers to another file"):
        Encoder(tmp_path / "encoder")


@pytest.mark.parametrize("task", SHIPPED_POLICIES)
def test_shipped_policies_are_independent_and_their_encoders_are_compatible_with_base(task):
    names = SHIPPED_POLICIES[task]
    decoder = Decoder(get_shipped_checkpoint("base", "decoder", task))
    provenances = [
        Encoder(get_shipped_checkpoint(name, "wrist", task)).info.provenance for name in names
    ]
    assert len({provenance["data_sha256"] for provenance in provenances}) == len(names)
    assert len({provenance["config"]["seed"] for provenance in provenances}) == len(names)
    anchors = AnchorSet.load(get_share_directory() / "models" / task / "anchors.safetensors")
    for slot, slot_spec in decoder.slot_specs.items():
        base_camera = Encoder(get_shipped_checkpoint("base", slot, task)).info.camera
        for name in names:
            encoder = Encoder(get_shipped_checkpoint(name, slot, task))
            assert find_incompatibility(encoder.signature, slot_spec) is None
            assert encoder.info.interface.anchor_set == anchors.hash
            is_severe = encoder.info.provenance["config"].get("faults") == "severe"
            assert (encoder.info.camera == base_camera) == (name == "base" or is_severe)


def test_the_shipped_models_stay_under_40_megabytes():
    paths = (get_share_directory() / "models").rglob("*.*")
    assert sum(path.stat().st_size for path in paths) < 40e6


def test_an_image_of_another_size_is_refused():
    with pytest.raises(PesError, match="96, 96, 3"):
        Encoder(get_shipped_checkpoint("base", "wrist"))(np.zeros((96, 96, 3), np.uint8))


def test_a_checkpoint_that_is_truncated_while_it_loads_is_refused(tmp_path):
    """It runs in a subprocess, which a memory-mapped file would terminate with SIGBUS."""
    script = """
import os, shutil, sys
from pathlib import Path
from pes_ros.errors import PesError
from pes_ros.runtime import checkpoint
path = Path(shutil.copy(*sys.argv[1:]))
checkpoint._validate_metadata = lambda *_: os.truncate(path, 0)
try:
    checkpoint.read_checkpoint(path)
except PesError as error:
    print(error)
"""
    command = [sys.executable, "-c", script, get_shipped_checkpoint("base", "wrist"), tmp_path]
    assert "is truncated" in subprocess.check_output(command, text=True)
