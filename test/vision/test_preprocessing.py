"""Cropping and resizing of color and depth frames."""

import cv2
import numpy as np
import pytest
import torch

from pes_ros.errors import PesError
from pes_ros.learn.training.augmentation import center_crop
from pes_ros.vision.depth import append_depth_channel
from pes_ros.vision.preprocessing import Camera, ImagePreprocessor


def create_bordered_frame(height, width):
    """Return a black frame with a white border that is 2% of each side."""
    frame = np.full((height, width, 3), 255, np.uint8)
    frame[height // 50 : -(height // 50), width // 50 : -(width // 50)] = 0
    return frame


@pytest.mark.parametrize(
    ("size", "expected"),
    [((480, 640), (72, 96)), ((720, 1280), (64, 112)), ((640, 360), (112, 64))],
)
def test_an_encoder_sees_every_edge_of_the_frame(size, expected):
    camera = Camera("view").fit_to_frame(*size)
    image = ImagePreprocessor(camera)(create_bordered_frame(*size))
    window = center_crop(torch.from_numpy(image[None]))[0].numpy()
    assert image.shape == camera.shape == (*expected, 3)
    assert min(edge.min() for edge in (window[0], window[-1], window[:, 0], window[:, -1])) > 200
    assert not window[3:-3, 3:-3].any()


def test_a_crop_is_kept_entirely_with_its_depth():
    frame = np.zeros((480, 640, 4), np.uint8)
    frame[:240, 160:] = 200
    camera = Camera("view", crop=(0.25, 0, 1, 0.5), depth=True).fit_to_frame(480, 640)
    image = ImagePreprocessor(camera)(frame)
    assert camera.aspect_ratio == 2 and image.shape == camera.shape and (image == 200).all()


def test_a_format_1_camera_keeps_the_central_square():
    frame = np.random.default_rng(0).integers(256, size=(480, 640, 3), dtype=np.uint8)
    expected = frame[:, 80:560]
    for side in (240, 120, 84):
        expected = cv2.resize(expected, (side, side), interpolation=cv2.INTER_AREA)
    assert (ImagePreprocessor(Camera("view"))(frame) == expected).all()


def test_a_wide_frame_is_cropped_to_its_center_before_resizing():
    frame = np.zeros((480, 640, 3), np.uint8)
    frame[:, 80:560, 0] = 255
    assert (ImagePreprocessor(Camera("any"))(frame) == np.full((84, 84, 3), (255, 0, 0))).all()


def test_a_crop_selects_a_region_of_the_frame():
    frame = np.zeros((480, 640, 3), np.uint8)
    frame[240:, 400:] = 255
    assert ImagePreprocessor(Camera("any", crop=(0.625, 0.5, 1, 1)))(frame).all()
    with pytest.raises(PesError, match="left, top, right, bottom"):
        Camera("any", crop=(80, 0, 560, 480))


def test_depth_holes_are_kept_and_do_not_bias_neighboring_pixels():
    depth_m = np.ones((336, 336), np.float32)
    depth_m[::2, ::2] = np.nan
    depth_m[:100, :100] = np.inf
    depth_m[200:, 200:] = 0
    color = np.full((336, 336, 3), 128, np.uint8)
    frame = append_depth_channel(color, depth_m)
    channel = ImagePreprocessor(Camera("any", depth=True))(frame)[..., 3]
    one_meter_level = append_depth_channel(color[:1, :1], np.ones((1, 1)))[0, 0, 3]
    assert set(np.unique(channel)) == {0, one_meter_level}
    assert (channel[0, 0], channel[-1, -1], channel[40, 40]) == (0, 0, one_meter_level)


@pytest.mark.parametrize("size", [(640, 480), (1920, 1080), (301, 233), (100, 90)])
def test_pyramid_downsampling_approximates_the_area_average_of_the_central_square(size):
    frame = cv2.resize(np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8), size)
    left = (size[0] - size[1]) // 2
    expected = cv2.resize(frame[:, left : left + size[1]], (84, 84), interpolation=cv2.INTER_AREA)
    assert np.abs(ImagePreprocessor(Camera("view"))(frame) - expected.astype(int)).mean() < 2
