"""Named implementations, which other packages extend through entry points."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any, TypeVar, cast

from pes_ros.errors import PesError, require_known

T = TypeVar("T")


class Registry(Mapping[str, T]):
    """A mapping from names to the built-in and installed implementations of one interface.

    Listing the names imports no implementation. Looking up an unknown name raises `PesError`.

    Args:
        kind: The noun that error messages use, such as "task".
        group: The entry-point group, such as "pes_ros.tasks".
        builtins: Each built-in implementation, or its "module:attribute" reference.
    """

    def __init__(self, kind: str, group: str, builtins: Mapping[str, T | str]) -> None:
        self.kind = kind
        self.group = group
        self._builtins = builtins

    def __getitem__(self, name: str) -> T:
        if name in self._builtins:
            builtin = self._builtins[name]
            return cast(T, resolve_name(builtin)) if isinstance(builtin, str) else builtin
        require_known(self.kind, name, self)
        references = sorted(self._plugin_references[name])
        if len(references) > 1:
            raise PesError(
                f"Several packages register the {self.kind} {name!r}: {', '.join(references)}. "
                "Uninstall all but one."
            )
        try:
            return cast(T, resolve_name(references[0]))
        except (ImportError, AttributeError, ValueError) as error:
            raise PesError(
                f"Cannot load the {self.kind} {name!r} from {references[0]}: {error}"
            ) from error

    def get(self, name: str, default: Any = None) -> Any:
        # The inherited method expects KeyError for an unknown name.
        return self[name] if name in self else default

    def __contains__(self, name: object) -> bool:
        return name in self._builtins or name in self._plugin_references

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._builtins, *sorted(self._plugin_references)]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @cached_property
    def _plugin_references(self) -> dict[str, set[str]]:
        # Scanning the installed distributions is slow, so built-in names never wait for it.
        references: dict[str, set[str]] = {}
        for entry_point in entry_points(group=self.group):
            references.setdefault(entry_point.name, set()).add(entry_point.value)
        return references
