import errno
import os
import subprocess
import sys

import numpy as np
import pytest

from pes_ros.data.episodes.bag_writer import BagWriter
from pes_ros.data.episodes.dataset import Dataset, get_dataset_cameras
from pes_ros.data.episodes.episode import read_episode
from pes_ros.data.recording.episode_writer import EpisodeWriter
from pes_ros.data.samples.training_set import load_training_set
from pes_ros.errors import PesError
from support.episodes import make_pose

CARTESIAN_ROBOT = {"robot": "arm", "base_frame": "base", "tool_point": "tool"}
JOINT_ROBOT = {"robot": "arm", "joints": ["elbow", "finger"], "grippers": ["finger"]}
IMAGE = np.zeros((24, 32, 3), np.uint8)
STATE = np.append(make_pose(0), 1)
FRAME = {"images": {"wrist": IMAGE}, "state": STATE, "action": STATE}

KILLED_PROGRAM = """
import os, signal, sys, numpy as np
from pes_ros.data.recording.episode_writer import EpisodeWriter
frame = {"wrist": np.zeros((8, 8, 3), np.uint8)}, [0.0], [0.1]
with EpisodeWriter(sys.argv[1], robot="arm", joints=["elbow"], rate_hz=20) as writer:
    for index in range(8):
        writer.add_frame(*frame)
        if index == 4:
            writer.finish_episode()
    assert not {"rclpy", "torch"} & set(sys.modules)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def create_writer(path, **overrides):
    return EpisodeWriter(path, **CARTESIAN_ROBOT | {"rate_hz": 20} | overrides)


def list_outcomes_and_lengths(path):
    return [(episode.outcome, len(episode)) for episode in Dataset(path)]


@pytest.mark.parametrize("robot", [CARTESIAN_ROBOT, JOINT_ROBOT], ids=["cartesian", "joints"])
@pytest.mark.parametrize(("rate_hz", "frame_count"), [(1, 5), (20, 1), (29.97, 12), (1000, 12)])
def test_every_frame_round_trips_and_reaches_training(tmp_path, robot, rate_hz, frame_count):
    offsets = 0.01 * np.arange(frame_count + 1)
    vectors = np.array([[x, 0.04] if "joints" in robot else [*make_pose(x), 1] for x in offsets])
    images = np.random.default_rng(0).integers(256, size=(2, frame_count, 24, 32, 3), dtype="uint8")
    with EpisodeWriter(str(tmp_path), rate_hz=rate_hz, task_text="push", **robot) as writer:
        for index in range(frame_count):
            frames = {"wrist": images[0, index], "scene": images[1, index]}
            writer.add_frame(frames, vectors[index], vectors[index + 1].tolist())
        directory = writer.finish_episode()

    (episode,) = Dataset(tmp_path)
    assert (episode.path, episode.outcome, episode.task_text) == (directory, "success", "push")
    assert np.array_equal([episode.images["wrist"], episode.images["scene"]], images)
    assert np.array_equal(episode.states, vectors[:-1])
    assert episode.actions == pytest.approx(vectors[1:], abs=1e-12)
    assert not read_episode(directory).describe_heavy_losses()
    training_set = load_training_set(tmp_path, get_dataset_cameras(tmp_path, 32), 2, None, tmp_path)
    assert training_set.action_chunks[:, 0] == pytest.approx(vectors[1:], abs=1e-12)


@pytest.mark.parametrize("first_stamp_ns", [0, 1_800_000_000 * 10**9])
def test_irregular_stamps_views_and_depth_are_stored(tmp_path, first_stamp_ns):
    intervals_ns = np.random.default_rng(0).choice([10**6, 10**7, 5 * 10**7, 2 * 10**9], 40)
    stamps_ns = first_stamp_ns + np.append(0, intervals_ns.cumsum())
    depth_m = np.full(IMAGE.shape[:2], 0.25)
    depth_m[0, :3] = np.nan, np.inf, -1
    with create_writer(tmp_path, views={"scene": "tripod"}) as writer:
        for index, stamp_ns in enumerate(stamps_ns):
            images = {"wrist": IMAGE + index, "scene": IMAGE + index}
            writer.add_frame(images, STATE, STATE, depths={"scene": depth_m}, stamp_ns=stamp_ns)
    (episode,) = Dataset(tmp_path)
    assert episode.stamps_ns.tolist() == stamps_ns.tolist()
    assert episode.metadata["views"] == {"wrist": "wrist", "scene": "tripod"}
    for images in episode.images.values():
        assert images[:, 0, 0, 0].tolist() == list(range(41))
    np.testing.assert_equal(episode.depths["scene"][:, 0, :4], [[np.nan] * 3 + [0.25]] * 41)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"images": IMAGE}, "`images` must be a dict"),
        ({"images": {"scene": IMAGE}}, r"slots \['scene'\], and the first frame had \['wrist'\]"),
        ({"images": {"wrist": IMAGE / 255}}, "uint8 RGB.*got float64"),
        ({"images": {"wrist": IMAGE.transpose(2, 0, 1)}}, r"shape \(3, 24, 32\)"),
        ({"images": {"wrist": None}}, "got object"),
        ({"images": {"wrist": IMAGE[:8]}}, "the episode's first had"),
        ({"depths": {"wrist": np.ones((24, 32))}}, "`depths` has the slots"),
        ({"state": STATE[:7]}, r"`state` must be 8 numbers \(x, y, z.*\(7,\)"),
        ({"state": None}, "`state` must be 8 numbers"),
        ({"action": STATE * np.nan}, "`action` must be finite"),
        ({"action": [0.4, 0, 0.2, 0, 0, 0, 0, 1]}, "quaternion.*unit length, got 0"),
        ({"action": [400, 0, 200, 1, 0, 0, 0, 1]}, "must be in meters"),
        ({"action": [0.4, 0, 0.2, 1, 0, 0, 0, -1]}, r"opening.*\[0, 1\], got -1"),
        ({"stamp_ns": 5}, "for all frames of an episode, or for none"),
    ],
)
def test_invalid_frame_is_rejected_and_the_episode_continues(tmp_path, overrides, message):
    with create_writer(tmp_path) as writer:
        writer.add_frame(**FRAME)
        with pytest.raises(PesError, match=message):
            writer.add_frame(**FRAME | overrides)
        writer.add_frame(**FRAME)
    assert list_outcomes_and_lengths(tmp_path) == [("kept", 2)]


@pytest.mark.parametrize(
    ("stamp_ns", "message"),
    [(1000, "must increase"), (1050, "must increase"), (1.5, "an integer"), (10**15, "duration")],
)
def test_invalid_stamp_is_rejected(tmp_path, stamp_ns, message):
    with create_writer(tmp_path) as writer:
        writer.add_frame(**FRAME, stamp_ns=1000)
        with pytest.raises(PesError, match=message):
            writer.add_frame(**FRAME, stamp_ns=stamp_ns)


@pytest.mark.parametrize(
    ("writer_overrides", "frame_overrides", "message"),
    [
        ({"rate_hz": 0}, {}, "`rate_hz` must be in"),
        ({"base_frame": ""}, {}, "base_frame"),
        ({"joints": ["elbow"]}, {}, "base_frame"),
        ({"joints": "elbow"}, {}, "joints"),
        ({"task_text": None}, {}, "`task_text`"),
        ({"views": {"wirst": "hand"}}, {}, "Unknown slot 'wirst'"),
        ({}, {"images": {}}, "expected 1 to 4"),
        ({}, {"images": {"decoder": IMAGE}}, "'decoder' cannot name a slot"),
        ({}, {"depths": {"wrist": np.ones((24, 32), np.uint16)}}, "floating-point meters"),
    ],
)
def test_invalid_setup_is_rejected_before_anything_is_written(
    tmp_path, writer_overrides, frame_overrides, message
):
    with pytest.raises(PesError, match=message):
        create_writer(tmp_path / "data", **writer_overrides).add_frame(**FRAME | frame_overrides)
    assert not list(tmp_path.iterdir())


def test_joint_positions_in_degrees_need_unstated_units(tmp_path):
    frame = {"wrist": IMAGE}, [90, 100], [91, 100]
    with pytest.raises(PesError, match=r"elbow at 90.*`units`"):
        EpisodeWriter(tmp_path, rate_hz=20, **JOINT_ROBOT).add_frame(*frame)
    with EpisodeWriter(tmp_path, rate_hz=20, units="unstated", **JOINT_ROBOT) as writer:
        writer.add_frame(*frame)
    assert Dataset(tmp_path)[0].actions.tolist() == [[91, 100]]


def test_writers_append_to_a_dataset_of_the_same_setup_only(tmp_path):
    with create_writer(tmp_path) as first, create_writer(tmp_path) as second:
        for writer in (first, second, second):
            writer.add_frame(**FRAME)
        with pytest.raises(PesError, match="Unknown outcome"):
            first.finish_episode("sucess")
        first.finish_episode("failure")
        with pytest.raises(PesError, match="no episode to finish"):
            first.finish_episode()
    with pytest.raises(PesError, match="closed"):
        first.add_frame(**FRAME)
    with pytest.raises(PesError, match=r"cannot mix setups.*rate_hz"):
        create_writer(tmp_path, rate_hz=10).add_frame(**FRAME)
    assert list_outcomes_and_lengths(tmp_path) == [("failure", 1), ("kept", 2)]


def test_exception_keeps_finished_episodes_and_marks_the_current_one(tmp_path):
    with pytest.raises(ZeroDivisionError), create_writer(tmp_path) as writer:
        writer.add_frame(**FRAME)
        writer.finish_episode()
        writer.add_frame(**FRAME)
        raise ZeroDivisionError
    assert list_outcomes_and_lengths(tmp_path) == [("success", 1), ("interrupted", 1)]


def test_kill_keeps_finished_episodes_and_the_next_writer_recovers_the_current_one(tmp_path):
    process = subprocess.run([sys.executable, "-c", KILLED_PROGRAM, tmp_path], check=False)
    assert process.returncode == -9
    assert list_outcomes_and_lengths(tmp_path) == [("success", 5)]
    EpisodeWriter(tmp_path, robot="arm", joints=["elbow"], rate_hz=20).close()
    assert [episode.outcome for episode in Dataset(tmp_path)] == ["success", "interrupted"]


@pytest.mark.parametrize(("owner", "name"), [(BagWriter, "write"), (os, "fsync")])
def test_disk_failure_is_raised_and_the_episode_is_not_reported_saved(
    tmp_path, monkeypatch, owner, name
):
    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with create_writer(tmp_path) as writer:
        writer.add_frame(**FRAME)
        monkeypatch.setattr(owner, name, raise_disk_full)
        with pytest.raises(PesError, match="No space left"):
            writer.add_frame(**FRAME)
            writer.finish_episode()
    monkeypatch.undo()
    with pytest.raises(PesError, match="is unfinished"):
        Dataset(tmp_path)
    create_writer(tmp_path).close()
    assert len(Dataset(tmp_path)[0]) >= 1
