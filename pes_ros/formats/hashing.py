"""The hashes in the names of imported episodes.

A repeated import recognizes an episode by its name, so the hashed text is a stored format. The
schemas below spell that text out, and renaming a class or adding a field does not change it.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from pes_ros.formats.rosbag.topic_map import TopicMap
from pes_ros.formats.tabular.column_map import ColumnMap
from pes_ros.formats.tabular.joint_map import JointColumnMap
from pes_ros.vision.preprocessing import Camera


class _HashSchema(NamedTuple):
    """A dataclass is hashed as the text `label(field=value, ...)`."""

    label: str
    field_names: str
    """The hashed fields in order, separated by spaces."""
    nested: Mapping[str, "_HashSchema"]
    """The schema of each field that holds a dataclass."""


_ROBOT = _HashSchema("Robot", "name base_frame tool_point gripper", {})
_CAMERA = _HashSchema("Camera", "view image_size_px lens lens_strength lens_seed crop depth", {})
_SELECTORS = {
    "position": _HashSchema("Position", "source pick unit scale", {}),
    "rotation": _HashSchema("Orientation", "source pick form unit scale", {}),
    "gripper": _HashSchema("Opening", "source pick open closed", {}),
}
_COMMON_MAP_FIELDS = "robot cameras rate_hz task views crops bgr bottom_up state action"
_COLUMN_MAP = _HashSchema(
    label="ColumnMap",
    field_names=f"{_COMMON_MAP_FIELDS} base_in_world success otherwise",
    nested={
        "robot": _ROBOT,
        "state": _HashSchema("State", "frame position rotation gripper", _SELECTORS),
        "action": _HashSchema("Action", "kind frame position rotation gripper", _SELECTORS),
    },
)
_TOPIC_MAP = _HashSchema(
    label="TopicMap",
    field_names=f"{_COMMON_MAP_FIELDS} depth stamps",
    nested={
        "robot": _ROBOT,
        "state": _HashSchema("State", "topic frame gripper", _SELECTORS),
        "action": _HashSchema("Action", "kind topic frame scale gripper", _SELECTORS),
    },
)


def compute_content_hash(*parts: object) -> str:
    """Return the SHA-256 of arrays and built-in values, in hexadecimal."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.hexdigest()


def compute_map_hash(import_map: ColumnMap | JointColumnMap | TopicMap) -> str:
    """Return the settings hash of an episode that is converted with `import_map`."""
    if isinstance(import_map, JointColumnMap):
        return compute_content_hash(json.dumps(asdict(import_map)))
    schema = _TOPIC_MAP if isinstance(import_map, TopicMap) else _COLUMN_MAP
    return _hash_text(_format_value(import_map, schema))


def compute_camera_hash(cameras: Mapping[str, Camera]) -> str:
    """Return the settings hash of a robosuite episode that is imported through `cameras`."""
    items = (f"{slot!r}: {_format_value(camera, _CAMERA)}" for slot, camera in cameras.items())
    return _hash_text("{" + ", ".join(items) + "}")


def _format_value(value: object, schema: _HashSchema | None) -> str:
    if schema is None or value is None:
        return repr(value)
    fields = (
        f"{name}={_format_value(getattr(value, name), schema.nested.get(name))}"
        for name in schema.field_names.split()
    )
    return f"{schema.label}({', '.join(fields)})"


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
