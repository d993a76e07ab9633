import errno
import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from pes_ros import PesError, train_policy
from pes_ros.cli.main import main
from pes_ros.data.anchors.anchor_set import AnchorSet
from pes_ros.data.anchors.selection import AnchorSettings
from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.learn.training import dataset_anchors
from support.episodes import make_linear_steps, write_episode


@pytest.fixture
def settings(small_settings, monkeypatch):
    monkeypatch.setattr(dataset_anchors, "AnchorSettings", lambda: AnchorSettings(48, 16))
    return small_settings | {"steps": 2}


def run_json_command(capsys, *arguments):
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def list_episode_ids(dataset):
    return [directory.name for directory in list_episode_directories(dataset)]


def test_two_datasets_share_the_split_and_the_anchors(dataset_halves, settings, tmp_path, capsys):
    out = tmp_path / "policy"
    flags = [
        f"--no-{name}" if value is False else f"--{name.replace('_', '-')}={value}"
        for name, value in settings.items()
    ]
    result = run_json_command(
        capsys, "train", *dataset_halves, "--held-out=2", "--out", out, *flags
    )
    first_ids, second_ids = map(list_episode_ids, dataset_halves)
    assert result["training_episodes"] == [first_ids[0], second_ids[0]]
    assert result["held_out_episodes"] == [first_ids[1], second_ids[1]]
    for directory in (*dataset_halves, out):
        anchors = AnchorSet.load(directory / "anchors.safetensors")
        assert anchors.hash == result["anchor_set"]
        assert set(anchors.info.episodes) == {*first_ids, *second_ids}
    evaluation = run_json_command(capsys, "eval", "--policy", out, "--dataset", dataset_halves[1])
    assert evaluation["episodes"] == 1


def test_the_anchor_set_of_the_first_dataset_that_has_one_is_used(dataset_halves, anchors):
    anchors.save(dataset_halves[1] / "anchors.safetensors")
    assert dataset_anchors.load_or_select_anchors(dataset_halves, None, 84).hash == anchors.hash


def test_datasets_with_different_setups_are_refused_by_name(dataset_copy, tmp_path):
    write_episode(tmp_path / "other/episode", make_linear_steps(12))
    with pytest.raises(PesError, match=f"{dataset_copy} and {tmp_path}/other.* has robot"):
        train_policy([dataset_copy, tmp_path / "other"], tmp_path / "policy")
    assert not (tmp_path / "policy").exists()
    assert not (dataset_copy / "anchors.safetensors").exists()


def test_the_anchor_set_of_a_read_only_dataset_is_stored_with_the_policy(
    dataset_copy, settings, tmp_path, monkeypatch
):
    open_file = os.open

    def open_read_only(path, flags, *args, **kwargs):
        if flags & os.O_CREAT and Path(path).is_relative_to(dataset_copy):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return open_file(path, flags, *args, **kwargs)

    monkeypatch.setattr(os, "open", open_read_only)
    expected_paths = set(dataset_copy.rglob("*"))
    result = train_policy(str(dataset_copy), str(tmp_path / "policy"), **settings)
    assert set(dataset_copy.rglob("*")) == expected_paths
    assert AnchorSet.load(result.policy / "anchors.safetensors").hash == result.anchor_set

    list_episode_directories(dataset_copy)[0].rename(tmp_path / "removed")
    anchors = dataset_anchors.load_or_select_anchors([dataset_copy], result.policy, 84)
    assert anchors.hash == result.anchor_set


def test_the_settings_file_repeats_the_run(dataset_copy, anchors_path, settings, tmp_path, capsys):
    out = tmp_path / "policy"
    result = train_policy(
        dataset_copy,
        out,
        anchors=anchors_path,
        lens={"wrist": "blur:0.5"},
        crop={"scene": (0.25, 0.25, 1, 1)},
        learning_rate=1e-5,
        keep_idle=True,
        **settings,
    )
    assert capsys.readouterr().out == ""
    assert AnchorSet.load(dataset_copy / "anchors.safetensors").hash == result.anchor_set
    (dataset_copy / "anchors.safetensors").unlink()
    arguments = ("train", dataset_copy, "--config", out / "training.yaml", "--out", out)
    assert run_json_command(capsys, *arguments)["run"] == result.provenance["run"]


@pytest.mark.parametrize("name", ["training.yaml", "anchors.safetensors"])
def test_other_settings_or_anchors_in_the_output_are_not_overwritten(
    dataset_copy, anchors_path, anchors, settings, tmp_path, name
):
    path = tmp_path / "policy" / name
    replace(anchors, stamps_ns=anchors.stamps_ns + 1).save(path)
    expected_content = path.read_bytes()
    with pytest.raises(PesError, match=f"another policy's {name}"):
        train_policy(dataset_copy, path.parent, anchors=anchors_path, **settings)
    assert path.read_bytes() == expected_content


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"stpes": 1}, "Did you mean 'steps'"),
        ({"steps": 0}, "`steps` must be positive, got 0"),
        ({"int8": "no"}, "`int8`: expected true or false"),
        ({"encoder": "resnet"}, "Did you mean 'resnet18'"),
        ({"lens": ["wrist=blur"]}, "`lens`: expected"),
        ({"crop": {"wrist": (0, 1)}}, "`crop`: expected a list of 4"),
        ({"without": "hand"}, "Unknown slot 'hand'"),
        ({"data": []}, "at least one dataset"),
    ],
)
def test_invalid_arguments_are_refused_by_name(dataset, tmp_path, arguments, message):
    with pytest.raises(PesError, match=message):
        train_policy(**{"data": dataset, "out": tmp_path / "policy"} | arguments)
    assert not (tmp_path / "policy").exists()
