"""The benchmark's results file: a JSON list with a row for each evaluated cell."""

import fcntl
import json
import os
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from urllib.parse import quote

from pes_ros.errors import PesError
from pes_ros.system.atomic_io import write_atomically
from pes_ros.validation.parser import parse_value

# The `method` of each control.
BASE = "base"
NO_SWAP = "no-swap"
BLIND = "blind"
CONTROLS = BASE, NO_SWAP, BLIND

NONE = "none"
"""The `change` or `slot` of a row that has none."""
BOTH = "both"
"""The `slot` of the policy that was trained without cameras."""


@dataclass(frozen=True, order=True, kw_only=True)
class GridCell:
    """The identity of one evaluation. The field names are keys of the results file."""

    protocol: str
    task: str
    change: str
    method: str
    """A stitching method, or one of `CONTROLS`."""
    slot: str
    seed: int
    """The index of the pair of training seeds."""
    trained_as: str
    """The method of the evaluated policy, which distinguishes the controls of different methods."""


@dataclass(frozen=True, order=True, kw_only=True)
class ResultRow(GridCell):
    """A cell and its outcome."""

    episodes: int
    successes: int
    first_start: int
    """The first initial-state seed of the evaluation."""
    demonstrations: int
    steps: int
    """The number of training steps."""
    code: str
    """A prefix of `compute_code_digest`."""
    probe_error: float | None = None
    fits: bool | None = None
    """Whether the compatibility check would allow this swap on a robot."""

    def __post_init__(self) -> None:
        if self.episodes < 1 or not 0 <= self.successes <= self.episodes:
            raise PesError(
                "episodes must be positive and successes in [0, episodes], got "
                f"{self.successes} successes in {self.episodes} episodes."
            )

    @property
    def budget(self) -> tuple[int, int, int]:
        return self.demonstrations, self.steps, self.first_start

    @property
    def cell(self) -> GridCell:
        return GridCell(**{field.name: getattr(self, field.name) for field in fields(GridCell)})


def read_rows(path: Path) -> tuple[ResultRow, ...]:
    """Return the rows of the results file at `path`, or none if it does not exist."""
    if not path.exists():
        return ()
    try:
        return parse_value(tuple[ResultRow, ...], json.loads(path.read_bytes()))
    except (ValueError, PesError) as error:
        raise PesError(f"{path} is not a results file of `pes bench`: {error}") from error


def save_row(path: Path, row: ResultRow) -> None:
    """Add `row`, replacing only the row of the same cell. Concurrent runs may share the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The directory is locked, because each write replaces the file.
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        saved_rows = read_rows(path)
        if row in saved_rows:
            return
        rows = sorted([row, *(other for other in saved_rows if other.cell != row.cell)])
        lines = ",\n".join(json.dumps(asdict(item)) for item in rows)
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(f"[\n{lines}\n]\n")
    finally:
        os.close(descriptor)


def get_video_path(results_path: Path, cell: GridCell) -> Path:
    """Return the path of a cell's video, in a directory beside the results file."""
    name = f"{cell.protocol}-{cell.task}-{cell.change}-{cell.method}-{cell.slot}-{cell.seed}.mp4"
    return results_path.with_name(f"{results_path.stem}-clips") / quote(name, safe="")
