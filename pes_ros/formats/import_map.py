"""The keys that all import maps share. A map is a YAML file that describes a source's data."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Final, Literal, TypeVar

import numpy as np

from pes_ros.config.rig import load_sim_rig
from pes_ros.core.actions import Robot
from pes_ros.core.array_types import Array, ImageArray
from pes_ros.data.episodes.bag_writer import EpisodeInfo
from pes_ros.errors import PesError, require_known
from pes_ros.formats.poses import require_finite
from pes_ros.system.file_types import JSON, describe_type_mismatch, identify_file_type
from pes_ros.validation.parser import validate_fields
from pes_ros.validation.yaml_file import read_yaml

ActionKind = Literal["absolute", "delta", "velocity", "reached"]
ABSOLUTE: Final = "absolute"
DELTA: Final = "delta"
VELOCITY: Final = "velocity"
REACHED: Final = "reached"

GRIPPER_NAME = re.compile("grip|finger|jaw|claw|knuckle", re.IGNORECASE)
_MIN_RATE_HZ = 1
_MAX_RATE_HZ = 1000
_MAX_GRIPPER_OVERSHOOT = 0.25
"""How far a position may be outside the range from closed to open, as a fraction of that range."""

ROBOT_TEMPLATE = """\
robot:  # as in the rig file that the policy will run with
  name:
  base_frame:
  tool_point:
  gripper:"""


@dataclass(frozen=True, kw_only=True)
class ValueSelector:
    """Selects values from a column or a topic."""

    source: str
    """The column or the topic. In HDF5, a column is a path such as `obs/eef_pos`."""
    pick: tuple[Any, ...] = ()
    """The values to use, by index from 0 or by name. By default, all of them."""

    def select_values(self, values: Array, names: Sequence[str], count: int) -> Array:
        """Return the (n, count) picked columns of `values` (n, width), which `names` labels."""
        width = values.shape[1]
        for entry in self.pick:
            is_valid_index = type(entry) is int and 0 <= entry < width
            if entry not in names[:width] and not is_valid_index:
                name_list = f", named {', '.join(names)}" if names else ""
                raise PesError(
                    f"cannot pick {entry!r}: {self.source} has the indices 0 to "
                    f"{width - 1}{name_list}."
                )
        indices = [names.index(entry) if entry in names else entry for entry in self.pick]
        if len(set(indices)) < len(indices):
            raise PesError(f"pick {list(self.pick)} selects a value of {self.source} twice.")
        selected = values[:, indices] if indices else values
        if selected.shape[1] != count:
            raise PesError(
                f"expected {count} values from {self.source}, got {selected.shape[1]}. "
                "Select them with `pick`."
            )
        require_finite(selected, self.source)
        return selected.astype(float)


@dataclass(frozen=True, kw_only=True)
class GripperSelector(ValueSelector):
    """Selects a gripper's position, and scales it to an opening from 0 (closed) to 1 (open)."""

    open: float
    """The stored value when the gripper is fully open."""
    closed: float
    """The stored value when the gripper is fully closed."""

    def __post_init__(self) -> None:
        if self.open == self.closed:
            raise PesError(f"open and closed must differ, got {self.open:g} for both.")

    def to_openings(self, positions: Array) -> Array:
        """Convert stored `positions` (n,) to openings from 0 to 1."""
        openings: Array = (positions - self.closed) / (self.open - self.closed)
        if (np.abs(openings - 0.5) > 0.5 + _MAX_GRIPPER_OVERSHOOT).any():
            raise PesError(
                f"the gripper position in {self.source} ranges from {positions.min():.4g} to "
                f"{positions.max():.4g}, far outside closed = {self.closed:g} and "
                f"open = {self.open:g}."
            )
        return openings.clip(0, 1)


@dataclass(frozen=True, kw_only=True)
class ImportMap:
    """The robot, the cameras and the task of a source."""

    robot: Robot
    """The robot, as in the rig file that the policy will run with."""
    cameras: dict[str, str]
    """The image column or topic of each slot. There may be one to four slots."""
    rate_hz: float | None = None
    """The number of actions per second. A LeRobot dataset states its own."""
    task: str | None = None
    """The task description, which replaces the source's."""
    views: dict[str, str] = field(default_factory=dict)
    """The camera's name in the rig file, by slot. By default, the slot's name."""
    crops: dict[str, tuple[float, float, float, float]] = field(default_factory=dict)
    """The crop as left, top, right and bottom in fractions of the frame, by slot."""
    bgr: tuple[str, ...] = ()
    """The slots whose images are stored with the red and blue channels swapped."""
    bottom_up: tuple[str, ...] = ()
    """The slots whose images are stored with the bottom row first."""

    def __post_init__(self) -> None:
        validate_fields(self)
        self.robot.validate_required_fields()
        for slot in (*self.views, *self.crops, *self.bgr, *self.bottom_up):
            require_known("slot", slot, self.cameras)
        # Constructing a rig validates the slot names and the crops.
        cameras = self.create_episode_info("", None, _MIN_RATE_HZ).get_cameras()
        replace(load_sim_rig(), cameras=cameras)

    def create_episode_info(
        self, name: str, source_task: str | None, source_rate_hz: float | None
    ) -> EpisodeInfo:
        """Return the metadata of the episode `name`, given the task and rate that it states."""
        rate_hz = self.rate_hz if source_rate_hz is None else source_rate_hz
        if rate_hz is None:
            raise PesError("the map must give rate_hz, the number of actions per second.")
        # Pasted text can have no-break spaces and decomposed accents, which would make it count
        # as a different task.
        task_words = unicodedata.normalize("NFC", self.task or source_task or "").split()
        return EpisodeInfo(
            id=name,
            task_text=" ".join(task_words),
            robot=self.robot,
            rate_hz=validate_rate(rate_hz),
            views={slot: self.views.get(slot, slot) for slot in self.cameras},
            crops=self.crops,
        )

    def to_upright_rgb(self, slot: str, image: ImageArray) -> ImageArray:
        """Return a (height, width, 3) image of `slot` with `bottom_up` and `bgr` undone."""
        row_step = -1 if slot in self.bottom_up else 1
        channel_step = -1 if slot in self.bgr else 1
        return np.ascontiguousarray(image[::row_step, :, ::channel_step])


MapT = TypeVar("MapT", bound=ImportMap)


def validate_rate(rate_hz: float) -> float:
    """Return `rate_hz` as a float, or raise `PesError` if it is not a plausible control rate."""
    if not _MIN_RATE_HZ <= rate_hz <= _MAX_RATE_HZ:
        raise PesError(f"the rate must be in [{_MIN_RATE_HZ}, {_MAX_RATE_HZ}] Hz, got {rate_hz}.")
    return float(rate_hz)


def load_map(parse_map: Callable[[object], MapT], path: Path) -> MapT:
    """Read the YAML file at `path`, and convert its content with `parse_map`."""
    try:
        return parse_map(read_yaml(path))
    except PesError as error:
        file_type = identify_file_type(path)
        if file_type is not None and file_type != JSON:
            raise PesError(describe_type_mismatch(f"map file {path}", file_type, "YAML")) from error
        raise PesError(f"map file {path}: {error}") from error


def create_missing_map_error(source_description: str, template: str) -> PesError:
    """Return the error for a source that needs a map, with its contents and a map template."""
    return PesError(
        "its metadata does not define its states and actions, so a map file is required. "
        f"It contains:\n{source_description}\n\n"
        f"Complete this template, save it and pass it as `map`.\n\n{template}"
    )
