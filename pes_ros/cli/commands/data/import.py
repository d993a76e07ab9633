"""`pes import`."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from pes_ros.cli.options import CommandResult, OutputOptions, ViewOption, parse_slot_values

if TYPE_CHECKING:
    from pes_ros.formats.importer import ImportResult

EXAMPLES = (
    "pes import demo.hdf5 --out data",
    "pes import lerobot_dataset --out data",
    "pes import bags --map map.yaml --out data",
)


@dataclass(frozen=True, kw_only=True)
class ImportCommand(OutputOptions):
    path: Positional[Path]
    """An HDF5 file, a LeRobot dataset, a rosbag2 bag, or a directory of bags or HDF5 files."""
    out: Path
    """The dataset directory. Episodes that it already has are kept, and are not added again."""
    map: Path | None = None
    """A YAML file that maps the source's columns or topics to cameras, states and actions. If one
    is required, the error message has a template."""
    mask: str | None = None
    """For robomimic: import only the demonstrations of this filter key."""
    view: ViewOption = field(default_factory=list)
    image_size_px: int | None = None
    """For robosuite: the side of the images that are rendered from states. By default, 84."""

    def run(self) -> CommandResult:
        from pes_ros.formats.import_pipeline import import_dataset

        result = import_dataset(
            self.path,
            self.out,
            map=self.map,
            mask=self.mask,
            view=parse_slot_values(self.view, "--view"),
            image_size_px=self.image_size_px,
        )
        data = asdict(result)
        del data["robot"]
        return CommandResult(data, _format_result(result, self.out))


def _format_result(result: "ImportResult", dataset: Path) -> str:
    sentences = [f"Imported {result.episodes} episodes ({result.frames} frames) into {dataset}."]
    if result.outcomes:
        outcomes = (f"{count} {outcome}" for outcome, count in result.outcomes.items())
        sentences.append(f"Outcomes: {', '.join(outcomes)}.")
    if result.already_there:
        sentences.append(f"{result.already_there} were already in the dataset.")
    if result.gaps:
        gaps = (f"{count} in {stream}" for stream, count in result.gaps.items())
        sentences.append(f"Gaps: {', '.join(gaps)}.")
    if result.warnings:
        sentences.append(f"{len(result.warnings)} episodes have warnings.")
    if result.robot and result.robot.joints:
        sentences.append(f"{result.robot}.")
    return " ".join(sentences)
