"""Decoding of payloads that are built as drivers and image_transport's plugins build them."""

import gzip
import struct
from itertools import groupby

import cv2
import numpy as np
import pytest

from pes_ros.errors import PesError
from pes_ros.messages import images
from pes_ros.messages.serialization import MessageHeader, encode_stamped_message

HEADER = MessageHeader(1, "camera")
HEIGHT = 16
WIDTH = 24
TOP_RGB = 200, 90, 30
BOTTOM_RGB = 20, 120, 220
IMAGE = np.repeat(np.array([[TOP_RGB] * WIDTH, [BOTTOM_RGB] * WIDTH], np.uint8), HEIGHT // 2, 0)
BAYER_PATTERNS = "rggb", "bggr", "gbrg", "grbg"
DEPTH_MM = np.random.default_rng(0).choice(np.array([0, 0, 1, 500, 503, 65535], "u2"), (6, 9))


def assert_expected_colors(image, tolerance=2):
    """Rows at the color boundary are skipped, since demosaicing blends them."""
    rows = np.r_[:6, 10:HEIGHT]
    assert (image.shape, image.dtype) == (IMAGE.shape, np.uint8)
    assert np.abs(image[rows].astype(int) - IMAGE[rows]).max() <= tolerance


def create_mosaic(pattern, dtype="u1"):
    channels = np.reshape(["rgb".index(letter) for letter in pattern], (2, 2))
    indices = np.tile(channels, (HEIGHT // 2, WIDTH // 2))[..., None]
    return scale_to_dtype(np.take_along_axis(IMAGE, indices, 2)[..., 0], dtype)


def scale_to_dtype(pixels, dtype):
    return (pixels.astype(int) * (1 if dtype == "u1" else 256)).astype(dtype)


def encode_raw_image(encoding, rows, padding=0, step=None):
    data = np.pad(rows.reshape(len(rows), -1).view(np.uint8), ((0, 0), (0, padding)))
    is_bigendian = int(rows.dtype.byteorder == ">")
    fields = HEIGHT, WIDTH, encoding, is_bigendian, step or data.shape[1], data.ravel()
    return encode_stamped_message(images.IMAGE, HEADER, *fields)


def encode_compressed_image(format_name, data):
    return encode_stamped_message(
        images.COMPRESSED_IMAGE, HEADER, format_name, np.frombuffer(data, "u1")
    )


def encode_file(suffix, pixels):
    options = [cv2.IMWRITE_JPEG_QUALITY, 100] if suffix == "jpeg" else []
    return cv2.imencode(f".{suffix}", np.ascontiguousarray(pixels), options)[1].tobytes()


def encode_zstd(encoding, pixels):
    header = struct.pack("<IIBII", *pixels.shape[:2], 0, pixels[0].nbytes, len(encoding))
    return header + encoding.encode() + gzip.compress(pixels.tobytes())


def encode_rvl(values):
    numbers = [] if values.flat[0] == 0 else [0]
    previous = 0
    for is_nonzero, group in groupby(values.ravel().tolist(), bool):
        run = list(group)
        numbers.append(len(run))
        for value in run if is_nonzero else ():
            difference = value - previous
            numbers.append(2 * difference if difference >= 0 else -2 * difference - 1)
            previous = value
    if values.flat[-1] == 0:
        numbers.append(0)
    digits = ""
    for number in numbers:
        while number > 7:
            digits += f"{8 | number & 7:x}"
            number >>= 3
        digits += str(number)
    words = [int(digits[start : start + 8].ljust(8, "0"), 16) for start in range(0, len(digits), 8)]
    return struct.pack(f"<{2 + len(words)}I", *values.shape[::-1], *words)


@pytest.mark.parametrize(("bit_count", "dtype"), [(8, "u1"), (16, "<u2"), (16, ">u2")])
@pytest.mark.parametrize("pattern", BAYER_PATTERNS)
def test_raw_bayer_image_is_demosaiced(pattern, bit_count, dtype):
    serialized = encode_raw_image(
        f"bayer_{pattern}{bit_count}", create_mosaic(pattern, dtype), padding=6
    )
    assert_expected_colors(images.decode_image(serialized)[1])


@pytest.mark.parametrize(
    ("encoding", "channels", "dtype"),
    [
        ("rgb16", [0, 1, 2], ">u2"),
        ("bgr16", [2, 1, 0], "<u2"),
        ("rgba16", [0, 1, 2, 1], "<u2"),
        ("bgra16", [2, 1, 0, 1], ">u2"),
        ("8UC3", [2, 1, 0], "u1"),
        ("8UC4", [2, 1, 0, 1], "u1"),
    ],
)
def test_16_bit_and_generic_encodings_become_rgb(encoding, channels, dtype):
    serialized = encode_raw_image(
        encoding, scale_to_dtype(IMAGE.take(channels, 2), dtype), padding=2
    )
    assert_expected_colors(images.decode_driver_image(serialized, False)[1])


@pytest.mark.parametrize("layout", ["packed", "padded", "step_covers_both_planes"])
@pytest.mark.parametrize("encoding", ["nv12", "nv21", "nv24"])
def test_semi_planar_yuv_becomes_rgb(encoding, layout):
    bt601 = [[0.257, 0.504, 0.098], [-0.148, -0.291, 0.439], [0.439, -0.368, -0.071]]
    yuv = np.rint(IMAGE @ np.transpose(bt601) + [16, 128, 128]).astype(np.uint8)
    yuv = np.pad(yuv, ((0, 0), (0, 8 if layout == "padded" else 0), (0, 0)))
    chroma = {"nv12": yuv[::2, ::2, 1:], "nv21": yuv[::2, ::2, :0:-1], "nv24": yuv[..., 1:]}
    rows = np.vstack([yuv[..., 0], chroma[encoding].reshape(-1, yuv.shape[1])])
    step = rows.size // HEIGHT if layout == "step_covers_both_planes" else None
    assert_expected_colors(images.decode_image(encode_raw_image(encoding, rows, step=step))[1])
    with pytest.raises(PesError, match="cannot have"):
        images.decode_image(encode_raw_image(encoding, rows[:HEIGHT]))


COLOR_CASES = [
    *(
        (f"bayer_{pattern}8; jpeg compressed bayer_{pattern}8", "jpeg", create_mosaic(pattern))
        for pattern in BAYER_PATTERNS
    ),
    *(
        (f"bayer_{pattern}16; png compressed ", "png", create_mosaic(pattern, "u2"))
        for pattern in BAYER_PATTERNS
    ),
    ("bayer_grbg8; jpeg compressed ", "jpeg", create_mosaic("grbg")),
    ("bayer_gbrg8; tiff compressed ", "tiff", create_mosaic("gbrg")),
    ("bayer_rggb8; png compressed bgr8", "png", IMAGE[..., ::-1]),
    ("bayer_rggb8; png compressed ", "png", IMAGE[..., ::-1]),
    ("rgb8; tiff compressed ", "tiff", IMAGE),
    ("bgr8; tiff compressed ", "tiff", IMAGE[..., ::-1]),
    ("rgb8; png compressed rgb8", "png", IMAGE),
    ("rgba8; png compressed bgra8", "png", IMAGE.take([2, 1, 0, 1], 2)),
    ("rgb16; png compressed bgr16", "png", scale_to_dtype(IMAGE[..., ::-1], "u2")),
    ("zstd", None, IMAGE),
]


@pytest.mark.parametrize(
    ("format_name", "suffix", "pixels"), COLOR_CASES, ids=[case[0] for case in COLOR_CASES]
)
def test_compressed_image_is_decoded_according_to_its_format(format_name, suffix, pixels):
    data = encode_file(suffix, pixels) if suffix else encode_zstd("rgb8", pixels)
    serialized = encode_compressed_image(format_name, data)
    assert_expected_colors(images.decode_driver_image(serialized, True)[1], tolerance=3)
    _, image_file = images.decode_compressed_image(serialized)
    assert_expected_colors(images.decompress_image(image_file), tolerance=3)


def test_bayer_image_that_was_converted_to_gray_is_not_demosaiced():
    gray = np.tile(np.array([[0, 255]], np.uint8), (8, 4))
    serialized = encode_compressed_image(
        "bayer_rggb8; png compressed mono8", encode_file("png", gray)
    )
    assert (images.decode_driver_image(serialized, True)[1] == gray[..., None]).all()


@pytest.mark.parametrize(
    ("format_name", "data"),
    [
        ("16UC1; compressedDepth rvl", bytes(12) + encode_rvl(DEPTH_MM)),
        ("16UC1; compressedDepth", bytes(12) + encode_file("png", DEPTH_MM)),
        ("16UC1; png compressed ", encode_file("png", DEPTH_MM)),
        ("32FC1; tiff compressed ", encode_file("tiff", DEPTH_MM.astype("f4") / 1000)),
        ("zstd", encode_zstd("16UC1", DEPTH_MM)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_compressed_depth_is_in_meters(format_name, data):
    depth_m = images.decode_compressed_depth(encode_compressed_image(format_name, data))[1]
    np.testing.assert_allclose(depth_m, np.where(DEPTH_MM, DEPTH_MM / 1000, np.nan), rtol=1e-6)


def test_inverse_depth_in_rvl_is_in_meters_and_truncation_is_rejected():
    data = struct.pack("<iff", 0, 10100, -1009) + encode_rvl(np.array([[4041, 0]]))
    format_name = "32FC1; compressedDepth rvl"
    depth_m = images.decode_compressed_depth(encode_compressed_image(format_name, data))[1]
    np.testing.assert_array_equal(depth_m, [[2, np.nan]])
    for length in range(len(data)):
        with pytest.raises(PesError, match="is damaged"):
            images.decode_compressed_depth(encode_compressed_image(format_name, data[:length]))


def test_error_for_an_unsupported_format_names_the_cause():
    with pytest.raises(PesError, match="'h264' is a video stream"):
        images.decode_driver_image(encode_compressed_image("h264", b"\0\0\0\1"), True)
    serialized = encode_compressed_image(
        "16UC1; jpeg compressed mono8", encode_file("jpeg", IMAGE[..., 0])
    )
    with pytest.raises(PesError, match="Use the compressedDepth topic"):
        images.decode_compressed_depth(serialized)
    with pytest.raises(PesError, match="Expected a color image"):
        images.decode_driver_image(serialized, True)
