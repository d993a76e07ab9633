"""The status messages that nodes exchange, with the one encoder and parser of each."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

from pes_ros.config.monitor import MonitorMode, RecoveryStep
from pes_ros.control.arm.hold_reason import HoldReason
from pes_ros.errors import PesError
from pes_ros.messages.serialization import deserialize_message, serialize_message
from pes_ros.messages.topics import STRING_TYPE
from pes_ros.validation.parser import parse_value
from pes_ros.vision.preprocessing import Camera

StatusT = TypeVar("StatusT")
_MatrixRow = tuple[float, float, float]


@dataclass(frozen=True)
class ArmStatus:
    """The message on `arm/status`."""

    enabled: bool
    hold: str | None = None
    """A description of why the arm is not moving, for display. None while it moves."""
    code: HoldReason | None = None
    """The reason for the hold, for programs. None while the arm moves."""


@dataclass(frozen=True)
class RecorderStatus:
    """The message on `recorder/status`."""

    recording: str
    """The id of the episode that is being recorded, or an empty string."""
    problem: str = ""


@dataclass(frozen=True)
class EpisodeStart:
    """The message on `sim/start`, which follows each reset of the simulator."""

    seed: int


@dataclass(frozen=True)
class EpisodeOutcome:
    """The message on `sim/outcome`, which is published once for each simulated episode."""

    seed: int
    success: bool
    steps: int


@dataclass(frozen=True)
class PlaybackStart:
    """The message on `playback/start`, which precedes each pass through the episode."""

    offset_ns: int
    """The offset that is added to every recorded stamp during this pass."""


@dataclass(frozen=True)
class EncoderFraming:
    """The message on `<slot>/encoder/framing`: the framing that the encoder was trained with."""

    crop: tuple[float, float, float, float]
    aspect_ratio: float


@dataclass(frozen=True, kw_only=True)
class EncoderStatus:
    """The message on `<slot>/encoder/status`."""

    step: RecoveryStep
    """The last step of recovery that the encoder node has in effect."""
    monitor: MonitorMode
    """The mode that is in effect. It is `off` for an encoder that has no monitor."""
    is_unusable: bool = False
    """Whether neither realignment nor a permitted swap has cleared the camera's fault."""
    alarm: str | None = None
    """A description of the camera's fault, for display, even if a step has recovered from it."""


@dataclass(frozen=True)
class EncoderWarp:
    """The message on `<slot>/encoder/warp`: the displacement of a bumped camera."""

    image_shape: tuple[int, int]
    """The height and width of the images on `<slot>/image`."""
    homography: tuple[_MatrixRow, _MatrixRow, _MatrixRow] | None = None
    """Maps a pixel of the trained view to a pixel of those images. None if there is no bump."""


@dataclass(frozen=True)
class RecoveryStatus:
    """The message on `policy/recovery`."""

    steps: dict[str, RecoveryStep]
    """By slot, the last step of recovery that is in effect."""
    speed_fraction: float = 1.0
    """The factor on the arm's speed limits that the policy's chunks carry."""


@dataclass(frozen=True)
class RecordedSettings:
    """The message on `<node>/settings`: the current settings that an episode stores."""

    values: dict[str, str] = field(default_factory=dict)


def encode_status(message: Any) -> str:
    """Return an instance of one of this module's dataclasses as JSON."""
    return json.dumps(asdict(message))


def decode_status(status_class: type[StatusT], text: str) -> StatusT:
    """Parse the JSON `text` as `status_class`. Raise PesError if it is malformed."""
    try:
        return parse_value(status_class, json.loads(text))
    except (ValueError, RecursionError, PesError) as error:
        raise PesError(f"Ignored a malformed {status_class.__name__} message: {error}") from error


def format_camera_settings(camera: Camera) -> dict[str, str]:
    """Return the values that a camera node publishes on `<slot>/camera/settings`."""
    return {
        "view": camera.view,
        "lens": str(camera.get_lens()),
        "depth": str(camera.depth),
        "crop": json.dumps(camera.crop),
    }


def parse_camera_settings(values: Mapping[str, str]) -> Camera:
    """Return a camera with the view, crop and depth from `format_camera_settings`."""
    try:
        crop = tuple(json.loads(values["crop"]))
        return Camera(values["view"], crop=crop, depth=values["depth"] == "True")
    except (KeyError, ValueError, TypeError) as error:
        raise PesError(f"A camera/settings message is malformed: {error!r}") from error


def encode_settings_snapshot(settings_by_node: Mapping[str, Mapping[str, str]]) -> bytes:
    """Serialize every node's `RecordedSettings.values` as an episode's `recorder/settings`."""
    return serialize_message(STRING_TYPE, json.dumps(settings_by_node))


def decode_settings_snapshot(raw: bytes) -> dict[str, dict[str, str]]:
    """Return the settings, by node name, in a message from `encode_settings_snapshot`."""
    text = deserialize_message(STRING_TYPE, raw).data
    settings_by_node: dict[str, dict[str, str]] = json.loads(text)
    return settings_by_node


def parse_diagnostics(array: Any) -> dict[str, dict[str, str]]:
    """Return the `message` and the key-value pairs of each node in a DiagnosticArray."""
    return {
        entry.name: {"message": entry.message, **{pair.key: pair.value for pair in entry.values}}
        for entry in array.status
    }
