"""The conventions in which LIBERO's HDF5 files differ from robomimic's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pes_ros.formats.tabular.table import EpisodeTable

PROBLEM_ATTRIBUTE = "problem_info"
"""Only LIBERO writes this attribute of `data`."""
ROBOSUITE_VERSION = "1.4.0"
"""The release that LIBERO requires. Its files do not state one."""
_IMAGE_SUFFIX = "_rgb"
_JOINT_COLUMNS = "obs/joint_states", "obs/gripper_states"


def get_image_column(view: str) -> str:
    """Return the column in which LIBERO stores the images of the robosuite camera `view`."""
    return f"obs/{view.removeprefix('robot0_')}{_IMAGE_SUFFIX}"


def apply_conventions(
    table: EpisodeTable, problem: Mapping[str, Any], attributes: Mapping[str, str]
) -> EpisodeTable:
    """Return `table` with the file's instruction, image orientation and observation timing."""
    image_columns = [column for column in table.cameras if column.endswith(_IMAGE_SUFFIX)]
    is_bottom_up = attributes.get("macros_image_convention", "opengl") == "opengl"
    late_columns = [
        column
        for column in (*table.columns, *image_columns)
        if column.startswith("obs/") or column == "robot_states"
    ]
    return replace(
        table,
        task=str(problem.get("language_instruction") or "").strip('"') or table.task,
        bottom_up=image_columns if is_bottom_up else (),
        late_columns=late_columns if image_columns and _are_observations_late(table) else (),
    )


def _are_observations_late(table: EpisodeTable) -> bool:
    """Return whether each row's observation follows its action, as in LIBERO's own files.

    Tools that regenerate those files store it before the action, where it matches `states`.
    """
    if len(table.steps) < 2:
        return False
    joints = next((table.columns[name] for name in _JOINT_COLUMNS if name in table.columns), None)
    states = table.columns.get("states")
    if joints is None or states is None or joints.shape[1] > states.shape[1]:
        return True
    # The joints are consecutive columns of the state, at an offset that only the model gives.
    windows = sliding_window_view(states, joints.shape[1], axis=1)
    same_row_error, next_row_error = (
        np.abs(rows - joints[:-1, None]).mean(axis=(0, 2)).min()
        for rows in (windows[:-1], windows[1:])
    )
    return bool(same_row_error >= next_row_error / 10)
