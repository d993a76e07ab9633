"""Inference of a joint map from the value names in a LeRobot dataset's metadata."""

import re
from collections.abc import Sequence

from pes_ros.config.rig import RESERVED_SLOTS
from pes_ros.core.actions import UNSTATED_UNITS, Robot
from pes_ros.core.size_limits import MAX_CAMERA_COUNT
from pes_ros.errors import PesError
from pes_ros.formats.import_map import ABSOLUTE, GRIPPER_NAME, ValueSelector
from pes_ros.formats.lerobot.layout import ACTION_COLUMN, STATE_COLUMN
from pes_ros.formats.tabular.joint_map import (
    POSITION_SUFFIX,
    JointActionSelector,
    JointColumnMap,
    to_joint_name,
)
from pes_ros.formats.tabular.table import EpisodeTable

_NON_JOINT_NAME = re.compile(
    r"(^|[._])(x|y|z|[qrwd][xyzw]|ee|eef|tcp|quat|pose|cartesian"
    r"|vel|velocity|delta|torque|effort)($|[._])"
    # Datasets converted from other collections use these names for any kind of value.
    r"|^(motor|action|state)_\d+$",
    re.IGNORECASE,
)


def infer_joint_map(table: EpisodeTable) -> JointColumnMap:
    """Return the map of a dataset that names its actions after joints in its state.

    LeRobot does not record units, so they stay unstated. If there is no such map, the message of
    the `PesError` is a clause that gives the reason.
    """
    action_names = table.value_names.get(ACTION_COLUMN)
    state_names = table.value_names.get(STATE_COLUMN)
    if not action_names or not state_names:
        raise PesError(f"{STATE_COLUMN} and {ACTION_COLUMN} do not both name their values")
    # Some robots record a velocity and a torque beside each commanded position.
    position_names = [
        name
        for name in action_names
        if name.endswith(POSITION_SUFFIX)
        or name.rpartition(".")[0] + POSITION_SUFFIX not in action_names
    ]
    non_joint_names = list(filter(_NON_JOINT_NAME.search, position_names))
    if non_joint_names:
        raise PesError(f"the actions {', '.join(non_joint_names)} are not named as joint positions")
    joints = tuple(map(to_joint_name, position_names))
    unmeasured_joints = sorted(set(joints) - set(map(to_joint_name, state_names)))
    if unmeasured_joints:
        raise PesError(f"{STATE_COLUMN} has no value named {', '.join(unmeasured_joints)}")
    camera_keys = list(table.cameras)
    if not 1 <= len(camera_keys) <= MAX_CAMERA_COUNT:
        raise PesError(
            f"it has {len(camera_keys)} cameras, and a policy takes 1 to {MAX_CAMERA_COUNT}"
        )
    robot = Robot(
        name=table.robot_name or "unknown",
        joints=joints,
        grippers=tuple(filter(GRIPPER_NAME.search, joints)),
        units=UNSTATED_UNITS,
    )
    return JointColumnMap(
        robot=robot,
        cameras=dict(zip(_create_slot_names(camera_keys), camera_keys, strict=True)),
        state=ValueSelector(source=STATE_COLUMN),
        action=JointActionSelector(source=ACTION_COLUMN, kind=ABSOLUTE),
    )


def _create_slot_names(keys: Sequence[str]) -> list[str]:
    """Use the last part of each camera's key, or as many parts as make the names unique."""
    for part_count in range(1, max(key.count(".") for key in keys) + 2):
        names = [
            re.sub(r"\W", "_", "_".join(key.split(".")[-part_count:]), flags=re.ASCII)
            for key in keys
        ]
        if len(set(names)) == len(names):
            return [
                name if name[:1].isalpha() and name not in RESERVED_SLOTS else f"camera_{name}"
                for name in names
            ]
    raise PesError(f"the cameras {', '.join(keys)} do not give distinct slot names")
