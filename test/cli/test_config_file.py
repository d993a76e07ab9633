from pathlib import Path

import pytest

from pes_ros.cli.main import main, parse_command

CONFIG_TEXT = """\
data: [demos, /mnt/demos]
out: policy
steps: 100
learning-rate: 1e-3
held_out: null
lens: [wrist=broken, scene=blur]
language: true
int8: false
"""


@pytest.fixture
def config_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "runs/train.yaml"
    path.parent.mkdir()
    path.write_text(CONFIG_TEXT)
    return path


def parse_train(line):
    return parse_command("train", line.split())


def test_file_equals_its_flags_with_paths_relative_to_the_file(config_path):
    directory = config_path.parent
    assert parse_train("--config runs/train.yaml") == parse_train(
        f"{directory}/demos /mnt/demos --out {directory}/policy --steps 100 --learning-rate 0.001 "
        "--lens wrist=broken --lens scene=blur --language --no-int8"
    )


def test_flags_override_the_file_even_with_default_values(config_path):
    flags = "other --out new --steps 10000 --lens wrist=none"
    assert parse_train(f"{flags} --config={config_path} --no-language --int8") == parse_train(
        f"{flags} --learning-rate 0.001"
    )


def test_single_value_stands_for_a_list_and_home_is_expanded(config_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/user")
    config_path.write_text("data: ~/demos\nlens: wrist=broken\n")
    command = parse_train(f"--config {config_path} --out policy")
    assert list(command.data) == [Path("/home/user/demos")]
    assert list(command.lens) == ["wrist=broken"]


def test_required_option_must_be_in_the_file_or_a_flag(config_path, capsys):
    config_path.write_text("# Only a comment.\n")
    with pytest.raises(SystemExit, match="2"):
        parse_train(f"demos --config {config_path}")
    assert "--out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stpes: 5", "Did you mean 'steps'"),
        ("steps: 0", "steps must be positive, got 0."),
        ("steps: '5'", "steps: expected an integer, got '5'."),
        ("head: gm", "Unknown head 'gm'"),
        ("batch_size: 2\nbatch-size: 4", "batch_size is given twice."),
        ("config: other.yaml", "Unknown key 'config'"),
        ("- steps", "expected `name: value` entries"),
        ("steps: [", "line 1"),
    ],
)
def test_invalid_file_is_reported_with_its_path_and_key(config_path, text, message, capsys):
    config_path.write_text(text)
    assert main(["train", "demos", "--out", "policy", "--config", str(config_path)]) == 1
    error = capsys.readouterr().err
    assert error.startswith(f"pes: Config file {config_path}: ")
    assert message in error


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("pretrain", "demos --out a.safetensors"), ("adapt", "demos --policy p --slot s --out a")],
)
def test_other_training_commands_read_a_file(config_path, name, arguments):
    config_path.write_text("steps: 7")
    from_file = parse_command(name, [*arguments.split(), "--config", str(config_path)])
    assert from_file == parse_command(name, [*arguments.split(), "--steps", "7"])
