"""The page of the public Python API."""

import inspect
import textwrap
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import cached_property
from typing import Any, get_args, get_type_hints

import docstring_parser

import pes_ros
from pes_ros.validation.descriptions import describe_fields
from reference.markdown import (
    require_text,
)


def generate_api_page() -> Iterator[str]:
    yield "# Python API"
    yield f"```python\nfrom pes_ros import {', '.join(pes_ros.__all__)}\n```"
    result_classes: dict[Any, None] = {}
    for name in pes_ros.__all__:
        member = getattr(pes_ros, name)
        yield f"## `{name}`"
        yield from _format_member(member, level=3)
        for function in _list_methods(member) if inspect.isclass(member) else [member]:
            return_type = get_type_hints(function).get("return")
            result_classes |= dict.fromkeys(_find_result_classes(return_type, "pes_ros."))

    yield "## Results"
    for result_class in result_classes:
        if result_class.__name__ not in pes_ros.__all__:
            yield f"### `{result_class.__name__}`"
            if is_dataclass(result_class):
                yield from _format_attributes(result_class)
            else:
                yield from _format_member(result_class, level=4)


def _format_member(member: Any, level: int) -> Iterator[str]:
    """Yield the blocks of a function, or of a class with headings of `level` for its methods."""
    yield from _format_callable(member.__name__, member)
    if inspect.isclass(member):
        yield from _format_attributes(member)
        for method in _list_methods(member):
            if method.__name__ != "__getitem__":
                yield f"{'#' * level} `{member.__name__}.{method.__name__}`"
                yield from _format_callable(method.__name__, method)


def _list_methods(owner: Any) -> list[Any]:
    """Return the class's own public methods and any `__getitem__`, in the order of the source."""
    names = [name for name in vars(owner) if name == "__getitem__" or not name.startswith("_")]
    members = (getattr(owner, name) for name in names)
    return [member for member in members if inspect.isfunction(member) or inspect.ismethod(member)]


def _find_result_classes(annotation: Any, module_prefix: str) -> Iterator[Any]:
    """Yield the classes in `annotation`, and those of their fields from the same module."""
    if inspect.isclass(annotation) and annotation.__module__.startswith(module_prefix):
        yield annotation
        for field_annotation in get_type_hints(annotation).values():
            yield from _find_result_classes(field_annotation, annotation.__module__)
    for argument in get_args(annotation):
        yield from _find_result_classes(argument, module_prefix)


def _format_attributes(owner: Any) -> list[str]:
    """Return one block that lists the public fields and properties, or no block."""
    texts = (
        {field.name: field.text for field in describe_fields(owner)} if is_dataclass(owner) else {}
    )
    members = {name: item for base in owner.__mro__[::-1] for name, item in vars(base).items()}
    for name, member in members.items():
        if isinstance(member, property | cached_property):
            texts[name] = " ".join((member.__doc__ or "").split())
    lines = [
        f"- `.{name}`: {require_text(text, owner, name)}"
        for name, text in texts.items()
        if not name.startswith("_")
    ]
    return ["\n".join(lines)] if lines else []


def _format_callable(name: str, member: Any) -> Iterator[str]:
    """Yield the signature without annotations, the description, and the documented sections."""
    text = require_text(member.__doc__, member, "__doc__")
    docstring = docstring_parser.parse(text, docstring_parser.DocstringStyle.GOOGLE)
    if inspect.isroutine(member) or any(item.args[0] == "param" for item in docstring.params):
        parameters = [
            parameter.replace(annotation=inspect.Parameter.empty)
            for parameter in inspect.signature(member).parameters.values()
            if parameter.name != "self"
        ]
        call = textwrap.fill(
            f"{name}{inspect.Signature(parameters)}", 100, subsequent_indent="    "
        )
        yield f"```python\n{call}\n```"
    yield from filter(None, (docstring.short_description, docstring.long_description))
    items = [
        *((f"`{item.arg_name}`", item.description) for item in docstring.params),
        *(("Returns", item.description) for item in docstring.many_returns),
        *((f"Raises `{item.type_name}`", item.description) for item in docstring.raises),
    ]
    if items:
        yield "\n".join(f"- {label}: {' '.join((text or '').split())}" for label, text in items)
