"""Text tables of a results file, with the paper's results for comparison."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import mean

from pes_ros.bench.paper_results import PAPER_METHODS, PAPER_SUCCESS_PERCENT
from pes_ros.bench.protocols import PAPER_CHANGES, PAPER_TASKS
from pes_ros.bench.results import BASE, BLIND, BOTH, CONTROLS, NO_SWAP, ResultRow
from pes_ros.core.success_rate import compute_wilson_interval

NOT_RUN = "not run"
_SOLVED_RATE = 0.8
LEGEND = (
    "A cell is the success rate in percent, pooled over a swap of each slot, with its 95% "
    "confidence interval.",
    f"† A policy trained without cameras has a success rate of at least {_SOLVED_RATE:.0%} on "
    "this task.",
    "‡ The base policy reaches that rate with one slot blinded, so a swap in that slot is weak "
    "evidence.",
    "✗ The compatibility check would reject a swap in this cell on a robot.",
)
_CONTROL_FILTERS = {
    "unstitched": {"method": BASE},
    "wrist blinded": {"method": BLIND, "slot": "wrist"},
    "scene blinded": {"method": BLIND, "slot": "scene"},
    "trained blind": {"method": BLIND, "slot": BOTH},
}


@dataclass(frozen=True)
class TableEntry:
    """The content of one table cell."""

    text: str
    detail: str = ""
    """The success counts behind `text`."""
    success_rate: float | None = None
    """From 0 to 1, for a measured entry. The report colors the cell by it."""


@dataclass(frozen=True)
class ResultTable:
    """A table in which each row is a heading and one entry per column."""

    title: str
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[TableEntry]]]


def select_rows(rows: Iterable[ResultRow], **expected: object) -> list[ResultRow]:
    """Return the rows whose fields have the `expected` values."""
    return [
        row for row in rows if all(getattr(row, name) == value for name, value in expected.items())
    ]


def compute_pooled_rate(rows: Sequence[ResultRow]) -> tuple[float, float, float]:
    """Return the success rate over all episodes of `rows`, and the bounds of its 95% interval."""
    success_count = sum(row.successes for row in rows)
    episode_count = sum(row.episodes for row in rows)
    lower, upper = compute_wilson_interval(success_count, episode_count)
    return success_count / episode_count, lower, upper


def order_names(names: Iterable[str], leading_names: Sequence[str]) -> list[str]:
    """Return all of `leading_names`, followed by the other `names` in alphabetical order."""
    return list(dict.fromkeys([*leading_names, *sorted(names)]))


class ProtocolTables:
    """Builds the tables of one protocol's rows. All but the seed tables use the lowest seed."""

    def __init__(self, rows: Sequence[ResultRow]) -> None:
        self._all_rows = rows
        self.protocol = rows[0].protocol
        self.rows = select_rows(rows, seed=min(row.seed for row in rows))
        methods = {row.method for row in self.rows} - set(CONTROLS)
        paper_methods = [method for method in reversed(PAPER_METHODS) if method in methods]
        self.methods = [*sorted(methods - set(PAPER_METHODS)), *paper_methods]
        self.tasks = order_names((row.task for row in self.rows), PAPER_TASKS)

    def get_cell_rows(self, task: str, change: str, method: str) -> list[ResultRow]:
        """Return a cell's row for each slot, or no rows if a slot is missing.

        For `no-swap`, they are the rows of the first method that has this control.
        """
        rows = select_rows(self.rows, task=task, change=change, method=method)
        groups = (select_rows(rows, trained_as=name) for name in self.methods)
        return next((group for group in groups if len(group) > 1), [])

    def get_paper_cells(self, tasks: Iterable[str], method: str) -> list[list[ResultRow]]:
        """Return the rows of each combination of `tasks` and the paper's changes."""
        return [
            self.get_cell_rows(task, change, method)
            for task, change in product(tasks, PAPER_CHANGES)
        ]

    def create_mean_table(self) -> ResultTable:
        """Return each method's mean success rate, per task and over all tasks."""
        task_groups = [*([task] for task in PAPER_TASKS), list(PAPER_TASKS)]
        table_rows = [
            (method, [self._create_mean_entry(tasks, method) for tasks in task_groups])
            for method in (*self.methods, NO_SWAP)
        ]
        for method in ("pes", "devin"):
            entries = [_create_paper_entry(tasks, PAPER_CHANGES, method) for tasks in task_groups]
            table_rows.append((f"{method}, published", entries))
        return ResultTable("Mean over the six changes", [*PAPER_TASKS, "all 30 cells"], table_rows)

    def create_task_table(self, task: str) -> ResultTable:
        """Return the success rate on `task` of each method under each change."""
        rows = select_rows(self.rows, task=task)
        evaluated_changes = (row.change for row in rows if row.method not in CONTROLS)
        changes = order_names(evaluated_changes, PAPER_CHANGES)
        table_rows = []
        for method in (*self.methods, NO_SWAP):
            is_shown = method == self.methods[0] or bool(select_rows(rows, method=method))
            if is_shown:
                cells = (self.get_cell_rows(task, change, method) for change in changes)
                table_rows.append((method, [self._create_marked_entry(cell) for cell in cells]))
            is_published = (task, method, changes[0]) in PAPER_SUCCESS_PERCENT
            if is_published and (is_shown or method == "pes"):
                entries = [_create_paper_entry([task], [change], method) for change in changes]
                table_rows.append((f"{method}, published", entries))
        return ResultTable(task, changes, table_rows)

    def create_control_table(self) -> ResultTable:
        """Return the success rates of the base and blind controls, for each task and method."""
        table_rows = []
        for task, method in product(self.tasks, self.methods):
            rows = select_rows(self.rows, task=task, trained_as=method)
            if select_rows(rows, method=BASE):
                entries = [
                    _create_entry(select_rows(rows, **expected))
                    for expected in _CONTROL_FILTERS.values()
                ]
                table_rows.append((f"{task}, {method}", entries))
        return ResultTable("Controls, on clean cameras", list(_CONTROL_FILTERS), table_rows)

    def create_seed_tables(self) -> Iterator[ResultTable]:
        """Yield a table for each task and change that has more than one pair of training seeds."""
        stitched_rows = [row for row in self._all_rows if row.method not in CONTROLS]
        for task, change in sorted({(row.task, row.change) for row in stitched_rows}):
            rows = select_rows(stitched_rows, task=task, change=change)
            seeds = sorted({row.seed for row in rows})
            if len(seeds) < 2:
                continue
            table_rows = []
            for method in self.methods:
                method_rows = select_rows(rows, method=method)
                if len({row.seed for row in method_rows}) > 1:
                    entries = [_create_entry(select_rows(method_rows, seed=seed)) for seed in seeds]
                    table_rows.append((method, entries))
            yield ResultTable(f"{task}, {change}", [f"seeds {seed}" for seed in seeds], table_rows)

    def _create_mean_entry(self, tasks: Sequence[str], method: str) -> TableEntry:
        cells = self.get_paper_cells(tasks, method)
        evaluated_count = sum(map(bool, cells))
        if not evaluated_count:
            return TableEntry(NOT_RUN)
        if evaluated_count < len(cells):
            return TableEntry(f"{evaluated_count} of {len(cells)} run")
        success_rate = mean(compute_pooled_rate(cell)[0] for cell in cells)
        return TableEntry(f"{100 * success_rate:.1f}", success_rate=success_rate)

    def _create_marked_entry(self, rows: Sequence[ResultRow]) -> TableEntry:
        """Return a cell's entry with the symbols that `LEGEND` explains."""
        if not rows or rows[0].method == NO_SWAP:
            return _create_entry(rows)
        solved_slots = {
            row.slot
            for row in select_rows(self.rows, task=rows[0].task, method=BLIND)
            if row.successes >= _SOLVED_RATE * row.episodes
        }
        marks = ""
        if solved_slots:
            marks += "†" if BOTH in solved_slots else "‡"
        if any(row.fits is False for row in rows):
            marks += "✗"
        return _create_entry(rows, marks)


def _create_entry(rows: Sequence[ResultRow], marks: str = "") -> TableEntry:
    if not rows:
        return TableEntry(NOT_RUN)
    success_rate, lower, upper = compute_pooled_rate(rows)
    text = f"{100 * success_rate:.0f}{marks} ({100 * lower:.0f}-{100 * upper:.0f})"
    if len(rows) == 1:
        detail = f"{rows[0].successes}/{rows[0].episodes}"
    else:
        detail = ", ".join(f"{row.slot} {row.successes}/{row.episodes}" for row in rows)
    return TableEntry(text, detail, success_rate)


def _create_paper_entry(tasks: Sequence[str], changes: Sequence[str], method: str) -> TableEntry:
    keys = [(task, method, change) for task, change in product(tasks, changes)]
    if not all(key in PAPER_SUCCESS_PERCENT for key in keys):
        return TableEntry("")
    return TableEntry(f"{mean(PAPER_SUCCESS_PERCENT[key] for key in keys):.1f}")
