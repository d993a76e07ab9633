"""The text that `ros2 param describe` shows, derived from the settings dataclasses."""

from collections.abc import Iterator
from dataclasses import dataclass, is_dataclass
from typing import Any, get_origin

from pes_ros.validation.descriptions import describe_fields
from pes_ros.validation.field_types import FieldType, format_interval

_ROS_TYPE_NAMES = {bool: "boolean", int: "integer", float: "double"}


@dataclass(frozen=True)
class ParameterDescription:
    name: str
    text: str
    constraints: str
    """The valid type, choices and range. ROS itself shows only the current value's type."""


def describe_settings(settings: Any, prefix: str = "") -> Iterator[ParameterDescription]:
    """Yield a description for each parameter of `settings`, including its nested sections."""
    for field in describe_fields(type(settings)):
        name = prefix + field.name
        value = getattr(settings, field.name)
        field_type = field.field_type
        value_by_name = {name: value}
        if get_origin(field_type.base) is dict and field_type.item_type:
            field_type = field_type.item_type
            value_by_name = {f"{name}.{key}": entry for key, entry in (value or {}).items()}
        for entry_name, entry in value_by_name.items():
            if is_dataclass(entry):
                yield from describe_settings(entry, f"{entry_name}.")
            elif not is_dataclass(field_type.base):
                yield ParameterDescription(entry_name, field.text, _format_constraints(field_type))


def _format_constraints(field_type: FieldType) -> str:
    scalar_type = field_type.item_type or field_type
    type_name = _ROS_TYPE_NAMES.get(scalar_type.base, "string")
    if field_type.item_type:
        type_name += " array"
    if field_type.length:
        type_name += f" of length {field_type.length}"
    sentences = [f"Type: {type_name}."]
    if scalar_type.choices is not None:
        sentences.append(f"Choices: {', '.join(scalar_type.choices)}.")
    if scalar_type.interval is not None:
        sentences.append(f"Must be {format_interval(scalar_type.interval)}.")
    return " ".join(sentences)
