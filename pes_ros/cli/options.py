"""Option groups that several commands share, and the result of a command."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import tyro
from tyro.conf import UseAppendAction

from pes_ros.errors import PesError
from pes_ros.validation.field_types import NonNegativeInt, PositiveInt
from pes_ros.vision.lenses.effects import LENSES

ViewOption = Annotated[
    UseAppendAction[list[str]],
    tyro.conf.arg(
        metavar="SLOT=VIEW",
        help="Use another recorded or simulated camera view for a slot.",
    ),
]
SlotOption = Annotated[UseAppendAction[list[str]], tyro.conf.arg(metavar="SLOT")]
LensOption = Annotated[
    UseAppendAction[list[str]],
    tyro.conf.arg(
        metavar="SLOT=LENS[:STRENGTH[:SEED]]",
        help=f"Apply a lens effect to a slot's camera: {', '.join(LENSES)}.",
    ),
]
CameraOffsetOption = Annotated[
    UseAppendAction[list[str]],
    tyro.conf.arg(
        metavar="SLOT=X,Y,Z,RX,RY,RZ",
        help="Move a camera from its mount: meters, then a rotation vector in degrees, with x "
        "right, y down and z forward.",
    ),
]
FieldOfViewOption = Annotated[
    UseAppendAction[list[str]],
    tyro.conf.arg(
        metavar="SLOT=DEGREES", help="Give a simulated camera another vertical field of view."
    ),
]
CropOption = Annotated[
    UseAppendAction[list[str]],
    tyro.conf.arg(
        metavar="SLOT=LEFT,TOP,RIGHT,BOTTOM",
        help="Crop a slot's frames to these bounds, as fractions from 0 to 1.",
    ),
]


@dataclass(frozen=True)
class CommandResult:
    """The result of a command's `run`."""

    data: dict[str, Any]
    """The object that is printed with --json."""
    text: str
    """The text that is printed otherwise."""
    ok: bool = True
    """Whether the exit status is 0."""


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    json: bool = False
    """Print the result as one JSON object, on the last line."""


@dataclass(frozen=True, kw_only=True)
class EpisodeOptions(OutputOptions):
    task: str
    """The simulated task, such as lift, stack, push, can, door or reach."""
    episodes: PositiveInt = 100
    """The number of episodes."""
    seed: NonNegativeInt = 0
    """The initial-state seed of the first episode. Each further episode adds 1."""

    def get_seeds(self) -> range:
        return range(self.seed, self.seed + self.episodes)


@dataclass(frozen=True, kw_only=True)
class RolloutOptions(EpisodeOptions):
    workers: PositiveInt | None = None
    """The number of worker processes. By default, up to one for each core."""
    config: Path | None = None
    """A rig file with a `sim` section. By default, the simulated Panda."""


@dataclass(frozen=True, kw_only=True)
class RigOptions(OutputOptions):
    config: Path | None = None
    """The rig file, or else the simulator. Start the robot driver, but no pes_ros launch file."""
    task: str = ""
    """In simulation: the task, such as lift or stack."""
    unattended: bool = False
    """In simulation: run without prompts."""


@dataclass(frozen=True, kw_only=True)
class PolicyOptions(OutputOptions):
    policy: Path
    """The policy directory, with a decoder and an encoder for each slot."""
    encoder: Annotated[UseAppendAction[list[str]], tyro.conf.arg(metavar="SLOT=FILE")] = field(
        default_factory=list
    )
    """Replace a slot's encoder with this checkpoint."""


def parse_slot_values(entries: list[str], flag: str) -> dict[str, str]:
    """Parse the `SLOT=VALUE` entries of a repeatable `flag`."""
    values: dict[str, str] = {}
    for entry in entries:
        slot, _, value = entry.partition("=")
        if not value or slot in values:
            raise PesError(f"{flag} takes SLOT=VALUE, once for each slot, got {entry!r}.")
        values[slot] = value
    return values


def parse_fields_of_view(entries: list[str]) -> dict[str, float]:
    """Parse the entries of `--field-of-view-deg` into degrees by slot."""
    texts = parse_slot_values(entries, "--field-of-view-deg")
    try:
        return {slot: float(text) for slot, text in texts.items()}
    except ValueError:
        raise PesError(
            f"--field-of-view-deg takes SLOT=DEGREES, got {' '.join(entries)}."
        ) from None


def parse_crops(entries: list[str]) -> dict[str, tuple[float, float, float, float]]:
    """Parse the entries of `--crop` into (left, top, right, bottom) by slot."""
    crops = {}
    for slot, text in parse_slot_values(entries, "--crop").items():
        try:
            left, top, right, bottom = map(float, text.strip("[]").split(","))
        except ValueError:
            raise PesError(f"--crop takes SLOT=LEFT,TOP,RIGHT,BOTTOM, got {text!r}.") from None
        crops[slot] = left, top, right, bottom
    return crops
