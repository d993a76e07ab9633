"""Descriptions of a settings dataclass's fields, for `--help`, ROS and the reference."""

import ast
import inspect
import sys
from dataclasses import MISSING, dataclass, fields
from functools import cache
from itertools import pairwise
from typing import Any, get_type_hints

from pes_ros.validation.field_types import FieldType


@dataclass(frozen=True)
class FieldDescription:
    """One field of a settings dataclass."""

    name: str
    annotation: Any
    field_type: FieldType
    default: Any
    """The default value, or `dataclasses.MISSING` for a required field."""
    declaring_class: type

    @property
    def text(self) -> str:
        """The docstring under the field, on one line. It is empty if there is none."""
        docstrings = _read_docstrings(self.declaring_class.__module__)
        return docstrings.get((self.declaring_class.__name__, self.name), "")


def describe_fields(settings_class: Any) -> list[FieldDescription]:
    """Return a description of each constructor field of the dataclass `settings_class`."""
    annotations = get_type_hints(settings_class, include_extras=True)
    return [
        FieldDescription(
            name=field.name,
            annotation=annotations[field.name],
            field_type=FieldType.from_annotation(annotations[field.name]),
            default=field.default if field.default_factory is MISSING else field.default_factory(),
            declaring_class=next(
                base
                for base in settings_class.__mro__
                if field.name in inspect.get_annotations(base)
            ),
        )
        for field in fields(settings_class)
        if field.init
    ]


@cache
def _read_docstrings(module_name: str) -> dict[tuple[str, str], str]:
    """Return attribute docstrings by class and field. Python keeps them only in the source."""
    docstrings = {}
    for definition in ast.parse(inspect.getsource(sys.modules[module_name])).body:
        if isinstance(definition, ast.ClassDef):
            for pair in pairwise(definition.body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        docstrings[definition.name, name] = " ".join(text.split())
    return docstrings
