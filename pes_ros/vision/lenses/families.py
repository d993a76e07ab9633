"""The families of random static faults, by lens name."""

from collections.abc import Callable

from pes_ros.vision.lenses import damage, photometric
from pes_ros.vision.lenses.canvas import PatternCanvas
from pes_ros.vision.lenses.optics import OpticalModel

FaultFamily = Callable[[PatternCanvas, float], OpticalModel]
"""Draws one fault with the canvas's generator, at a positive strength."""

FAULT_FAMILIES: dict[str, FaultFamily] = {
    "crack": damage.create_crack,
    "scratches": damage.create_scratches,
    "tape": damage.create_tape,
    "mud": damage.create_mud,
    "dust": damage.create_dust,
    "drops": damage.create_drops,
    "smudge": damage.create_smudge,
    "defocus": photometric.create_defocus,
    "grayscale": photometric.create_grayscale,
    "channel_swap": photometric.create_channel_swap,
    "tint": photometric.create_tint,
    "light": photometric.create_light,
    "flare": photometric.create_flare,
}
