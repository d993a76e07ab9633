"""The exceptions that report invalid input to the user."""

from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path


class PesError(Exception):
    """Invalid input or a rejected request.

    The message names the cause, and any parameter in backticks. The `pes` command prints it
    without a traceback.
    """


class WriteError(PesError, OSError):
    """An output path is not writable."""

    @classmethod
    def from_os_error(cls, path: Path, error: OSError) -> "WriteError":
        return cls(f"Cannot write to {path}: {error.strerror}.")


def require_known(category: str, name: str, choices: Collection[str]) -> None:
    """Raise `PesError` if `name` is not among `choices`. `category` is a noun, such as "slot"."""
    if name not in choices:
        raise PesError(describe_unknown_name(category, name, choices))


def describe_unknown_name(category: str, name: str, choices: Collection[str]) -> str:
    """Return a message that suggests the choice nearest to `name`, and lists all of them."""
    matches = get_close_matches(name, list(choices), n=1)
    suggestion = f" Did you mean {matches[0]!r}?" if matches else ""
    return f"Unknown {category} {name!r}.{suggestion} Choose from: {', '.join(choices)}."
