"""The description of a task that is available without loading the simulator."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pes_ros.config.rig import SimSettings
from pes_ros.validation.field_types import PositiveInt
from pes_ros.validation.parser import validate_argument

Point = tuple[float, float, float]


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    """A task. With only the first two fields, it is robosuite's own and has no expert."""

    environment: str
    """The name under which robosuite registers the environment's class."""
    instruction: str
    """The task in words, which episodes and checkpoints store."""
    definition: type | str = "pes_ros.sim.tasks.base:TaskDefinition"
    """A subclass of `TaskDefinition`, or its "module:class" reference."""
    environment_options: Mapping[str, Any] = field(default_factory=dict)
    """Further keyword arguments for the environment's constructor."""
    hard_reset: bool = True
    """Rebuild the model for each episode, as robosuite does by default. It takes about 0.4 s."""
    max_steps: int = SimSettings.max_steps
    """The default number of control steps, at 20 Hz, after which an episode fails."""
    workspace_m: tuple[Point, Point] | None = None
    """The lower and upper corner in the base frame, in place of the shipped rigs' workspace."""
    checks_joint_bounds: bool = True
    """If false, the shipped rigs' `arm.joint_bounds` do not stop the arm near a joint limit."""
    side_view: str = "sideview"
    """The camera that replaces the scene camera in experiments with a moved camera."""
    fixed: bool = False
    """For built-in tasks: objects start within 1 mm of one position, as in Perception Stitching."""
    object_name: str = ""
    """For built-in tasks whose `environment` is one of `DOMAINS`: the object to move."""

    @property
    def moved_views(self) -> dict[str, str]:
        """By slot, the view of the simulated rig's camera after it is moved."""
        return {"wrist": "wrist_moved", "scene": self.side_view}

    def __post_init__(self) -> None:
        validate_argument("environment", self.environment, str)
        validate_argument("instruction", self.instruction, str)
        validate_argument("max_steps", self.max_steps, PositiveInt)
        validate_argument("workspace_m", self.workspace_m, tuple[Point, Point] | None)
