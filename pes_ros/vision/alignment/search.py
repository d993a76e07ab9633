"""Exhaustive search for the rotations and shifts at which a template correlates with a field."""

import cv2
import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.vision.alignment.edges import to_channels
from pes_ros.vision.alignment.templates import EdgeTemplates

_MAX_SHIFT_PX = 34
_ROLLS_DEG = -12, -6, 0, 6, 12
_PEAK_COUNT = 4


class CorrelationSearch:
    """Correlates fields of `shape` (height, width) with all templates, at half resolution."""

    def __init__(self, templates: EdgeTemplates, shape: tuple[int, int]) -> None:
        self._center = (shape[1] - 1) / 2, (shape[0] - 1) / 2
        self._dft_shape = [
            cv2.getOptimalDFTSize((length + _MAX_SHIFT_PX) // 2 + 2) for length in shape
        ]
        self._spectra = np.array([self._compute_spectra(templates, roll) for roll in _ROLLS_DEG])

    def find_peaks(self, field: Array) -> tuple[Array, Array]:
        """Return the rigid transforms (n, 3, 3) and template indices (n,) that correlate best."""
        height, width = self._dft_shape
        coarse = cv2.pyrDown(to_channels(field))
        padded = np.zeros((height, width, 2), np.float32)
        padded[: coarse.shape[0], : coarse.shape[1]] = coarse
        spectrum = cv2.dft(padded)
        shifts = np.arange(-(_MAX_SHIFT_PX // 2), _MAX_SHIFT_PX // 2 + 1)
        products = to_channels(self._spectra * spectrum.view(np.complex64)[..., 0])
        for product in products.reshape(-1, height, width, 2):
            cv2.idft(product, product)
        correlations = products[..., : len(shifts), : len(shifts), 0]
        correlations = correlations.reshape(-1, len(shifts), len(shifts))
        best = correlations.max(0)
        y, x = np.nonzero(best == cv2.dilate(best, np.ones((3, 3))))
        order = np.argsort(-best[y, x], kind="stable")[:_PEAK_COUNT]
        y = y[order]
        x = x[order]
        roll_indices, template_indices = np.divmod(
            correlations[:, y, x].argmax(0), self._spectra.shape[1]
        )
        transforms = np.tile(np.eye(3), (len(order), 1, 1))
        for transform, roll_index in zip(transforms, roll_indices, strict=True):
            transform[:2] = cv2.getRotationMatrix2D(self._center, -_ROLLS_DEG[roll_index], 1)
        transforms[:, 0, 2] += 2 * shifts[x]
        transforms[:, 1, 2] += 2 * shifts[y]
        return transforms, template_indices

    def _compute_spectra(self, templates: EdgeTemplates, roll_deg: float) -> Array:
        """Return the conjugate spectrum of each template, rotated by `roll_deg`."""
        center = complex(*self._center)
        rotation = np.exp(1j * np.radians(roll_deg))
        positions = (templates.positions - center) * rotation + center
        # With this offset, index 0 of a correlation is the most negative shift.
        positions -= _MAX_SHIFT_PX * (1 + 1j)
        height, width = (2 * length for length in self._dft_shape)
        fields = np.zeros((len(positions), height, width), np.complex64)
        indices = (
            np.arange(len(positions))[:, None],
            np.rint(positions.imag).astype(int) % height,
            np.rint(positions.real).astype(int) % width,
        )
        np.add.at(fields, indices, templates.weights * templates.normals * rotation)
        spectra = np.array([cv2.dft(cv2.pyrDown(to_channels(field))) for field in fields])
        return np.asarray(spectra.view(np.complex64)[..., 0].conj())
