"""Translation of type annotations into pydantic-core schemas.

Every node validates its parameters at start-up. The `pydantic` package, which would do this
translation, costs each process about four times as much CPU time and memory as its core alone.
"""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, asdict, fields, is_dataclass
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any, get_origin, get_type_hints

from pydantic_core import CoreSchema, PydanticCustomError, core_schema

from pes_ros.errors import PesError
from pes_ros.system.paths import expand_user, resolve_relative_path
from pes_ros.validation.field_types import MAY_BE_PATH, FieldType, format_interval

WRONG_TYPE = "wrong_type"
OUT_OF_RANGE = "out_of_range"
UNKNOWN_CHOICE = "unknown_choice"
UNKNOWN_KEY = "unknown_key"
INVALID_SECTION = "invalid_section"

_SCALARS: dict[type, tuple[Callable[..., CoreSchema], str]] = {
    bool: (core_schema.bool_schema, "true or false"),
    int: (core_schema.int_schema, "an integer"),
    float: (partial(core_schema.float_schema, allow_inf_nan=False), "a number"),
    str: (core_schema.str_schema, "a string"),
}


def build_schema(field_type: FieldType) -> CoreSchema:
    """Return a schema that converts only int to float, list to tuple and dict to dataclass."""
    if field_type.base in (Any, object):
        return core_schema.any_schema()
    if is_dataclass(field_type.base):
        schema = _build_dataclass_schema(field_type.base)
    elif field_type.item_type is not None:
        schema = _build_container_schema(field_type, build_schema(field_type.item_type))
    elif field_type.choices is not None:
        schema = _build_choice_schema(field_type.base, field_type.choices)
    elif field_type.base is Path or MAY_BE_PATH in field_type.metadata:
        schema = _build_path_schema(field_type)
    else:
        schema = _build_scalar_schema(field_type)
    return core_schema.nullable_schema(schema) if field_type.is_optional else schema


def _build_scalar_schema(field_type: FieldType) -> CoreSchema:
    create_schema, description = _SCALARS[field_type.base]
    schema = core_schema.custom_error_schema(
        create_schema(strict=True), WRONG_TYPE, custom_error_message=description
    )
    if field_type.interval is None:
        return schema
    range_schema = core_schema.custom_error_schema(
        create_schema(**asdict(field_type.interval)),
        OUT_OF_RANGE,
        custom_error_message=format_interval(field_type.interval),
    )
    return core_schema.chain_schema([schema, range_schema])


def _build_choice_schema(base: type, choices: Collection[str]) -> CoreSchema:
    def normalize_choice(value: object) -> object:
        if isinstance(value, Enum):
            return value.value
        # ROS reads YAML 1.1, in which a bare `off` is false.
        return "off" if value is False and "off" in choices else value

    def convert_choice(name: str) -> object:
        if name not in choices:
            raise PydanticCustomError(UNKNOWN_CHOICE, "", {"name": name, "choices": list(choices)})
        return base(name)

    return _wrap_schema(normalize_choice, _build_string_schema(), convert_choice)


def _build_path_schema(field_type: FieldType) -> CoreSchema:
    def resolve_name(name: str, info: core_schema.ValidationInfo) -> Path | str:
        base_directory = info.context
        if base_directory is None:
            return expand_user(name) if field_type.base is Path else name
        path = resolve_relative_path(base_directory, name)
        if field_type.base is not Path:
            return str(path) if name and os.path.exists(path) else name  # noqa: PTH110
        if not name:
            raise PydanticCustomError(WRONG_TYPE, "a path")
        return path

    string_schema = core_schema.no_info_before_validator_function(
        lambda value: str(value) if isinstance(value, Path) else value, _build_string_schema()
    )
    return core_schema.with_info_after_validator_function(resolve_name, string_schema)


def _build_container_schema(field_type: FieldType, item_schema: CoreSchema) -> CoreSchema:
    # With `fail_fast`, YAML aliases cannot multiply one invalid item into millions of errors.
    container_class = get_origin(field_type.base)
    if container_class is dict:
        return core_schema.no_info_before_validator_function(
            _require_mapping, core_schema.dict_schema(values_schema=item_schema, fail_fast=True)
        )

    length = field_type.length
    description = "a list" if length is None else f"a list of {length} values"

    def require_sequence(value: object) -> object:
        if not isinstance(value, list | tuple) or length not in (None, len(value)):
            raise PydanticCustomError(WRONG_TYPE, description)
        return value

    list_schema = core_schema.list_schema(item_schema, fail_fast=True)
    return _wrap_schema(require_sequence, list_schema, container_class)


def _build_dataclass_schema(settings_class: Any) -> CoreSchema:
    annotations = get_type_hints(settings_class, include_extras=True)
    field_schemas = {
        field.name: core_schema.typed_dict_field(
            build_schema(FieldType.from_annotation(annotations[field.name])),
            required=field.default is MISSING and field.default_factory is MISSING,
        )
        for field in fields(settings_class)
        if field.init
    }

    def require_known_keys(value: object) -> object:
        # This comes first, because a misspelled key also makes the correct one appear missing.
        for key in _require_mapping(value):
            if key not in field_schemas:
                context = {"name": key, "choices": list(field_schemas)}
                raise PydanticCustomError(UNKNOWN_KEY, "", context)
        return value

    def create_instance(values: dict[str, object]) -> object:
        try:
            return settings_class(**values)
        except PesError as error:
            raise PydanticCustomError(INVALID_SECTION, "", {"reason": str(error)}) from error

    return _wrap_schema(
        require_known_keys, core_schema.typed_dict_schema(field_schemas), create_instance
    )


def _build_string_schema() -> CoreSchema:
    return _build_scalar_schema(FieldType.from_annotation(str))


def _require_mapping(value: object) -> Mapping[str, object]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise PydanticCustomError(WRONG_TYPE, "`name: value` entries")
    return value


def _wrap_schema(before: Callable[[Any], Any], schema: CoreSchema, after: Any) -> CoreSchema:
    """Return a schema that applies `before`, then `schema`, then `after`."""
    return core_schema.no_info_after_validator_function(
        after, core_schema.no_info_before_validator_function(before, schema)
    )
