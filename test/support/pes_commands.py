"""Functions that run a `pes` command line and return its `--json` output."""

import json
import shlex
import subprocess
import sys

from pes_ros.cli.main import parse_command


def run_pes(command_line):
    """Run `pes <command_line>` in this process."""
    name, *options = shlex.split(command_line)
    return parse_command(name, options).run().data


def run_pes_process(command_line, directory):
    """Run `pes <command_line>` in a subprocess, as a command that starts a ROS graph needs."""
    command = [sys.executable, "-m", "pes_ros.cli", *shlex.split(command_line), "--json"]
    output = subprocess.check_output(command, cwd=directory, timeout=180)
    return json.loads(output.splitlines()[-1])


def run_doctor(rig_path, replacements, directory):
    """Run `pes doctor` on an edited copy of a rig file, and return its problems by subject."""
    rig_text = rig_path.read_text()
    for old_text, new_text in replacements:
        assert old_text in rig_text
        rig_text = rig_text.replace(old_text, new_text)
    edited_path = directory / "rig.yaml"
    edited_path.write_text(rig_text)
    command = [sys.executable, "-m", "pes_ros.cli", "doctor", str(edited_path), "--json"]
    result = subprocess.run(command, stdout=subprocess.PIPE, timeout=60)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1)
    return {
        finding["subject"]: finding["text"] for finding in report["findings"] if not finding["ok"]
    }


def assert_problems_match(problems, expected_fragments):
    """Assert that exactly the expected subjects have problems, each containing its fragment."""
    assert problems.keys() == expected_fragments.keys(), problems
    for subject, fragment in expected_fragments.items():
        assert fragment in problems[subject], problems[subject]
