"""The results under camera faults, from results/faults.json and results/faults_graph.json."""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np

from benchmarks.faults.cells import (
    BATCH_COUNT,
    BOTH,
    HELD_OUT_LENSES,
    SLOTS,
    UNFORESEEN_LENSES,
    Cell,
    generate_cells,
)
from benchmarks.faults.policies import DEFAULT, TASKS
from benchmarks.result_files import load_results
from benchmarks.tables.markdown import NOT_RUN_TEXT, format_table
from pes_ros.core.array_types import Array

_RESAMPLE_COUNT = 2000
_SUMMARY_ROWS = {
    "Unforeseen, one camera": (tuple(UNFORESEEN_LENSES), SLOTS),
    "Held out, one camera": (tuple(HELD_OUT_LENSES), SLOTS),
    "Bump, one camera": (("bump",), SLOTS),
    "Unforeseen, both": (("unforeseen",), (BOTH,)),
    "Held out, both": (("held_out",), (BOTH,)),
    "Bump, both": (("bump",), (BOTH,)),
}


def render_blocks() -> dict[str, str]:
    """Return the Markdown of the blocks whose names start with `fault_`."""
    outcomes = _Outcomes()
    tasks = [task for task in TASKS if outcomes.get([Cell(task, "clean")]) is not None]
    return {
        "fault_retention": _render_retention(outcomes, tasks) if tasks else NOT_RUN_TEXT,
        "fault_controls": _render_controls(outcomes, tasks) if tasks else NOT_RUN_TEXT,
        "fault_cells": _render_cells(outcomes, tasks) if tasks else NOT_RUN_TEXT,
        "fault_graph": _render_graph_comparison(),
    }


class _Outcomes:
    """The stored episodes of the cells that are complete."""

    def __init__(self) -> None:
        rows = load_results("faults").get("cells", {})
        self._batches = {name: row["batches"] for name, row in rows.items()}

    def get(self, cells: Iterable[Cell], key: str = "success") -> Array | None:
        """Return the success (cells, seeds), or None unless all `cells` have `key`."""
        rows = []
        for cell in cells:
            texts = [batch[key] for batch in self._batches.get(cell.name, []) if key in batch]
            if len(texts) < BATCH_COUNT:
                return None
            rows.append([character == "+" for character in "".join(texts)])
        return np.array(rows)

    def format_count(self, cell: Cell, key: str = "success") -> str:
        successes = self.get([cell], key)
        return "" if successes is None else str(successes.sum())


def _render_retention(outcomes: _Outcomes, tasks: Sequence[str]) -> str:
    rows = []
    for task, (title, (faults, slots)) in product(tasks, _SUMMARY_ROWS.items()):
        pairs = list(product(faults, slots))
        cells = [Cell(task, *pair) for pair in pairs]
        columns = [
            outcomes.get(cells, "no_recovery"),
            outcomes.get(Cell(task, "lost", slot) for slot in slots),
            outcomes.get(cells),
            outcomes.get(Cell(task, *pair, adapts=True) for pair in pairs),
        ]
        clean = outcomes.get([Cell(task, "clean")])
        assert clean is not None
        if columns[0] is not None:
            rows.append(
                [task.title(), title, *(_format_retention(item, clean) for item in columns)]
            )
    header = "Task", "Fault", "No recovery", "Without that camera", "Automatic recovery", "Adapted"
    return format_table(header, rows)


def _format_retention(successes: Array | None, clean: Array) -> str:
    """Return the ratio in percent, with an interval from resampling the seeds."""
    if successes is None:
        return ""
    seed_count = clean.shape[1]
    samples = np.random.default_rng(0).integers(seed_count, size=(_RESAMPLE_COUNT, seed_count))
    ratios = successes.mean(0)[samples].mean(1) / clean.mean(0)[samples].mean(1)
    low, high = 100 * np.quantile(ratios, [0.025, 0.975])
    interval = f" ({low:.0f} to {high:.0f})" if low < high else ""
    return f"{100 * successes.mean() / clean.mean():.0f}{interval}"


def _render_controls(outcomes: _Outcomes, tasks: Sequence[str]) -> str:
    columns = {
        "Clean": ("clean", BOTH, DEFAULT),
        "Clean, trained without faults": ("clean", BOTH, "unprepared"),
        "Wrist lost": ("lost", "wrist", DEFAULT),
        "Trained without wrist": ("clean", BOTH, "scene_only"),
        "Scene lost": ("lost", "scene", DEFAULT),
        "Trained without scene": ("clean", BOTH, "wrist_only"),
    }
    rows = [
        [task.title(), *(outcomes.format_count(Cell(task, *key)) for key in columns.values())]
        for task in tasks
    ]
    return format_table(["Successes of 50", *columns], rows)


def _render_cells(outcomes: _Outcomes, tasks: Sequence[str]) -> str:
    rows = []
    for cell in (cell for task in tasks for cell in generate_cells(task)):
        if not cell.adapts and (no_recovery := outcomes.format_count(cell, "no_recovery")):
            adapted = Cell(cell.task, cell.fault, cell.slot, adapts=True)
            counts = no_recovery, outcomes.format_count(cell), outcomes.format_count(adapted)
            rows.append([cell.task, cell.fault, cell.slot, *counts])
    header = "Task", "Fault", "Camera", "No recovery", "Automatic recovery", "Adapted"
    return format_table(header, rows)


def _render_graph_comparison() -> str:
    episodes = load_results("faults_graph").get("episodes")
    if not episodes:
        return "The comparison of the graph with `pes eval --recover` has not been run."
    graph_count, eval_count = (
        sum(episode[key]["success"] for episode in episodes) for key in ("graph", "eval")
    )
    equal_count = sum(
        {*episode["graph"]["steps"]} - {"hold"} == {*episode["eval"]["steps"]} - {"hold"}
        for episode in episodes
    )
    return (
        f"With faults that begin in mid-episode, Stack succeeds {graph_count} of {len(episodes)} "
        f"times through the graph, and {eval_count} times in `pes eval --recover`. Apart from "
        f"brief holds, both take the same steps of recovery in {equal_count} episodes."
    )
