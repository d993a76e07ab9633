import shutil
import subprocess

import pytest

from pes_ros.cli.completion import generate_completion_script

BASH_DRIVER = """
source "$1"; shift
COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
function=$(complete -p pes | sed -E 's/.*-F ([^ ]+).*/\\1/')
"$function"
printf '%s\\n' "${COMPREPLY[@]}"
"""


@pytest.fixture(scope="module")
def bash_script(tmp_path_factory):
    path = tmp_path_factory.mktemp("completion") / "pes.bash"
    path.write_text(generate_completion_script("bash"))
    (path.parent / "demos").mkdir()
    return path


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("pes tr", {"train", "trial"}),
        ("pes --ver", {"--version"}),
        ("pes episodes re", {"remove", "restore"}),
        ("pes episodes merge --js", {"--json"}),
        ("pes train --learning-", {"--learning-rate"}),
        ("pes train --no-in", {"--no-int8"}),
        ("pes train demos --head ", {"l1", "gmm"}),
        ("pes train --method whi", {"whitened"}),
        ("pes train dem", {"demos"}),
        ("pes train --config pes", {"pes.bash"}),
        ("pes completion z", {"zsh"}),
    ],
)
def test_bash_completes_commands_flags_choices_and_paths(bash_script, line, expected):
    process = subprocess.run(
        ["bash", "-c", BASH_DRIVER, "bash", bash_script, *line.split(" ")],
        cwd=bash_script.parent,
        capture_output=True,
        text=True,
        check=True,
    )
    assert set(process.stdout.split()) == expected


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_script_has_valid_syntax(shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    script = generate_completion_script(shell)
    assert "learning-rate" in script
    subprocess.run(
        [shell, "--no-exec" if shell == "zsh" else "-n"], input=script, text=True, check=True
    )
