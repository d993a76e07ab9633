"""Views of a simulated camera that is moved from its mount, or has another field of view.

Their names have the form `CAMERA[:X,Y,Z,RX,RY,RZ][:fovDEGREES]`. A dataset or a checkpoint stores
such a name like that of any other view, so its images are never taken for the unmoved camera's.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.errors import PesError
from pes_ros.validation.field_types import Interval
from pes_ros.validation.parser import validate_argument

CameraOffset = tuple[float, float, float, float, float, float]
"""Meters, then a rotation vector in degrees, in the optical frame: x right, y down, z forward."""
OffsetArgument = str | Iterable[float]
FieldOfView = Annotated[float, Interval(ge=5, le=170)]
"""A vertical field of view, in degrees."""

ZERO_OFFSET: CameraOffset = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
_MAX_TRANSLATION_M = 3.0
_MAX_ROTATION_DEG = 360.0
_VIEW_PATTERN = re.compile(r"(.*?)(?::([^:]*,[^:]*))?(?::fov(\d+(?:\.\d+)?))?", re.DOTALL)


@dataclass(frozen=True)
class Viewpoint:
    """The parts of a view's name."""

    camera_name: str
    offset: CameraOffset = ZERO_OFFSET
    field_of_view_deg: float | None = None
    """By default, the camera's own."""

    def __post_init__(self) -> None:
        validate_argument("field_of_view_deg", self.field_of_view_deg, FieldOfView | None)

    @classmethod
    def from_view(cls, view: str) -> "Viewpoint":
        match = _VIEW_PATTERN.fullmatch(view)
        assert match
        camera_name, offset, field_of_view_deg = match.groups()
        return cls(
            camera_name=camera_name,
            offset=parse_offset(offset, "view") if offset else ZERO_OFFSET,
            field_of_view_deg=float(field_of_view_deg) if field_of_view_deg else None,
        )

    def to_view(self) -> str:
        view = self.camera_name
        if any(self.offset):
            view += f":{format_offset(self.offset)}"
        if self.field_of_view_deg:
            view += f":fov{self.field_of_view_deg:g}"
        return view


def move_view(
    view: str, offset: OffsetArgument = ZERO_OFFSET, field_of_view_deg: float | None = None
) -> str:
    """Return the name of `view` with its camera at `offset` from the mount, and that field of view.

    A non-zero offset replaces one that `view` already has, and so does a field of view.
    """
    viewpoint = Viewpoint.from_view(view)
    offset = parse_offset(offset)
    return Viewpoint(
        camera_name=viewpoint.camera_name,
        offset=offset if any(offset) else viewpoint.offset,
        field_of_view_deg=(
            viewpoint.field_of_view_deg if field_of_view_deg is None else field_of_view_deg
        ),
    ).to_view()


def parse_offset(offset: OffsetArgument, parameter: str = "camera_offset") -> CameraOffset:
    """Validate six numbers or their text `X,Y,Z,RX,RY,RZ`. An error names `parameter`."""
    try:
        values = offset.strip("[]() ").split(",") if isinstance(offset, str) else offset
        x, y, z, rx, ry, rz = map(float, values)
    except (TypeError, ValueError):
        raise PesError(
            f"`{parameter}`: expected an offset as X,Y,Z,RX,RY,RZ, in meters and then degrees, "
            f"got {offset!r}."
        ) from None
    limits = np.repeat([_MAX_TRANSLATION_M, _MAX_ROTATION_DEG], 3)
    if not (np.abs([x, y, z, rx, ry, rz]) <= limits).all():
        raise PesError(
            f"`{parameter}`: X, Y and Z must be within {_MAX_TRANSLATION_M:g} meters, and RX, RY "
            f"and RZ within {_MAX_ROTATION_DEG:g} degrees, got {offset!r}."
        )
    return x, y, z, rx, ry, rz


def format_offset(offset: CameraOffset) -> str:
    """Return `X,Y,Z,RX,RY,RZ`, with six significant digits."""
    # Adding zero removes the sign of a negative zero, so that equal offsets have equal names.
    return ",".join(f"{value + 0.0:g}" for value in offset)


def compute_offset_rotation(offset: CameraOffset) -> Array:
    """Return the matrix (3, 3) whose columns are the moved camera's axes, in the mount's frame."""
    rotation: Array = cv2.Rodrigues(np.radians(offset[3:]))[0]
    return rotation
