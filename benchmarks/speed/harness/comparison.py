"""The rows of results/speed.json."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.result_files import RESULTS_DIRECTORY, describe_machine, load_results
from pes_ros.system.atomic_io import write_atomically

RESULTS_PATH = RESULTS_DIRECTORY / "speed.json"
WORK_DIRECTORY = Path("runs/speed").absolute()


@dataclass(frozen=True, kw_only=True)
class SpeedComparison:
    """One measurement of pes_ros and of a baseline. The field names are keys of the results."""

    name: str
    ours: float
    peer: float
    goal: float | None
    """The target for `ratio`. None for a row that only provides context for another."""
    unit: str
    beside: str
    """The name of the baseline."""
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def ratio(self) -> float:
        """The speedup over the baseline. A unit that ends in `/s` is a rate, any other a cost."""
        return self.ours / self.peer if self.unit.endswith("/s") else self.peer / self.ours


def save_rows(rows: list[SpeedComparison]) -> None:
    """Add `rows` to the results, replacing the stored rows that have the same names."""
    rows_by_name = {row["name"]: row for row in load_results(RESULTS_PATH.stem)}
    for row in rows:
        rounded = {key: float(f"{getattr(row, key):.4g}") for key in ("ours", "peer", "ratio")}
        other_fields = {key: value for key, value in asdict(row).items() if key not in rounded}
        rows_by_name[row.name] = {
            "name": row.name,
            **rounded,
            **other_fields,
            "machine": describe_machine(),
        }
        print(row.name, rounded, row.details, flush=True)
    with write_atomically(RESULTS_PATH) as temporary_path:
        temporary_path.write_text(json.dumps(list(rows_by_name.values()), indent=1) + "\n")
