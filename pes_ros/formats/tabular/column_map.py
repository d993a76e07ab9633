"""The import map for tool poses in columns: LeRobot datasets, and real-robot robomimic files."""

from dataclasses import dataclass
from typing import Annotated, Final, Literal

import numpy as np

from pes_ros.core.cartesian_space import is_valid_pose
from pes_ros.data.episodes.bag_writer import FAILURE, KEPT
from pes_ros.errors import PesError, require_known
from pes_ros.formats.import_map import (
    ABSOLUTE,
    REACHED,
    ROBOT_TEMPLATE,
    VELOCITY,
    ActionKind,
    GripperSelector,
    ImportMap,
    ValueSelector,
)
from pes_ros.formats.poses import ROTATION_FORMS, ROTATION_VECTOR
from pes_ros.validation.field_types import Choices, PositiveFloat
from pes_ros.validation.parser import validate_fields

BASE_FRAME: Final = "base"
WORLD_FRAME: Final = "world"
TOOL_FRAME: Final = "tool"
METERS_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001}
RADIANS_PER_UNIT = {"rad": 1.0, "deg": np.pi / 180}

COLUMN_MAP_TEMPLATE = f"""\
{ROBOT_TEMPLATE}
rate_hz:  # steps per second, unless the dataset states it
cameras:  # one to four, as slot: column
  wrist:
  scene:
state:  # the measured pose of the tool
  frame:  # base, or world with base_in_world
  position: {{source: , pick: [], unit: }}  # m, cm or mm
  # quaternion_xyzw or _wxyz, or with a unit (rad or deg) rotation_vector, fixed_xyz, ...
  rotation: {{source: , pick: [], form: }}
  gripper: {{source: , pick: [], open: , closed: }}
action:
  kind:  # absolute, delta (from the measured pose), velocity, or reached (the next state)
  frame:  # base, world or tool
  position: {{source: , pick: [], unit: }}  # add a scale if the values are normalized
  rotation: {{source: , pick: [], form: }}
  gripper: {{source: , pick: [], open: , closed: }}"""


@dataclass(frozen=True, kw_only=True)
class PositionSelector(ValueSelector):
    """Selects the three values of a position or a translation."""

    unit: Annotated[str, Choices(METERS_PER_UNIT)]
    """The unit of length."""
    scale: PositiveFloat = 1.0
    """The factor from a stored value to `unit`, for normalized values."""

    def __post_init__(self) -> None:
        validate_fields(self)


@dataclass(frozen=True, kw_only=True)
class RotationSelector(ValueSelector):
    """Selects the values of an orientation or a rotation."""

    form: Annotated[str, Choices(ROTATION_FORMS)]
    """The representation. `matrix` is row-major, and the `fixed_` and `moving_` forms are Euler
    angles about such axes. Roll, pitch and yaw are `fixed_xyz`."""
    unit: Annotated[str, Choices(RADIANS_PER_UNIT)] | None = None
    """The unit of angle. Only rotation vectors and Euler angles take one, and they require it."""
    scale: PositiveFloat = 1.0
    """The factor from a stored value to `unit`, for normalized values."""

    def __post_init__(self) -> None:
        validate_fields(self)
        if ROTATION_FORMS[self.form].value_count != 3:
            if self.unit or self.scale != 1:
                raise PesError(f"{self.form} takes no unit and no scale.")
        elif self.unit is None:
            raise PesError(f"{self.form} requires a unit: rad or deg.")


@dataclass(frozen=True, kw_only=True)
class StateColumns:
    """The columns of the measured tool pose and gripper position."""

    frame: Literal["base", "world"]
    """The frame of the pose. `world` requires `base_in_world`."""
    position: PositionSelector
    """The tool's position."""
    rotation: RotationSelector
    """The tool's orientation."""
    gripper: GripperSelector
    """The gripper's measured position."""

    def __post_init__(self) -> None:
        validate_fields(self)


@dataclass(frozen=True, kw_only=True)
class ActionColumns:
    """The columns of the commanded tool motion and gripper position."""

    kind: ActionKind
    """`absolute` is a target pose, `delta` a step from the measured pose, and `velocity` a step
    per second. `reached` uses the next measured pose and takes only `gripper`; use it for steps
    that are added to the previous target."""
    frame: Literal["base", "world", "tool"] | None = None
    """The frame of the values. `world` requires `base_in_world`, and `absolute` excludes `tool`."""
    position: PositionSelector | None = None
    """The target position, translation or linear velocity."""
    rotation: RotationSelector | None = None
    """The target orientation, rotation or angular velocity. A velocity is a `rotation_vector`."""
    gripper: GripperSelector
    """The gripper's commanded position."""

    def __post_init__(self) -> None:
        validate_fields(self)
        if self.kind == REACHED:
            if self.frame or self.position or self.rotation:
                raise PesError("kind reached takes its pose from the state; give only the gripper.")
            return
        if not (self.frame and self.position and self.rotation):
            raise PesError(f"kind {self.kind} requires a frame, a position and a rotation.")
        if self.kind == ABSOLUTE:
            require_known("frame", self.frame, (BASE_FRAME, WORLD_FRAME))
        if self.kind == VELOCITY and self.rotation.form != ROTATION_VECTOR:
            raise PesError(
                f"the rotation of a velocity must have the form {ROTATION_VECTOR}, "
                f"got {self.rotation.form}."
            )


@dataclass(frozen=True, kw_only=True)
class ColumnMap(ImportMap):
    """The import map of a source whose columns hold tool poses."""

    state: StateColumns
    """The measured pose and gripper position."""
    action: ActionColumns
    """The commanded motion and gripper position."""
    base_in_world: tuple[float, float, float, float, float, float, float] | None = None
    """The pose of the robot's base for `frame: world`: x, y, z in meters, then qx, qy, qz, qw."""
    success: str | None = None
    """A column that exceeds zero in successful episodes. Without it, every outcome is `kept`."""
    otherwise: Annotated[str, Choices((FAILURE, KEPT))] = FAILURE
    """The outcome of the episodes in which `success` never exceeds zero."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (WORLD_FRAME in (self.state.frame, self.action.frame)) != bool(self.base_in_world):
            raise PesError("base_in_world must be given if and only if a frame is world.")
        if self.base_in_world and not is_valid_pose(np.array(self.base_in_world)):
            raise PesError(
                "base_in_world must be x, y, z and a unit quaternion (x, y, z, w), "
                f"got {list(self.base_in_world)}."
            )
