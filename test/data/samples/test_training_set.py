import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from pes_ros.config.rig import load_sim_rig
from pes_ros.data.anchors.selection import AnchorSettings, select_anchors
from pes_ros.data.episodes.bag_writer import INTERRUPTED, KEPT, SUCCESS, BagWriter
from pes_ros.data.episodes.dataset import get_dataset_cameras
from pes_ros.data.episodes.discovery import find_dataset_episodes
from pes_ros.data.episodes.episode import read_episode
from pes_ros.data.episodes.summary import format_dataset_summary, summarize_dataset
from pes_ros.data.samples.training_set import load_training_set
from pes_ros.errors import PesError
from pes_ros.messages import images, topics
from pes_ros.messages.serialization import MessageHeader
from pes_ros.sim.rollouts.collection import DemonstrationRecorder
from pes_ros.sim.scene_cache import render_snapshot
from pes_ros.sim.tasks.registry import get_task_spec
from pes_ros.vision.preprocessing import Camera
from support.episodes import (
    PERIOD_NS,
    START_NS,
    encode_step_messages,
    make_episode_info,
    make_linear_steps,
    write_episode,
)

RIG = load_sim_rig()
CAMERAS = {"wrist": Camera("hand", 32)}


@pytest.fixture
def dataset_copy(dataset, tmp_path):
    return shutil.copytree(dataset, tmp_path / "copy")


def test_snapshots_render_the_recorded_view_and_other_views(dataset, tmp_path):
    episode = read_episode(find_dataset_episodes(dataset)[0])
    recorded_image = list(episode.read_compressed_frames())[9]["scene"].decode_color()
    rendered_image = render_snapshot("lift", episode.snapshots[9], Camera("agentview"))
    assert (rendered_image == recorded_image).all()
    camera = Camera("sideview")
    training_set = load_training_set(dataset, {"scene": camera}, 2, render_snapshot, tmp_path)
    expected_image = render_snapshot("lift", episode.snapshots[9], camera)
    assert (training_set.images["scene"][9] == expected_image).all()
    assert not list(tmp_path.iterdir())


def test_failed_episodes_are_stored_but_not_trained_on(dataset_copy, tmp_path, monkeypatch, capfd):
    monkeypatch.setitem(vars(get_task_spec("lift")), "max_steps", 5)
    assert not DemonstrationRecorder("lift", RIG, dataset_copy)(99)
    assert len(find_dataset_episodes(dataset_copy)) == 5
    training_set = load_training_set(dataset_copy, RIG.cameras, 2, render_snapshot, tmp_path)
    assert training_set.episode_indices[-1] == 3
    assert "Skipped 1" in capfd.readouterr().err


def test_episodes_from_different_cameras_are_rejected(dataset_copy, tmp_path):
    other_rig = replace(RIG, cameras={**RIG.cameras, "scene": Camera("sideview")})
    assert DemonstrationRecorder("lift", other_rig, dataset_copy)(6)
    with pytest.raises(PesError, match="cannot mix setups"):
        load_training_set(dataset_copy, RIG.cameras, 2, render_snapshot, tmp_path)


def test_skipped_episodes_and_frames_are_reported(tmp_path, capfd):
    steps = make_linear_steps(10) + make_linear_steps(5, source="policy")
    for name, outcome in zip("abcd", ("success", "kept", "failure", "interrupted"), strict=True):
        write_episode(tmp_path / name, steps, outcome)
    write_episode(tmp_path / "discarded/e", make_linear_steps(10))
    write_episode(tmp_path / "f", [])
    training_set = load_training_set(tmp_path, CAMERAS, 2, None, tmp_path)
    stderr = capfd.readouterr().err
    assert training_set.episode_indices.tolist() == [0] * 10 + [1] * 10
    assert "1 discarded, 1 failure, 1 interrupted, 1 without frames" in stderr
    assert "10 that no demonstrator commanded" in stderr


