"""Files that earlier versions wrote still open, and give the same results."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save

from pes_ros.core.synchronization.synchronizer import Observation
from pes_ros.data.anchors.anchor_set import AnchorSet
from pes_ros.data.annotation.labels import read_labels
from pes_ros.data.episodes.episode import read_episode
from pes_ros.data.samples.frame_store import FrameStore
from pes_ros.evaluation.offline import OfflineEvaluator
from pes_ros.messages.images import decode_compressed_depth
from pes_ros.runtime.checkpoint import read_checkpoint, write_checkpoint
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.monitor.anomaly_model import extract_features
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.runtime.signatures import SlotSpec, parse_signatures
from pes_ros.runtime.text_encoder import (
    TEXT_ENCODER_KIND,
    TextEncoderInfo,
    parse_instruction,
    serialize_instruction,
)
from pes_ros.vision.preprocessing import ImagePreprocessor

FORMAT_1 = Path(__file__).parents[1] / "formats/1"
FORMAT_2 = FORMAT_1.with_name("2")


def read_first_image(episode):
    return next(episode.read_compressed_frames())["wrist"].decode_color()


def test_format_1_files_open_and_give_their_original_actions():
    episode = read_episode(FORMAT_1 / "episode")
    policy = PolicyCheckpoints.from_directory(FORMAT_1)
    policy.require_compatible_encoders()
    assert (len(episode), len(episode.actions), episode.snapshots.shape) == (6, 6, (6, 19))
    anchors = AnchorSet.load(FORMAT_1 / "anchors.safetensors")
    assert anchors.hash == policy.decoder.slot_specs["wrist"].interface.anchor_set
    latent = policy.encoders["wrist"](read_first_image(episode))
    chunk = policy.decoder(Observation(0, {"wrist": latent}, episode.states[0]))
    assert chunk.actions == pytest.approx(np.loadtxt(FORMAT_1 / "actions.txt"), abs=1e-4)


def test_format_2_files_open_and_give_their_original_actions():
    policy = PolicyCheckpoints.from_directory(FORMAT_2)
    policy.require_compatible_encoders()
    camera = policy.encoders["top"].info.camera
    anchors = AnchorSet.load(FORMAT_2 / "anchors.safetensors")
    assert anchors.hash == policy.decoder.slot_specs["top"].interface.anchor_set
    assert anchors.has_images(camera)
    evaluator = OfflineEvaluator(policy.files, {"top": camera})
    prediction = evaluator.predict_episode(FORMAT_2 / "episode")
    assert (prediction.episode.states.shape, policy.decoder.robot.units) == ((24, 4), "unstated")
    expected = np.loadtxt(FORMAT_2 / "actions.txt")
    assert prediction.predicted_actions[12] == pytest.approx(expected, abs=1e-3)


def test_a_format_2_frame_store_has_the_frames_of_its_episode():
    policy = PolicyCheckpoints.from_directory(FORMAT_2)
    store = FrameStore.load(policy)
    episode = read_episode(FORMAT_2 / "episode")
    frame = next(episode.read_compressed_frames())["top"].decode_color()
    expected_image = ImagePreprocessor(policy.encoders["top"].info.camera)(frame)
    assert store.states == pytest.approx(episode.states[:4], abs=1e-4)
    assert np.abs(store.images["top"][0].astype(int) - expected_image).mean() < 2


def test_a_format_1_anomaly_model_still_separates_normal_and_flipped_images():
    model = Encoder(FORMAT_1 / "wrist.safetensors").anomaly_model
    image = read_first_image(read_episode(FORMAT_1 / "episode"))
    assert model.compute_anomaly_scores(extract_features(image)).max() < 1
    assert model.compute_anomaly_scores(extract_features(image[::-1])).max() > 1


def test_a_recovered_format_1_recording_opens_with_its_jpeg_and_depth():
    episode = read_episode(FORMAT_1 / "recovered")
    assert (episode.outcome, len(episode), set(episode.sources)) == ("interrupted", 4, {"teleop"})
    assert episode.actions[:, 0] == pytest.approx([0.4, 0.402, 0.404, 0.406])
    *_, last_frame = (frames["wrist"] for frames in episode.read_compressed_frames())
    assert last_frame.decode_color()[100, 100].tolist() == pytest.approx([200, 50, 30], abs=2)
    assert decode_compressed_depth(last_frame.depth)[1][100, 100] == 0.5


def test_format_1_labels_describe_each_frame():
    episode = read_episode(FORMAT_1 / "episode")
    stages = [span.stage for span in read_labels(episode).get_frame_spans(episode)]
    assert stages == ["approach"] * 4 + ["descend"] * 2


def test_migration_keeps_the_label_that_the_release_gave_a_format_1_encoder():
    assert (
        Encoder(FORMAT_1 / "wrist.safetensors").label == "18fb2a558525791b@whitened-5f4238069ae2-8"
    )


def test_a_text_encoder_header_with_the_old_key_is_parsed(tmp_path):
    header = {"name": "model", "identity": "abc", "width": 4}
    write_checkpoint(tmp_path / "model", TEXT_ENCODER_KIND, header, {})
    assert read_checkpoint(tmp_path / "model").parse_info(TextEncoderInfo).model_id == "abc"


def test_messages_with_the_old_keys_are_parsed():
    arrays = save({"reader": np.eye(2), "probe_readings": np.ones((4, 2))})
    entry = {"method": "pes", "anchor_set": "a", "width": 2, "image_size_px": 84, "language": "abc"}
    message = json.dumps({"wrist": entry | {"arrays": base64.b64encode(arrays).decode()}})
    slot_spec = parse_signatures(SlotSpec, message)["wrist"]
    assert slot_spec.interface.text_encoder_id == "abc"
    assert (slot_spec.projection.shape, slot_spec.probe_features.shape) == ((2, 2), (4, 2))
    instruction = parse_instruction('{"text": "go", "language": "abc", "embedding": [1.0]}')
    assert instruction.text_encoder_id == "abc"


def test_the_instruction_topic_keeps_its_released_keys():
    message = {"text": "lift the cube", "language": "abc", "embedding": [0.6, 0.8]}
    assert json.loads(serialize_instruction(parse_instruction(json.dumps(message)))) == message
