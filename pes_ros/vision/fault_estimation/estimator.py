"""The distribution of the faults that could have produced some live frames.

The model is general: a color matrix, a displacement, a blur, a layer of transmission and glare,
and each frame's noise and flicker. It uses no fault family's generator or parameters.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.vision.fault_estimation import matching
from pes_ros.vision.fault_estimation.blur import BlurEstimate, estimate_blur
from pes_ros.vision.fault_estimation.color import ColorEstimate, estimate_color
from pes_ros.vision.fault_estimation.displacement import DisplacementEstimate
from pes_ros.vision.fault_estimation.layer import LayerEstimate
from pes_ros.vision.fault_estimation.scene_residual import (
    compute_damage_evidence,
    find_foreign_colors,
)
from pes_ros.vision.fault_estimation.temporal import (
    FrameVariation,
    extract_variations,
    group_scenes,
)
from pes_ros.vision.lenses.canvas import PatternCanvas
from pes_ros.vision.lenses.optics import REFERENCE_SIZE_PX, OpticalModel

_MAX_LIVE_FRAME_COUNT = 64
_CANDIDATE_COUNT = 160
"""The number of clean frames that one scene is compared with. Several scenes get fewer each."""
_CONSENSUS_COUNT = 9
_MATCHING_SIGMAS_PX = 1.5, 4.0
_MIN_FOREIGN_FRACTION = 0.02
"""With fewer pixels of a foreign color, the layer is only a smooth change of the lighting."""
_LAYER_COUNT = 48
_SOURCE_COUNT = 128
_BLUR_LOG_STD = 0.15
_OMISSION_PROBABILITY = 0.4
"""Damage biases the other stages' estimates, and an object can be mistaken for damage. With this
probability each, a sample of damage thus omits the color mixing, the blur and part of the layer."""
_OMISSION_FOREIGN_FRACTIONS = _MIN_FOREIGN_FRACTION, 0.15
"""From the first to the second fraction of foreign colors, the first two omissions set in."""


@dataclass(frozen=True)
class EstimatedFault:
    """One sample of a `FaultEstimate`. Its stages apply in the order of the fields."""

    color_matrix: Array
    optics: OpticalModel
    variation: FrameVariation

    def __call__(self, image: ImageArray) -> ImageArray:
        """Return the uint8 `image` (height, width, 3 or 4) with this fault. Depth is unchanged."""
        color: Array = cv2.transform(np.ascontiguousarray(image[..., :3]), self.color_matrix)
        color = self.variation(self.optics(color))
        return color if image.shape[2] == 3 else np.dstack([color, image[..., 3]])


@dataclass(frozen=True, kw_only=True)
class FaultEstimate:
    """Independent samples of each stage of a fault, at the size of the live frames."""

    color: ColorEstimate
    sources: Sequence[Array | None]
    blur: BlurEstimate
    layers: Sequence[Array]
    variations: Sequence[FrameVariation]
    omission_probability: float
    """The probability that a sample omits the color mixing, and likewise the blur."""
    scene_count: int
    """The number of distinct scenes that the estimate rests on. It is 1 for a robot at rest."""
    matched_fraction: float
    """The fraction of the nearest clean frames' edges that the live frames show."""

    def sample_fault(self, rng: np.random.Generator) -> EstimatedFault:
        """Return a random fault that is consistent with the live frames."""
        transmission, glare = self.layers[int(rng.integers(len(self.layers)))]
        has_mixing, has_blur = rng.random(2) >= self.omission_probability
        optics = OpticalModel(
            source=self.sources[int(rng.integers(len(self.sources)))],
            blur_sigma_px=has_blur * self.blur.sigma_px * rng.lognormal(0, _BLUR_LOG_STD),
            blur_weight=self.blur.weight,
            transmission=transmission,
            glare=glare,
        )
        variation = self.variations[int(rng.integers(len(self.variations)))]
        matrix = self.color.sample_matrix(rng) if has_mixing else self.color.gains
        return EstimatedFault(matrix.astype(np.float32), optics, variation)


def estimate_fault(
    live_frames: ImageArray, clean_frames: ImageArray, rng: np.random.Generator
) -> FaultEstimate:
    """Estimate the fault of `live_frames`, given `clean_frames` of the same camera.

    Both are uint8 (n, height, width, 3 or 4). They need not show the same poses or placements.
    """
    size = live_frames.shape[2], live_frames.shape[1]
    scale = math.sqrt(size[0] * size[1]) / REFERENCE_SIZE_PX
    working_size = 2 * round(size[0] / scale / 2), 2 * round(size[1] / scale / 2)
    live_frames = live_frames[:: math.ceil(len(live_frames) / _MAX_LIVE_FRAME_COUNT), ..., :3]
    small_frames = np.array([_resize(frame, working_size) for frame in live_frames])
    groups = group_scenes(small_frames)
    images = np.array([small_frames[rows].mean(0, np.float32) for rows in groups])
    index = matching.FrameIndex(
        np.array([_resize(frame[..., :3], working_size) for frame in clean_frames])
    )
    candidate_count = round(_CANDIDATE_COUNT / len(groups) ** 0.7)
    fit = _SceneFit(images, [index.find_nearest(image, candidate_count) for image in images], rng)
    lighting, damage_layers, foreign_fraction = fit.estimate_layers()
    guides = [layer.guide for layer in damage_layers or [lighting]]
    sources = fit.displacement.sample_sources(guides, _SOURCE_COUNT, rng)
    blur_weight = None if fit.blur.weight is None else _resize(fit.blur.weight, size)
    return FaultEstimate(
        color=fit.color,
        sources=[None if source is None else _resize_source(source, size) for source in sources],
        blur=BlurEstimate(scale * fit.blur.sigma_px, blur_weight),
        layers=[
            np.array([_resize(plane, size) for plane in _mix_layers(lighting, damage_layers, rng)])
            for _ in range(_LAYER_COUNT)
        ],
        variations=extract_variations(live_frames[max(groups, key=len)]),
        omission_probability=float(
            np.interp(foreign_fraction, _OMISSION_FOREIGN_FRACTIONS, (0, _OMISSION_PROBABILITY))
        ),
        scene_count=len(groups),
        matched_fraction=fit.displacement.matched_fraction,
    )


