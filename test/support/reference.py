"""Test images that encode their orientation, their channel order and their sequence number."""

import cv2
import numpy as np


def create_numbered_image(number):
    """Return an image with a red top left, a green top right, and `number` as a gray level."""
    image = np.full((64, 96, 3), 16 * (number % 16), np.uint8)
    image[:32, :48] = 220, 30, 30
    image[:32, 48:] = 30, 200, 30
    return image


def decode_image_number(image):
    """Invert `create_numbered_image`, with a tolerance for lossy compression."""
    number = round(image[48, 48].mean() / 16)
    assert np.abs(image.astype(int) - create_numbered_image(number)).mean() < 4
    return number


def decode_episode_numbers(episode, slot):
    frames = episode.read_compressed_frames()
    return [decode_image_number(frame[slot].decode_color()) for frame in frames]


def assert_same_poses(actual, expected, atol=1e-5):
    """Compare rows that start with a pose. The quaternions q and -q are the same rotation."""
    actual = np.array(actual, float)
    expected = np.array(expected, float)
    actual[:, 3:7] *= np.sign((actual[:, 3:7] * expected[:, 3:7]).sum(axis=1, keepdims=True))
    np.testing.assert_allclose(actual[:, : expected.shape[1]], expected, atol=atol)


def warp_image(image, right_px=0.0, down_px=0.0, clockwise_deg=0.0):
    """Return an 84 x 84 `image` as a bumped camera would capture it."""
    warp = cv2.getRotationMatrix2D((41.5, 41.5), -clockwise_deg, 1)
    warp[:, 2] += right_px, down_px
    return cv2.warpAffine(image, warp, (84, 84), borderMode=cv2.BORDER_REPLICATE)
