"""`pes anchors`."""

from dataclasses import dataclass, field
from pathlib import Path

from tyro.conf import Positional

from pes_ros.cli.options import (
    CommandResult,
    OutputOptions,
    ViewOption,
    parse_slot_values,
)
from pes_ros.data.anchors.pipeline import create_anchor_set
from pes_ros.data.anchors.selection import AnchorSettings
from pes_ros.sim.lazy_renderer import render_on_demand
from pes_ros.vision.preprocessing import Camera

EXAMPLES = (
    "pes anchors data/lift --out anchors.safetensors --count 512",
    "pes anchors models/lift/anchors.safetensors --view scene=sideview --out side.safetensors",
)


@dataclass(frozen=True, kw_only=True)
class AnchorsCommand(OutputOptions):
    data: Positional[Path]
    """A dataset to select timesteps from, or an anchor set whose timesteps are kept."""
    out: Path
    """The anchor set's file."""
    selection: AnchorSettings
    view: ViewOption = field(default_factory=list)
    image_size_px: int = Camera.image_size_px
    """The side of a square with the area of each stored image."""
    without_pictures: bool = False
    """Store only the simulator states. The file is small, and its images are rendered on use."""
    overwrite: bool = False
    """Replace an existing file. Encoders that were trained on it do not fit a different set."""

    def run(self) -> CommandResult:
        anchors = create_anchor_set(
            self.data,
            self.out,
            settings=self.selection,
            render=render_on_demand,
            views=parse_slot_values(self.view, "--view").values(),
            image_size_px=self.image_size_px,
            without_pictures=self.without_pictures,
            overwrite=self.overwrite,
        )
        summary = anchors.get_summary()
        text = (
            f"Wrote {summary['anchors']} anchors and {summary['probes']} probes to {self.out} "
            f"(set {anchors.hash[:12]})."
        )
        return CommandResult(summary, text)
