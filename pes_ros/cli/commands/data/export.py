"""`pes export`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from pes_ros.cli.options import CommandResult, OutputOptions

EXAMPLES = (
    "pes export data --format lerobot --out exported",
    "pes export data --format robomimic --out exported.hdf5 --image-size-px 84",
)


@dataclass(frozen=True, kw_only=True)
class ExportCommand(OutputOptions):
    data: Positional[Path]
    """The dataset directory."""
    format: Literal["robomimic", "lerobot"]
    """The output format."""
    out: Path
    """A new .hdf5 file for robomimic, or a new directory for LeRobot."""
    rate_hz: float | None = None
    """The number of frames per second. By default, the dataset's action rate."""
    image_size_px: int | None = None
    """Resize the central square of each crop to this side. By default, frames keep their size."""

    def run(self) -> CommandResult:
        from pes_ros.formats.export_pipeline import export_dataset

        result = export_dataset(
            self.data,
            self.out,
            format=self.format,
            rate_hz=self.rate_hz,
            image_size_px=self.image_size_px,
        )
        sentences = [f"Exported {result.episodes} episodes ({result.frames} frames) to {self.out}."]
        if result.gaps:
            sentences.append(f"Episodes were split at {result.gaps} gaps in their frames.")
        if result.frames_not_demonstrated:
            sentences.append(
                f"Omitted {result.frames_not_demonstrated} frames that no demonstrator commanded."
            )
        if result.dropped_depth:
            sentences.append(f"The depth of {', '.join(result.dropped_depth)} is not exported.")
        return CommandResult(asdict(result), " ".join(sentences))
