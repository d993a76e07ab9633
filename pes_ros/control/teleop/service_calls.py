"""What a teleoperation session asks of its node: service calls, log lines and actions."""

from dataclasses import dataclass, field
from enum import Enum

from pes_ros.core.actions import ActionChunk


class TeleopService(Enum):
    """A service that teleoperation calls. The recorder's have the names of their buttons."""

    START_RECORDING = "start"
    SAVE_SUCCESS = "success"
    SAVE_FAILURE = "failure"
    SAVE_UNLABELED = "keep"
    DISCARD = "discard"
    UNDO_DISCARD = "undo"
    ENABLE_ARM = "enable"
    DISABLE_ARM = "disable"
    HOME_ARM = "home"
    RESET_SIM = "reset"


@dataclass(frozen=True)
class ServiceCall:
    """An asynchronous call, whose result goes to `TeleopSession.process_response`."""

    service: TeleopService
    ends_episode: bool = False
    """Whether the call ends an episode in progress, after which the arm goes home."""


@dataclass
class TeleopOutput:
    """The effects of one input to a `TeleopSession`."""

    calls: list[ServiceCall] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """Messages for the operator."""
    chunk: ActionChunk | None = None
    """The action to publish."""
