"""Formatting of types, defaults and tables as Markdown."""

import re
from collections.abc import Sequence
from dataclasses import MISSING, is_dataclass
from enum import Enum
from pathlib import Path
from typing import Any, get_origin

from pes_ros.validation.descriptions import FieldDescription
from pes_ros.validation.field_types import FieldType, format_interval

_TYPE_NAMES = {bool: "bool", int: "int", float: "float", str: "string", Path: "path", Any: "value"}


class MissingDescriptionError(Exception):
    """A setting, option or API member has no docstring."""


def format_docstring(member: Any) -> str:
    return " ".join(require_text(member.__doc__, member, "__doc__").split())


def format_type(field_type: FieldType) -> str:
    if field_type.choices is not None:
        return ", ".join(f"`{choice}`" for choice in field_type.choices)
    if field_type.item_type:
        item_text = format_type(field_type.item_type)
        if field_type.length:
            return f"{field_type.length} x {item_text}"
        return f"{'map' if get_origin(field_type.base) is dict else 'list'} of {item_text}"
    if is_dataclass(field_type.base):
        return "section"
    name = _TYPE_NAMES[field_type.base]
    return f"{name}, {format_interval(field_type.interval)}" if field_type.interval else name


def format_default(field: FieldDescription) -> str:
    default = field.default.value if isinstance(field.default, Enum) else field.default
    if default is MISSING:
        return "required"
    if default in (None, "", (), [], {}) or is_dataclass(default):
        return ""
    if isinstance(default, tuple | list):
        default = f"[{', '.join(map(str, default))}]"
    return f"`{str(default).lower() if isinstance(default, bool) else default}`"


def format_table(first_heading: str, rows: Sequence[Sequence[str]]) -> list[str]:
    """Return one block with a table, or no block if there are no rows."""
    lines = [f"| {first_heading} | Type | Default | Description |", "|---|---|---|---|"]
    for row in rows:
        cells = (cell.replace("|", r"\|") for cell in row)
        lines.append(f"| {' | '.join(cells)} |")
    return ["\n".join(lines)] if rows else []


def require_text(text: str | None, owner: Any, name: str) -> str:
    if not text:
        raise MissingDescriptionError(f"{owner!r} has no description for {name}.")
    return text


def to_anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
