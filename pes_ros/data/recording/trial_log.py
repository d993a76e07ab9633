"""The log of a trial: the order of its conditions in each round, and the result of each run."""

import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from pes_ros.core.success_rate import summarize_outcomes
from pes_ros.errors import PesError
from pes_ros.system.atomic_io import write_atomically
from pes_ros.validation.parser import parse_value

ConditionName = Literal["base", "no-swap", "stitched"]
"""The original camera and encoder, a changed camera alone, or a changed camera and encoder."""


@dataclass(frozen=True)
class TrialRun:
    """One rollout of one condition."""

    round: int
    """The round's index, from 0."""
    condition: str
    success: bool
    seconds: float
    ended_by: str
    """`operator`, `simulator`, `timeout`, or `hold: ` followed by the reason."""


@dataclass(frozen=True)
class _TrialLogFile:
    setup: dict[str, Any]
    runs: tuple[TrialRun, ...]
    conditions: dict[str, Any]


class TrialLog:
    """A JSON file that is rewritten after each run.

    `setup` identifies what the trial compares. An existing log is resumed only if it is equal.
    """

    def __init__(self, path: Path, setup: dict[str, Any], conditions: Sequence[str]) -> None:
        self._path = path
        self._conditions = conditions
        # The round trip turns tuples into lists, so that `setup` compares equal to a stored one.
        self._setup = json.loads(json.dumps(setup))
        self.runs = self._load_runs() if path.exists() else []

    def iter_remaining_runs(self, round_count: int) -> Iterator[tuple[int, str]]:
        """Yield the round index and the condition of each run that is not yet in the log.

        Each round is shuffled, so that drift in the lighting or the operator favors no condition.
        """
        completed_runs = {(run.round, run.condition) for run in self.runs}
        for round_index in range(round_count):
            for name in random.Random(round_index).sample(self._conditions, len(self._conditions)):
                if (round_index, name) not in completed_runs:
                    yield round_index, name

    def add_run(self, run: TrialRun) -> None:
        """Append `run` and save the log."""
        self.runs.append(run)
        content = _TrialLogFile(self._setup, tuple(self.runs), self.compute_success_rates())
        with write_atomically(self._path) as temporary_path:
            temporary_path.write_text(json.dumps(asdict(content), indent=1))

    def compute_success_rates(self) -> dict[str, Any]:
        """Return the result of `summarize_outcomes` for each condition that has a run."""
        summaries = {}
        for name in self._conditions:
            outcomes = [run.success for run in self.runs if run.condition == name]
            if outcomes:
                summaries[name] = summarize_outcomes(outcomes)
        return summaries

    def _load_runs(self) -> list[TrialRun]:
        try:
            content = parse_value(_TrialLogFile, json.loads(self._path.read_bytes()))
        except (ValueError, PesError) as error:
            raise PesError(f"{self._path} is not a trial log ({error}).") from error
        if content.setup != self._setup:
            raise PesError(f"{self._path} is the log of another trial. Choose another `out`.")
        return list(content.runs)
