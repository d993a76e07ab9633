import shutil

import pytest

from pes_ros.data.episodes.bag_writer import MCAP_NAME
from pes_ros.data.episodes.summary import format_dataset_summary, summarize_dataset
from pes_ros.data.samples.training_set import load_training_set
from pes_ros.errors import PesError
from pes_ros.vision.preprocessing import Camera
from support.episodes import make_linear_steps, write_episode


def test_nested_incomplete_and_duplicate_episodes_are_reported_and_not_counted(tmp_path, capfd):
    for name in ("first", "incomplete", "day2/nested", "discarded/old"):
        write_episode(tmp_path / name, make_linear_steps(10))
    (tmp_path / "incomplete" / MCAP_NAME).unlink()
    shutil.copytree(tmp_path / "first", tmp_path / "a-copy")
    (tmp_path / "policy").mkdir()
    (tmp_path / "policy/decoder.safetensors").touch()
    summary = summarize_dataset(tmp_path)
    assert [episode["id"] for episode in summary["each"]] == ["first"]
    training_set = load_training_set(tmp_path, {"wrist": Camera("hand", 32)}, 2, None, tmp_path)
    assert training_set.episode_ids == ("first",)
    for text in (format_dataset_summary(summary), capfd.readouterr().err):
        assert "a-copy is a duplicate of first" in text
        assert "day2 has 1 nested" in text
        assert f"incomplete is ignored: it has no {MCAP_NAME}" in text
    assert len(summary["ignored"]) == 3


def test_error_for_a_dataset_with_only_nested_episodes_names_their_directory(tmp_path):
    write_episode(tmp_path / "day1/e", make_linear_steps(5))
    with pytest.raises(PesError, match=r"holds no episodes.*day1 has 1 nested"):
        summarize_dataset(tmp_path)
