"""The maps that exported datasets contain, so that they can be imported without a map file."""

from pes_ros.data.episodes.bag_writer import KEPT, EpisodeInfo
from pes_ros.formats.import_map import ABSOLUTE, GripperSelector, ValueSelector
from pes_ros.formats.tabular.column_map import (
    BASE_FRAME,
    ActionColumns,
    ColumnMap,
    PositionSelector,
    RotationSelector,
    StateColumns,
)
from pes_ros.formats.tabular.joint_map import JointActionSelector, JointColumnMap

PoseSelectors = tuple[PositionSelector, RotationSelector, GripperSelector]


def create_embedded_pose_map(
    info: EpisodeInfo,
    cameras: dict[str, str],
    state: PoseSelectors,
    action: PoseSelectors,
    success_column: str,
) -> ColumnMap:
    """Return the map of an export whose states and actions are tool poses in the base frame."""
    state_position, state_rotation, state_gripper = state
    action_position, action_rotation, action_gripper = action
    return ColumnMap(
        robot=info.robot,
        cameras=cameras,
        rate_hz=info.rate_hz,
        views=info.views,
        crops=info.crops,
        state=StateColumns(
            frame=BASE_FRAME,
            position=state_position,
            rotation=state_rotation,
            gripper=state_gripper,
        ),
        action=ActionColumns(
            kind=ABSOLUTE,
            frame=BASE_FRAME,
            position=action_position,
            rotation=action_rotation,
            gripper=action_gripper,
        ),
        success=success_column,
        otherwise=KEPT,
    )


def create_embedded_joint_map(
    info: EpisodeInfo,
    cameras: dict[str, str],
    state_column: str,
    action_column: str,
    success_column: str,
) -> JointColumnMap:
    """Return the map of an export whose states and actions are joint positions."""
    return JointColumnMap(
        robot=info.robot,
        cameras=cameras,
        rate_hz=info.rate_hz,
        views=info.views,
        crops=info.crops,
        state=ValueSelector(source=state_column),
        action=JointActionSelector(source=action_column, kind=ABSOLUTE),
        success=success_column,
        otherwise=KEPT,
    )
