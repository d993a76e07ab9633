"""Generic image anomalies, which make a monitor detect faults that no lens family resembles."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.vision.alignment.warp import CameraWarp
from pes_ros.vision.lenses.optics import OpticalModel, create_layer_model, create_pixel_grid

ImageEffect = Callable[[ImageArray], Array]
"""Returns a changed copy of a uint8 RGB image (height, width, 3)."""

_LEVELS = np.linspace(0, 1, 256)[:, None]


class AnomalyGenerator:
    """Draws static anomalies for images of one `size`. `textures` are arrays of any images."""

    def __init__(
        self, size: tuple[int, int], textures: Sequence[ImageArray], rng: np.random.Generator
    ) -> None:
        self._height, self._width = size
        self._textures = textures
        self._rng = rng
        self._grid = create_pixel_grid(*size)
        self._center = np.array([self._width - 1, self._height - 1], np.float32) / 2

    def create_overlay(self) -> ImageEffect:
        """A layer of any texture and opacity, over any part of the image."""
        rng = self._rng
        opacity = self._sample_mask() * min(1, rng.uniform(0.3, 1.6))
        return create_layer_model(opacity, self._sample_texture())

    def create_cover(self) -> ImageEffect:
        """A layer over the whole image."""
        opacity = np.full((self._height, self._width), min(1, self._rng.uniform(0.3, 1.4)))
        return create_layer_model(opacity, self._sample_texture())

    def create_local_warp(self) -> ImageEffect:
        """A displacement of parts of the image."""
        rng = self._rng
        cell_count = int(rng.integers(2, 12))
        field = np.dstack([self._sample_noise(cell_count) for _ in range(2)])
        if rng.random() < 0.5:
            field *= self._sample_mask()[..., None]
        return OpticalModel(source=self._grid + field * (0.1 * self._width * rng.random() ** 2))

    def create_local_blur(self) -> ImageEffect:
        """A directional blur, or a loss of resolution, in part or all of the image."""
        rng = self._rng
        size = self._width, self._height
        reduced_size = np.maximum(2, size / np.exp(rng.uniform(0, 2.5, 2))).astype(int).tolist()
        interpolation = cv2.INTER_LINEAR if rng.random() < 0.7 else cv2.INTER_NEAREST
        weight = np.maximum(self._sample_mask(), rng.random() < 0.5)

        def apply_blur(image: ImageArray) -> Array:
            reduced = cv2.resize(image, reduced_size, interpolation=cv2.INTER_AREA)
            blurred = cv2.resize(reduced, size, interpolation=interpolation)
            return cv2.blendLinear(blurred, image, weight, 1 - weight)

        return apply_blur

    def create_color_map(self) -> ImageEffect:
        """A linear map of the colors."""
        rng = self._rng
        matrix = np.eye(3) + rng.uniform(0.05, 0.6) * rng.standard_normal((3, 3))
        offset = (1 - matrix.sum(1)) * 128 * rng.uniform(0.5, 1)
        return OpticalModel(color_matrix=np.column_stack([matrix, offset]).astype(np.float32))

    def create_tone_curve(self) -> ImageEffect:
        """A change of gain, gamma and contrast, up to darkness, saturation or inversion."""
        rng = self._rng
        strength = rng.uniform(0.3, 1)
        curve = _LEVELS ** np.exp(strength * rng.uniform(-1, 1))
        curve = 0.5 + (curve - 0.5) * (1 + strength * rng.uniform(-1.2, 1) * rng.integers(2))
        curve = curve * np.exp(strength * rng.uniform(-3.5, 1.5) * rng.random())
        if rng.random() < 0.05:
            curve = 1 - curve
        table = (255 * curve).round().clip(0, 255).astype(np.uint8)
        return lambda image: np.asarray(cv2.LUT(image, table))

    def create_gain_field(self) -> ImageEffect:
        """A gain that varies over the image, or in bands."""
        gains = np.exp(self._rng.uniform(0.05, 0.7) * self._sample_field())
        return OpticalModel(transmission=cv2.merge([gains] * 3))

    def create_noise(self) -> ImageEffect:
        """Additive noise, from Gaussian to impulsive."""
        rng = self._rng
        noise = rng.standard_normal((self._height, self._width, rng.choice([1, 3])), np.float32)
        noise *= np.abs(noise) ** rng.choice([0, 0, 1, 3])
        glare = np.broadcast_to(noise / noise.std(), (self._height, self._width, 3))
        glare = (glare * np.exp(rng.uniform(1, 4.3))).astype(np.float32, order="C")
        return OpticalModel(transmission=np.ones_like(glare), glare=glare)

    def create_view_change(self) -> ImageEffect:
        """A large shift, rotation, zoom, radial distortion or reflection."""
        rng = self._rng
        strength = rng.uniform(0.1, 1)
        angle_rad = strength * rng.uniform(-1, 1) * rng.choice([0, 0.5, 0.5, np.pi])
        cosine, sine = np.cos(angle_rad), np.sin(angle_rad)
        matrix = np.array([[cosine, -sine], [sine, cosine]]) * np.exp(
            strength * rng.uniform(-0.7, 0.5) * rng.integers(2)
        )
        matrix *= rng.choice([1, -1], 2, p=[0.92, 0.08])
        offsets = self._grid - self._center
        squared_radii = np.square(offsets / self._center) @ np.ones((2, 1), np.float32)
        offsets *= 1 + squared_radii * (strength * rng.uniform(-0.15, 0.5) * (rng.random() < 0.3))
        shift = strength * rng.uniform(-0.6, 0.6, 2) * self._center * rng.integers(2)
        source = (offsets @ matrix + self._center + shift).astype(np.float32)
        border = cv2.BORDER_REFLECT if rng.random() < 0.7 else cv2.BORDER_REPLICATE
        return lambda image: cv2.remap(image, source, None, cv2.INTER_LINEAR, borderMode=border)

    def create_other_view(self) -> ImageEffect:
        """An image of any of the cameras, in place of each image."""
        warp = self.create_view_change()
        return lambda image: warp(self._sample_image())

    def create_other_scene(self) -> ImageEffect:
        """A collage of another scene, in place of each image."""
        return lambda image: self._sample_collage()

    def create_corrected_bump(self, background: ImageArray | None) -> ImageEffect:
        """What realignment leaves of a bump: two interpolations, an error and a filled border."""
        rng = self._rng
        transform: Array = cv2.getRotationMatrix2D(self._center.tolist(), rng.uniform(-10, 10), 1)
        transform[:, 2] += rng.uniform(-0.45, 0.45, 2) * self._center
        estimate = np.vstack([transform, [0, 0, 1]])
        estimate[:2, 2] += rng.normal(0, 0.015, 2) * self._center
        warp = CameraWarp(estimate, (self._height, self._width), background)

        def apply_corrected_bump(image: ImageArray) -> Array:
            size = self._width, self._height
            bumped: Array = cv2.warpAffine(image, transform, size, borderMode=cv2.BORDER_REFLECT)
            return warp.correct_image(bumped)

        return apply_corrected_bump

    def _sample_image(self) -> ImageArray:
        images = self._textures[int(self._rng.integers(len(self._textures)))]
        image = images[self._rng.integers(len(images)), ..., :3]
        return np.asarray(cv2.resize(image, (self._width, self._height)), np.uint8)

    def _sample_collage(self) -> Array:
        """Return overlapping polygons of all sizes, which have the statistics of a photograph."""
        rng = self._rng
        count = int(np.exp(rng.uniform(2, 5)))
        sizes = np.sort(rng.random(count) ** 3)[::-1, None, None] * self._width + 2
        centers = 2 * self._center * rng.random((count, 1, 2))
        polygons = (centers + sizes * rng.uniform(-1, 1, (count, 4, 2))).astype(np.int32)
        tints = rng.uniform(0, 150) * rng.random((count, 1)) ** 3 * rng.standard_normal((count, 3))
        colors = rng.normal(rng.uniform(40, 190), rng.uniform(15, 70), (count, 1)) + tints
        collage = np.full((self._height, self._width, 3), colors[0].clip(0, 255), np.uint8)
        for polygon, color in zip(polygons, colors.tolist(), strict=True):
            cv2.fillPoly(collage, [polygon], color, cv2.LINE_AA)
        return collage

    def _sample_noise(self, cell_count: int, row_count: int | None = None) -> Array:
        """Return smooth noise (height, width) with a standard deviation of about 1."""
        values = self._rng.standard_normal((row_count or cell_count, cell_count), np.float32)
        return cv2.resize(values, (self._width, self._height), interpolation=cv2.INTER_CUBIC)

    def _sample_field(self) -> Array:
        """Return a standardized field (height, width): noise, bands or a distance."""
        rng = self._rng
        kind = rng.choice(4, p=[0.5, 0.15, 0.2, 0.15])
        cell_count = int(np.exp(rng.uniform(0.8, 3.5)))
        offsets = self._grid / self._center - rng.uniform(0, 2, 2).astype(np.float32)
        offsets = offsets @ rng.standard_normal((2, 2), np.float32)
        if kind == 0:
            field = self._sample_noise(cell_count) + rng.random() / 2 * self._sample_noise(24)
        elif kind == 1:
            field = self._sample_noise(*rng.permutation([1, cell_count]))
        elif kind == 2:
            field = np.hypot(offsets[..., 0], offsets[..., 1])
        else:
            field = offsets[..., 0]
        return np.asarray((field - field.mean()) / (field.std() + 1e-6), np.float32)

    def _sample_mask(self) -> Array:
        """Return a mask (height, width) from 0 to 1 of regions or lines, with any softness."""
        rng = self._rng
        field = self._sample_field()
        if rng.random() < 0.3:
            field = np.abs(field - rng.normal(0, 0.5))
        elif rng.random() < 0.2:
            field = -field
        samples = np.sort(field[::3, ::3], axis=None)
        threshold = samples[int(len(samples) * (0.01 + 0.8 * rng.random() ** 2))]
        softness = float(np.exp(rng.uniform(-4, 0)))
        return np.asarray(np.clip(0.5 + (threshold - field) / softness, 0, 1), np.float32)

    def _sample_texture(self) -> Array:
        """Return colors (height, width, 3): part of an image, or noise around one color."""
        rng = self._rng
        if rng.random() < 0.15:
            return self._sample_collage()
        if rng.random() < 0.3:
            image = self.create_other_view()(self._sample_image())
            return self.create_color_map()(image) if rng.random() < 0.5 else image
        if rng.random() < 0.25:
            color = self._sample_image()[rng.integers(self._height), rng.integers(self._width)]
        else:
            color = rng.uniform(-30, 285) + rng.random() ** 2 * rng.uniform(-180, 180, 3)
        noise = self._sample_noise(int(np.exp(rng.uniform(1, 4.4))))[..., None]
        return np.asarray(color + 70 * rng.random() ** 3 * noise * rng.uniform(0.5, 1, 3))