class _SceneFit:
    """Alternates between the clean content of each faulty image, and the fault's stages."""

    def __init__(
        self, images: Array, neighbors: Sequence[ImageArray], rng: np.random.Generator
    ) -> None:
        self._images = images
        self._neighbors = neighbors
        self._rng = rng
        self.displacement = DisplacementEstimate(list(images), neighbors, rng)
        # Colors cannot be compared yet, so the first match uses edges.
        noise = rng.integers(256, size=images[0].shape, dtype=np.uint8)
        candidates = self._displace_neighbors(noise)
        references = [
            matching.compose_mosaic(frames, matching.match_by_edges(image, frames))
            for image, frames in zip(images, candidates, strict=True)
        ]
        self.blur = estimate_blur(list(images), references)
        blur = OpticalModel(blur_sigma_px=self.blur.sigma_px, blur_weight=self.blur.weight)
        references = [blur(reference) for reference in references]
        self.color = estimate_color(list(images), references, self.displacement.probability)
        self._references = np.array([self._apply_color(item) for item in references])
        candidates = self._displace_neighbors(LayerEstimate(images, self._references).guide)
        self._candidates = [
            [blur(self._apply_color(item)) for item in items] for items in candidates
        ]

    def estimate_layers(self) -> tuple[LayerEstimate, list[LayerEstimate], float]:
        """Return the layer of the lighting, any layers of damage, and the foreign pixels' fraction.

        The layers of damage attribute different parts of the images to the scene.
        """
        images, all_candidates = self._images, self._candidates
        consensus = np.median([items[:_CONSENSUS_COUNT] for items in all_candidates], axis=1)
        all_references = [consensus.astype(np.float32)]
        local_gains = np.array(
            [
                matching.estimate_local_gains(*pair)
                for pair in zip(images, self._references, strict=True)
            ]
        )
        for window_sigma_px in _MATCHING_SIGMAS_PX:
            mosaics = [
                matching.compose_mosaic(
                    candidates, matching.match_by_color(image, candidates, gains, window_sigma_px)
                )
                for image, candidates, gains in zip(
                    images, all_candidates, local_gains, strict=True
                )
            ]
            all_references.append(np.array(mosaics))
        lighting = np.array(list(map(matching.estimate_lighting, images, all_references[-1])))
        lighting_layer = LayerEstimate(
            matching.apply_gains(all_references[-1], lighting), all_references[-1]
        )
        foreign = self._find_foreign_colors(lighting)
        if foreign.mean() < _MIN_FOREIGN_FRACTION:
            return lighting_layer, [], foreign.mean()
        # An object can be as large as the local gains' window, or lie in a shaded shard.
        local_foreign = self._find_foreign_colors(local_gains)
        layers = []
        for references in all_references:
            evidence = np.minimum(
                compute_damage_evidence(images, references, lighting, foreign),
                compute_damage_evidence(images, references, local_gains, local_foreign),
            )
            layers.append(LayerEstimate(images, references, evidence))
        return lighting_layer, layers, foreign.mean()

    def _find_foreign_colors(self, gains: Array) -> Array:
        scenes = zip(self._images, gains, self._candidates, strict=True)
        return np.array([find_foreign_colors(*scene, self._rng) for scene in scenes])

    def _displace_neighbors(self, guide: ImageArray) -> list[list[ImageArray]]:
        """Apply another sample of the displacement to each clean frame of a scene."""
        sources = self.displacement.sample_sources([guide], len(self._neighbors[0]), self._rng)
        return [
            [
                OpticalModel(source=source)(frame)
                for source, frame in zip(sources, frames, strict=True)
            ]
            for frames in self._neighbors
        ]

    def _apply_color(self, image: Array) -> Array:
        return np.asarray(cv2.transform(image, self.color.matrix).clip(0, 255))


def _mix_layers(
    lighting: LayerEstimate, damage_layers: Sequence[LayerEstimate], rng: np.random.Generator
) -> Array:
    """Join samples of two estimates along a random boundary, since each is wrong in other parts."""
    layers = damage_layers or [lighting]
    pair = [layers[index] for index in rng.integers(len(layers), size=2)]
    if rng.random() < _OMISSION_PROBABILITY:
        pair[1] = lighting
    first, second = (layer.sample_layer(rng) for layer in pair)
    height, width = first.shape[1:3]
    is_first = PatternCanvas(height, width, rng).sample_noise(6) > 0
    return np.asarray(np.where(is_first[..., None], first, second))


def _resize(image: Array, size: tuple[int, int]) -> Array:
    interpolation = cv2.INTER_AREA if image.shape[1] >= size[0] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, size, interpolation=interpolation))


def _resize_source(source: Array, size: tuple[int, int]) -> Array:
    scales = np.divide(size, source.shape[1::-1], dtype=np.float32)
    return np.asarray((_resize(source, size) + 0.5) * scales - 0.5)
