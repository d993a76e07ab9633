"""Parsing of a command line with tyro.

tyro receives a generated dataclass with the command's fields but none of its validation. Choices
and ranges thereby appear in the help, defaults can come from a config file, and an invalid value
gets the same message as in a file or a ROS parameter.
"""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, field, is_dataclass, make_dataclass
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, get_origin

import tyro

from pes_ros.cli.command_table import CommandSpec
from pes_ros.cli.config_file import load_config_file
from pes_ros.cli.option_tree import (
    CommandOption,
    create_command,
    iterate_options,
    list_visible_fields,
    replace_names_with_flags,
)
from pes_ros.validation.field_types import FieldType, format_interval

CONFIG_FILE_HELP = (
    "A YAML file of options, with keys such as `batch_size` for --batch-size. Flags override it. "
    "Relative paths in it start from its directory."
)
_MAX_METAVAR_LENGTH = 32


def parse_arguments(spec: CommandSpec, arguments: Sequence[str]) -> Any:
    """Return the command that `arguments` describe. For `--help` or a usage error, exit."""
    config_path = _find_config_path(arguments) if spec.accepts_config_file else None
    file_values = load_config_file(config_path, spec.command_class) if config_path else {}
    try:
        parsed = tyro.cli(
            _build_parser_class(spec, file_values),
            prog=f"pes {spec.name}",
            description=spec.summary,
            args=arguments,
            config=(tyro.conf.OmitArgPrefixes,),
        )
    except SystemExit as exit_request:
        # The examples are printed here because tyro would wrap their lines.
        if not exit_request.code:
            print(format_examples(spec.examples))
        raise

    values = _flatten_values(parsed)
    for option in iterate_options(spec.command_class):
        # tyro would append to a default from the file, which the flag is meant to replace.
        if option.is_repeatable and values[option.name] == option.field.default:
            values[option.name] = file_values.get(option.name, option.field.default)
    return create_command(spec.command_class, values)


def format_examples(examples: Sequence[str]) -> str:
    return "\n".join(["", "examples:", *(f"  {line}" for line in examples)])


def _build_parser_class(spec: CommandSpec, file_values: Mapping[str, object]) -> Any:
    def build_fields(settings_class: Any, defaults: Any) -> list[tuple[str, Any, Any]]:
        fields = []
        for description in list_visible_fields(settings_class, defaults):
            base = description.field_type.base
            if is_dataclass(base):
                section = _make_class(description.name, build_fields(base, description.default))
                fields.append((description.name, section, field()))
            else:
                fields.append(_build_field(spec, CommandOption(description), file_values))
        return fields

    fields = build_fields(spec.command_class, MISSING)
    if spec.accepts_config_file:
        argument = tyro.conf.arg(name="config", metavar="FILE.yaml", help=CONFIG_FILE_HELP)
        fields.insert(0, ("config_file", Annotated[Path | None, argument], field(default=None)))
    return _make_class(spec.command_class.__name__, fields)


def _build_field(
    spec: CommandSpec, option: CommandOption, file_values: Mapping[str, object]
) -> tuple[str, Any, Any]:
    field_type = option.field.field_type
    scalar_type = field_type.item_type or field_type
    text = replace_names_with_flags(option.text, spec.command_class)
    metavar = option.metavar or None
    if field_type.is_optional and not field_type.item_type:
        metavar = metavar or field_type.base.__name__.upper()
    if scalar_type.interval is not None:
        text += f" Must be {format_interval(scalar_type.interval)}."
    if scalar_type.choices is not None:
        metavar = f"{{{','.join(scalar_type.choices)}}}"
        if len(metavar) > _MAX_METAVAR_LENGTH:
            metavar = "NAME"
            text += f" Choices: {', '.join(scalar_type.choices)}."
    if option.is_positional and scalar_type.base is Path:
        metavar = option.metavar or option.flag + (" ..." if field_type.item_type else "")

    # A boolean from the file needs both --name and --no-name, so that a flag can override it.
    flag_markers = () if option.name in file_values else (tyro.conf.FlagCreatePairsOff,)
    annotation: Any = Annotated[
        (
            _build_annotation(field_type),
            *field_type.metadata,
            *flag_markers,
            tyro.conf.arg(metavar=metavar, help=text.strip()),
        )
    ]
    default = option.field.default
    if not option.is_repeatable:
        default = file_values.get(option.name, default)
    if isinstance(default, Enum):
        default = default.value
    if default is MISSING:
        return option.name, annotation, field()
    return option.name, annotation, field(default_factory=lambda: default)


def _build_annotation(field_type: FieldType) -> Any:
    """Return the type without constraints."""
    annotation: Any = field_type.base
    if field_type.choices is not None:
        annotation = str
    elif field_type.item_type is not None and field_type.length is None:
        item: Any = _build_annotation(field_type.item_type)
        annotation = list[item] if get_origin(annotation) is list else tuple[item, ...]
    return annotation | None if field_type.is_optional else annotation


def _make_class(name: str, fields: list[tuple[str, Any, Any]]) -> Any:
    return make_dataclass(name, fields, namespace={"__doc__": " "}, kw_only=True)


def _find_config_path(arguments: Sequence[str]) -> str | None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    # With `nargs`, a missing value is left for tyro to report.
    parser.add_argument("--config", nargs="?")
    config_path: str | None = parser.parse_known_args(arguments)[0].config
    return config_path


def _flatten_values(parsed: object) -> dict[str, object]:
    values: dict[str, object] = {}
    for name, value in vars(parsed).items():
        values |= _flatten_values(value) if is_dataclass(value) else {name: value}
    return values
