"""The `monitoring` section of a rig file: the response to a camera fault."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Annotated, Final, Literal

from pes_ros.validation.field_types import Interval
from pes_ros.validation.parser import validate_fields

MonitorMode = Literal["hold", "warn", "off"]
MONITOR_HOLD: Final = "hold"
MONITOR_WARN: Final = "warn"
MONITOR_OFF: Final = "off"


class RecoveryStep(str, Enum):
    """The last step of recovery that is in effect for a camera slot."""

    NONE = "none"
    """The slot's initial encoder runs on unchanged images."""
    REALIGN = "realign"
    """The images are warped back to the view that the encoder was trained on."""
    SWAP = "swap"
    """Another encoder has replaced the initial one."""
    WITHOUT_CAMERA = "without_camera"
    """The policy runs without this camera, at reduced speed."""
    HOLD = "hold"
    """The camera's fault blocks the policy's actions."""


@dataclass(frozen=True)
class SlotMonitorSettings:
    """An encoder node's response when its camera's frames are harmful to its encoder."""

    monitor: MonitorMode = MONITOR_HOLD
    """Whether frames that do not match the encoder hold the arm, only warn, or are not checked."""
    encoders: str = ""
    """A directory that is searched recursively for fallback encoders, besides the policy's own."""
    auto_swap: bool = False
    """Swap in a fallback encoder that matches the frames, and swap back when the fault clears."""
    realign: bool = True
    """Warp a bumped camera's images back to the trained view, unless `monitor` is off."""
    adaptation_python: str = ""
    """The interpreter with PyTorch that `encoder/adapt` runs. By default, the node's own."""

    def __post_init__(self) -> None:
        validate_fields(self)


@dataclass(frozen=True)
class MissingCameraSettings:
    """The policy node's response when a camera is dead, or no encoder can use its frames."""

    allow_missing_camera: bool = False
    """Run without such a camera, if the decoder can spare it and another camera works."""
    reduced_speed_fraction: Annotated[float, Interval(ge=0.05, le=1)] = 0.5
    """The factor on the arm's speed limits while the policy runs without a camera."""

    def __post_init__(self) -> None:
        validate_fields(self)


@dataclass(frozen=True)
class MonitorSettings(MissingCameraSettings, SlotMonitorSettings):
    """The response to a camera fault."""

    def with_recovery(self) -> "MonitorSettings":
        """Return a copy that enables every step of recovery that needs no operator."""
        return replace(
            self,
            monitor=MONITOR_HOLD if self.monitor == MONITOR_OFF else self.monitor,
            auto_swap=True,
            realign=True,
            allow_missing_camera=True,
        )
