"""The pages of the rig file, the node parameters and the import maps."""

import ast
import inspect
from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass
from importlib import import_module
from typing import Any

from pes_ros.config.rig import Rig
from pes_ros.devices.cameras.camera_device import CameraDevice
from pes_ros.formats.import_map import ImportMap
from pes_ros.formats.rosbag.topic_map import TopicMap
from pes_ros.formats.tabular.column_map import ColumnMap
from pes_ros.formats.tabular.joint_map import JointColumnMap
from pes_ros.ros.bringup.launch_arguments import ARGUMENTS
from pes_ros.validation.descriptions import FieldDescription, describe_fields
from pes_ros.vision.preprocessing import Camera
from reference.markdown import (
    format_default,
    format_docstring,
    format_table,
    format_type,
    require_text,
    to_anchor,
)

_NODE_MODULES = {
    "<slot>/camera": ("io.camera_publisher", "nodes.camera"),
    "<slot>/encoder": ("nodes.encoder",),
    **{
        name: (f"nodes.{name}",)
        for name in ("policy", "arm", "teleop", "recorder", "overlay", "sim", "playback", "standin")
    },
}

_EXTRA_ROWS_BY_KEY = {
    # `load_rig` resolves these two keys, so they are not fields.
    "arm": [("`urdf`", "path", "", "An expanded URDF file, which provides joint position limits.")],
    "cameras.<slot>": [
        ("`device`", "[section](#camerasslotdevice)", "", "The frame source, on a real rig.")
    ],
}


class SettingsFormatter:
    """Formats settings dataclasses as tables. A class gets one table, and links thereafter."""

    def __init__(self) -> None:
        self.page = ""
        self.heading_prefix = ""
        self.link_by_class: dict[Any, str] = {}
        self.key_by_class: dict[Any, str] = {}

    def register_section(self, key: str, settings_class: Any) -> None:
        self.key_by_class[settings_class] = key
        self.link_by_class[settings_class] = f"{self.page}#{to_anchor(self.heading_prefix + key)}"

    def format_section(self, settings_class: Any, level: int) -> list[str]:
        """Return the heading and the table of a registered section, and then its subsections."""
        key = self.key_by_class[settings_class]
        blocks = self.format_fields(key, describe_fields(settings_class), level)
        return [f"{'#' * level} {self.heading_prefix}`{key}`", *blocks]

    def format_fields(self, key: str, fields: Iterable[FieldDescription], level: int) -> list[str]:
        """Return the table of `fields`, and then their subsections, with headings of `level`."""
        rows = []
        new_classes = []
        for field in fields:
            item_type = field.field_type.item_type
            base = (item_type or field.field_type).base
            type_text = format_type(field.field_type)
            if is_dataclass(base):
                if base not in self.link_by_class:
                    child_key = f"{key}.{field.name}".removeprefix(".")
                    if item_type:
                        child_key += ".<slot>" if field.name == "cameras" else ".<name>"
                    self.register_section(child_key, base)
                    new_classes.append(base)
                type_text = type_text.replace("section", f"[section]({self.link_by_class[base]})")
            text = require_text(field.text, field.declaring_class, field.name)
            rows.append((f"`{field.name}`", type_text, format_default(field), text))
        blocks = format_table("Key", [*rows, *_EXTRA_ROWS_BY_KEY.get(key, [])])
        for settings_class in new_classes:
            blocks += self.format_section(settings_class, level)
            if settings_class is Camera:
                self.register_section("cameras.<slot>.device", CameraDevice)
                blocks += self.format_section(CameraDevice, level)
        return blocks


def generate_rig_page(formatter: SettingsFormatter) -> Iterator[str]:
    yield "# Rig file"
    yield (
        "A rig file is YAML. An unknown key is an error, and relative paths start from the file's "
        "directory. Distances are in meters and angles in radians."
    )
    fields = [field for field in describe_fields(Rig) if field.name != "devices"]
    yield from formatter.format_fields("", fields, level=2)


def generate_parameters_page(formatter: SettingsFormatter) -> Iterator[str]:
    yield "# Launch arguments and node parameters"
    yield "## Launch arguments"
    yield (
        "These are the arguments of `stitched_policy.launch.py`. `teleop_record.launch.py` starts "
        "no policy, and requires `out`, the dataset directory."
    )
    rows = [f"| `{name}` | {text} |" for name, text in ARGUMENTS.items()]
    yield "\n".join(["| Argument | Description |", "|---|---|", *rows])
    yield "## Node parameters"
    yield (
        "The launch files set these from the rig file. `ros2 param set` can change those that are "
        "listed as live; the others are read-only. In simulation and playback, a camera's `view` "
        "and `depth` are live too."
    )
    for node_name, module_names in _NODE_MODULES.items():
        settings_classes, live_names = _find_declarations(module_names)
        yield f"### `{node_name}`"
        fields = [field for item in settings_classes for field in describe_fields(item)]
        sentences = [
            f"It has the keys of the rig's [`{formatter.key_by_class[base]}`]({link})."
            for base, link in formatter.link_by_class.items()
            if any(field.declaring_class is base for field in fields)
        ]
        if live_names:
            sentences.append(f"Live: {', '.join(f'`{name}`' for name in live_names)}.")
        if sentences:
            yield " ".join(sentences)
        own_fields = [f for f in fields if f.declaring_class not in formatter.link_by_class]
        yield from formatter.format_fields("", own_fields, level=4)


def _find_declarations(module_names: Iterable[str]) -> tuple[list[Any], list[str]]:
    """Return the settings classes that a node's modules declare, and their `MUTABLE_FIELDS`."""
    settings_classes = []
    live_names: list[str] = []
    for module_name in module_names:
        module = import_module(f"pes_ros.ros.{module_name}")
        live_names += getattr(module, "MUTABLE_FIELDS", ())
        for node in ast.walk(ast.parse(inspect.getsource(module))):
            match node:
                case ast.Call(ast.Name("declare_settings"), [_, ast.Name(class_name), *_]):
                    settings_classes.append(getattr(module, class_name))
    return settings_classes, live_names


def generate_maps_page(formatter: SettingsFormatter) -> Iterator[str]:
    yield "# Import maps"
    yield "`pes import --map` takes a YAML file that says where a dataset stores each quantity."
    yield "## Keys of every map"
    yield from formatter.format_fields("", describe_fields(ImportMap), level=3)
    for title, map_class in (
        ("Joint map", JointColumnMap),
        ("Column map", ColumnMap),
        ("Topic map", TopicMap),
    ):
        yield f"## {title}"
        yield format_docstring(map_class)
        fields = [f for f in describe_fields(map_class) if f.declaring_class is not ImportMap]
        formatter.heading_prefix = f"{title}: "
        yield from formatter.format_fields("", fields, level=3)
