"""The parameters of the `standin` node."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pes_ros.sim.mock_controllers import MOCK_CARTESIAN_CONTROLLERS
from pes_ros.validation.field_types import Choices, PositiveFloat, PositiveInt
from pes_ros.validation.parser import validate_fields

StandinFault = Literal[
    "none",
    "stalled",
    "pushed",
    "state_silent",
    "state_nan",
    "state_future",
    "joint_missing",
    "camera_unplugged",
    "camera_frozen",
    "camera_future",
    "camera_late",
]


@dataclass(frozen=True)
class StandinSettings:
    """The robot and the cameras that the stand-in imitates, and its current fault."""

    controller: Annotated[str, Choices(MOCK_CARTESIAN_CONTROLLERS)] = "fzi"
    """The Cartesian controller to imitate."""
    config: str = ""
    """A joint-space rig file, whose controllers replace the Cartesian `controller`."""
    base_frame: str = "base_link"
    """The frame of published poses."""
    width_px: PositiveInt = 160
    """The cameras' frame width."""
    height_px: PositiveInt = 120
    """The cameras' frame height."""
    picture: str = ""
    """An image file for the cameras to show, at its own size, instead of noise."""
    camera_rate_hz: PositiveFloat = 30.0
    """The cameras' frame rate."""
    fault: StandinFault = "none"
    """The fault to inject. Camera faults affect the scene camera."""

    def __post_init__(self) -> None:
        validate_fields(self)
