"""`--config FILE.yaml`: a command's options in a file."""

from pathlib import Path
from typing import Any, get_origin

from pes_ros.cli.option_tree import iterate_options
from pes_ros.errors import PesError, require_known
from pes_ros.system.paths import resolve_path
from pes_ros.validation.parser import parse_value
from pes_ros.validation.yaml_file import read_yaml


def load_config_file(path: str | Path, command_class: Any) -> dict[str, object]:
    """Return the validated values that the file gives for options of `command_class`, by name.

    Each key is an option's name, with underscores or hyphens. Relative paths start from the file's
    directory. An option that takes a list also takes a single value.
    """
    path = resolve_path(path)
    options = {option.name: option for option in iterate_options(command_class)}
    values: dict[str, object] = {}
    try:
        content = read_yaml(path)
        for key, value in parse_value(
            dict[str, object], {} if content is None else content
        ).items():
            name = key.replace("-", "_")
            require_known("key", name, options)
            if name in values:
                raise PesError(f"{name} is given twice.")
            field = options[name].field
            if isinstance(value, str) and get_origin(field.field_type.base) in (list, tuple):
                value = [value]
            values[name] = parse_value(field.annotation, value, key, base_directory=path.parent)
    except PesError as error:
        raise PesError(f"Config file {path}: {error}") from error
    return values
