"""Success rates and their confidence intervals."""

from collections.abc import Mapping, Sequence
from typing import Any


def summarize_outcomes(outcomes: Sequence[bool]) -> dict[str, Any]:
    """Return the episode count, the success count and the success rate's 95% interval."""
    success_count = sum(outcomes)
    episode_count = len(outcomes)
    return {
        "episodes": episode_count,
        "successes": success_count,
        "ci95": compute_wilson_interval(success_count, episode_count),
    }


def compute_wilson_interval(success_count: int, episode_count: int) -> list[float]:
    """Return the lower and upper bounds of the 95% Wilson score interval."""
    # Importing scipy.stats takes longer than the rest of a command's start-up.
    from scipy.stats import binomtest

    interval = binomtest(success_count, episode_count).proportion_ci(method="wilson")
    return [round(float(bound), 4) for bound in interval]


def format_success_rate(summary: Mapping[str, Any]) -> str:
    """Return the result of `summarize_outcomes` as a phrase."""
    lower, upper = summary["ci95"]
    counts = f"{summary['successes']} of {summary['episodes']} succeeded"
    return f"{counts} (95% interval {lower:.0%} to {upper:.0%})"