def test_dataset_with_only_idle_frames_is_rejected(tmp_path):
    write_episode(tmp_path / "e", [{}] * 20)
    with pytest.raises(PesError, match="no frames to train on: 20 idle"):
        load_training_set(tmp_path, CAMERAS, 2, None, tmp_path)


@pytest.mark.parametrize(
    ("steps", "outcome"),
    [
        (make_linear_steps(10), INTERRUPTED),
        (make_linear_steps(10, source="policy"), SUCCESS),
        ([{}] * 10, KEPT),
        ([], KEPT),
    ],
    ids=["interrupted", "policy rollout", "idle", "empty"],
)
def test_crop_comes_from_an_episode_that_training_uses(tmp_path, capfd, steps, outcome):
    write_episode(tmp_path / "a", make_linear_steps(10), crops={"wrist": (0.5, 0, 1, 1)})
    write_episode(tmp_path / "b", steps, outcome, crops={"wrist": (0, 0, 0.3, 0.3)})
    cameras = get_dataset_cameras(tmp_path, 32)
    assert (cameras["wrist"].crop, cameras["wrist"].aspect_ratio) == ((0.5, 0, 1, 1), 32 / 48)
    load_training_set(tmp_path, cameras, 2, None, tmp_path)
    assert "several crops" not in capfd.readouterr().err


def test_mixed_crops_and_aspect_ratios_are_reported(tmp_path, capfd):
    write_episode(tmp_path / "a", make_linear_steps(10))
    info = make_episode_info("b", crops={"wrist": (0.5, 0, 1, 1)})
    bag = BagWriter(tmp_path / "b", info)
    wide_image = np.zeros((54, 128, 3), np.uint8)
    for index, step in enumerate(make_linear_steps(10)):
        now_ns = START_NS + index * PERIOD_NS
        messages = dict(encode_step_messages(info, now_ns, **step))
        messages[topics.IMAGE_COMPRESSED.with_prefix("wrist")] = images.encode_compressed_image(
            MessageHeader(now_ns, ""), wide_image
        )
        for topic, raw in messages.items():
            bag.write(topic, now_ns, raw)
    bag.finish(KEPT)
    load_training_set(tmp_path, CAMERAS, 2, None, tmp_path)
    for text in (capfd.readouterr().err, format_dataset_summary(summarize_dataset(tmp_path))):
        assert "64x48 in 1 episodes, from a; 128x54 in 1 episodes, from b" in text
        assert "0,0,1,1 in 1 episodes, from a; 0.5,0,1,1 in 1 episodes, from b" in text


def test_decoding_does_not_hold_an_episodes_images_in_memory(tmp_path):
    write_episode(tmp_path / "e", make_linear_steps(150))
    camera = Camera("hand", 300)
    tracemalloc.start()
    try:
        training_set = load_training_set(tmp_path, {"wrist": camera}, 2, None, tmp_path)
        select_anchors(tmp_path, AnchorSettings(count=12, probes=2), camera.image_size_px)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert training_set.images["wrist"][:, 0, 0, 0].tolist() == list(range(150))
    assert peak_bytes < training_set.images["wrist"].nbytes / 2


def test_parallel_reading_preserves_order_skips_and_errors(tmp_path):
    dataset = tmp_path / "data"
    for index in range(32):
        outcome = "failure" if index == 3 else "kept"
        write_episode(dataset / f"{index:02}", make_linear_steps(5, gray_level=index), outcome)
    cameras = get_dataset_cameras(dataset, 32)
    training_set = load_training_set(dataset, cameras, 2, None, tmp_path, keep_idle=True)
    gray_levels = training_set.images["wrist"][:, 0, 0, 0]
    assert list(dict.fromkeys(gray_levels)) == [index for index in range(32) if index != 3]
    (dataset / "20/episode.mcap").write_bytes(b"")
    with pytest.raises(PesError, match="data/20 is truncated"):
        load_training_set(dataset, cameras, 2, None, tmp_path)
