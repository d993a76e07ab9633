"""The launch, a live swap and `pes check` accept and refuse the same encoders."""

import json
from dataclasses import replace

import pytest
import yaml

from pes_ros.config.monitor import MonitorSettings
from pes_ros.config.rig import load_rig
from pes_ros.errors import PesError
from pes_ros.evaluation.compatibility_check import check_compatibility
from pes_ros.ros.bringup.rig_policy import load_rig_policy
from pes_ros.runtime.checkpoint import read_checkpoint, write_checkpoint
from pes_ros.runtime.compatibility import CropConstraint
from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.encoder import Encoder, EncoderInfo
from pes_ros.runtime.encoder_pipeline import EncoderPipeline
from pes_ros.system.paths import get_share_directory
from support.checkpoints import get_shipped_checkpoint

DECODER_PATH = get_shipped_checkpoint("base", "decoder")
SLOT_SPECS = Decoder(DECODER_PATH).slot_specs
CROP = 0.2, 0.0, 0.9, 1.0
OTHER_CROP = 0.0, 0.1, 1.0, 1.0


def write_encoder(path, source, slot=None, **camera_changes):
    checkpoint = read_checkpoint(source)
    info = checkpoint.parse_info(EncoderInfo)
    info = replace(info, slot=slot or info.slot, camera=replace(info.camera, **camera_changes))
    write_checkpoint(path, "encoder", info, checkpoint.tensors)
    return path


def write_rig(path, encoder_path, wrist_camera):
    rig = yaml.safe_load((get_share_directory() / "config/sim.yaml").read_text())
    rig["cameras"]["wrist"] |= wrist_camera
    rig["models"] = {"decoder": str(DECODER_PATH), "wrist": str(encoder_path)}
    path.write_text(json.dumps(rig))
    return path


def run_check(encoder_path, slot="wrist", config=None):
    result = check_compatibility(DECODER_PATH.parent, encoder={slot: encoder_path}, config=config)
    return result.slots[slot]


def capture_error_message(function):
    try:
        function()
    except PesError as error:
        return str(error)
    return None


@pytest.mark.parametrize(
    ("source", "encoder_camera", "rig_camera", "expected_reason"),
    [
        (("base", "scene"), {}, {}, "trained for the scene camera"),
        (("moved", "scene"), {}, {}, "trained for the scene camera"),
        (("broken", "wrist"), {"crop": CROP}, {"crop": OTHER_CROP}, "trained with the crop"),
        (("broken", "wrist"), {}, {"crop": CROP}, "trained with the crop"),
        (("rgbd", "wrist"), {}, {}, "needs depth"),
        (("broken", "wrist"), {"crop": CROP}, {"crop": CROP}, None),
        (("broken", "wrist"), {"crop": CROP}, {}, None),
        (("rgbd", "wrist"), {}, {"depth": True}, None),
        (("moved", "wrist"), {}, {}, None),
    ],
)
def test_the_launch_a_swap_and_pes_check_agree(
    tmp_path, source, encoder_camera, rig_camera, expected_reason
):
    path = write_encoder(
        tmp_path / "e.safetensors", get_shipped_checkpoint(*source), **encoder_camera
    )
    rig_path = write_rig(tmp_path / "rig.yaml", path, rig_camera)
    rig = load_rig(rig_path)
    camera = rig.cameras["wrist"]
    active_encoder = Encoder(get_shipped_checkpoint("base", "wrist"))
    fixed_crop = CropConstraint.from_rig_camera(camera).fixed_crop
    pipeline = EncoderPipeline(
        "wrist", active_encoder, MonitorSettings(), slot_specs=SLOT_SPECS, fixed_crop=fixed_crop
    )
    pipeline.set_camera(camera)
    check_result = run_check(path, config=rig_path)

    errors = [
        capture_error_message(lambda: load_rig_policy(rig)),
        capture_error_message(lambda: pipeline.swap_encoder(Encoder(path))),
        None if check_result.is_compatible else check_result.reason,
    ]
    if expected_reason:
        assert all(expected_reason in str(error) for error in errors), errors
    else:
        assert errors == [None] * 3
    assert (pipeline.encoder is active_encoder) == bool(expected_reason)


def test_a_swap_to_another_image_size_is_refused_even_if_the_decoder_takes_it():
    active_encoder = Encoder(get_shipped_checkpoint("base", "wrist"))
    candidate = Encoder(get_shipped_checkpoint("mask", "wrist"))
    candidate.info = replace(
        candidate.info, camera=replace(candidate.info.camera, image_size_px=96)
    )
    pipeline = EncoderPipeline("wrist", active_encoder, MonitorSettings(), slot_specs=SLOT_SPECS)
    pipeline.set_camera(active_encoder.info.camera)
    with pytest.raises(PesError, match="96 px and the camera's is 84"):
        pipeline.swap_encoder(candidate)


@pytest.mark.parametrize("slot", ["wrist", "scene"])
@pytest.mark.parametrize("donor", ["broken", "fisheye", "mask", "moved", "rgbd"])
def test_without_a_rig_each_shipped_donor_is_good_for_its_own_slot(donor, slot):
    assert run_check(get_shipped_checkpoint(donor, slot), slot).verdict == "good"


@pytest.mark.parametrize(
    ("source_slot", "slot_name", "expected"),
    [
        ("scene", "scene", "bad"),
        ("scene", "wrist", "doubtful"),
        ("scene", "front", "doubtful"),
        ("wrist", "hand", "good"),
    ],
)
def test_an_encoder_of_another_camera_is_never_good(tmp_path, source_slot, slot_name, expected):
    path = write_encoder(
        tmp_path / "e.safetensors", get_shipped_checkpoint("base", source_slot), slot_name
    )
    assert run_check(path).verdict == expected
