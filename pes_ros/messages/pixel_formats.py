"""The pixel encodings of sensor_msgs/Image, converted to RGB or to depth in meters."""

from collections.abc import Collection
from typing import NamedTuple

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.core.size_limits import MAX_FRAME_PIXELS, require_within_limit
from pes_ros.errors import PesError


class RawImage(NamedTuple):
    """The fields of an Image message that follow its header."""

    height: int
    width: int
    encoding: str
    is_bigendian: int
    step: int
    data: Array


class _PixelLayout(NamedTuple):
    dtype: str
    channel_count: int
    conversion_code: int | None
    """OpenCV's code for the conversion to RGB, or None if the pixels are RGB."""


_BAYER_CODES = {
    "rggb": cv2.COLOR_BayerRGGB2RGB,
    "bggr": cv2.COLOR_BayerBGGR2RGB,
    "gbrg": cv2.COLOR_BayerGBRG2RGB,
    "grbg": cv2.COLOR_BayerGRBG2RGB,
}
_CHANNEL_ORDERS = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    **{f"bayer_{pattern}": (1, code) for pattern, code in _BAYER_CODES.items()},
}
_INTERLEAVED_LAYOUTS = {
    f"{name}{bit_count}": _PixelLayout(f"u{bit_count // 8}", *layout)
    for name, layout in _CHANNEL_ORDERS.items()
    for bit_count in (8, 16)
}
_INTERLEAVED_LAYOUTS |= dict.fromkeys(
    ("yuv422", "uyvy"), _PixelLayout("u1", 2, cv2.COLOR_YUV2RGB_UYVY)
)
_INTERLEAVED_LAYOUTS |= dict.fromkeys(
    ("yuv422_yuy2", "yuyv"), _PixelLayout("u1", 2, cv2.COLOR_YUV2RGB_YUY2)
)
# cv_bridge gives these names to an OpenCV matrix, whose channel order is BGR.
_INTERLEAVED_LAYOUTS |= {
    "8UC1": _INTERLEAVED_LAYOUTS["mono8"],
    "8UC3": _INTERLEAVED_LAYOUTS["bgr8"],
    "8UC4": _INTERLEAVED_LAYOUTS["bgra8"],
}
_YUV420_CODES = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}
_YUV444 = "nv24"
_BT601_TO_RGB = np.array([[1.164, 0, 1.596], [1.164, -0.391, -0.813], [1.164, 2.018, 0]])
"""For limited-range YUV. OpenCV uses it for subsampled YUV, and has no such code for 4:4:4."""
_YUV_TO_RGB = np.column_stack([_BT601_TO_RGB, -_BT601_TO_RGB @ [16, 128, 128]])

COLOR_ENCODINGS = (*_INTERLEAVED_LAYOUTS, *_YUV420_CODES, _YUV444)
DEPTH_DTYPES = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4", "64FC1": "f8"}


def convert_to_rgb(image: RawImage) -> ImageArray:
    """Return (height, width, 3) RGB with 8 bits per channel."""
    _require_encoding("a color image", image.encoding, COLOR_ENCODINGS)
    if image.encoding not in _INTERLEAVED_LAYOUTS:
        return _convert_semi_planar(image)
    dtype, channel_count, code = _INTERLEAVED_LAYOUTS[image.encoding]
    if channel_count == 2 and image.width % 2:
        raise PesError(f"A YUV 4:2:2 image needs an even width, got {image.width}.")
    return _convert_channels(unpack_pixels(image, dtype, channel_count), code)


