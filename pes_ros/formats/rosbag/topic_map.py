"""The import map for a rosbag2 bag. It names topics; the messages state their units and frames."""

from dataclasses import dataclass, field
from typing import Final, Literal

from pes_ros.errors import PesError, require_known
from pes_ros.formats.import_map import (
    REACHED,
    ROBOT_TEMPLATE,
    VELOCITY,
    GripperSelector,
    ImportMap,
)
from pes_ros.validation.field_types import PositiveFloat
from pes_ros.validation.parser import validate_fields

# The values of `stamps`.
HEADER: Final = "header"
ARRIVAL: Final = "arrival"

TOPIC_MAP_TEMPLATE = f"""\
{ROBOT_TEMPLATE}
rate_hz:  # actions per second, for the policy
task:  # the task description
cameras:  # one to four, as slot: topic
  wrist:
  scene:
state:
  topic:  # the tool's measured pose: a PoseStamped topic, or /tf
  gripper: {{source: , pick: [], open: , closed: }}  # pick a joint by its name
action:
  kind:  # absolute (PoseStamped), velocity (TwistStamped), or reached (the next state)
  topic:
  gripper: {{source: , pick: [], open: , closed: }}"""


@dataclass(frozen=True, kw_only=True)
class StateTopics:
    """The topics of the measured tool pose and gripper position."""

    topic: str
    """A PoseStamped topic with the pose of `robot.tool_point`, or `/tf` for the chain of
    transforms from `robot.base_frame` to it."""
    frame: str | None = None
    """The frame of messages with an empty `frame_id`. `/tf_static` must connect every frame to
    `robot.base_frame`."""
    gripper: GripperSelector
    """The gripper's measured position. Its `source` is a topic of JointState, JointTrajectory,
    Float64 or Float32 and their MultiArrays, Int32 or Bool."""


@dataclass(frozen=True, kw_only=True)
class ActionTopics:
    """The topics of the commanded tool motion and gripper position."""

    kind: Literal["absolute", "velocity", "reached"]
    """`absolute` reads PoseStamped targets, each valid until the next. `velocity` reads
    TwistStamped commands, each valid for 0.25 s. `reached` uses the next measured pose."""
    topic: str | None = None
    """The topic of the commands. The kind `reached` takes none."""
    frame: str | None = None
    """The frame of messages with an empty `frame_id`. A twist may also be in `robot.tool_point`."""
    scale: tuple[float, float] | None = None
    """For a velocity, the m/s and rad/s of a unit value: MoveIt Servo's twists are often unitless.
    It is [1, 1] for SI units."""
    gripper: GripperSelector
    """The gripper's commanded position, from the same message types as the measured one."""

    def __post_init__(self) -> None:
        validate_fields(self)
        if (self.kind == REACHED) == bool(self.topic):
            raise PesError(
                "the kinds absolute and velocity require a topic, and reached takes none."
            )
        if (self.kind == VELOCITY) != bool(self.scale) or min(self.scale or [1]) <= 0:
            raise PesError(
                "the kind velocity, and no other, requires `scale: [m/s, rad/s]`: the positive "
                "speeds of a unit value in the twist. It is [1, 1] for SI units."
            )


@dataclass(frozen=True, kw_only=True)
class TopicMap(ImportMap):
    """The import map of a bag whose topics hold tool poses."""

    state: StateTopics
    """The measured pose and gripper position."""
    action: ActionTopics
    """The commanded motion and gripper position."""
    depth: dict[str, str] = field(default_factory=dict)
    """The depth topic, by slot. It must be aligned to the color image, and stamped within 15 ms
    of it."""
    stamps: Literal["header", "arrival"] = HEADER
    """Whether each message is timed by the stamp in its header, or by its arrival."""
    max_delay_s: PositiveFloat = 0.3
    """The longest time from a message's stamp to its arrival that counts as latency."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.robot.joints:
            raise PesError("robot.joints: a bag is imported by its tool poses, not by its joints.")
        for slot in self.depth:
            require_known("slot in depth:", slot, self.cameras)
