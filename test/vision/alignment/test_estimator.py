"""Measuring a camera's offset from its reference view."""

import cv2
import numpy as np
import pytest

from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.data.episodes.episode import read_episode
from pes_ros.vision.alignment.calibration import compute_alignment_reference
from pes_ros.vision.alignment.estimator import BumpEstimator
from support.reference import warp_image


@pytest.mark.parametrize("slot", ["wrist", "scene"])
def test_the_offset_is_measured_despite_a_moved_cube_and_dimmer_lighting(dataset, slot):
    *reference_images, last_image = (
        next(read_episode(directory).read_compressed_frames())[slot].decode_color()
        for directory in list_episode_directories(dataset)
    )
    estimator = BumpEstimator(compute_alignment_reference(reference_images))
    live_image = last_image // 3 * 2
    offset = estimator.estimate_offset(warp_image(live_image, 5, -3, 4))
    assert (offset.right, offset.down) == pytest.approx((5 / 84, -3 / 84), abs=0.012)
    assert offset.clockwise_deg == pytest.approx(4, abs=1)
    assert not offset.is_aligned
    assert estimator.estimate_offset(live_image).is_aligned
    assert not estimator.estimate_offset(cv2.resize(live_image[2:-2, 2:-2], (84, 84))).is_aligned
    assert estimator.estimate_offset(np.zeros_like(live_image)) is None
