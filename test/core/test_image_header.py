import struct

import cv2
import numpy as np
import pytest

from pes_ros.core.image_header import require_decodable_size
from pes_ros.errors import PesError


def encode_blank_image(suffix, dtype=np.uint8, channel_count=3):
    return cv2.imencode(suffix, np.zeros((48, 64, channel_count), dtype))[1].tobytes()


def claim_jpeg_size(width, height):
    content = encode_blank_image(".jpg")
    return content.replace(struct.pack(">BHH", 8, 48, 64), struct.pack(">BHH", 8, height, width))


@pytest.mark.parametrize(
    ("suffix", "dtype", "channel_count"),
    [(".jpg", "u1", 3), (".png", "u2", 1), (".png", "u2", 4), (".tiff", "f4", 1)],
)
def test_image_transport_formats_pass_but_not_when_truncated(suffix, dtype, channel_count):
    content = encode_blank_image(suffix, dtype, channel_count)
    require_decodable_size(content)
    with pytest.raises(PesError, match="is damaged"):
        require_decodable_size(content[:7])


@pytest.mark.parametrize("height", [8193, 12_000, 60_000])
def test_limit_is_exact_and_independent_of_the_limits_of_pillow(height):
    require_decodable_size(claim_jpeg_size(8192, 8192))
    with pytest.raises(PesError, match="has over 67,108,864 pixels"):
        require_decodable_size(claim_jpeg_size(8192, height))
