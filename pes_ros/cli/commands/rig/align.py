"""`pes align`."""

from dataclasses import asdict, dataclass
from pathlib import Path

from tyro.conf import Positional

from pes_ros.cli.options import CommandResult, OutputOptions
from pes_ros.messages.topics import NAMESPACE
from pes_ros.validation.field_types import PositiveFloat

EXAMPLES: tuple[str, ...] = (
    "pes align runs/demos --slot scene",
    "pes align runs/demos --slot scene --ghost overlay.png --timeout-s 120",
)


@dataclass(frozen=True, kw_only=True)
class AlignCommand(OutputOptions):
    data: Positional[Path]
    """A dataset from before the camera moved. The graph must be running, with the arm at home."""
    slot: str
    """The slot of the camera to align."""
    ghost: Path | None = None
    """A PNG file that is kept up to date with the blend of the live and the reference image."""
    timeout_s: PositiveFloat = 600.0
    """The time after which the camera is reported as not aligned."""
    overwrite: bool = False
    """Replace an existing --ghost file."""
    namespace: str = NAMESPACE
    """The namespace of the running graph."""

    def run(self) -> CommandResult:
        from pes_ros.ros.tools.camera_alignment import align_camera

        result = align_camera(
            self.data,
            self.slot,
            timeout_s=self.timeout_s,
            ghost=self.ghost,
            overwrite=self.overwrite,
            namespace=self.namespace,
        )
        text = f"The {self.slot} camera is {'aligned' if result.is_aligned else 'not aligned'}."
        if result.offset:
            text += f" Image offset: {result.offset}."
        data = {"back": result.is_aligned, "offset": result.offset and asdict(result.offset)}
        return CommandResult(data, text, ok=result.is_aligned)
