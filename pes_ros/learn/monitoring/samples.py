"""The harm model's training samples: random faults, each applied to a few clean frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.learn.monitoring.fault_mixture import FaultMixture
from pes_ros.learn.monitoring.harm_meter import HarmMeter
from pes_ros.learn.monitoring.regression import NO_CAUSE
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.monitor.cell_features import CELLS_SHAPE, SceneReference, extract_cell_features
from pes_ros.system.progress import track_progress

FRAMES_PER_FAULT = 4


@dataclass(frozen=True)
class HarmSamples:
    """The features of n faulty frames, and their labels."""

    cells: Array
    """(n, *CELLS_SHAPE) in float16."""
    frame_indices: Array
    """(n,): each sample's clean frame, among the meter's images."""
    harms: Array
    """(n, encoders): the fault's harm to each encoder, averaged over the frames that it is on."""
    causes: Array
    """(n,): a `FaultCause`, or `NO_CAUSE`."""


def generate_samples(
    meter: HarmMeter,
    encoders: Sequence[Encoder],
    *,
    reference: SceneReference,
    mixture: FaultMixture,
    fault_count: int,
    rng: np.random.Generator,
) -> HarmSamples:
    """Apply `fault_count` faults to random frames of `meter`, and measure their harm."""
    images = meter.images
    frame_indices = rng.integers(len(images), size=(fault_count, FRAMES_PER_FAULT))
    cells = np.empty((*frame_indices.shape, *CELLS_SHAPE), np.float16)
    harms = np.empty((fault_count, len(encoders)), np.float32)
    causes = np.empty(fault_count, int)
    for index in track_progress(range(fault_count), "Measuring faults", fault_count):
        fault = mixture.sample_fault()
        faulty_images = [fault(images[row]) for row in frame_indices[index]]
        cells[index] = [extract_cell_features(image, reference.template) for image in faulty_images]
        causes[index] = NO_CAUSE if fault.cause is None else fault.cause
        harms[index] = [
            meter.measure_harm(encoder, faulty_images, frame_indices[index]) for encoder in encoders
        ]
    return HarmSamples(
        cells=cells.reshape(-1, *CELLS_SHAPE),
        frame_indices=frame_indices.ravel(),
        harms=harms.repeat(FRAMES_PER_FAULT, 0),
        causes=causes.repeat(FRAMES_PER_FAULT),
    )
