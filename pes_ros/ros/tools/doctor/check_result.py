"""The result of one check, and the interface of a group of checks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from pes_ros.errors import PesError


@dataclass(frozen=True)
class CheckResult:
    """Whether one part of the rig, `subject`, passed its check."""

    subject: str
    ok: bool
    text: str
    """The measurements if the check passed, else the problem and its remedy."""


class CheckGroup(Protocol):
    """The checks of one part of a rig."""

    def subscribe(self) -> None:
        """Start collecting messages. This is called once discovery has finished."""

    def run_checks(self) -> Iterator[CheckResult]:
        """Yield the results for the collected messages."""


def run_check(subject: str, check: Callable[[], str]) -> CheckResult:
    """Call `check`, which returns its measurements or raises a `PesError` with the problem."""
    try:
        return CheckResult(subject, ok=True, text=check())
    except PesError as error:
        return CheckResult(subject, ok=False, text=str(error))
