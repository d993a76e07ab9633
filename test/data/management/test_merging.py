import json
import shutil
import subprocess
import sys

import pytest

from pes_ros.cli.main import main
from pes_ros.data.anchors.anchor_set import ANCHORS_FILE_NAME, AnchorInfo, AnchorSet
from pes_ros.data.annotation.labels import EpisodeLabels, read_labels
from pes_ros.data.episodes.bag_writer import MCAP_NAME
from pes_ros.data.episodes.dataset import Dataset, iterate_usable_episodes
from pes_ros.data.episodes.episode import read_episode
from pes_ros.data.management.merging import merge_datasets
from pes_ros.data.management.removal import remove_episodes
from pes_ros.errors import PesError
from pes_ros.vision.preprocessing import Camera
from support.episodes import make_linear_steps, snapshot_tree, write_episode

KILLED_MERGE = """
import os, shutil, signal, sys
from pes_ros.data.management.merging import merge_datasets
copy_file = shutil.copyfile
def copy_and_kill(source, destination):
    copy_file(source, destination)
    if source.parent.name == "b":
        os.kill(os.getpid(), signal.SIGKILL)
shutil.copyfile = copy_and_kill
merge_datasets(sys.argv[1:3], sys.argv[3])
"""


@pytest.fixture
def sources(tmp_path):
    """Two datasets that both have `a`. Their episodes `b` are different ones."""
    first = tmp_path / "sources/first"
    second = tmp_path / "sources/second"
    first.parent.mkdir()
    write_episode(first / "a", make_linear_steps(3))
    write_episode(first / "b", make_linear_steps(4))
    write_episode(second / "b", make_linear_steps(5, gray_level=99))
    write_episode(second / "c", make_linear_steps(6), "failure")
    shutil.copytree(first / "a", second / "a")
    return [first, second]


def get_lengths(path):
    return {episode.id: len(episode) for episode in Dataset(path)}


def write_labels(directory, text):
    episode = read_episode(directory)
    EpisodeLabels.from_frame_labels(episode, [("push", text)] * len(episode)).save(episode)


def write_anchor_set(dataset, episode_id):
    stamps_ns = read_episode(dataset / episode_id).stamps_ns[:3]
    anchors = AnchorSet(AnchorInfo(2, (episode_id,) * 3, None), stamps_ns, None, {})
    anchors.save(dataset / ANCHORS_FILE_NAME)
    return anchors


def test_each_distinct_episode_is_copied_once_and_a_repeat_adds_nothing(sources, tmp_path, capfd):
    out = tmp_path / "merged"
    snapshot = snapshot_tree(tmp_path / "sources")
    arguments = ["episodes", "merge", *map(str, sources), "--out", str(out)]
    assert main(arguments) == 0
    assert "second/b was added as b~2" in capfd.readouterr().out
    assert main([*arguments, "--json"]) == 0
    result = json.loads(capfd.readouterr().out)
    assert (result["added"], result["already_there"], result["anchor_set"]) == ([], 5, None)
    assert get_lengths(out) == {"a": 3, "b": 4, "b~2": 5, "c": 6}
    assert snapshot_tree(tmp_path / "sources") == snapshot


def test_removed_episodes_stay_removed(sources):
    first, second = sources
    remove_episodes(first, "a")
    remove_episodes(second, "c")
    result = merge_datasets(sources, out=first)
    assert (result.added, result.removed) == (["b~2"], 1)


def test_labels_are_copied_and_never_replaced(sources, tmp_path):
    first, second = sources
    write_labels(second / "a", "second a")
    write_labels(second / "b", "second b")
    assert merge_datasets(sources, tmp_path / "out").labels_added == 1
    write_labels(first / "a", "first a")
    assert merge_datasets(sources, tmp_path / "out").labels_added == 0
    for name, expected_text in (("a", "second a"), ("b~2", "second b")):
        assert read_labels(read_episode(tmp_path / "out" / name)).spans[0].text == expected_text


def test_first_anchor_set_is_adopted_and_still_finds_its_own_episode(sources, tmp_path):
    anchors = write_anchor_set(sources[0], "b")
    write_anchor_set(sources[1], "c")
    out = tmp_path / "out"
    for order in (sources, sources[::-1]):
        result = merge_datasets(order, out)
        assert result.anchor_set == AnchorSet.load(out / ANCHORS_FILE_NAME).hash == anchors.hash
        assert result.unused_anchor_sets == [str(sources[1] / ANCHORS_FILE_NAME)]
    anchors = anchors.add_recorded_images(iterate_usable_episodes(out), [Camera("hand", 32)])
    assert anchors.view_images["hand"][:, 0, 0, 0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("overrides", [{"rate_hz": 10.0}, {"views": {"wrist": "other"}}])
def test_different_setup_is_named_before_anything_is_copied(sources, tmp_path, overrides):
    write_episode(tmp_path / "other/z", make_linear_steps(3), **overrides)
    message = f"first.* cannot mix setups.* {next(iter(overrides))} "
    with pytest.raises(PesError, match=message):
        merge_datasets([*sources, tmp_path / "other"], tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(PesError, match=message):
        merge_datasets(sources, tmp_path / "other")
    assert get_lengths(tmp_path / "other") == {"z": 3}


def test_damaged_episode_is_named_and_not_copied(sources, tmp_path):
    path = sources[1] / "c" / MCAP_NAME
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(PesError, match="second/c is truncated or damaged"):
        merge_datasets(sources, tmp_path / "out")
    assert "c" not in get_lengths(tmp_path / "out")


def test_killed_merge_leaves_complete_episodes_and_a_repeat_finishes_it(sources, tmp_path):
    out = tmp_path / "out"
    process = subprocess.run([sys.executable, "-c", KILLED_MERGE, *sources, out], check=False)
    assert process.returncode == -9
    assert get_lengths(out) == {"a": 3}
    assert merge_datasets(sources, out).added == ["b", "b~2", "c"]
    assert sorted(path.name for path in out.iterdir()) == ["a", "b", "b~2", "c"]
