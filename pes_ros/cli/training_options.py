"""The options with which `pes train` and `pes pretrain` select their datasets and cameras."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import tyro
from tyro.conf import Positional, UseAppendAction

from pes_ros.cli.options import (
    CropOption,
    LensOption,
    OutputOptions,
    SlotOption,
    ViewOption,
    parse_crops,
    parse_slot_values,
)
from pes_ros.learn.training.cameras import CameraSelection
from pes_ros.vision.preprocessing import Camera


@dataclass(frozen=True, kw_only=True)
class TrainingDataOptions(OutputOptions):
    data: Positional[tuple[Path, ...]]
    """One or more datasets from the rig that the policy is for."""
    source: Annotated[UseAppendAction[list[Path]], tyro.conf.arg(metavar="DATA")] = field(
        default_factory=list
    )
    """A dataset from another domain, such as the simulator, to train on too."""
    lens: LensOption = field(default_factory=list)
    view: ViewOption = field(default_factory=list)
    depth: SlotOption = field(default_factory=list)
    """Make a slot's camera RGB-D, rendered from simulator states. Recorded depth is always used."""
    without: SlotOption = field(default_factory=list)
    """Exclude a recorded camera, such as a spare."""
    crop: CropOption = field(default_factory=list)
    square: bool = False
    """Use only the central square of each crop, as checkpoints of format 1 do."""
    image_size_px: int = Camera.image_size_px
    """An encoder's image has about as many pixels as a square with this side."""

    def parse_camera_selection(self) -> CameraSelection:
        return CameraSelection(
            lens=parse_slot_values(self.lens, "--lens"),
            view=parse_slot_values(self.view, "--view"),
            crop=parse_crops(self.crop),
            depth=self.depth,
            without=self.without,
            square=self.square,
            image_size_px=self.image_size_px,
        )
