"""Parsing of untrusted files, with errors that name the file and the cause."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pes_ros.errors import PesError
from pes_ros.system.file_types import describe_type_mismatch, identify_file_type
from pes_ros.validation.parser import parse_value

T = TypeVar("T")


def parse_json(text: str | bytes) -> dict[str, Any]:
    """Return the JSON object in `text`, and raise `PesError` for anything else."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise PesError(f"its JSON is damaged ({error}).") from error
    if not isinstance(content, dict):
        raise PesError(f"its JSON is damaged (expected an object, got {type(content).__name__}).")
    return content


def get_field(record: Mapping[str, Any], key: str, annotation: type[T]) -> T:
    """Return `record[key]`, and raise `PesError` if it is missing or is not an `annotation`."""
    if key not in record:
        raise PesError(f"the key {key!r} is missing.")
    return parse_value(annotation, record[key], key)


@contextmanager
def prefix_errors(subject: object) -> Iterator[None]:
    """Start the message of any `PesError` with `subject`."""
    try:
        yield
    except PesError as error:
        raise PesError(f"{subject}: {error}") from error


def iterate_with_prefix(subject: object, items: Iterable[T]) -> Iterator[T]:
    """Yield `items` under `prefix_errors`, which does not apply to the consumer's errors."""
    with prefix_errors(subject):
        yield from items


@contextmanager
def report_damage(path: Path, expected_type: str, *error_types: type[Exception]) -> Iterator[None]:
    """Turn a parser's `error_types` into a `PesError`: `path` has another type, or is damaged.

    Errors of the operating system, such as a missing permission, propagate unchanged.
    """
    try:
        yield
    except error_types as error:
        if isinstance(error, OSError) and error.errno:
            raise
        file_type = identify_file_type(path)
        if file_type is not None and file_type != expected_type:
            raise PesError(describe_type_mismatch(path.name, file_type, expected_type)) from error
        detail = (str(error) or type(error).__name__) if path.stat().st_size else "it is empty"
        raise PesError(f"{path.name} is damaged ({detail}).") from error
