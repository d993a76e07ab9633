"""The causes of a camera fault that the harm network distinguishes."""

from enum import IntEnum


class FaultCause(IntEnum):
    """The index of a cause among the network's outputs, which checkpoints depend on."""

    CRACK = 0
    OCCLUSION = 1
    BLUR = 2
    COLOR = 3
    EXPOSURE = 4
    NOISE = 5
    VIEW = 6


CAUSE_DESCRIPTIONS = {
    FaultCause.CRACK: "the lens is cracked or scratched",
    FaultCause.OCCLUSION: "the lens is covered or dirty",
    FaultCause.BLUR: "the image is out of focus or hazy",
    FaultCause.COLOR: "the colors are wrong",
    FaultCause.EXPOSURE: "the image is too dark or too bright",
    FaultCause.NOISE: "the image is noisy or corrupted",
    FaultCause.VIEW: "the camera is moved, or it is another view",
}
