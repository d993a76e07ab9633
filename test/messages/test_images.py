import array
import struct

import cv2
import numpy as np
import pytest
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CompressedImage, Image

from pes_ros.errors import PesError
from pes_ros.messages import images

# A row of two red pixels and two black pixels, in each encoding.
RED_THEN_BLACK = {
    "rgb8": [255, 0, 0] * 2 + [0, 0, 0] * 2,
    "bgr8": [0, 0, 255] * 2 + [0, 0, 0] * 2,
    "rgba8": [255, 0, 0, 9] * 2 + [0, 0, 0, 9] * 2,
    "bgra8": [0, 0, 255, 9] * 2 + [0, 0, 0, 9] * 2,
    **dict.fromkeys(("yuv422", "uyvy"), (90, 81, 240, 81, 128, 16, 128, 16)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (81, 90, 81, 240, 16, 128, 16, 128)),
}


def create_image_message(rows, encoding, width, padding=0):
    data = np.pad(
        rows.reshape(len(rows), -1).view(np.uint8), ((0, 0), (0, padding)), constant_values=77
    )
    return Image(
        height=len(rows),
        width=width,
        step=data.shape[1],
        encoding=encoding,
        is_bigendian=int(rows.dtype.byteorder == ">"),
        data=array.array("B", data.tobytes()),
    )


def serialize_compressed_image(format_name, data):
    return serialize_message(CompressedImage(format=format_name, data=array.array("B", data)))


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize("encoding", RED_THEN_BLACK)
def test_every_color_encoding_is_decoded_to_rgb(encoding, padding):
    rows = np.array([RED_THEN_BLACK[encoding]] * 2, np.uint8)
    _, image = images.decode_image(
        serialize_message(create_image_message(rows, encoding, 4, padding))
    )
    expected = np.reshape([RED_THEN_BLACK["rgb8"]] * 2, (2, 4, 3))
    assert image.astype(int) == pytest.approx(expected, abs=2)


@pytest.mark.parametrize(
    ("encoding", "dtype", "gray"),
    [("mono8", "u1", 100), ("mono16", "<u2", 25700), ("mono16", ">u2", 25600)],
)
def test_gray_becomes_three_equal_channels(encoding, dtype, gray):
    serialized = serialize_message(
        create_image_message(np.full((2, 3), gray, dtype), encoding, 3, padding=1)
    )
    assert (images.decode_image(serialized)[1] == np.full((2, 3, 3), 100)).all()


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("encoding", "dtype", "values"),
    [("16UC1", "u2", [1500, 0, 0]), ("32FC1", "f4", [1.5, np.nan, np.inf])],
)
def test_depth_is_in_meters_with_nan_for_missing_readings(encoding, dtype, values, order):
    serialized = serialize_message(
        create_image_message(np.array([values] * 2, order + dtype), encoding, 3, padding=2)
    )
    expected = np.array([[1.5, np.nan, np.nan]] * 2)
    assert np.array_equal(images.decode_depth(serialized)[1], expected, equal_nan=True)


@pytest.mark.parametrize(
    "format_name", ["rgb8; jpeg compressed bgr8", "bgr8; jpeg compressed bgr8", "jpeg", ""]
)
def test_jpeg_is_decoded_to_rgb_whatever_its_source_encoding(format_name):
    jpeg = cv2.imencode(".jpg", np.full((8, 8, 3), (0, 0, 255), np.uint8))[1].tobytes()
    _, data = images.decode_compressed_image(serialize_compressed_image(format_name, jpeg))
    assert images.decompress_image(data)[0, 0].astype(int) == pytest.approx([255, 0, 0], abs=2)


@pytest.mark.parametrize(("encoding", "stored"), [("16UC1", 2000), ("32FC1", 4041)])
def test_compressed_depth_is_read_after_its_header(encoding, stored):
    png = cv2.imencode(".png", np.array([[stored, 0]], np.uint16))[1].tobytes()
    serialized = serialize_compressed_image(
        f"{encoding}; compressedDepth png", struct.pack("<iff", 0, 10100, -1009) + png
    )
    assert np.array_equal(
        images.decode_compressed_depth(serialized)[1], [[2, np.nan]], equal_nan=True
    )
    with pytest.raises(PesError, match="Expected a color image"):
        images.decode_compressed_image(serialized)


@pytest.mark.parametrize(
    ("field", "value"), [("step", 5), ("height", 3), ("width", 0), ("width", 9)]
)
def test_inconsistent_image_is_rejected(field, value):
    image = create_image_message(np.zeros((2, 4, 3), np.uint8), "rgb8", 4)
    setattr(image, field, value)
    with pytest.raises(PesError, match="cannot have 24 bytes"):
        images.decode_image(serialize_message(image))


@pytest.mark.parametrize("padding", [0, 12])
@pytest.mark.parametrize(
    ("encoding", "dtype", "channel_count"),
    [
        *((name, "u1", len(name) - 1) for name in ("rgb8", "bgr8", "rgba8", "bgra8")),
        *(("mono8", "u1", 1), ("mono16", "u2", 1), ("yuv422", "u1", 2), ("16UC1", "u2", 1)),
    ],
)
def test_decoding_matches_cv_bridge(encoding, dtype, channel_count, padding):
    cv_bridge = pytest.importorskip("cv_bridge", reason="cv_bridge requires a ROS installation")
    bridge = cv_bridge.CvBridge()
    rows = np.random.default_rng(0).integers(1, np.iinfo(dtype).max, (6, 8, channel_count), dtype)
    # Some releases of cv_bridge ignore `step`, so it gets the same image without padding.
    unpadded = create_image_message(rows, encoding, 8)
    serialized = serialize_message(create_image_message(rows, encoding, 8, padding))
    if encoding == "16UC1":
        decoded = images.decode_depth(serialized)[1]
        assert decoded == pytest.approx(bridge.imgmsg_to_cv2(unpadded) / 1000)
    else:
        decoded = images.decode_image(serialized)[1]
        assert np.array_equal(decoded, bridge.imgmsg_to_cv2(unpadded, "rgb8"))
