"""The speed and growth tables, from results/speed.json."""

from typing import Any

from benchmarks.result_files import load_results
from benchmarks.tables.markdown import format_table

_GROWTH_PREFIX = "growth, "
_GROWTH_UNITS = {"seconds": "s", "p50": "ms at p50", "cores": "cores", "memory_mb": "MB"}


def render_blocks() -> dict[str, str]:
    """Return the Markdown of the blocks `speed` and `growth`."""
    comparison_rows = []
    growth_rows = []
    for result in load_results("speed"):
        if result["name"].startswith(_GROWTH_PREFIX):
            growth_rows.append(_format_growth_row(result))
        else:
            comparison_rows.append(_format_comparison_row(result))
    return {
        "speed": format_table(["Measurement", "Ours", "Peer's", "Peer", "Ratio"], comparison_rows),
        "growth": format_table(
            ["Job", "Small input", "Large input", "Input ratio", "Worst cost ratio"], growth_rows
        ),
    }


def _format_number(value: float) -> str:
    """Format `value` with three significant digits and thousands separators."""
    return f"{float(f'{value:.3g}'):,g}"


def _format_comparison_row(result: dict[str, Any]) -> list[str]:
    values = [f"{_format_number(result[key])} {result['unit']}" for key in ("ours", "peer")]
    return [result["name"], *values, result["beside"], _format_number(result["ratio"])]


def _format_growth_row(result: dict[str, Any]) -> list[str]:
    return [
        result["name"].removeprefix(_GROWTH_PREFIX),
        *map(_format_costs, result["details"].values()),
        _format_number(result["peer"]),
        _format_number(result["ours"]),
    ]


def _format_costs(costs: dict[str, float]) -> str:
    return ", ".join(
        f"{_format_number(costs[key])} {unit}"
        for key, unit in _GROWTH_UNITS.items()
        if key in costs
    )
