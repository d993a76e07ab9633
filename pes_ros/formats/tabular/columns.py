"""Conversion of episode tables to source episodes, according to a column map or a joint map."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from textwrap import indent
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.data.episodes.bag_writer import KEPT, SUCCESS
from pes_ros.errors import PesError, require_known
from pes_ros.formats import poses
from pes_ros.formats.hashing import compute_content_hash, compute_map_hash
from pes_ros.formats.import_map import (
    ABSOLUTE,
    VELOCITY,
    GripperSelector,
    ValueSelector,
    create_missing_map_error,
    load_map,
)
from pes_ros.formats.lerobot.map_inference import infer_joint_map
from pes_ros.formats.safe_io import parse_json, prefix_errors
from pes_ros.formats.source_episode import SourceEpisode, encode_steps
from pes_ros.formats.tabular.column_map import (
    BASE_FRAME,
    COLUMN_MAP_TEMPLATE,
    METERS_PER_UNIT,
    RADIANS_PER_UNIT,
    TOOL_FRAME,
    WORLD_FRAME,
    ColumnMap,
    PositionSelector,
    RotationSelector,
)
from pes_ros.formats.tabular.joint_map import JOINT_MAP_TEMPLATE, JointColumnMap
from pes_ros.formats.tabular.table import EpisodeTable
from pes_ros.validation.parser import parse_value

_TableMap = ColumnMap | JointColumnMap


def convert_tables(
    tables: Iterable[EpisodeTable], map_path: Path | None, embedded_map: str | bytes | None
) -> Iterator[SourceEpisode]:
    """Yield a source episode for each table.

    The map is read from `map_path`, or else from the JSON `embedded_map` of an exported dataset.
    Without either, it is inferred from the first table's value names.
    """
    table_map = None
    if map_path:
        table_map = load_map(_parse_map, map_path)
    elif embedded_map:
        with prefix_errors("its embedded map"):
            table_map = _parse_map(parse_json(embedded_map))
    for table in tables:
        if not len(table.steps):
            raise PesError(f"{table.name} has no steps.")
        table_map = table_map or _infer_map(table)
        with prefix_errors(table.name):
            episode = _convert_table(table, table_map)
        yield episode


def _parse_map(content: object) -> _TableMap:
    sections = parse_value(dict[str, Any], content)
    robot = parse_value(dict[str, Any], sections.get("robot", {}), "robot")
    if not robot.get("joints"):
        return parse_value(ColumnMap, sections)
    if "units" not in robot and not sections.get("joint_conversions"):
        raise PesError("give robot.units (si or unstated), or joint_conversions.")
    return parse_value(JointColumnMap, sections)


def _infer_map(table: EpisodeTable) -> JointColumnMap:
    try:
        return infer_joint_map(table)
    except PesError as error:
        description = table.describe_columns()
        if table.value_names:
            description += f"\nIt is not read as joint positions, because {error}."
        templates = (
            f"# For joint positions:\n{indent(JOINT_MAP_TEMPLATE, '# ')}\n\n"
            f"# For tool poses:\n{COLUMN_MAP_TEMPLATE}"
        )
        raise create_missing_map_error(description, templates) from error


def _convert_table(stored_table: EpisodeTable, table_map: _TableMap) -> SourceEpisode:
    table = stored_table.align_rows()
    if table.rate_hz and table_map.rate_hz not in (None, table.rate_hz):
        raise PesError(
            f"it has {table.rate_hz:g} steps per second, but rate_hz in the map is "
            f"{table_map.rate_hz:g}."
        )
    info = table_map.create_episode_info(table.name, table.task, table.rate_hz)
    if isinstance(table_map, JointColumnMap):
        states, actions = table_map.read_motion(table, info.rate_hz)
    else:
        states, actions = _read_cartesian_motion(table, table_map, info.rate_hz)
    outcome = _read_outcome(table, table_map)

    # Hashing the first images distinguishes copies of one motion that were rendered differently.
    hashed_arrays = dict(stored_table.columns)
    images_by_slot: dict[str, Iterable[ImageArray]] = {}
    for slot, column in table_map.cameras.items():
        require_known("image column", column, table.cameras)
        images = iter(table.cameras[column]())
        first_image = next(images)
        hashed_arrays[column] = first_image
        slot_map = replace(table_map, bottom_up=(slot,)) if column in table.bottom_up else table_map
        correct_image = partial(slot_map.to_upright_rgb, slot)
        images_by_slot[slot] = map(correct_image, chain([first_image], images))
    return SourceEpisode(
        info=info,
        outcome=outcome,
        content_hash=compute_content_hash(*(hashed_arrays[name] for name in sorted(hashed_arrays))),
        settings_hash=compute_map_hash(table_map),
        messages=encode_steps(info, table.steps, states, actions, images_by_slot),
    )


def _read_outcome(table: EpisodeTable, table_map: _TableMap) -> str:
    if not table_map.success:
        return KEPT
    succeeded = (table.select_values(ValueSelector(source=table_map.success), 1) > 0).any()
    return SUCCESS if succeeded else table_map.otherwise


def _read_cartesian_motion(
    table: EpisodeTable, column_map: ColumnMap, rate_hz: float
) -> tuple[Array, Array]:
    """Return the states and the absolute actions in the base frame, (n, 8) each."""
    state = column_map.state
    action = column_map.action
    frame_poses: dict[str, Array] = {
        BASE_FRAME: poses.IDENTITY_POSE,
        WORLD_FRAME: poses.invert_poses(np.array(column_map.base_in_world or poses.IDENTITY_POSE)),
    }
    stored_states = _read_poses(table, state.position, state.rotation)
    measured_poses = poses.transform_poses(frame_poses[state.frame], *stored_states)
    frame_poses[TOOL_FRAME] = measured_poses
    action_frame_pose = frame_poses[action.frame or BASE_FRAME]
    if not (action.position and action.rotation):
        targets = np.vstack([measured_poses[1:], measured_poses[-1:]])
    elif action.kind == ABSOLUTE:
        stored_targets = _read_poses(table, action.position, action.rotation)
        targets = poses.transform_poses(action_frame_pose, *stored_targets)
    else:
        step_scale = 1 / rate_hz if action.kind == VELOCITY else 1
        deltas = _read_poses(table, action.position, action.rotation, step_scale)
        targets = poses.apply_deltas(measured_poses, action_frame_pose, *deltas)
    states = np.column_stack([measured_poses, _read_openings(table, state.gripper)])
    actions = np.column_stack([targets, _read_openings(table, action.gripper)])
    return states, actions


def _read_openings(table: EpisodeTable, gripper: GripperSelector) -> Array:
    return gripper.to_openings(table.select_values(gripper, 1)[:, 0])


def _read_poses(
    table: EpisodeTable, position: PositionSelector, rotation: RotationSelector, scale: float = 1
) -> tuple[Array, Rotation]:
    """Return positions (n, 3) in meters and rotations. `scale` multiplies lengths and angles."""
    positions_m = table.select_values(position, 3) * METERS_PER_UNIT[position.unit] * position.scale
    form = poses.ROTATION_FORMS[rotation.form]
    values = table.select_values(rotation, form.value_count)
    values = values * RADIANS_PER_UNIT[rotation.unit or "rad"] * rotation.scale * scale
    with prefix_errors(rotation.source):
        return positions_m * scale, form.to_rotations(values)
