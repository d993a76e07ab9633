"""The `teleop` section of a rig file: axis and button bindings, and leader arms."""

import re
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, TypeVar

from pes_ros.core.joint_mapping import JointConversion
from pes_ros.errors import PesError
from pes_ros.validation.field_types import Choices, Interval, PositiveFloat
from pes_ros.validation.parser import require_parameter_keys, validate_fields

ROTATION_MASKS = {"locked": (0, 0, 0), "yaw": (0, 0, 1), "free": (1, 1, 1)}
"""For each rotation mode, whether roll, pitch and yaw are enabled."""
AXIS_TERM_PATTERN = re.compile(r"([+-]?)([ab])(\d+)")


@dataclass(frozen=True)
class AxisBindings:
    """Motion in the robot's base frame, as sums of Joy's axes and buttons: `-a1`, `b11-b12`."""

    x: str | None = None
    """Translation along x, as a sum of Joy axes and buttons: `-a1`, `b11-b12`, or "" for none."""
    y: str | None = None
    """Translation along y, in the same form as `x`."""
    z: str | None = None
    """Translation along z, in the same form as `x`."""
    roll: str | None = None
    """Rotation about x, in the same form as `x`."""
    pitch: str | None = None
    """Rotation about y, in the same form as `x`."""
    yaw: str | None = None
    """Rotation about z, in the same form as `x`."""

    def __post_init__(self) -> None:
        for name, expression in vars(self).items():
            if expression and AXIS_TERM_PATTERN.sub("", expression.replace(" ", "")):
                raise PesError(
                    f"{name}: expected axes and buttons such as a1, -a3 or b11-b12, "
                    f"got {expression!r}."
                )


@dataclass(frozen=True)
class ButtonBindings:
    """Indices into the `buttons` of a Joy message. -1 leaves a function unbound."""

    deadman: int | None = None
    """The button that must be held for the arm to move."""
    gripper: int | None = None
    """The button that toggles the gripper."""
    rotation: int | None = None
    """The button that cycles the rotation mode."""
    start: int | None = None
    """The button that starts an episode."""
    success: int | None = None
    """The button that saves the episode as a success."""
    failure: int | None = None
    """The button that saves the episode as a failure."""
    keep: int | None = None
    """The button that saves the episode with no success label."""
    discard: int | None = None
    """The button that discards the episode."""
    undo: int | None = None
    """The button that restores the last discarded episode."""
    go: int | None = None
    """The button that enables the arm."""
    halt: int | None = None
    """The button that disables the arm."""
    home: int | None = None
    """The button that sends the arm home."""


@dataclass(frozen=True)
class LeaderArmSettings:
    """A manually guided arm that publishes its joint positions."""

    topic: str
    """The leader arm's JointState topic."""
    joints: dict[str, JointConversion]
    """The conversion from a leader joint to each robot joint, by the robot joint's name."""


@dataclass(frozen=True)
class _JoyLayout:
    topic: str
    axes: AxisBindings
    buttons: ButtonBindings


_LAYOUT_BY_DEVICE = {
    # The indices are those of `game_controller_node`.
    "gamepad": _JoyLayout(
        topic="/joy",
        axes=AxisBindings(x="a1", y="a0", z="a3", roll="b14-b13", pitch="b11-b12", yaw="a2"),
        buttons=ButtonBindings(
            deadman=10,
            gripper=9,
            rotation=3,
            start=6,
            success=0,
            keep=2,
            discard=1,
            undo=4,
            go=7,
            halt=5,
            home=8,
        ),
    ),
    "spacemouse": _JoyLayout(
        topic="/spacenav/joy",
        axes=AxisBindings(x="a0", y="a1", z="a2", roll="a3", pitch="a4", yaw="a5"),
        buttons=ButtonBindings(deadman=0, gripper=1),
    ),
}


@dataclass(frozen=True)
class TeleopSettings:
    """The input device for teleoperation, its bindings and its speeds."""

    device: Annotated[str, Choices(_LAYOUT_BY_DEVICE)] = "gamepad"
    """The input device, which provides the defaults of `topic`, `axes` and `buttons`."""
    topic: str = ""
    """The Joy topic. By default, the device's."""
    speed_m_s: PositiveFloat = 0.15
    """The linear speed at full deflection. The arm's limits still apply."""
    angular_speed_rad_s: PositiveFloat = 0.8
    """The angular speed at full deflection."""
    dead_zone: Annotated[float, Interval(ge=0, lt=1)] = 0.05
    """The fraction of an axis's range around zero that is ignored."""
    rotation: Annotated[str, Choices(ROTATION_MASKS)] = "yaw"
    """The initial rotation mode: no rotation, yaw only, or all three axes."""
    axes: AxisBindings = AxisBindings()
    """The axis bindings that differ from the device's defaults."""
    buttons: ButtonBindings = ButtonBindings()
    """The Joy button indices that differ from the device's defaults. -1 is no button."""
    leaders: dict[str, LeaderArmSettings] = field(default_factory=dict)
    """The leader arms of a joint-space robot, by any name. Each joint follows exactly one."""

    def __post_init__(self) -> None:
        validate_fields(self)
        require_parameter_keys("leaders", self.leaders)
        names = [name for leader in self.leaders.values() for name in leader.joints]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise PesError(f"leaders: {', '.join(sorted(repeated))} must follow only one leader.")
        buttons = self.get_button_indices()
        if "deadman" not in buttons:
            raise PesError("buttons.deadman must be a button index, because motion requires it.")
        name_by_index: dict[int, str] = {}
        for name, index in buttons.items():
            first_name = name_by_index.setdefault(index, name)
            if first_name != name:
                raise PesError(f"button {index} is both {first_name} and {name}. Set one to -1.")

    def get_leader_conversions(self) -> dict[str, JointConversion]:
        return {
            name: conversion
            for leader in self.leaders.values()
            for name, conversion in leader.joints.items()
        }

    def get_joy_topic(self) -> str:
        return self.topic or _LAYOUT_BY_DEVICE[self.device].topic

    def get_axis_expressions(self) -> list[str]:
        """Return the expressions for x, y, z, roll, pitch and yaw, without spaces."""
        axes = _fill_defaults(self.axes, _LAYOUT_BY_DEVICE[self.device].axes)
        return [expression.replace(" ", "") for expression in vars(axes).values()]

    def get_button_indices(self) -> dict[str, int]:
        """Return the button index of each bound function."""
        buttons = vars(_fill_defaults(self.buttons, _LAYOUT_BY_DEVICE[self.device].buttons))
        return {name: index for name, index in buttons.items() if index is not None and index >= 0}


Bindings = TypeVar("Bindings", AxisBindings, ButtonBindings)


def _fill_defaults(bindings: Bindings, defaults: Bindings) -> Bindings:
    changes: dict[str, Any] = {
        name: value for name, value in vars(bindings).items() if value is not None
    }
    return replace(defaults, **changes)
