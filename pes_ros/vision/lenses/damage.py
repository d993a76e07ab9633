"""Random damage to a lens's glass, and random things that cover it."""

import itertools

import cv2
import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.vision.lenses.canvas import PatternCanvas, to_unit_vector
from pes_ros.vision.lenses.optics import OpticalModel, create_layer_model

_CRACK_RING_RADII = np.array([0.0, 0.06, 0.14, 0.26, 0.42, 0.65, 1.0, 1.7])


def create_crack(canvas: PatternCanvas, strength: float) -> OpticalModel:
    """A fracture whose impact point, density, refraction and glare are all random."""
    rng = canvas.rng
    impact = rng.uniform(0.1, 0.9, 2)
    ray_count = rng.integers(5, 14)
    ring_count = len(_CRACK_RING_RADII)
    angles = (np.arange(ray_count) + rng.uniform(-0.4, 0.4, ray_count)) * 2 * np.pi / ray_count
    angles = angles + rng.normal(0, 0.05, (ring_count, ray_count)).cumsum(0)
    radii = _CRACK_RING_RADII[:, None] * rng.uniform(0.8, 1.2, (ring_count, ray_count))
    vertices = impact + radii[..., None] * to_unit_vector(angles)
    has_chord = rng.random((ring_count, ray_count)) < rng.uniform(0.5, 1.3) - radii
    width_px = rng.uniform(0.3, 0.8)

    drawing = canvas.create_drawing()
    shards = np.zeros((canvas.height, canvas.width), np.uint8)
    shard_count = 0
    for ray in range(ray_count):
        canvas.draw_path(drawing, vertices[:, ray], width_px)
        chord_rings = 1 + np.flatnonzero(has_chord[1:-1, ray])
        for inner, outer in itertools.pairwise([0, *chord_rings, ring_count - 1]):
            rings = slice(inner, outer + 1)
            outline = np.concatenate([vertices[rings, ray], vertices[rings, ray - 1][::-1]])
            canvas.draw_path(drawing, vertices[outer, [ray, ray - 1]], width_px)
            shard_count += 1
            corners = np.rint(outline * shards.shape[::-1] - 0.5).astype(np.int32)
            cv2.fillPoly(shards, [corners], (shard_count,))
    lines = canvas.to_coverage(drawing)

    def sample_per_shard(values: Array) -> Array:
        return np.asarray(values.astype(np.float32)[shards])

    # Each shard is a small prism: it translates, rotates and scales the image behind it.
    offsets = canvas.points - impact.astype(np.float32)
    tilt = sample_per_shard(rng.normal(0, 2, (shard_count + 1, 2, 2)))
    shift = sample_per_shard(rng.normal(0, 1, (shard_count + 1, 2)))
    shift += tilt[..., 0] * offsets[..., :1] + tilt[..., 1] * offsets[..., 1:]
    refraction = strength * rng.uniform(0.005, 0.055)

    distances = canvas.compute_distances(impact, rng.uniform(0.03, 0.08))
    sheen = sample_per_shard(rng.beta(0.5, 2.5, shard_count + 1)) * rng.uniform(0.1, 0.7)
    sheen *= (0.6 + 0.3 * canvas.sample_noise(5)).clip(0, 1)
    crater = np.exp(-(distances**2)) + rng.uniform(0, 0.4) * np.exp(-((distances / 4) ** 2))
    halo = rng.uniform(0, 0.9) * canvas.blur(lines, rng.uniform(0.5, 1.5))
    opacity = strength * (rng.uniform(0.2, 1.2) * lines + halo + sheen + crater)
    shading = sample_per_shard(rng.uniform(0, 0.45, shard_count + 1)) * rng.uniform(0.2, 1.1)
    attenuation = strength * (rng.uniform(0.2, 1.5) * lines + shading)
    glare_color = rng.uniform(215, 255) + rng.uniform(-12, 12, 3)
    layer = create_layer_model(opacity, glare_color)
    assert layer.transmission is not None
    return OpticalModel(
        source=canvas.to_source(refraction * shift),
        transmission=layer.transmission * (1 - attenuation.clip(0, 1)[..., None]),
        glare=layer.glare,
    )


def create_scratches(canvas: PatternCanvas, strength: float) -> OpticalModel:
    """Bright, slightly curved lines with a haze around them."""
    rng = canvas.rng
    drawing = canvas.create_drawing()
    angle_rad = rng.uniform(0, np.pi)
    spread_rad = rng.uniform(0.1, 1.2)
    for _ in range(rng.integers(10, 40)):
        headings = rng.normal(angle_rad, spread_rad) + rng.normal(0, 0.12, 6).cumsum()
        path = (rng.uniform(0.03, 0.16) * to_unit_vector(headings)).cumsum(0)
        path += rng.random(2) - path.mean(0)
        canvas.draw_path(drawing, path, rng.uniform(0.3, 1.2), rng.uniform(0.4, 1))
    lines = canvas.to_coverage(drawing)
    opacity = strength * (lines + 0.7 * canvas.blur(lines, 2.5))
    return create_layer_model(opacity, np.full(3, rng.uniform(170, 255)))


