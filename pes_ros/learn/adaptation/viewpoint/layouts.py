"""Registration of the table's plane between two fixed cameras, from the objects that lie on it.

An episode's layout is an image of its objects before the first grasp. A camera that has moved far
sees the arm and the room differently, but the layouts remain related by a homography.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from pes_ros.core.array_types import Array
from pes_ros.learn.adaptation.viewpoint.hindsight import HindsightFrames, ViewFrames
from pes_ros.learn.adaptation.viewpoint.rectification import to_float_images
from pes_ros.learn.adaptation.viewpoint.registration import ImagePairs, register_views

_MIN_OLD_LAYOUT_COUNT = 30
_MIN_NEW_LAYOUT_COUNT = 2
_MAX_NEW_LAYOUT_COUNT = 8
_NEIGHBOR_COUNT = 3
_CANDIDATE_COUNT = 8
"""One grasp can fit several layouts, because a gripper is symmetric."""
_BLUR_SIGMA_PX = 1.5
_MIN_EXPLAINED_FRACTION = 0.3
_MIN_PEAK_FRACTION = 0.05
_DILATION_PX = 5
_MIN_PERSISTENCE = 0.5
_SEARCH_SIZE_PX = 56
_FORESHORTENING = 0.7
"""That of a camera that looks down by 45 degrees. The refinement corrects it."""
_MIN_CORRELATION = 0.68


@dataclass(frozen=True)
class Layouts:
    """The layouts of e episodes."""

    images: Tensor
    """Floats (e, 3, height, width) in [0, 255]."""
    goals: Tensor
    """The standardized pose (e, state features) of each episode's first grasp."""
    frame_indices: list[Array]
    """The indices of each episode's frames before that grasp."""

    @classmethod
    def from_frames(cls, frames: ViewFrames, max_count: int | None = None) -> "Layouts | None":
        """Return the layouts of the episodes with a grasp, or None if there are none."""
        _, starts = np.unique(frames.episode_indices, return_index=True)
        runs = [
            rows[np.logical_and.accumulate((frames.goals[rows] == frames.goals[rows[0]]).all(1))]
            for rows in np.split(np.arange(len(frames.goals)), starts[1:])
        ]
        runs = [rows for rows in runs if len(rows) > 1][:max_count]
        if not runs:
            return None
        # In the first frame objects may still settle, and late in the approach the arm hides them.
        early_runs = [rows[1 : 1 + math.ceil(len(rows) / 2)] for rows in runs]
        medians = [np.median(frames.images[rows, ..., :3], axis=0) for rows in early_runs]
        goals = frames.goals[[rows[0] for rows in runs]]
        return cls(to_float_images(np.array(medians, np.uint8)), torch.tensor(goals).float(), runs)


@dataclass(frozen=True, kw_only=True)
class PlaneRegistration:
    """The part of the old view in which objects lie, and its homography to the new view."""

    homography: Tensor
    region_mask: Tensor
    """1 in that part and 0 elsewhere, of shape (height, width)."""
    old_layouts: Layouts
    new_layouts: Layouts


def register_table_plane(frames: HindsightFrames) -> PlaneRegistration | None:
    """Return the registration, or None if the camera moves or the layouts do not correspond."""
    old = Layouts.from_frames(frames.old)
    new = Layouts.from_frames(frames.new, _MAX_NEW_LAYOUT_COUNT)
    if not old or not new:
        return None
    if len(old.goals) < _MIN_OLD_LAYOUT_COUNT or len(new.goals) < _MIN_NEW_LAYOUT_COUNT:
        return None
    deviations = old.images - old.images.mean(0)
    region_mask = _find_object_region(deviations, old.goals)
    region_deviations = deviations[:, :, region_mask > 0]
    if not region_mask.any() or not _is_persistent(frames.old, old, region_mask):
        return None
    _, colors = torch.linalg.eigh(torch.cov(region_deviations.transpose(0, 1).flatten(1)))
    principal_color = colors[:, -1, None, None]
    candidates = torch.cdist(new.goals, old.goals).topk(_CANDIDATE_COUNT, largest=False).indices
    pairs = ImagePairs(
        old_images=(old.images[candidates] * principal_color).sum(2),
        new_images=(new.images * principal_color).sum(1),
        weights=region_mask,
    )
    registration = register_views(pairs, _SEARCH_SIZE_PX, _FORESHORTENING)
    if not registration.correlation >= _MIN_CORRELATION:
        return None
    return PlaneRegistration(
        homography=registration.homography,
        region_mask=region_mask,
        old_layouts=old,
        new_layouts=new,
    )


def _find_object_region(deviations: Tensor, goals: Tensor) -> Tensor:
    """Return a mask of the pixels whose `deviations` agree among episodes with similar `goals`."""
    distances = torch.cdist(goals, goals).fill_diagonal_(math.inf)
    neighbors = distances.topk(_NEIGHBOR_COUNT, largest=False).indices
    covariance, variance = (
        cv2.GaussianBlur(products.mean((0, 1)).numpy(), (0, 0), _BLUR_SIGMA_PX)
        for products in (deviations * deviations[neighbors].mean(1), deviations.square())
    )
    threshold = np.maximum(
        _MIN_EXPLAINED_FRACTION * variance, _MIN_PEAK_FRACTION * covariance.max()
    )
    kernel = np.ones((_DILATION_PX, _DILATION_PX), np.uint8)
    return torch.from_numpy(cv2.dilate((covariance > threshold).astype(np.uint8), kernel)).float()


def _is_persistent(frames: ViewFrames, layouts: Layouts, region_mask: Tensor) -> bool:
    """Return whether the layouts are still in place midway, unlike those of a wrist camera."""
    midway_indices = [rows[(len(rows) + 1) // 2] for rows in layouts.frame_indices]
    midway_images = to_float_images(frames.images[midway_indices, ..., :3])
    first, second = (
        (images - images.mean(0))[:, :, region_mask > 0].flatten(1)
        for images in (layouts.images, midway_images)
    )
    return bool(torch.cosine_similarity(first, second).median() >= _MIN_PERSISTENCE)
