import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pes_ros.errors import PesError
from pes_ros.formats.export_pipeline import export_dataset
from pes_ros.formats.import_pipeline import import_dataset
from pes_ros.formats.lerobot import media
from pes_ros.formats.resampling import resample_to_rate
from support.recordings import (
    MS,
    ROBOT,
    compute_commanded_action,
    compute_measured_state,
    record_episode,
)
from support.reference import assert_same_poses, decode_episode_numbers

EACH_FORMAT = pytest.mark.parametrize(
    ("format_name", "out"), [("robomimic", "out.hdf5"), ("lerobot", "out")]
)
TIMES_MS = range(0, 500, 50)
EXPORT_ROBOMIMIC = "export ours --format robomimic --out out.hdf5"


def read_exported_times_ms():
    with h5py.File("out.hdf5") as file:
        return [(demo["stamps_ns"][()] // MS - 1000).tolist() for demo in file["data"].values()]


@EACH_FORMAT
def test_export_round_trips_without_a_map(pes, format_name, out):
    crops = {"wrist": (0.1, 0.0, 0.9, 1.0)}
    for name, length, outcome in (("a", 10, "success"), ("b", 7, "kept"), ("c", 5, "failure")):
        record_episode(name, TIMES_MS[:length], outcome, crops=crops)
    assert pes(f"export ours --format {format_name} --out {out}")["frames"] == 17
    first, second = pes.import_episodes(out)
    assert (first.outcome, second.outcome, second.info.task_text) == ("success", "kept", "task b")
    assert (second.info.robot, second.info.rate_hz, second.info.crops) == (ROBOT, 20, crops)
    assert second.info.views == {"wrist": "hand_camera", "scene": "tripod"}
    assert_same_poses(second.states, [compute_measured_state(time) for time in TIMES_MS[:7]])
    expected_actions = [compute_commanded_action(time + 50) for time in TIMES_MS[:7]]
    assert_same_poses(second.compute_action_chunks(1)[:, 0], expected_actions)
    assert decode_episode_numbers(second, "wrist") == list(range(7))
    assert decode_episode_numbers(second, "scene") == list(range(1, 8))


def test_library_functions_take_strings_and_name_parameters_in_errors(pes, capsys):
    record_episode("a", TIMES_MS)
    assert export_dataset("ours", "out.hdf5", format="robomimic").frames == 10
    result = import_dataset("out.hdf5", "data")
    assert (result.episodes, result.frames, result.robot) == (1, 10, ROBOT)
    assert capsys.readouterr().out == ""
    with pytest.raises(PesError, match="choose another `out`"):
        export_dataset("ours", "out.hdf5", format="robomimic")
    with pytest.raises(PesError, match="Did you mean 'lerobot'"):
        export_dataset("ours", "other", format="lerobt")
    with pytest.raises(PesError, match="`image_size_px` does not apply"):
        import_dataset("out.hdf5", "data", image_size_px=32)
    assert "--image-size-px does not apply" in pes.get_import_error("out.hdf5 --image-size-px 32")


def test_robomimic_actions_are_normalized_deltas_without_clipping(pes):
    record_episode("a", TIMES_MS)
    pes(EXPORT_ROBOMIMIC)
    with h5py.File("out.hdf5") as file:
        actions = file["data/demo_0/actions"][()]
        scale = json.loads(file["data"].attrs["env_args"])["env_kwargs"]["action_scale"]
    assert np.abs(actions).max() <= 1
    np.testing.assert_allclose(actions[:, :6] * scale, [[0.075, 0, 0, 0, 0, 0.05]] * 10, atol=1e-9)
    assert actions[0, 6] == pytest.approx(1 - 2 * compute_commanded_action(50)[7])


def test_faster_camera_is_resampled_and_a_gap_splits_the_episode(pes):
    record_episode("a", [0, 33, 68, 99, 134, 166, 201, 600, 634, 665, 701])
    assert pes(EXPORT_ROBOMIMIC)["gaps"] == 1
    assert read_exported_times_ms() == [[0, 33, 99, 134, 201], [600, 665, 701]]
    assert [episode.outcome for episode in pes.import_episodes("out.hdf5")] == ["kept", "success"]


@given(st.lists(st.integers(1, 120), min_size=1, max_size=60))
def test_resampling_repeats_no_frame_and_keeps_each_near_its_tick(intervals):
    stamps = np.cumsum(intervals)
    runs = resample_to_rate(stamps, 50)
    assert (np.diff(np.concatenate(runs)) > 0).all()
    for run in runs:
        assert np.abs(stamps[run] - stamps[run[0]] - 50 * np.arange(len(run))).max() <= 37.5
    if max(intervals) <= 50:
        assert len(runs) == 1


def test_only_the_intervention_of_a_policy_rollout_is_exported(pes):
    record_episode("a", TIMES_MS, source=lambda time: "teleop" if 200 <= time <= 400 else "policy")
    assert pes(EXPORT_ROBOMIMIC)["frames_not_demonstrated"] == 5
    assert read_exported_times_ms() == [[150, 200, 250, 300, 350]]


def test_pause_keeps_its_frames_and_the_last_action(pes):
    record_episode("a", TIMES_MS, source=lambda time: "hold" if 200 < time < 350 else "teleop")
    pes(EXPORT_ROBOMIMIC)
    (episode,) = pes.import_episodes("out.hdf5")
    expected = [compute_commanded_action(time) for time in (150, 200, 200, 200, 350)]
    assert_same_poses(episode.actions[2:7], expected)


def test_frames_of_a_slow_camera_are_not_repeated(pes):
    record_episode("a", range(0, 500, 100))
    message = pes.get_error(EXPORT_ROBOMIMIC)
    assert "10.0 frames per second" in message and "Lower --rate-hz" in message
    assert pes(f"{EXPORT_ROBOMIMIC} --rate-hz 10")["frames"] == 5
    assert "integer rate" in pes.get_error("export ours --format lerobot --out out --rate-hz 7.5")


@EACH_FORMAT
def test_frames_can_be_cropped_and_resized_as_for_training(pes, format_name, out):
    record_episode("a", TIMES_MS, crops={"wrist": (0.0, 0.0, 0.4, 0.4)})
    pes(f"export ours --format {format_name} --out {out} --image-size-px 33")
    (episode,) = pes.import_episodes(out)
    image = next(episode.read_compressed_frames())["wrist"].decode_color()
    assert image.shape == (33, 33, 3)
    assert not episode.info.crops
    assert np.abs(image - np.array([220, 30, 30])).max() < 5


@EACH_FORMAT
def test_failed_export_leaves_no_file_or_process_and_overwrites_nothing(pes, format_name, out):
    record_episode("a", TIMES_MS)
    record_episode("b", TIMES_MS)
    command_line = f"export ours --format {format_name} --out {out}"
    truncated_path = Path("ours/b/episode.mcap")
    truncated_path.write_bytes(truncated_path.read_bytes()[:-900])
    children_before = set(psutil.Process().children())
    assert "ours/b" in pes.get_error(command_line)
    assert set(psutil.Process().children()) <= children_before
    Path(out).write_text("user data")
    assert "already exists" in pes.get_error(command_line)
    assert Path(out).read_text() == "user data"


def test_lerobot_export_has_the_layout_of_lerobots_own_writer(pes, monkeypatch):
    monkeypatch.setattr(media, "VIDEO_FILE_MB", -1)
    record_episode("a", TIMES_MS)
    record_episode("b", TIMES_MS[:4])
    pes("export ours --format lerobot --out out")
    assert len(list(Path("out/videos/observation.images.wrist").rglob("*.mp4"))) == 2
    assert decode_episode_numbers(pes.import_episodes("out")[1], "wrist") == list(range(4))

    episodes_path = "meta/episodes/chunk-000/file-000.parquet"
    exported_schema = pq.read_schema(Path("out", episodes_path))
    for field in pq.read_schema(Path("lerobot", episodes_path)):
        if not any(name in field.name for name in ("images.top", "next.reward")):
            assert exported_schema.field(field.name.replace("hand", "wrist")).type == field.type
    stats = json.loads(Path("out/meta/stats.json").read_text())
    assert stats["observation.state"]["max"][0] == pytest.approx(compute_measured_state(450)[0])
    assert np.shape(stats["observation.images.wrist"]["mean"]) == (3, 1, 1)


def test_failed_hdf5_write_prints_one_error(pes):
    record_episode("a", TIMES_MS)
    command = [sys.executable, "-m", "pes_ros.cli", *EXPORT_ROBOMIMIC.split()]
    result = subprocess.run(["prlimit", "--fsize=100000", *command], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, "pes: [Errno 27] File too large\n")
    assert not [*Path().glob("out*"), *Path().glob(".*")]


def test_mask_selects_demonstrations(pes):
    for name, length in (("a", 3), ("b", 4), ("c", 5)):
        record_episode(name, TIMES_MS[:length])
    pes(EXPORT_ROBOMIMIC)
    assert [len(episode) for episode in pes.import_episodes("out.hdf5 --mask train")] == [3, 5]
