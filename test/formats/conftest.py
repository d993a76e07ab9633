import json
import shlex
import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from pes_ros.cli.main import main
from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.data.episodes.episode import read_episode


class ImportCli:
    """Runs `pes` command lines in this process."""

    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, command_line):
        """Assert that the command succeeds, and return its JSON result."""
        exit_code = main([*shlex.split(command_line), "--json"])
        output = self._capsys.readouterr()
        assert exit_code == 0, output.err
        return json.loads(output.out.splitlines()[-1])

    def import_episodes(self, arguments, out="data"):
        self(f"import {arguments} --out {out}")
        return [read_episode(directory) for directory in list_episode_directories(Path(out))]

    def get_warnings(self, arguments, out="data"):
        result = self(f"import {arguments} --out {out}")
        return "\n".join(warning for group in result["warnings"].values() for warning in group)

    def get_error(self, command_line):
        """Assert that the command fails and leaves no new file, and return its error message."""
        files_before = set(filter(Path.is_file, Path().rglob("*")))
        assert main(shlex.split(command_line)) == 1
        assert set(filter(Path.is_file, Path().rglob("*"))) == files_before
        return self._capsys.readouterr().err

    def get_import_error(self, arguments, out="data"):
        return self.get_error(f"import {arguments} --out {out}")

    @staticmethod
    def write_map(template, changes=None):
        """Write the YAML `template` with `changes` (by dotted key), and return the option."""
        content = YAML(typ="safe").load(template)
        for dotted_key, value in (changes or {}).items():
            *section_names, key = dotted_key.split(".")
            section = content
            for name in section_names:
                section = section[name]
            section[key] = value
        YAML().dump(content, Path("map.yaml"))
        return "--map map.yaml"


@pytest.fixture
def pes(capsys, tmp_path, monkeypatch):
    """The command line, in a working directory that has a copy of the samples."""
    shutil.copytree(Path(__file__).parent / "samples", tmp_path / "work")
    monkeypatch.chdir(tmp_path / "work")
    return ImportCli(capsys)
