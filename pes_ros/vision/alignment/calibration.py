"""Computation of a camera's alignment reference from its clean images."""

from collections.abc import Sequence

import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.vision.alignment.edges import resize_to_field
from pes_ros.vision.alignment.line_density import fit_line_model
from pes_ros.vision.alignment.reference import AlignmentReference
from pes_ros.vision.alignment.templates import extract_templates

_MAX_IMAGE_COUNT = 448
_INITIAL_FRAME_COUNT = 5
_MAX_INITIAL_IMAGE_COUNT = 100


def compute_alignment_reference(
    images: ImageArray | Sequence[ImageArray], episode_indices: Array | None = None
) -> AlignmentReference | None:
    """Return the reference of one camera, or None if nothing in its view is fixed.

    `images` are uint8 (height, width, 3 or 4), of one size and from several episodes. About 500
    of them are read. If they are in order, `episode_indices` (n,) gives each one's episode, and
    the sample then includes the episodes' first frames, in which a bump must be found before the
    arm moves. The result is deterministic, and takes a second or two to compute.
    """
    rng = np.random.default_rng(0)
    indices = rng.permutation(len(images))[:_MAX_IMAGE_COUNT]
    if episode_indices is not None:
        _, starts = np.unique(episode_indices, return_index=True)
        initial = (rng.permutation(starts)[:, None] + np.arange(_INITIAL_FRAME_COUNT)).ravel()
        indices = np.union1d(indices, initial[initial < len(images)][:_MAX_INITIAL_IMAGE_COUNT])
    samples = np.array([resize_to_field(images[index]) for index in np.sort(indices)])
    templates = extract_templates(samples) if len(samples) else None
    if templates is None:
        return None
    return AlignmentReference(
        templates=templates,
        line_model=fit_line_model(samples),
        background=np.median(samples, axis=0).astype(np.uint8),
    )
