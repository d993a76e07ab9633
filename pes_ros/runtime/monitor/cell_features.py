"""The input of the harm model: color and edge features on a grid, and their normal values."""

from dataclasses import dataclass

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray

GRID_SIZE = 21
CELL_COUNT = GRID_SIZE**2
FEATURE_COUNT = 9
"""A cell's features are, in order: three of color (log luminance and two log color ratios), those
three minus their median over the image, edge strength, fine detail, and the response to the
reference's static edges."""
CELLS_SHAPE = FEATURE_COUNT, CELL_COUNT
COLOR = slice(0, 3)
RELATIVE = slice(3, 9)
"""The features that do not depend on the lighting."""
EDGES = slice(6, 8)
_CELL_SIZE_PX = 4
_IMAGE_SIZE_PX = _CELL_SIZE_PX * GRID_SIZE
GRADIENTS_SHAPE = 2, _IMAGE_SIZE_PX, _IMAGE_SIZE_PX

_LOG_TABLE = np.log1p(np.arange(256, dtype=np.float32) / 12)
_TO_OPPONENT_COLORS = np.array([[1 / 3, 1 / 3, 1 / 3], [2, -2, 0], [1, 1, -2]], np.float32)
_MID_GRAY = np.array([[_LOG_TABLE[100]], [0], [0]], np.float32)
_MIN_EDGE_STRENGTH = 0.025
"""About the strength of sensor noise."""
_MIN_STATIC_EDGE_ENERGY = 0.05**2


@dataclass(frozen=True)
class SceneReference:
    """The statistics of a camera's normal images."""

    template: Array
    """`GRADIENTS_SHAPE`: weights under which each cell's mean gradients sum to about 1."""
    mean: Array
    """`CELLS_SHAPE`: the mean of the cell features."""
    std: Array
    """`CELLS_SHAPE`: their standard deviation."""

    @property
    def edge_strength(self) -> float:
        """The typical strength of a cell's edges."""
        return float(np.expm1(2 * self.mean[EDGES][0]).mean())

    @classmethod
    def from_images(cls, images: ImageArray) -> "SceneReference":
        """Fit to uint8 `images` (n, height, width, 3 or 4)."""
        gradients = np.zeros(GRADIENTS_SHAPE, np.float32)
        for image in images:
            gradients += _compute_gradients(_resize_image(image))
        gradients /= len(images)
        energy = _average_cells((gradients**2).sum(0)) + _MIN_STATIC_EDGE_ENERGY
        template = gradients / energy.repeat(_CELL_SIZE_PX, 0).repeat(_CELL_SIZE_PX, 1)
        cells = np.array([extract_cell_features(image, template) for image in images])
        return cls(template, cells.mean(0), cells.std(0))


def extract_cell_features(image: ImageArray, template: Array) -> Array:
    """Return the features `CELLS_SHAPE` of a uint8 `image` (height, width, 3 or 4)."""
    color = _resize_image(image)
    cells = np.empty(CELLS_SHAPE, np.float32)
    log_colors = cv2.LUT(_average_cells(color), _LOG_TABLE).reshape(CELL_COUNT, 3)
    cells[COLOR] = _TO_OPPONENT_COLORS @ log_colors.T - _MID_GRAY
    cells[3:6] = (
        cells[COLOR] - np.partition(cells[COLOR], CELL_COUNT // 2)[:, CELL_COUNT // 2, None]
    )

    gradients = _compute_gradients(color)
    horizontal, vertical = gradients.reshape(2, -1)
    planes = np.zeros((3, _IMAGE_SIZE_PX**2), np.float32)
    np.add(np.abs(horizontal), np.abs(vertical), planes[0])
    np.abs(vertical[1:] - vertical[:-1], planes[1, 1:])
    responses = (gradients * template).reshape(2, -1)
    np.add(responses[0], responses[1], planes[2])
    cells[6:] = _average_cells(planes.reshape(-1, _IMAGE_SIZE_PX)).reshape(3, CELL_COUNT)
    cells[EDGES] = 0.5 * np.log(1 + cells[EDGES] / _MIN_EDGE_STRENGTH)
    np.tanh(cells[8], cells[8])
    return cells


def _resize_image(image: ImageArray) -> Array:
    color = np.ascontiguousarray(image[..., :3])
    if color.shape[:2] == GRADIENTS_SHAPE[1:]:
        return color
    return cv2.resize(color, GRADIENTS_SHAPE[1:], interpolation=cv2.INTER_AREA)


def _compute_gradients(color: Array) -> Array:
    """Return the horizontal and vertical differences `GRADIENTS_SHAPE` of log intensity."""
    pixels = cv2.LUT(cv2.cvtColor(color, cv2.COLOR_RGB2GRAY), _LOG_TABLE).ravel()
    gradients = np.zeros(GRADIENTS_SHAPE, np.float32)
    # Differences of flat arrays are several times faster than those of strided columns.
    for plane, stride in zip(gradients.reshape(2, -1), (1, _IMAGE_SIZE_PX), strict=True):
        np.subtract(pixels[stride:], pixels[:-stride], plane[stride:])
    gradients[0, :, 0] = 0
    return gradients


def _average_cells(plane: Array) -> Array:
    scale = 1 / _CELL_SIZE_PX
    return cv2.resize(plane, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
