"""Progress bars and status messages, on standard error so that results can be piped."""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console

T = TypeVar("T")


@cache
def _get_console() -> "Console":
    # Imported on first use, so that the nodes do not load rich.
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track_progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Iterate over `items`, with a progress bar if standard error is a terminal."""
    from rich import progress

    console = _get_console()
    return progress.track(
        items,
        description=description,
        total=total,
        console=console,
        refresh_per_second=2,
        disable=not console.is_terminal,
    )


def print_status(text: str) -> None:
    _get_console().print(text)
