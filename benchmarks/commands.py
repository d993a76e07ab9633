"""Execution of a `pes` command line in a benchmark's own process."""

import shlex
from typing import Any

from pes_ros.cli.main import parse_command
from pes_ros.errors import PesError


def run_pes(command_line: str, *arguments: object, check: bool = False) -> dict[str, Any]:
    """Return what `pes COMMAND_LINE ARGUMENTS --json` prints. `arguments` need no quoting.

    With `check`, raise `PesError` for a result that would give a nonzero exit code.
    """
    name, *options = shlex.split(command_line)
    result = parse_command(name, [*options, *map(str, arguments)]).run()
    if check and not result.ok:
        raise PesError(f"pes {name} failed: {result.text}")
    data: dict[str, Any] = result.data
    return data
