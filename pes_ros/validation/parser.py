"""Validation of settings: rig files, ROS parameters, file headers and constructor arguments."""

import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_type_hints, overload

import numpy as np
from pydantic_core import ErrorDetails, SchemaValidator, ValidationError

from pes_ros.errors import PesError, describe_unknown_name
from pes_ros.validation import schema
from pes_ros.validation.field_types import FieldType

T = TypeVar("T")

# Through aliases, a few lines of YAML can stand for a value that is too large to print.
_SHORT_REPR = reprlib.Repr()
_SHORT_REPR.maxlevel = 2
_SHORT_REPR.maxlist = 8
_SHORT_REPR.maxstring = 200


@overload
def parse_value(
    annotation: type[T], value: object, key: str = "", base_directory: Path | None = None
) -> T: ...
@overload
def parse_value(
    annotation: Any, value: object, key: str = "", base_directory: Path | None = None
) -> Any: ...
def parse_value(
    annotation: Any, value: object, key: str = "", base_directory: Path | None = None
) -> Any:
    """Build an instance of `annotation` from plain data, as read from YAML or JSON.

    Args:
        annotation: A dataclass, scalar, path, enum, tuple, list or dict type.
        value: The data.
        key: The dotted key of `value`, for error messages.
        base_directory: The directory that relative paths in `value` start from.

    Raises:
        PesError: A key is unknown or missing, or a value has the wrong type or is out of range.
    """
    try:
        return _get_validator(annotation).validate_python(value, context=base_directory)
    except ValidationError as error:
        message = _describe_errors(error.errors(include_url=False), key)
    # A chained ValidationError would put the whole input into a traceback.
    raise PesError(message)


def validate_fields(settings: Any) -> None:
    """Check the fields of a dataclass instance that declare choices or an interval.

    Call it first in `__post_init__`, so that direct construction is checked like a file.
    """
    for name, annotation in _get_constrained_annotations(settings.__class__).items():
        validate_argument(name, getattr(settings, name), annotation)


def validate_argument(name: str, value: object, annotation: Any) -> None:
    """Raise `PesError`, naming the parameter `name`, if `value` does not match `annotation`."""
    parse_value(annotation, value.item() if isinstance(value, np.generic) else value, f"`{name}`")


def require_parameter_keys(section: str, keys: Iterable[str]) -> None:
    """Reject a key with a dot, which ROS would interpret as a nested parameter."""
    for key in keys:
        if "." in key:
            raise PesError(f"{section}: a key must not contain '.', got {key!r}.")


@cache
def _get_validator(annotation: Any) -> SchemaValidator:
    return SchemaValidator(schema.build_schema(FieldType.from_annotation(annotation)))


@cache
def _get_constrained_annotations(settings_class: Any) -> dict[str, Any]:
    annotations = get_type_hints(settings_class, include_extras=True)
    return {
        field.name: annotations[field.name]
        for field in fields(settings_class)
        if FieldType.from_annotation(annotations[field.name]).is_constrained
    }


def _describe_errors(errors: Sequence[ErrorDetails], root_key: str) -> str:
    """Return a message for the first error. Keys that one section lacks are listed together."""
    error = errors[0]
    context = error.get("ctx", {})
    key = _join_key(root_key, error["loc"])
    match error["type"]:
        case "missing":
            location = error["loc"][:-1]
            names = [
                str(other["loc"][-1])
                for other in errors
                if other["type"] == "missing" and other["loc"][:-1] == location
            ]
            reason = f"{', '.join(names)} must be given; there is no default."
            return _add_prefix(_join_key(root_key, location), reason)
        case schema.INVALID_SECTION:
            return _add_prefix(key, context["reason"])
        case schema.UNKNOWN_KEY:
            category = f"key in {key}:" if key else "key"
            return describe_unknown_name(category, context["name"], context["choices"])
        case schema.UNKNOWN_CHOICE:
            return describe_unknown_name(key or "value", context["name"], context["choices"])
    found = _SHORT_REPR.repr(error["input"])
    if error["type"] == schema.OUT_OF_RANGE:
        return f"{key or 'The value'} must be {error['msg']}, got {found}."
    needs_quotes = error["msg"] == "a string" and not isinstance(error["input"], list | dict | None)
    hint = " Put it in quotes." if needs_quotes else ""
    return f"{key or 'top level'}: expected {error['msg']}, got {found}.{hint}"


def _join_key(root_key: str, location: Sequence[int | str]) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
    return (root_key + "".join(parts)).removeprefix(".")


def _add_prefix(key: str, message: str) -> str:
    return f"{key}: {message}" if key else message
