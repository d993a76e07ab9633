"""The import map for joint positions in columns, and the states and actions that it yields."""

from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np

from pes_ros.core.actions import SI_UNITS, Robot
from pes_ros.core.array_types import Array
from pes_ros.core.joint_mapping import JointConversion, JointMapping
from pes_ros.data.episodes.bag_writer import FAILURE, KEPT
from pes_ros.errors import PesError
from pes_ros.formats.import_map import (
    ABSOLUTE,
    DELTA,
    REACHED,
    VELOCITY,
    ActionKind,
    ImportMap,
    ValueSelector,
)
from pes_ros.formats.tabular.table import EpisodeTable
from pes_ros.validation.field_types import Choices, PositiveFloat
from pes_ros.validation.parser import validate_fields

POSITION_SUFFIX = ".pos"
_MAX_LAG_S = 0.5
_MAX_ERROR_FRACTION = 0.3
"""The largest plausible tracking error, as a fraction of the positions' magnitude."""
_MAX_STROKE_RATIO = 10.0
_MIN_STROKE_FRACTION = 0.1
"""A gripper stroke below this fraction of the arm's largest position may be noise."""

JOINT_MAP_TEMPLATE = """\
robot:
  name:
  joints: []  # the names of the columns' values, without .pos
  grippers: []
  units:  # si (radians and meters) or unstated
cameras:  # one to four, as slot: column
state: {source: }  # add a pick if the values have other names, or none
action: {source: , kind: }  # absolute, delta, velocity or reached"""


@dataclass(frozen=True, kw_only=True)
class JointActionSelector(ValueSelector):
    """Selects the commanded values of the joints."""

    source: str = ""
    """The column. The kind `reached` needs none."""
    kind: ActionKind
    """What the values of the arm's joints are: `absolute` positions, a `delta` from the measured
    positions, or a `velocity` per second. `reached` uses the next measured positions."""
    gripper_kind: ActionKind | None = None
    """The same for the gripper joints. By default `absolute`, or `reached` without a `source`."""
    scale: PositiveFloat = 1.0
    """For a delta or a velocity, the factor from a stored value to the state's unit."""

    def __post_init__(self) -> None:
        validate_fields(self)
        kinds = {self.kind, self.get_gripper_kind()}
        if not self.source and kinds != {REACHED}:
            raise PesError(f"source must be given unless the kind is {REACHED}.")
        if self.scale != 1 and not kinds & {DELTA, VELOCITY}:
            raise PesError(f"scale applies only to the kinds {DELTA} and {VELOCITY}.")

    def get_gripper_kind(self) -> ActionKind:
        """Return `gripper_kind`, or its default."""
        return self.gripper_kind or (ABSOLUTE if self.source else REACHED)


@dataclass(frozen=True, kw_only=True)
class JointColumnMap(ImportMap):
    """The import map of a source whose columns hold joint positions.

    Values are selected by `pick`, or else by the joints' names, or else in the column's order.
    """

    state: ValueSelector
    """The measured joint positions."""
    action: JointActionSelector
    """The commanded joint motion."""
    joint_conversions: dict[str, JointConversion] = field(default_factory=dict)
    """For every joint, the conversion from the dataset's name and unit to radians or meters.
    Give either this or `robot.units`."""
    success: str | None = None
    """A column that exceeds zero in successful episodes. Without it, every outcome is `kept`."""
    otherwise: Annotated[str, Choices((FAILURE, KEPT))] = FAILURE
    """The outcome of the episodes in which `success` never exceeds zero."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.joint_conversions and self.robot.units != SI_UNITS:
            raise PesError(f"joint_conversions gives SI units, so robot.units must be {SI_UNITS}.")
        self._create_mapping()

    def read_motion(self, table: EpisodeTable, rate_hz: float) -> tuple[Array, Array]:
        """Return the states and the absolute actions, (n, joints) each, in the robot's units."""
        mapping = self._create_mapping()
        action = self.action
        states = _read_joint_columns(table, self.state, mapping)
        stored_actions = _read_joint_columns(table, action, mapping) if action.source else states
        targets_by_kind: dict[str, Array] = {
            ABSOLUTE: stored_actions,
            DELTA: states + stored_actions * action.scale,
            VELOCITY: states + stored_actions * action.scale / rate_hz,
            REACHED: np.vstack([states[1:], states[-1:]]),
        }
        is_gripper = np.isin(self.robot.joints, self.robot.grippers)
        gripper_targets = targets_by_kind[action.get_gripper_kind()]
        actions = np.where(is_gripper, gripper_targets, targets_by_kind[action.kind])
        _require_tracking(self.robot, states, actions, rate_hz)
        return mapping.to_robot(states), mapping.to_robot(actions)

    def _create_mapping(self) -> JointMapping:
        if self.joint_conversions:
            return JointMapping(self.robot.joints, self.joint_conversions)
        return JointMapping.from_names(self.robot.joints)


