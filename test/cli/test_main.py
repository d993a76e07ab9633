import re
import shlex
import subprocess
import sys
from itertools import takewhile

import pytest

import pes_ros
from pes_ros.cli.command_table import COMMANDS, load_command_specs
from pes_ros.cli.main import main, parse_command
from pes_ros.cli.option_tree import iterate_options, replace_names_with_flags
from pes_ros.system.paths import get_share_directory


def read_help(capsys, line):
    with pytest.raises(SystemExit, match="0"):
        main([*line.split(), "--help"])
    return capsys.readouterr().out


def test_version_is_the_same_in_the_command_and_the_package_files(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"pes {pes_ros.__version__}\n"
    checkout = get_share_directory()
    assert f'version="{pes_ros.__version__}"' in (checkout / "setup.py").read_text()
    assert f"<version>{pes_ros.__version__}<" in (checkout / "package.xml").read_text()


def test_every_command_module_is_in_the_table():
    modules = (get_share_directory() / "pes_ros/cli/commands").rglob("[!_]*.py")
    assert {path.stem for path in modules} == COMMANDS.keys()


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_examples_that_parse(name, capsys):
    for spec in load_command_specs(name):
        help_text = read_help(capsys, spec.name)
        assert "--json" in help_text
        assert spec.examples
        for example in spec.examples:
            assert example.startswith(f"pes {spec.name}")
            assert f"\n  {example}\n" in help_text
            options = list(takewhile(lambda word: word != ">", shlex.split(example)[2:]))
            assert isinstance(parse_command(name, options), spec.command_class)


@pytest.mark.parametrize("name", COMMANDS)
def test_option_names_are_unique_within_a_command(name):
    for spec in load_command_specs(name):
        names = [option.name for option in iterate_options(spec.command_class)]
        names += ["config"] if spec.accepts_config_file else []
        assert len(set(names)) == len(names)


def test_help_shows_choices_and_ranges(capsys):
    help_text = " ".join(re.sub("[│╭╮╰╯─]", " ", read_help(capsys, "train")).split())
    assert "--head {l1,gmm}" in help_text
    assert "Choices: whitened, " in help_text
    assert "Must be in (0, 1). (default: 0.5)" in help_text


def test_command_with_subcommands_lists_them_and_rejects_others(capsys):
    assert re.search(r"(?m)^  merge +\w", read_help(capsys, "episodes"))
    assert main(["episodes", "lsit"]) == 1
    assert "Did you mean 'list'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--steps 0", "--steps must be positive, got 0."),
        ("--learning-rate nan", "--learning-rate: expected a number, got nan."),
        ("--head gm", "Unknown --head 'gm'. Did you mean 'gmm'? Choose from: l1, gmm."),
    ],
)
def test_invalid_option_is_reported_by_its_flag(options, message, capsys):
    assert main(["train", "data", "--out", "policy", *options.split()]) == 1
    assert capsys.readouterr().err == f"pes: {message}\n"


def test_only_the_commands_own_parameters_become_flags():
    [spec] = load_command_specs("train")
    message = "Set `overwrite` or `batch_size` for `data`, not `view_count` or `pes train`."
    assert replace_names_with_flags(message, spec.command_class) == (
        "Set --overwrite or --batch-size for DATA, not `view_count` or `pes train`."
    )


def test_top_level_help_imports_no_third_party_library():
    script = (
        "import sys; from pes_ros.cli.main import main; main(['--help']);"
        "sys.exit(sorted({'numpy', 'tyro', 'pydantic_core'} & set(sys.modules)) or 0)"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert all(f"\n  {name} " in process.stdout for name in COMMANDS)
