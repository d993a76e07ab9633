"""Persistence of parameters that were set at run time, across restarts of a node."""

import json
from collections.abc import Mapping
from pathlib import Path


class SavedParameters:
    """Parameter values by node name and parameter name. Without a `path`, nothing is stored."""

    def __init__(self) -> None:
        self.path: Path | None = None
        self._values: dict[str, dict[str, object]] = {}

    def open(self, path: Path) -> None:
        self.path = path
        self._values = json.loads(path.read_text()) if path.exists() else {}

    def get_values(self, node_name: str) -> dict[str, object]:
        return self._values.get(node_name, {})

    def update(self, node_name: str, changes: Mapping[str, object]) -> None:
        if self.path:
            self._values.setdefault(node_name, {}).update(changes)
            write_json(self.path, self._values)


def write_json(path: Path, content: object) -> None:
    """Replace `path` atomically. It need not survive a reboot, so no callback waits for a sync."""
    temporary_path = path.with_suffix(".partial")
    temporary_path.write_text(json.dumps(content))
    temporary_path.replace(path)


SAVED_PARAMETERS = SavedParameters()
"""This process's store, which the supervisor opens before it creates the node."""
