"""The benchmark's report: one self-contained HTML file with tables, plots and videos."""

import base64
import io
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pes_ros.bench.paper_results import DIFFERENCES_FROM_PAPER, PAPER_SUCCESS_PERCENT
from pes_ros.bench.protocols import PAPER_CHANGES, PAPER_TASKS, PROTOCOLS
from pes_ros.bench.results import NO_SWAP, ResultRow, get_video_path
from pes_ros.bench.tables import (
    LEGEND,
    ProtocolTables,
    compute_pooled_rate,
    order_names,
    select_rows,
)
from pes_ros.system.atomic_io import write_atomically

_MARKER_GROUP_WIDTH = 0.6
"""The width over which the methods' markers are spread, relative to the spacing of changes."""


def write_report(
    rows: Sequence[ResultRow], results_path: Path, title: str, output_path: Path
) -> None:
    """Write the report of `rows`, with the videos that are stored beside `results_path`."""
    protocols = order_names((row.protocol for row in rows), list(PROTOCOLS))
    row_groups = (select_rows(rows, protocol=protocol) for protocol in protocols)
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    html = environment.get_template("report.html").render(
        title=title,
        results_name=results_path.name,
        protocol_tables=[ProtocolTables(group) for group in row_groups if group],
        legend=LEGEND,
        differences=DIFFERENCES_FROM_PAPER,
        select_rows=select_rows,
        plot_task=_plot_task,
        load_videos=partial(_load_videos, results_path),
    )
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_text(html, "utf-8")


def _load_videos(results_path: Path, rows: Sequence[ResultRow]) -> list[tuple[ResultRow, str]]:
    """Return each row that has a video, with the video as a data URL."""
    paths = {row: get_video_path(results_path, row.cell) for row in rows}
    # A row's text can make a name too long to look up, so the directory is listed instead.
    directories = {path.parent for path in paths.values()}
    existing_paths = {path for directory in directories for path in directory.glob("*")}
    return [
        (row, _to_data_url("video/mp4", path.read_bytes()))
        for row, path in paths.items()
        if path in existing_paths
    ]


def _plot_task(tables: ProtocolTables, task: str) -> str:
    """Plot each method's success rate and interval under each change, and return a data URL."""
    changes = list(tables.create_task_table(task).columns)
    methods = [*tables.methods, NO_SWAP]
    figure = Figure((9, 2.6), layout="constrained")
    axes = figure.add_subplot()
    for method_index, method in enumerate(methods):
        cells = [tables.get_cell_rows(task, change, method) for change in changes]
        if not any(cells):
            continue
        pooled_rates = [compute_pooled_rate(cell) for cell in cells if cell]
        percent, lower, upper = 100 * np.transpose(pooled_rates)
        offset = _MARKER_GROUP_WIDTH * ((method_index + 0.5) / len(methods) - 0.5)
        positions = np.flatnonzero(list(map(bool, cells))) + offset
        errors = np.abs([percent - lower, upper - percent])
        color = "gray" if method == NO_SWAP else f"C{method_index}"
        axes.errorbar(positions, percent, errors, fmt="o", color=color, label=method)
    if task in PAPER_TASKS:
        _plot_paper_results(axes, task)
    axes.set_xticks(range(len(changes)), changes, parse_math=False)
    axes.set(ylim=(-3, 103), ylabel="success rate (%)")
    axes.spines[["top", "right"]].set_visible(False)
    for text in figure.legend(loc="outside right upper", frameon=False).get_texts():
        text.set_parse_math(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg")
    return _to_data_url("image/svg+xml", buffer.getvalue())


def _plot_paper_results(axes: Axes, task: str) -> None:
    percents = [PAPER_SUCCESS_PERCENT[task, "pes", change] for change in PAPER_CHANGES]
    positions = np.arange(len(percents))
    label = f"pes, published (mean {mean(percents):.1f})"
    axes.hlines(percents, positions - 0.4, positions + 0.4, "black", "dashed", label=label, lw=1)


def _to_data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
