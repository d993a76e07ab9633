"""`pes inspect`."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from tyro.conf import Positional

from pes_ros.cli.options import (
    CommandResult,
    CropOption,
    OutputOptions,
    parse_crops,
)
from pes_ros.data.inspection.artifacts import format_artifact_summary, summarize_artifact
from pes_ros.data.inspection.comparison import compare_artifacts, format_comparison
from pes_ros.data.inspection.preview_export import write_episode_previews
from pes_ros.errors import PesError
from pes_ros.sim.lazy_renderer import render_on_demand

EXAMPLES = (
    "pes inspect data/lift",
    "pes inspect models/stack/base --json",
    "pes inspect models/stack/base models/stack/broken",
    "pes inspect data/lift/lift-0000000 --sheet sheet.png --video episode.mp4",
)


@dataclass(frozen=True, kw_only=True)
class InspectCommand(OutputOptions):
    path: Positional[Path]
    """A checkpoint, a policy directory, an anchor set, a dataset or one episode's directory."""
    other: Positional[Path | None] = None
    """A second policy, checkpoint, anchor set or dataset, to compare with the first."""
    sheet: Path | None = None
    """Write a contact sheet of the episode's encoder inputs to this PNG or JPEG file."""
    policy: Path | None = None
    """Use this policy's preprocessing for --sheet, instead of the default of `pes train`."""
    crop: CropOption = field(default_factory=list)
    video: Path | None = None
    """Write a video of the episode to this file."""
    overwrite: bool = False
    """Replace an existing sheet or video."""

    def run(self) -> CommandResult:
        if self.other:
            if self.sheet or self.video or self.policy or self.crop:
                raise PesError(
                    "`sheet`, `video`, `policy` and `crop` take one episode, not two paths."
                )
            comparison = compare_artifacts(self.path, self.other)
            return CommandResult(asdict(comparison), format_comparison(comparison))
        write_episode_previews(
            self.path,
            render=render_on_demand,
            sheet=self.sheet,
            video=self.video,
            policy=self.policy,
            crop=parse_crops(self.crop),
            overwrite=self.overwrite,
        )
        summary = summarize_artifact(self.path)
        return CommandResult(summary, format_artifact_summary(summary))