def to_joint_name(value_name: str) -> str:
    """Strip LeRobot's `.pos`, and replace the dots that a ROS parameter's name cannot contain."""
    return value_name.removesuffix(POSITION_SUFFIX).replace(".", "_")


def _read_joint_columns(
    table: EpisodeTable, selector: ValueSelector, mapping: JointMapping
) -> Array:
    names = [to_joint_name(name) for name in table.value_names.get(selector.source, ())]
    if names and not selector.pick:
        selector = replace(selector, pick=tuple(mapping.find_source_indices(names)))
    elif set(mapping.source_names) <= set(names):
        for joint, entry in zip(mapping.source_names, selector.pick, strict=False):
            if type(entry) is int and 0 <= entry < len(names) and names[entry] != joint:
                raise PesError(
                    f"pick reads {joint} from index {entry} of {selector.source}, which is "
                    f"named {names[entry]}. Remove pick, or pick by name."
                )
    return table.select_values(selector, len(mapping.source_names))


def _require_tracking(robot: Robot, states: Array, actions: Array, rate_hz: float) -> None:
    """Reject `actions` that are not positions which the measured `states` track."""
    is_arm_joint = ~np.isin(robot.joints, robot.grippers)
    lags = range(min(len(states) // 2, round(_MAX_LAG_S * rate_hz)) + 1)
    errors_by_lag = [np.abs(actions[: len(states) - lag] - states[lag:]).mean(0) for lag in lags]
    errors = np.min(errors_by_lag, axis=0)
    magnitudes = np.abs(states[:, is_arm_joint])
    is_mismatched = is_arm_joint & (errors > _MAX_ERROR_FRACTION * magnitudes.max())
    if errors[is_arm_joint].mean() > _MAX_ERROR_FRACTION * magnitudes.mean():
        is_mismatched[np.argmax(errors * is_arm_joint)] = True
    # A gripper stops short of its target on an object, so only its strokes are compared.
    smaller_strokes, larger_strokes = np.sort([np.ptp(states, 0), np.ptp(actions, 0)], axis=0)
    is_moving = (smaller_strokes > 0) & (larger_strokes > _MIN_STROKE_FRACTION * magnitudes.max())
    has_stroke_mismatch = larger_strokes > _MAX_STROKE_RATIO * smaller_strokes
    is_mismatched |= ~is_arm_joint & is_moving & has_stroke_mismatch
    if is_mismatched.any():
        index = int(is_mismatched.argmax())
        raise PesError(
            f"after conversion, the actions of {robot.joints[index]} range from "
            f"{actions[:, index].min():.3g} to {actions[:, index].max():.3g} and its states from "
            f"{states[:, index].min():.3g} to {states[:, index].max():.3g}, so they are not "
            "positions that the joint tracks. For velocities or deltas, give the action's kind "
            "in a `map`; kind reached uses the next state instead."
        )
