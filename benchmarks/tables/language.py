"""The Lang4Sim2Real results, from results/{language,instructions,hindsight}.json."""

from typing import Any

from benchmarks.result_files import load_results
from benchmarks.tables.markdown import NOT_RUN_TEXT, format_table
from pes_ros.core.success_rate import compute_wilson_interval


def render_blocks() -> dict[str, str]:
    """Return the Markdown of the blocks `few_shot`, `instructions` and `hindsight`."""
    return {
        "few_shot": _render_few_shot_table(),
        "instructions": _render_instruction_results(),
        "hindsight": _render_hindsight_results(),
    }


def _render_few_shot_table() -> str:
    results = load_results("language")
    demonstration_counts = sorted({result["demos"] for result in results})
    rows = []
    for method in dict.fromkeys(result["method"] for result in results):
        method_results = [result for result in results if result["method"] == method]
        cells = [
            _format_success_rate([result for result in method_results if result["demos"] == count])
            for count in demonstration_counts
        ]
        rows.append([f"`{method}`", *cells])
    header = ["Method", *(f"{count} demonstrations" for count in demonstration_counts)]
    return format_table(header, rows)


def _format_success_rate(results: list[dict[str, Any]]) -> str:
    if not results:
        return "not run"
    success_counts = [result["successes"] for result in results]
    episode_count = sum(result["episodes"] for result in results)
    low, high = compute_wilson_interval(sum(success_counts), episode_count)
    return (
        f"{sum(success_counts) / episode_count:.0%} ({100 * low:.0f} to {100 * high:.0f}); "
        f"{', '.join(map(str, success_counts))}"
    )


def _render_instruction_results() -> str:
    results = load_results("instructions")
    if not results:
        return NOT_RUN_TEXT
    counts = " and ".join(
        f"{result['both_right']} of {result['starts']} times {wording}"
        for wording, result in results["wordings"].items()
    )
    return (
        f"Given two instructions for one scene, the policy picks both objects correctly {counts}."
    )


def _render_hindsight_results() -> str:
    results = load_results("hindsight")
    if not results:
        return NOT_RUN_TEXT
    return (
        "Of {frames} model-labelled frames, {same_stage} have the scripted expert's stage, and "
        "{same_sentence} its whole sentence."
    ).format(**results)
