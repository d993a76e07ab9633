"""The reference view of a camera, as an encoder checkpoint stores it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.errors import PesError
from pes_ros.vision.alignment.edges import to_channels
from pes_ros.vision.alignment.line_density import LineModel
from pes_ros.vision.alignment.templates import EdgeTemplates

ALIGNMENT_TENSOR_GROUP = "alignment"
_TENSOR_NAMES = "background", "edges", "line_weights", "line_density"
_MAX_TEMPLATE_COUNT = 32
_MAX_POINT_COUNT = 1024


@dataclass(frozen=True, eq=False)
class AlignmentReference:
    """What realignment knows of a camera's clean images, at the size of their edge fields.

    Two references are equal if they have the same content.
    """

    templates: EdgeTemplates
    line_model: LineModel
    background: ImageArray
    """The median image (height, width, 3 or 4), which replaces the pixels that left the view."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, AlignmentReference):
            return NotImplemented
        pairs = zip(self.to_tensors().values(), other.to_tensors().values(), strict=True)
        return all(np.array_equal(*pair) for pair in pairs)

    @property
    def field_shape(self) -> tuple[int, int]:
        return self.background.shape[0], self.background.shape[1]

    def to_tensors(self) -> dict[str, Array]:
        """Return the tensors to store, by their full names in a checkpoint."""
        templates = self.templates
        columns = to_channels(templates.positions), to_channels(templates.normals)
        edges = np.concatenate([*columns, templates.weights[..., None]], -1, dtype=np.float16)
        tensors: dict[str, Array] = {
            "background": self.background,
            "edges": edges,
            "line_weights": self.line_model.weights,
            "line_density": np.array([self.line_model.clean_density], np.float32),
        }
        return {f"{ALIGNMENT_TENSOR_GROUP}/{name}": tensor for name, tensor in tensors.items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> "AlignmentReference | None":
        """Return the reference in a checkpoint's tensor group, or None if the group is empty."""
        if not tensors:
            return None
        if not _is_valid(tensors):
            shapes = {name: tensor.shape for name, tensor in tensors.items()}
            raise PesError(
                f"the `{ALIGNMENT_TENSOR_GROUP}` tensors are invalid, with shapes {shapes}"
            )
        x, y, normal_x, normal_y, weights = np.moveaxis(tensors["edges"].astype(np.float32), -1, 0)
        return cls(
            templates=EdgeTemplates(x + 1j * y, normal_x + 1j * normal_y, weights),
            line_model=LineModel(tensors["line_weights"], float(tensors["line_density"][0])),
            background=tensors["background"],
        )


def _is_valid(tensors: Mapping[str, Array]) -> bool:
    if not all(name in tensors and np.isfinite(tensors[name]).all() for name in _TENSOR_NAMES):
        return False
    background, edges, line_weights, line_density = (tensors[name] for name in _TENSOR_NAMES)
    return (
        background.dtype == line_weights.dtype == np.uint8
        and background.shape[2:] in ((3,), (4,))
        and line_weights.shape == background.shape[:2]
        and line_density.shape == (1,)
        and edges.shape[2:] == (5,)
        and 1 < edges.shape[0] <= _MAX_TEMPLATE_COUNT
        and edges.shape[1] <= _MAX_POINT_COUNT
        and bool((edges[..., 4] >= 0).all() and (np.count_nonzero(edges[..., 4], 1) > 2).all())
    )
