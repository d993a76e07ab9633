import itertools

import pytest

from pes_ros.cli.main import main
from pes_ros.data.episodes.bag_writer import INTERRUPTED, KEPT, MCAP_NAME, SUCCESS, BagWriter
from pes_ros.data.episodes.discovery import DAMAGED_DIRECTORY, UNFINISHED_DIRECTORY
from pes_ros.data.episodes.episode import read_episode
from pes_ros.data.episodes.summary import format_dataset_summary, summarize_dataset
from pes_ros.data.recording.episode_recorder import EpisodeRecorder
from pes_ros.data.recording.recovery import recover_episodes
from pes_ros.data.samples.training_set import load_training_set
from pes_ros.system import locks
from pes_ros.vision.preprocessing import Camera
from support.episodes import (
    feed_recorder,
    make_episode_info,
    make_linear_steps,
    snapshot_tree,
    write_chunk_per_step,
    write_episode,
    write_unfinished_bag,
)


def corrupt_byte(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 0xFF
    path.write_bytes(content)
    return bytes(content)


def test_truncated_or_zero_padded_file_recovers_its_complete_chunks(tmp_path):
    info = make_episode_info("e")
    bag = BagWriter(tmp_path / "complete", info)
    chunk_ends = write_chunk_per_step(bag, info, step_count=4)
    bag.finish(SUCCESS)
    content = (tmp_path / "complete" / MCAP_NAME).read_bytes()
    for size, padding in itertools.product(range(0, len(content), 131), (b"", bytes(900))):
        dataset = tmp_path / f"{size}-{len(padding)}"
        directory = dataset / UNFINISHED_DIRECTORY / "e/e"
        directory.mkdir(parents=True)
        (directory / MCAP_NAME).write_bytes(content[:size] + padding)
        episodes = list(map(read_episode, recover_episodes(dataset)))
        assert sum(map(len, episodes)) >= sum(end <= size for end in chunk_ends)
        assert {episode.outcome for episode in episodes} <= {INTERRUPTED}


@pytest.mark.parametrize("offset", [3, 150, 900], ids=["magic", "start record", "first chunk"])
def test_bag_damaged_at_its_start_is_preserved_unchanged(tmp_path, offset):
    path, _ = write_unfinished_bag(tmp_path)
    content = corrupt_byte(path, offset)
    reports = []
    assert recover_episodes(tmp_path, reports.append) == []
    assert (tmp_path / DAMAGED_DIRECTORY / "cut" / MCAP_NAME).read_bytes() == content
    assert str(tmp_path / DAMAGED_DIRECTORY / "cut") in reports[0]
    write_episode(tmp_path / "valid", make_linear_steps(5))
    assert "could not be recovered: cut" in format_dataset_summary(summarize_dataset(tmp_path))


def test_bytes_after_a_damaged_chunk_are_copied_before_truncation(tmp_path):
    path, chunk_ends = write_unfinished_bag(tmp_path)
    content = corrupt_byte(path, chunk_ends[1] + 100)
    reports = []
    (directory,) = recover_episodes(tmp_path, reports.append)
    (remainder,) = directory.glob("unreadable-*")
    assert len(read_episode(directory)) == 2
    assert remainder.name in reports[0]
    assert (directory / MCAP_NAME).read_bytes()[: chunk_ends[1]] + remainder.read_bytes() == content


def test_bag_that_was_finished_but_not_moved_keeps_its_outcome(tmp_path):
    workspace = tmp_path / UNFINISHED_DIRECTORY / "e"
    workspace.mkdir(parents=True)
    episode = write_episode(workspace / "e", make_linear_steps(5), SUCCESS)
    content = (episode.directory / MCAP_NAME).read_bytes()
    (directory,) = recover_episodes(tmp_path)
    assert (directory / MCAP_NAME).read_bytes() == content


def test_unrelated_files_and_a_name_collision_are_preserved_and_do_not_stop_recovery(tmp_path):
    blocked_path, _ = write_unfinished_bag(tmp_path, "blocked")
    write_episode(tmp_path / "blocked", make_linear_steps(5))
    write_unfinished_bag(tmp_path)
    unrelated_paths = [
        tmp_path / UNFINISHED_DIRECTORY / name for name in (".DS_Store", "cut/notes.txt")
    ]
    for path in unrelated_paths:
        path.write_text("x")
    reports = []
    assert recover_episodes(tmp_path, reports.append) == [tmp_path / "cut"]
    assert all(path.exists() for path in (*unrelated_paths, blocked_path))
    assert "blocked cannot be recovered yet" in reports[0]


def test_recovery_just_before_the_recorder_locks_its_workspace_is_harmless(tmp_path, monkeypatch):
    def recover_and_lock(*arguments):
        monkeypatch.undo()
        recover_episodes(tmp_path)
        return locks.FileLock(*arguments)

    monkeypatch.setattr(locks, "FileLock", recover_and_lock)
    recorder = EpisodeRecorder(tmp_path, make_episode_info("e"))
    feed_recorder(recorder, range(5))
    (tmp_path / UNFINISHED_DIRECTORY / "e/.DS_Store").write_text("x")
    assert recover_episodes(tmp_path) == []
    assert len(read_episode(recorder.finish(KEPT))) == 5


def test_only_pes_recover_modifies_a_dataset_with_unfinished_episodes(tmp_path, capfd):
    dataset = tmp_path / "data"
    write_episode(dataset / "valid", make_linear_steps(10))
    write_unfinished_bag(dataset)
    snapshot = snapshot_tree(dataset)
    assert main(["inspect", str(dataset)]) == 0
    assert f"pes recover {dataset}" in capfd.readouterr().out
    assert main(["export", str(dataset), "--format=robomimic", f"--out={tmp_path}/e.hdf5"]) == 0
    load_training_set(dataset, {"wrist": Camera("hand", 32)}, 2, None, tmp_path)
    assert snapshot_tree(dataset) == snapshot
    assert main(["recover", str(dataset)]) == 0
    assert read_episode(dataset / "cut").outcome == INTERRUPTED
