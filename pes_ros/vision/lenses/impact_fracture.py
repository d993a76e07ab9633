"""The `broken` lens: bright cracks, and shards that each refract the image differently."""

from functools import lru_cache

import cv2
import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.vision.lenses.canvas import to_unit_vector
from pes_ros.vision.lenses.optics import OpticalModel

# The fracture is drawn on a fixed canvas, so one seed is one pattern at every resolution.
_CANVAS_PX = 672
_RAY_COUNT = 11
_RING_RADII = (0.0, 0.05, 0.12, 0.23, 0.38, 0.6, 0.9, 1.6)
_GLARE_RGB = np.array([238, 246, 255], np.float32)


@lru_cache(maxsize=8)
def create_impact_fracture(height: int, width: int, strength: float, seed: int) -> OpticalModel:
    """Return the fracture of `seed`. Stored encoders depend on its exact pixels."""
    rng = np.random.default_rng(seed)
    impact = 0.5 + rng.uniform(0.14, 0.24) * to_unit_vector(rng.uniform(0, 2 * np.pi))
    cracks = _draw_cracks(impact, rng)
    is_intact = (cracks < 128).astype(np.uint8)
    shard_count, labels = cv2.connectedComponents(is_intact, connectivity=4)
    # Assign each pixel under a crack to an adjacent shard.
    shards: Array = np.where(labels, labels, cv2.dilate(labels.astype(np.uint16), np.ones((7, 7))))

    points = (np.dstack(np.meshgrid(*[np.arange(_CANVAS_PX)] * 2)) + 0.5) / _CANVAS_PX - impact
    distance = np.linalg.norm(points, axis=-1)
    # Each shard is a small prism: it translates, rotates and scales the image behind it.
    tilt = rng.normal(0, 0.09, (shard_count, 2, 2))[shards]
    shift = rng.normal(0, 0.045, (shard_count, 2))[shards] + np.einsum(
        "yxij,yxj->yxi", tilt, points
    )
    shift = cv2.resize(strength * shift, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)

    crack_mask = cracks.astype(np.float32) / 255
    sheen_directions = to_unit_vector(rng.uniform(0, 7, shard_count))[shards]
    sheen_phase = np.einsum("yxi,yxi->yx", sheen_directions, points)
    sheen = rng.beta(0.5, 2.5, shard_count)[shards] * (0.55 + 0.45 * np.sin(9 * sheen_phase))
    crater = np.exp(-((distance / 0.05) ** 2)) + 0.3 * np.exp(-((distance / 0.2) ** 2))
    glare = 0.9 * crack_mask + 0.8 * cv2.GaussianBlur(crack_mask, (0, 0), 6) + 0.6 * sheen + crater
    shadow = cv2.GaussianBlur(np.roll(crack_mask, (4, 3), (0, 1)), (0, 0), 1.8)
    attenuation = 1.3 * shadow + rng.uniform(0.05, 0.4, shard_count)[shards]

    def create_layer(intensity: Array) -> Array:
        scaled = (strength * intensity).clip(0, 1).astype(np.float32)
        return np.dstack([cv2.resize(scaled, (width, height), interpolation=cv2.INTER_AREA)] * 3)

    x, y = np.meshgrid(np.arange(width), np.arange(height))
    return OpticalModel(
        source=(np.dstack([x, y]) + shift * (width, height)).astype(np.float32),
        transmission=(1 - create_layer(attenuation)) * (1 - create_layer(glare)),
        glare=create_layer(glare) * _GLARE_RGB,
    )


def _draw_cracks(impact: Array, rng: np.random.Generator) -> Array:
    """Draw radial cracks from `impact`, chords that get sparser with distance, and splinters."""
    canvas = np.zeros((_CANVAS_PX, _CANVAS_PX), np.uint8)

    def draw_crack(start: Array, end: Array, thickness: int) -> None:
        path = np.linspace(start, end, 6)
        path[1:-1] += rng.normal(0, 0.014 * np.linalg.norm(end - start), (4, 2))
        corners = np.rint(path * _CANVAS_PX).astype(np.int32)
        cv2.polylines(canvas, [corners], False, (255,), thickness, cv2.LINE_AA)

    ring_count = len(_RING_RADII)
    angles = (np.arange(_RAY_COUNT) + rng.uniform(-0.35, 0.35, _RAY_COUNT)) * 2 * np.pi / _RAY_COUNT
    angles = angles + rng.normal(0, 0.035, (ring_count, _RAY_COUNT)).cumsum(0)
    radii = np.array(_RING_RADII)[:, None] * rng.uniform(0.8, 1.2, (ring_count, _RAY_COUNT))
    vertices = impact + radii[..., None] * to_unit_vector(angles)
    for ring, ray in np.ndindex(ring_count - 1, _RAY_COUNT):
        vertex = vertices[ring, ray]
        draw_crack(vertex, vertices[ring + 1, ray], 3 if ring < 4 else 2)
        if rng.random() < 1.15 - 0.16 * ring:
            draw_crack(vertex, vertices[ring, ray - 1], 2)
        if rng.random() < 0.7:
            direction = to_unit_vector(angles[ring, ray] + rng.normal(0, 0.5))
            draw_crack(vertex, vertex + rng.uniform(0.04, 0.16) * direction, 1)
    return canvas
