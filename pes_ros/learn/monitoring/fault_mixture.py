"""The distribution of faults that a monitor is trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from pes_ros.core.array_types import ImageArray
from pes_ros.learn.monitoring.anomalies import AnomalyGenerator, ImageEffect
from pes_ros.runtime.monitor.fault_causes import FaultCause
from pes_ros.vision.color_jitter import sample_jitter_tables
from pes_ros.vision.lenses.sampler import MILD_FAULTS, SEVERE_FAULTS, FaultSampler

_FAMILY_CAUSES = {
    "crack": FaultCause.CRACK,
    "scratches": FaultCause.CRACK,
    "smudge": FaultCause.BLUR,
    "defocus": FaultCause.BLUR,
    "grayscale": FaultCause.COLOR,
    "channel_swap": FaultCause.COLOR,
    "tint": FaultCause.COLOR,
    "light": FaultCause.EXPOSURE,
    "flare": FaultCause.EXPOSURE,
}
"""Any other family is an occlusion."""
_JITTER_PROBABILITY = 0.5
_SECOND_FAULT_PROBABILITY = 0.1


@dataclass(frozen=True)
class TrainingFault:
    """A sequence of effects, which may be empty, and the cause of the main one if it has any."""

    effects: tuple[ImageEffect, ...] = ()
    cause: FaultCause | None = None

    def __call__(self, image: ImageArray) -> ImageArray:
        """Return the uint8 `image` (height, width, 3 or 4) with this fault. Depth is unchanged."""
        color = np.ascontiguousarray(image[..., :3])
        for effect in self.effects:
            color = effect(color)
        return color if image.shape[2] == 3 else np.dstack([color, image[..., 3]])


class FaultMixture:
    """Draws no fault, a fault of the lens families or a generic anomaly, under random lighting.

    Args:
        size: The height and width of the images.
        textures: The images (n, height, width, 3 or 4) of each camera.
        rng: The source of all random numbers.
        background: The RGB image with which realignment fills what left the view.
        excluded_families: Lens families to leave out, to measure the generalization to them.
    """

    def __init__(
        self,
        size: tuple[int, int],
        textures: Sequence[ImageArray],
        rng: np.random.Generator,
        background: ImageArray | None = None,
        excluded_families: frozenset[str] = frozenset(),
    ) -> None:
        self._rng = rng
        mild, severe = (
            FaultSampler(
                *size,
                replace(faults, excluded_families=faults.excluded_families | excluded_families),
            )
            for faults in (MILD_FAULTS, SEVERE_FAULTS)
        )
        generator = AnomalyGenerator(size, textures, rng)
        anomalies = [
            (14, generator.create_overlay, FaultCause.OCCLUSION),
            (2, generator.create_cover, FaultCause.OCCLUSION),
            (2, generator.create_local_warp, FaultCause.CRACK),
            (3, generator.create_local_blur, FaultCause.BLUR),
            (3, generator.create_color_map, FaultCause.COLOR),
            (4, generator.create_tone_curve, FaultCause.EXPOSURE),
            (3, generator.create_gain_field, FaultCause.EXPOSURE),
            (2, generator.create_noise, FaultCause.NOISE),
            (6, generator.create_view_change, FaultCause.VIEW),
            (3, generator.create_other_view, FaultCause.VIEW),
            (3, generator.create_other_scene, FaultCause.VIEW),
            (4, partial(generator.create_corrected_bump, background), FaultCause.VIEW),
        ]
        weighted_sources = [
            (12, TrainingFault),
            (14, partial(self._sample_lens_fault, mild)),
            (30, partial(self._sample_lens_fault, severe)),
            *(
                (weight, lambda create=create, cause=cause: TrainingFault((create(),), cause))
                for weight, create, cause in anomalies
            ),
        ]
        weights, self._sources = zip(*weighted_sources, strict=True)
        self._probabilities = np.array(weights) / sum(weights)

    def sample_fault(self) -> TrainingFault:
        """Return a random fault."""
        rng = self._rng
        fault = self._sample_single_fault()
        if fault.effects and rng.random() < _SECOND_FAULT_PROBABILITY:
            fault = TrainingFault(fault.effects + self._sample_single_fault().effects)
        if rng.random() < _JITTER_PROBABILITY:
            table = sample_jitter_tables(1, 3, rng.random(), rng)
            fault = replace(fault, effects=(partial(cv2.LUT, lut=table), *fault.effects))
        return fault

    def _sample_single_fault(self) -> TrainingFault:
        fault: TrainingFault = self._sources[
            self._rng.choice(len(self._sources), p=self._probabilities)
        ]()
        return fault

    def _sample_lens_fault(self, sampler: FaultSampler) -> TrainingFault:
        while True:
            fault = sampler.sample_fault(self._rng)
            if pattern := fault.damage or fault.color:
                cause = _FAMILY_CAUSES.get(pattern.family, FaultCause.OCCLUSION)
                return TrainingFault((fault,), cause)
            if fault.bump is not None:
                return TrainingFault((fault,), FaultCause.VIEW)
