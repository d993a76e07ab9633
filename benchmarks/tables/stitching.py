"""The tables of the Perception Stitching experiment, from results/{stitching,setups}.json."""

from collections.abc import Sequence
from statistics import mean

from benchmarks.result_files import RESULTS_DIRECTORY, load_results
from benchmarks.tables.markdown import NOT_RUN_TEXT, format_list, format_table
from pes_ros.bench.paper_results import DIFFERENCES_FROM_PAPER
from pes_ros.bench.protocols import PAPER_TASKS
from pes_ros.bench.results import BASE, NO_SWAP, NONE, ResultRow, read_rows
from pes_ros.bench.tables import LEGEND, ProtocolTables, ResultTable, select_rows
from pes_ros.learn.config import TrainingConfig


def render_blocks() -> dict[str, str]:
    """Return the Markdown of each block about the paper's experiment, by block name."""
    rows = read_rows(RESULTS_DIRECTORY / "stitching.json")
    strict_rows = select_rows(rows, protocol="strict")
    return {
        "means": _format_result_table(ProtocolTables(strict_rows).create_mean_table()),
        "recovery": _render_recovery(strict_rows),
        "strict": _render_protocol_tables(strict_rows),
        "paper": _render_protocol_tables(select_rows(rows, protocol="paper")),
        "setups": _render_setup_table(),
        "legend": format_list(LEGEND),
        "differences": format_list(DIFFERENCES_FROM_PAPER),
    }


def _format_result_table(table: ResultTable) -> str:
    rows = [[name, *(entry.text for entry in entries)] for name, entries in table.rows]
    return format_table([table.title, *table.columns], rows)


def _render_protocol_tables(rows: Sequence[ResultRow]) -> str:
    if not rows:
        return NOT_RUN_TEXT
    protocol = ProtocolTables(rows)
    tables = [
        *(
            protocol.create_task_table(task)
            for task in protocol.tasks
            if select_rows(rows, task=task)
        ),
        protocol.create_control_table(),
        *protocol.create_seed_tables(),
    ]
    return "\n\n".join(map(_format_result_table, tables))


def _render_recovery(rows: Sequence[ResultRow]) -> str:
    default_method = TrainingConfig.method
    rates = {
        (row.task, row.change, row.slot, row.method): row.successes / row.episodes
        for row in select_rows(rows, seed=0, trained_as=default_method)
    }
    swaps = [
        (rates[task, NONE, NONE, BASE], no_swap_rate, rates[task, change, slot, default_method])
        for (task, change, slot, method), no_swap_rate in rates.items()
        if method == NO_SWAP and task in PAPER_TASKS
    ]
    degraded_swaps = [swap for swap in swaps if swap[1] <= swap[0] / 2]
    base_rate, no_swap_rate, stitched_rate = map(mean, zip(*degraded_swaps, strict=True))
    return (
        f"In {len(degraded_swaps)} of the {len(swaps)} swaps, the change at least halves success. "
        f"Those go from {base_rate:.1%} unchanged to {no_swap_rate:.1%} with the old encoder, and "
        f"to **{stitched_rate:.1%}** with the donor's."
    )


def _render_setup_table() -> str:
    results = load_results("setups")
    if not results:
        return NOT_RUN_TEXT
    rows = [
        [row["task"], row["change"], row["slot"], f"{row['successes']} of {row['episodes']}"]
        for row in results["rows"]
    ]
    return format_table(["Task", "Change", "Slot", "Stitched"], rows)
