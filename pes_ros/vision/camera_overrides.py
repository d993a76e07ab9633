"""Replacement of the views and lenses of a set of cameras."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from pes_ros.errors import require_known
from pes_ros.validation.parser import validate_argument
from pes_ros.vision.faults.viewpoint import FieldOfView, OffsetArgument, move_view
from pes_ros.vision.lenses.effects import Lens
from pes_ros.vision.preprocessing import Camera


def override_cameras(
    cameras: Mapping[str, Camera],
    view: Mapping[str, str] | None = None,
    lens: Mapping[str, str] | None = None,
    camera_offset: Mapping[str, OffsetArgument] | None = None,
    field_of_view_deg: Mapping[str, float] | None = None,
) -> dict[str, Camera]:
    """Return `cameras` with the slots that the other arguments name changed.

    Args:
        cameras: The cameras by slot.
        view: By slot, the name of another view.
        lens: By slot, a lens as `NAME[:STRENGTH[:SEED]]`.
        camera_offset: By slot, the simulated camera's offset from its mount.
        field_of_view_deg: By slot, the simulated camera's vertical field of view.

    Raises:
        PesError: A slot or a lens is unknown, or a value is malformed.
    """
    validate_slot_values("view", view, str, cameras)
    validate_slot_values("lens", lens, str, cameras)
    validate_slot_values("camera_offset", camera_offset, object, cameras)
    validate_slot_values("field_of_view_deg", field_of_view_deg, FieldOfView, cameras)
    result = dict(cameras)
    for slot, view_name in (view or {}).items():
        result[slot] = replace(result[slot], view=view_name)
    for slot, lens_text in (lens or {}).items():
        result[slot] = result[slot].with_lens(Lens.from_text(lens_text))
    for slot, offset in (camera_offset or {}).items():
        result[slot] = replace(result[slot], view=move_view(result[slot].view, offset))
    for slot, angle_deg in (field_of_view_deg or {}).items():
        view_name = move_view(result[slot].view, field_of_view_deg=angle_deg)
        result[slot] = replace(result[slot], view=view_name)
    return result


def validate_slot_values(
    parameter: str, values: Mapping[str, object] | None, value_type: Any, slots: Collection[str]
) -> None:
    """Raise `PesError` unless `values` maps some of `slots` to values of `value_type`."""
    validate_argument(parameter, values or {}, dict[str, value_type])
    for slot in values or {}:
        require_known("slot", slot, slots)
