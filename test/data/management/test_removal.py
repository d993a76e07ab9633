import json
import shlex
import shutil

import pytest

from pes_ros.cli.main import main
from pes_ros.data.episodes.bag_writer import KEPT, MCAP_NAME
from pes_ros.data.episodes.dataset import Dataset
from pes_ros.data.management.listing import list_episodes
from pes_ros.data.management.removal import remove_episodes, restore_episodes
from pes_ros.data.recording.episode_recorder import (
    EpisodeRecorder,
    discard_episode,
    restore_last_discarded,
)
from pes_ros.data.samples.decoding import EpisodeDecoder
from pes_ros.data.samples.training_set import load_training_set
from pes_ros.errors import PesError
from pes_ros.vision.preprocessing import Camera
from support.episodes import feed_recorder, make_episode_info, make_linear_steps, write_episode


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "my data"
    for name, outcome in zip("abcd", ("success", "failure", "kept", "failure"), strict=True):
        write_episode(path / name, make_linear_steps(5), outcome)
    return path


def join_ids(path, removed=False):
    return "".join(listing.id for listing in list_episodes(path, removed=removed))


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_list_shows_every_episode_including_a_damaged_one(path, capfd):
    (path / "d" / MCAP_NAME).write_bytes(b"damaged")
    assert main(["episodes", "list", str(path)]) == 0
    lines = capfd.readouterr().out.splitlines()
    assert lines[2].split() == ["1", "b", "failure", "5", "0.2", "no", "push"]
    assert lines[5] == "4 episodes (1 success, 1 failure, 1 kept, 1 damaged)."
    assert main(["episodes", "list", str(path), "--json"]) == 0
    rows = json.loads(capfd.readouterr().out)["episodes"]
    assert [(row["index"], row["id"]) for row in rows] == list(enumerate(Dataset(path).ids))
    assert "truncated or damaged" in rows[3]["error"]
    assert remove_episodes(path, outcome="damaged") == restore_episodes(path, index=0) == ["d"]


@pytest.mark.parametrize(
    ("arguments", "expected_ids"),
    [
        ("c a", "ac"),
        ("--index 0 --index -1", "ad"),
        ("--outcome failure", "bd"),
        ("b --index 1 --outcome kept --outcome success", "abc"),
        ("a b c d", "abcd"),
    ],
)
def test_printed_undo_command_reverses_a_removal_exactly(path, capfd, arguments, expected_ids):
    original_files = read_files(path)
    assert main(["episodes", "remove", str(path), *arguments.split()]) == 0
    assert join_ids(path, removed=True) == expected_ids
    assert set(join_ids(path)) == set("abcd") - set(expected_ids)
    undo_command = capfd.readouterr().out.splitlines()[-1]
    assert main(shlex.split(undo_command)[1:]) == 0
    assert read_files(path) == original_files


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("remove", "give their ids, --index or --outcome"),
        ("remove a e", "no 'e' among the episodes"),
        ("remove a ../b", "no '../b'"),
        ("remove 2", "use --index"),
        ("remove a --index 4", "--index 4 is out of range for the 4 episodes"),
        ("restore", "--all"),
        ("restore a", "no 'a' among the removed episodes"),
    ],
)
def test_invalid_selection_changes_nothing(path, capfd, arguments, message):
    subcommand, *options = arguments.split()
    assert main(["episodes", subcommand, str(path), *options]) == 1
    assert message in capfd.readouterr().err
    assert join_ids(path) == "abcd"


def test_reused_id_never_overwrites_an_episode(path):
    for frame_count in (6, 7):
        remove_episodes(path, "a")
        write_episode(path / "a", make_linear_steps(frame_count))
    assert len(restore_episodes(path, all=True)) == 2
    assert sorted(len(episode) for episode in Dataset(path) if episode.id[0] == "a") == [5, 6, 7]


def test_ignored_copy_is_removed_with_its_original(path):
    shutil.copytree(path / "a", path / "z")
    assert remove_episodes(path, "a") == ["a", "z"]
    assert join_ids(path) == "bcd"


def test_episode_of_another_setup_is_not_restored(path):
    remove_episodes(path, index=range(4))
    with pytest.raises(PesError, match="pes episodes restore"):
        Dataset(path)
    write_episode(path / "e", make_linear_steps(5), rate_hz=10.0)
    with pytest.raises(PesError, match=r"cannot mix setups.*rate_hz"):
        restore_episodes(path, all=True)
    assert join_ids(path) == "e"


def test_removal_does_not_disturb_a_recorder_or_its_undo(path):
    recorder = EpisodeRecorder(path, make_episode_info("e"))
    feed_recorder(recorder, range(5))
    discard_episode(path / "a")
    remove_episodes(path, index=-1)
    assert restore_last_discarded(path) == path / "a"
    recorder.finish(KEPT)
    assert join_ids(path) == "abce"
    with pytest.raises(PesError, match="already been removed"):
        discard_episode(path / "d")


def test_removal_does_not_disturb_a_training_run_that_is_reading(path, tmp_path, monkeypatch):
    decode_episode = EpisodeDecoder.decode_episode

    def remove_all_and_decode(decoder, episode):
        remove_episodes(path, outcome=["success", "failure", "kept"])
        return decode_episode(decoder, episode)

    monkeypatch.setattr(EpisodeDecoder, "decode_episode", remove_all_and_decode)
    training_set = load_training_set(path, {"wrist": Camera("hand", 32)}, 2, None, tmp_path)
    assert training_set.episode_ids == ("a", "c")
    assert join_ids(path) == ""
