import shutil

import pytest

from pes_ros.data.anchors.selection import AnchorSettings, select_anchors
from pes_ros.data.samples.training_set import load_training_set
from pes_ros.data.splits import find_unseen_episodes, split_frames, split_training_set
from pes_ros.errors import PesError
from pes_ros.vision.preprocessing import Camera
from support.episodes import make_linear_steps, write_episode

CAMERAS = {"wrist": Camera("hand", 32)}


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    """Datasets `a` and `b` of four episodes each. `b` also has a copy of `a0`."""
    root = tmp_path_factory.mktemp("datasets")
    for name, start in (("a", 0.0), ("b", 0.1)):
        for index in range(4):
            write_episode(root / name / f"{name}{index}", make_linear_steps(5, start + index / 50))
    shutil.copytree(root / "a/a0", root / "b/a0")
    return [root / "a", root / "b"]


def test_several_datasets_are_concatenated_and_each_holds_out_an_episode(datasets, tmp_path, capfd):
    training_set = load_training_set(datasets, CAMERAS, 2, None, tmp_path)
    assert "Skipped 1 episodes" in capfd.readouterr().err
    assert training_set.episode_ids == ("a0", "a1", "a2", "a3", "b0", "b1", "b2", "b3")
    assert training_set.episode_dataset_indices == (0,) * 4 + (1,) * 4
    assert len(training_set.images["wrist"]) == len(training_set.states) == 40
    assert not training_set.source_domain_mask.any()

    split = split_training_set(training_set)
    assert split.held_out_episode_ids == ["a2", "b2"]
    assert split.held_out_mask.nonzero()[0].tolist() == [*range(10, 15), *range(30, 35)]
    unseen = find_unseen_episodes(datasets[1], [split.to_provenance()])
    assert unseen == [datasets[1] / "b2"]
    assert split_training_set(training_set, 3).held_out_episode_ids == ["a1", "b0", "b2"]
    assert len(split_training_set(training_set, 0).training_episode_ids) == 8
    with pytest.raises(PesError, match="below the 8 episodes, got 8"):
        split_training_set(training_set, 8)


def test_source_domain_episodes_are_never_held_out(datasets, tmp_path):
    training_set = load_training_set(
        datasets[0], CAMERAS, 2, None, tmp_path, source_datasets=datasets[1:]
    )
    assert split_training_set(training_set).held_out_episode_ids == ["a2"]


def test_format_1_checkpoint_is_matched_to_its_episodes_by_digest(datasets, tmp_path):
    digest = load_training_set(datasets[0], CAMERAS, 2, None, tmp_path).digest
    assert find_unseen_episodes(datasets[0], [{"data_sha256": digest}]) == [datasets[0] / "a2"]


def test_anchors_are_selected_from_every_dataset_without_duplicates(datasets):
    anchors = select_anchors(datasets, AnchorSettings(count=100, probes=4), 32)
    timesteps = list(zip(anchors.info.episodes, anchors.stamps_ns, strict=True))
    assert len(timesteps) == len(set(timesteps)) == 40


def test_datasets_of_different_setups_are_rejected(datasets, tmp_path):
    write_episode(tmp_path / "other/e", make_linear_steps(5), rate_hz=10.0)
    mixed = [datasets[0], tmp_path / "other"]
    with pytest.raises(PesError, match=r"other cannot mix setups.*rate_hz"):
        load_training_set(mixed, CAMERAS, 2, None, tmp_path)
    with pytest.raises(PesError, match=r"other cannot mix setups.*rate_hz"):
        select_anchors(mixed, AnchorSettings(), 32)


@pytest.mark.parametrize(("frame_count", "held_out_count"), [(9, 1), (100, 10), (7000, 400)])
def test_frame_split_holds_out_the_last_frames(frame_count, held_out_count):
    training_indices, held_out_indices = split_frames(frame_count)
    assert [*training_indices, *held_out_indices] == list(range(frame_count))
    assert len(held_out_indices) == held_out_count