def convert_decoded_to_rgb(pixels: Array, encoding: str) -> ImageArray:
    """Return RGB for the `pixels` of an image file that was written from `encoding` unconverted."""
    layout = _INTERLEAVED_LAYOUTS[encoding]
    if pixels.dtype not in (np.uint8, np.uint16):
        raise PesError(f"Expected {encoding} in a compressed image, got {pixels.dtype} pixels.")
    channel_count = np.atleast_3d(pixels).shape[2]
    if channel_count != layout.channel_count:
        # JPEG drops alpha, and a driver may demosaic but still name the sensor's pattern.
        order = "rgb" if encoding.startswith("rgb") else "bgr"
        layout = _INTERLEAVED_LAYOUTS[{3: f"{order}8", 4: f"{order}a8"}.get(channel_count, "mono8")]
    return _convert_channels(pixels, layout.conversion_code)


def convert_to_depth(image: RawImage) -> Array:
    """Return (height, width) meters as float32, with NaN where there is no reading."""
    _require_encoding("a depth image", image.encoding, DEPTH_DTYPES)
    return to_meters(unpack_pixels(image, DEPTH_DTYPES[image.encoding], 1)[..., 0])


def to_meters(values: Array) -> Array:
    """Convert uint16 millimeters or floating-point meters to float32, with NaN for no reading."""
    with np.errstate(over="ignore", invalid="ignore"):
        depth_m = values.astype(np.float32) / (1000 if values.dtype == np.uint16 else 1)
    depth_m[~(np.isfinite(depth_m) & (depth_m > 0))] = np.nan
    return depth_m


def unpack_pixels(image: RawImage, dtype: str, channel_count: int) -> Array:
    """Return (height, width, channel_count) in native byte order, without row padding."""
    height = image.height
    width = image.width
    step = image.step
    require_within_limit("The pixel count of an image", height * width, MAX_FRAME_PIXELS)
    stored_dtype = np.dtype(dtype).newbyteorder(">" if image.is_bigendian else "<")
    row_size = width * channel_count * stored_dtype.itemsize
    if not 0 < row_size <= step or not 0 < len(image.data) == step * height:
        raise _create_size_error(image)
    rows = np.ascontiguousarray(image.data.reshape(height, step)[:, :row_size])
    return rows.view(stored_dtype).astype(dtype, copy=False).reshape(height, width, channel_count)


def _convert_channels(pixels: Array, code: int | None) -> ImageArray:
    if pixels.dtype == np.uint16:
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / 65535)
    return np.asarray(pixels if code is None else cv2.cvtColor(pixels, code))


def _convert_semi_planar(image: RawImage) -> ImageArray:
    """Convert a luma plane that is followed by a plane of interleaved chroma."""
    height = image.height
    width = image.width
    require_within_limit("The pixel count of an image", height * width, MAX_FRAME_PIXELS)
    is_subsampled = image.encoding in _YUV420_CODES
    if is_subsampled and (height % 2 or width % 2):
        raise PesError(f"A YUV 4:2:0 image needs an even width and height, got {width}x{height}.")
    row_count = height * 3 // 2 if is_subsampled else height * 3
    # Some drivers set `step` to the data's size divided by the height, which is not a stride.
    stride = width if len(image.data) == row_count * width else image.step
    if not 0 < width <= stride or not 0 < len(image.data) == row_count * stride:
        raise _create_size_error(image)
    rows = image.data.reshape(row_count, stride)
    if is_subsampled:
        planes = np.ascontiguousarray(rows[:, :width])
        return np.asarray(cv2.cvtColor(planes, _YUV420_CODES[image.encoding]))
    yuv = np.dstack([rows[:height], rows[height:].reshape(height, stride, 2)])
    return np.asarray(cv2.transform(np.ascontiguousarray(yuv[:, :width]), _YUV_TO_RGB))


def _require_encoding(description: str, encoding: str, supported: Collection[str]) -> None:
    if encoding not in supported:
        raise PesError(
            f"Expected {description} ({', '.join(supported)}), got the encoding {encoding!r}."
        )


def _create_size_error(image: RawImage) -> PesError:
    return PesError(
        f"A {image.width}x{image.height} {image.encoding} image with step {image.step} cannot "
        f"have {len(image.data)} bytes."
    )
