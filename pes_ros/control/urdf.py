"""Joint position limits from a URDF file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from pes_ros.errors import PesError, require_known


def fill_position_limits(limits: Mapping[str, Mapping[str, Any]], urdf: Path) -> dict[str, Any]:
    """Return a rig's `joint_limits` entries with their missing positions read from `urdf`.

    An entry may narrow the URDF's range but not widen it.
    """
    try:
        root = ElementTree.parse(urdf).getroot()
    except (OSError, ElementTree.ParseError) as error:
        raise PesError(f"cannot read {urdf} as URDF: {error}.") from error
    # Only the root's direct children are joints: <ros2_control> repeats their names.
    joints = {element.get("name", ""): element for element in root.findall("joint")}
    if not joints:
        raise PesError(f"{urdf} has no <joint>. If it is a xacro file, expand it with xacro first.")
    filled = {}
    for name, entry in limits.items():
        if not {"min_position", "max_position"} <= entry.keys():
            require_known(f"joint in {urdf}:", name, joints)
        bounds = _read_position_limits(joints[name], urdf) if name in joints else {}
        for key in bounds.keys() & entry.keys():
            low, high = bounds.values()
            if isinstance(entry[key], int | float) and not low <= entry[key] <= high:
                raise PesError(f"{name}.{key} is {entry[key]}, outside the URDF's {low} to {high}.")
        filled[name] = {**bounds, **entry}
    return filled


def _read_position_limits(joint: ElementTree.Element, urdf: Path) -> dict[str, float]:
    """Return the range of <limit>, narrowed by <safety_controller>. A continuous joint has none."""
    limit = joint.find("limit")
    safety = joint.find("safety_controller")
    if limit is None or joint.get("type") not in ("revolute", "prismatic"):
        return {}
    soft_limits = {} if safety is None else safety.attrib
    try:
        low = max(float(limit.get("lower", 0)), float(soft_limits.get("soft_lower_limit", "-inf")))
        high = min(float(limit.get("upper", 0)), float(soft_limits.get("soft_upper_limit", "inf")))
    except ValueError as error:
        raise PesError(
            f"{urdf}: a limit of {joint.get('name')} is not a number ({error}). If it is a xacro "
            "file, expand it with xacro first."
        ) from error
    return {"min_position": low, "max_position": high}