def create_tape(canvas: PatternCanvas, strength: float) -> OpticalModel:
    """A nearly opaque strip of any color, which at strength 1 covers about a fifth of the image."""
    rng = canvas.rng
    along = canvas.sample_direction()
    across = np.array([-along[1], along[0]]) * strength * rng.uniform(0.1, 0.19)
    tip = rng.uniform(0.15, 0.85, 2) + rng.uniform(0.1, 0.7) * along
    base = tip - 3 * along
    drawing = canvas.create_drawing()
    corners = np.array([tip + across, tip - across, base - across, base + across])
    canvas.fill_polygon(drawing, corners)
    opacity = canvas.blur(canvas.to_coverage(drawing), rng.uniform(0.3, 2.5))
    return create_layer_model(opacity * min(1, rng.uniform(0.75, 1.4)), _sample_color(canvas))


def create_mud(canvas: PatternCanvas, strength: float) -> OpticalModel:
    """Irregular opaque splashes, which at strength 1 cover about a fifth of the image."""
    rng = canvas.rng
    field = canvas.sample_noise(int(rng.integers(3, 9))) + 0.35 * canvas.sample_noise(18)
    covered_fraction = min(1.0, strength * rng.uniform(0.12, 0.3))
    threshold = np.quantile(field, 1 - covered_fraction)
    opacity = 0.5 + (field - threshold) * rng.uniform(2, 8)
    brown = rng.uniform(30, 130) * np.array([1.0, rng.uniform(0.7, 0.9), rng.uniform(0.4, 0.7)])
    return create_layer_model(opacity, brown * (1 + 0.15 * canvas.sample_noise(12)[..., None]))


def create_dust(canvas: PatternCanvas, strength: float) -> OpticalModel:
    """Many small specks of one color, and a faint veil."""
    rng = canvas.rng
    specks = canvas.sample_noise(int(rng.integers(14, 32))) + 0.5 * canvas.sample_noise(4)
    opacity = strength * ((specks - rng.uniform(0.6, 1.3)).clip(0, 0.8) + rng.uniform(0, 0.2))
    return create_layer_model(opacity, rng.uniform(20, 220) * rng.uniform(0.85, 1.15, 3))


def create_drops(canvas: PatternCanvas, strength: float) -> OpticalModel:
    """Water drops. Each is a small lens with a blurred, inverted image and a dark rim."""
    rng = canvas.rng
    displacement = np.zeros_like(canvas.points)
    coverage, rims = np.zeros((2, canvas.height, canvas.width), np.float32)
    for _ in range(rng.integers(6, 16)):
        center = rng.random(2)
        radii = np.sqrt(strength) * rng.uniform(0.04, 0.13) * rng.uniform(0.8, 1.25, 2)
        distances = canvas.compute_distances(center, radii)
        is_inside = distances < 1
        displacement[is_inside] = -rng.uniform(1.5, 4) * (canvas.points[is_inside] - center)
        coverage[is_inside] = 1
        rims = np.maximum(
            rims, rng.uniform(0.15, 0.5) * np.exp(-(((distances - 0.95) / 0.15) ** 2))
        )
    return create_layer_model(
        rims,
        np.full(3, 40.0),
        source=canvas.to_source(displacement),
        blur_sigma_px=rng.uniform(0.6, 1.6) * canvas.pixel_scale,
        blur_weight=canvas.blur(coverage, 0.6).clip(0, 1),
    )


def create_smudge(canvas: PatternCanvas, strength: float) -> OpticalModel:
    """A film of grease over part of the lens, which blurs the image and lowers its contrast."""
    rng = canvas.rng
    distances = canvas.compute_distances(rng.uniform(0.2, 0.8, 2), rng.uniform(0.25, 0.55, 2))
    weight = (2.2 * (1.15 - distances) + 0.3 * canvas.sample_noise(6)).clip(0, 1)
    return create_layer_model(
        weight * min(1, strength * rng.uniform(0.1, 0.45)),
        np.full(3, rng.uniform(130, 235)),
        blur_sigma_px=strength * rng.uniform(1.5, 3.5) * canvas.pixel_scale,
        blur_weight=weight,
    )


def _sample_color(canvas: PatternCanvas) -> Array:
    """Return a slightly mottled color (height, width, 3), which is often close to a gray."""
    rng = canvas.rng
    color = rng.uniform(0, 255) + rng.random() ** 2 * rng.uniform(-160, 160, 3)
    return np.asarray(color + rng.uniform(0, 12) * canvas.sample_noise(8)[..., None])
