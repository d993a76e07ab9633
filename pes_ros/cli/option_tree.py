"""The options of a command dataclass, including those of its nested settings sections."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass, is_dataclass, replace
from typing import Any, get_args

from tyro.conf import Positional, Suppress, UseAppendAction

from pes_ros.validation.descriptions import FieldDescription, describe_fields
from pes_ros.validation.parser import parse_value


@dataclass(frozen=True)
class CommandOption:
    """A flag or a positional argument. Its name is unique within the command."""

    field: FieldDescription

    @property
    def name(self) -> str:
        return self.field.name

    @property
    def flag(self) -> str:
        """The spelling in help and errors: `--batch-size`, or `DATA` for a positional argument."""
        return self.name.upper() if self.is_positional else f"--{self.name.replace('_', '-')}"

    @property
    def switch(self) -> str:
        """The flag that changes the default, which is `--no-name` for a boolean that is true."""
        return f"--no-{self.flag[2:]}" if self.field.default is True else self.flag

    @property
    def is_positional(self) -> bool:
        return _has_marker(self.field, Positional)

    @property
    def is_repeatable(self) -> bool:
        return _has_marker(self.field, UseAppendAction)

    @property
    def text(self) -> str:
        return self.field.text or self._get_tyro_argument("help")

    @property
    def metavar(self) -> str:
        """The placeholder that the field declares for its value, if any."""
        return self._get_tyro_argument("metavar")

    def _get_tyro_argument(self, name: str) -> str:
        values = (getattr(item, name, None) for item in reversed(self.field.field_type.metadata))
        return next(filter(None, values), "")


def list_visible_fields(settings_class: Any, defaults: Any = MISSING) -> list[FieldDescription]:
    """Return the fields that are not marked `Suppress`, with any values of `defaults`."""
    fields = [
        field for field in describe_fields(settings_class) if not _has_marker(field, Suppress)
    ]
    if defaults is MISSING:
        return fields
    return [replace(field, default=getattr(defaults, field.name)) for field in fields]


def iterate_options(settings_class: Any, defaults: Any = MISSING) -> Iterator[CommandOption]:
    for field in list_visible_fields(settings_class, defaults):
        if is_dataclass(field.field_type.base):
            yield from iterate_options(field.field_type.base, field.default)
        else:
            yield CommandOption(field)


def create_command(
    settings_class: Any, values: Mapping[str, object], defaults: Any = MISSING
) -> Any:
    """Validate `values`, which has one entry for each option, and construct `settings_class`."""
    arguments = {}
    for field in list_visible_fields(settings_class, defaults):
        if is_dataclass(field.field_type.base):
            arguments[field.name] = create_command(field.field_type.base, values, field.default)
        elif values[field.name] == field.default:
            arguments[field.name] = field.default
        else:
            flag = CommandOption(field).flag
            arguments[field.name] = parse_value(field.annotation, values[field.name], flag)
    return settings_class(**arguments) if defaults is MISSING else replace(defaults, **arguments)


def replace_names_with_flags(message: str, command_class: Any) -> str:
    """Return `message` with each backticked option name replaced by its flag."""
    if "`" not in message:
        return message
    flags = {option.name: option.flag for option in iterate_options(command_class)}
    return re.sub(r"`(\w+)`", lambda match: flags.get(match[1], match[0]), message)


def _has_marker(field: FieldDescription, marker: Any) -> bool:
    return get_args(marker[int])[1] in field.field_type.metadata
