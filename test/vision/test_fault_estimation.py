"""The estimate of a fault from frames of one pose or several, against the true fault."""

import cv2
import numpy as np
import pytest

from pes_ros.vision.fault_estimation.estimator import estimate_fault
from pes_ros.vision.lenses.effects import Lens

BACKGROUND = np.random.default_rng(0).integers(50, 200, (7, 7, 3), np.uint8)


def draw_scenes(count, seed, size=(84, 84)):
    """Return images of a fixed background, with a red disc anywhere."""
    background = cv2.resize(BACKGROUND, size[::-1], interpolation=cv2.INTER_NEAREST)
    centers = np.random.default_rng(seed).uniform(0.2, 0.8, (count, 2)) * size[::-1]
    discs = [(background.copy(), center) for center in centers.astype(int).tolist()]
    return np.array([cv2.circle(*disc, size[0] // 10, (230, 30, 30), -1) for disc in discs])


def estimate_lens(text, pose_count=1, size=(84, 84)):
    """Return the estimate, and its error on new scenes relative to the effect of the lens.

    The error is the lower quartile, because many samples omit a part of the fault on purpose.
    """
    rng = np.random.default_rng(0)
    lens = Lens.from_text(text).create_effect(*size)
    live_frames = np.array([lens(image) for image in draw_scenes(pose_count, 1, size).repeat(4, 0)])
    estimate = estimate_fault(live_frames, draw_scenes(60, 2, size), rng)
    images = draw_scenes(40, 3, size)
    expected = np.array(list(map(lens, images)), float)
    synthetic = np.array([estimate.sample_fault(rng)(image) for image in images])
    errors = np.abs(synthetic - expected).mean((1, 2, 3))
    return estimate, np.quantile(errors, 0.25) / np.abs(images - expected).mean()


@pytest.mark.parametrize(
    ("text", "max_error"),
    [("tape:1:1", 0.25), ("channel_swap:1:1", 0.2), ("defocus:1:1", 0.4), ("crack:1:2", 0.6)],
)
def test_one_pose_predicts_the_fault_on_other_scenes(text, max_error):
    estimate, relative_error = estimate_lens(text)
    assert estimate.scene_count == 1
    assert relative_error < max_error


def test_some_samples_omit_a_part_of_the_damage():
    estimate, _ = estimate_lens("tape:1:1")
    covered_fractions = [(transmission < 0.5).mean() for transmission, _ in estimate.layers]
    assert min(covered_fractions) < 0.6 * np.median(covered_fractions)


def test_several_poses_are_used_at_any_image_size():
    estimate, relative_error = estimate_lens("mud:1:1", pose_count=3, size=(72, 128))
    assert estimate.scene_count == 3
    assert relative_error < 0.25


def test_an_object_in_a_new_position_is_not_taken_for_damage_and_depth_is_kept():
    rng = np.random.default_rng(0)
    images = np.pad(draw_scenes(61, 2), [(0, 0)] * 3 + [(0, 1)], constant_values=77)
    estimate = estimate_fault(images[:1], images[1:], rng)
    synthetic = np.array([estimate.sample_fault(rng)(image) for image in images[1:]])
    assert estimate.matched_fraction > 0.9
    assert (np.abs(synthetic.astype(int) - images[1:]) > 30).mean() < 0.002


def test_flicker_at_rest_is_one_scene_and_is_reproduced():
    estimate, _ = estimate_lens("flicker:1:1")
    assert estimate.scene_count == 1
    assert np.ptp([variation.row_gains[0] for variation in estimate.variations]) > 0.2


@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_frame_matches_no_edge(level):
    frames = np.full((3, 84, 84, 3), level, np.uint8)
    estimate = estimate_fault(frames, draw_scenes(5, 2), np.random.default_rng(0))
    assert estimate.matched_fraction == 0
    assert np.isfinite(estimate.layers).all()
