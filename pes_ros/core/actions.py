"""The robot description that actions refer to, and timed chunks of actions."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Final, Literal

import numpy as np

from pes_ros.core.action_space import ActionSpace
from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import AXES, CARTESIAN
from pes_ros.core.joint_space import JointSpace
from pes_ros.core.size_limits import MAX_JOINT_COUNT, require_within_limit
from pes_ros.errors import PesError, require_known

SECOND_NS = 1_000_000_000
CLOCK_TOLERANCE_NS = SECOND_NS // 20
"""The maximum time by which a stamp may be ahead of the local clock."""

# The sources of a command.
POLICY = "policy"
REPLAY = "replay"
TELEOP = "teleop"
HOME = "home"
HOLD = "hold"

SI_UNITS: Final = "si"
UNSTATED_UNITS: Final = "unstated"
_CARTESIAN_FIELDS = "base_frame", "tool_point", "gripper"


@dataclass(frozen=True)
class Robot:
    """A robot and its action space: joint positions if `joints` is given, else Cartesian."""

    name: str
    """A policy drives only a robot with the name that it was trained on."""
    base_frame: str = ""
    """The frame of Cartesian poses and commands."""
    tool_point: str = ""
    """The frame whose pose is commanded."""
    gripper: str = ""
    """The gripper's model."""
    joints: tuple[str, ...] = ()
    """The joint names, for a robot that is commanded in joint space."""
    grippers: tuple[str, ...] = ()
    """The subset of `joints` that are grippers."""
    units: Literal["si", "unstated"] = SI_UNITS
    """`si` for radians and meters, or `unstated` for a dataset that declares no units."""

    def __post_init__(self) -> None:
        require_known("units", self.units, (SI_UNITS, UNSTATED_UNITS))
        if self.joints:
            self._validate_joints()
        elif self.grippers or self.units != SI_UNITS:
            raise PesError("grippers and units apply only to a robot with joints.")

    def __str__(self) -> str:
        if not self.joints:
            fields = (f"{name}={getattr(self, name)!r}" for name in ("name", *_CARTESIAN_FIELDS))
            return f"Robot({', '.join(fields)})"
        return (
            f"Robot(name={self.name!r}, joints={list(self.joints)}, "
            f"grippers={list(self.grippers)}, units={self.units!r})"
        )

    @property
    def action_space(self) -> ActionSpace:
        if not self.joints:
            return CARTESIAN
        return _create_joint_space(self.joints, self.grippers, self.units)

    @property
    def action_frame(self) -> str:
        """The `frame_id` of states and actions. Joint positions have none, unless not in SI."""
        return "unstated_units" if self.units == UNSTATED_UNITS else self.base_frame

    def validate_required_fields(self) -> None:
        """Raise `PesError` if a Cartesian robot has no `base_frame` or no `tool_point`."""
        missing = [name for name in _CARTESIAN_FIELDS if not getattr(self, name)]
        if not self.joints and {"base_frame", "tool_point"} & set(missing):
            raise PesError(
                f"robot: {', '.join(missing)} must be given; there is no default. For joint "
                "control, give joints instead."
            )

    def _validate_joints(self) -> None:
        require_within_limit("The number of joints", len(self.joints), MAX_JOINT_COUNT)
        cartesian_fields = [name for name in _CARTESIAN_FIELDS if getattr(self, name)]
        if cartesian_fields:
            raise PesError(
                f"a robot with joints takes no {', '.join(cartesian_fields)}. List its gripper "
                "joints under grippers."
            )
        for names in (self.joints, self.grippers):
            for name in names:
                if not name or "." in name or names.count(name) > 1:
                    raise PesError(
                        f"joint names must be unique, not empty and free of '.', got {name!r}."
                    )
        for name in self.grippers:
            require_known("joint in grippers:", name, self.joints)
        if len(self.grippers) == len(self.joints):
            raise PesError("joints must include at least one that is not a gripper.")


@lru_cache(16)
def _create_joint_space(
    joints: tuple[str, ...], grippers: tuple[str, ...], units: str
) -> JointSpace:
    return JointSpace(joints, grippers, "rad" if units == SI_UNITS else "dataset units")


@dataclass(frozen=True)
class ActionChunk:
    """Absolute `actions` (n, axes) that apply at `times_ns` (n,).

    `stamp_ns` is the stamp of the observation from which they were computed. The arm multiplies
    its speed limits by `speed_fraction`, in (0, 1], while it executes them.
    """

    stamp_ns: int
    times_ns: Array
    actions: Array
    robot_name: str
    frame_id: str
    source: str
    axes: tuple[str, ...] = AXES
    speed_fraction: float = 1.0

    @classmethod
    def from_times(
        cls, stamp_ns: int, times_ns: Array, actions: Array, robot: Robot, source: str
    ) -> "ActionChunk":
        """Create a chunk with the name, frame and axes of `robot`."""
        return cls(
            stamp_ns=stamp_ns,
            times_ns=times_ns,
            actions=actions,
            robot_name=robot.name,
            frame_id=robot.action_frame,
            source=source,
            axes=robot.action_space.axes,
        )

    @classmethod
    def from_rate(
        cls, stamp_ns: int, actions: Array, rate_hz: float, robot: Robot, source: str
    ) -> "ActionChunk":
        """Create a chunk whose actions follow `stamp_ns` one control period apart."""
        times_ns = compute_chunk_times(stamp_ns, len(actions), rate_hz)
        return cls.from_times(stamp_ns, times_ns, actions, robot, source)


def compute_chunk_times(stamp_ns: int | Array, length: int, rate_hz: float) -> Array:
    """Return the times (..., length) in nanoseconds of the actions that follow `stamp_ns` (...)."""
    return np.add.outer(stamp_ns, round(SECOND_NS / rate_hz) * np.arange(1, length + 1))
