"""Annotations that declare a setting's valid values.

Validation, `--help`, `ros2 param describe` and the reference all read these annotations:

    steps: PositiveInt = 10_000
    dead_zone: Annotated[float, Interval(ge=0, lt=1)] = 0.05
    head: Literal["l1", "gmm"] = "l1"
    encoder: Annotated[str, Choices(ENCODERS)] = "compact"
"""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from annotated_types import Interval as Interval

PositiveInt = Annotated[int, Interval(gt=0)]
PositiveFloat = Annotated[float, Interval(gt=0)]
NonNegativeInt = Annotated[int, Interval(ge=0)]
NonNegativeFloat = Annotated[float, Interval(ge=0)]

MAY_BE_PATH = "may_be_path"
PathOrName = Annotated[str, MAY_BE_PATH]
"""A string that a `--config` file resolves like a path, if that path exists."""


@dataclass(frozen=True, eq=False)
class Choices:
    """Restricts a string to `names`, which are read at each use, so a `Registry` may grow."""

    names: Collection[str]


@dataclass(frozen=True)
class FieldType:
    """An annotation, split into its base type and its constraints."""

    base: Any
    """The type without `Annotated`, `Literal` and `| None`."""
    is_optional: bool
    choices: Collection[str] | None
    interval: Interval | None
    metadata: tuple[object, ...]
    """All arguments of `Annotated`, including other libraries'."""

    @classmethod
    def from_annotation(cls, annotation: Any) -> "FieldType":
        base = annotation
        is_optional = False
        metadata: list[object] = []
        while (origin := get_origin(base)) in (Annotated, Union, UnionType):
            if origin is Annotated:
                base, *arguments = get_args(base)
                metadata += arguments
                continue
            base, *others = [member for member in get_args(base) if member is not NoneType]
            if others:
                raise TypeError(f"A setting's only valid union is `T | None`, got {annotation}.")
            is_optional = True

        choices = next((item.names for item in metadata if isinstance(item, Choices)), None)
        if origin is Literal:
            choices = get_args(base)
            base = str
        elif origin is None and isinstance(base, type) and issubclass(base, Enum):
            choices = [member.value for member in base]
        return cls(
            base=base,
            is_optional=is_optional,
            choices=choices,
            interval=next((item for item in metadata if isinstance(item, Interval)), None),
            metadata=tuple(metadata),
        )

    @property
    def item_type(self) -> "FieldType | None":
        """The type of a tuple's or list's items, or of a dict's values."""
        origin = get_origin(self.base)
        if origin not in (tuple, list, dict):
            return None
        return FieldType.from_annotation(get_args(self.base)[1 if origin is dict else 0])

    @property
    def length(self) -> int | None:
        """The number of items, for a tuple of fixed length."""
        arguments = get_args(self.base)
        is_fixed = get_origin(self.base) is tuple and arguments[-1] is not Ellipsis
        return len(arguments) if is_fixed else None

    @property
    def is_constrained(self) -> bool:
        """Whether the type, or its item type, declares choices or an interval."""
        if self.choices is not None or self.interval is not None:
            return True
        return self.item_type is not None and self.item_type.is_constrained


def format_interval(interval: Interval) -> str:
    """Return a phrase that completes "must be", such as "positive" or "in [0, 1)"."""
    lower = interval.ge if interval.gt is None else interval.gt
    upper = interval.le if interval.lt is None else interval.lt
    if lower is None:
        return f"at most {upper}" if interval.lt is None else f"less than {upper}"
    if upper is not None:
        opening = "[" if interval.gt is None else "("
        closing = "]" if interval.lt is None else ")"
        return f"in {opening}{lower}, {upper}{closing}"
    if interval.gt is None:
        return "non-negative" if lower == 0 else f"at least {lower}"
    return "positive" if lower == 0 else f"greater than {lower}"
