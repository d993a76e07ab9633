"""Markdown formatting of tables and lists."""

from collections.abc import Iterable, Sequence

NOT_RUN_TEXT = "This has not been run."


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    separator = ["---"] * len(header)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, separator, *rows))


def format_list(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)
