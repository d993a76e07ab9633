"""Applying a warp to preprocessed images and to raw frames."""

import cv2
import numpy as np
import pytest

from pes_ros.vision.alignment.warp import CameraWarp
from pes_ros.vision.preprocessing import Camera, ImagePreprocessor

SHIFT = np.array([[1, 0, 10.5], [0, 1, 0], [0, 0, 1]])


def create_texture(height, width):
    noise = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize(
    "camera",
    [
        Camera("view"),
        Camera("view", aspect_ratio=4 / 3),
        Camera("view", image_size_px=128, crop=(0.1, 0.3, 0.8, 0.9), aspect_ratio=1.5),
    ],
)
def test_correcting_a_raw_frame_commutes_with_preprocessing(camera):
    frame = create_texture(480, 640)
    preprocess = ImagePreprocessor(camera)
    matrix = np.array([[1.02, -0.12, 8], [0.12, 1.02, -9], [0.0005, 0, 1]])
    warp = CameraWarp(matrix, camera.shape[:2])
    corrected_frame = warp.correct_frame(frame, camera)
    assert corrected_frame.shape == frame.shape
    difference = preprocess(corrected_frame).astype(int) - warp.correct_image(preprocess(frame))
    assert np.abs(difference[14:-14, 14:-14]).mean() < 1.5


def test_missing_pixels_fade_to_the_background_at_the_live_brightness():
    background = np.full((84, 84, 3), 200, np.uint8)
    background[:, -5:] = 80
    corrected = CameraWarp(SHIFT, (84, 84), background).correct_image(np.full_like(background, 100))
    np.testing.assert_allclose(corrected[:, :-5], 100, atol=1)
    assert 40 < corrected[0, -1, 0] < corrected[0, -5, 0] < 70


def test_a_dark_object_does_not_darken_the_missing_pixels():
    background = np.full((84, 84, 3), 200, np.uint8)
    image = background.copy()
    image[:40, 20:60] = 0
    corrected = CameraWarp(SHIFT, (84, 84), background).correct_image(image)
    assert (corrected[:, -10:] == 200).all()


def test_depth_is_moved_without_interpolation_and_is_a_hole_where_it_left_the_view():
    image = np.full((84, 84, 4), 200, np.uint8)
    image[:, 40:, 3] = 50
    depth = CameraWarp(SHIFT, (84, 84)).correct_image(image)[..., 3]
    assert set(np.unique(depth)) == {0, 50, 200}
    assert depth[0, [27, 32, 80]].tolist() == [200, 50, 0]


def test_the_offset_is_described_in_fractions_of_the_width():
    assert str(CameraWarp(SHIFT, (60, 105))).startswith("10.0% right, 0.0% ")
