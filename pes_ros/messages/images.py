"""Codecs for the image, depth and calibration messages of ROS 2 camera drivers."""

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.devices.cameras.calibration import CameraCalibration
from pes_ros.messages import compressed_images, pixel_formats
from pes_ros.messages.pixel_formats import RawImage
from pes_ros.messages.serialization import (
    MessageHeader,
    create_message,
    decode_stamped_message,
    encode_stamped_message,
)

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"

_RGBD_ENCODING = "8UC4"
"""The encoding of this package's RGB-D `image` topic, whose fourth channel is depth, not alpha."""
_JPEG_QUALITY = 90
_MAX_LOSSLESS_SIDE_PX = 200
_MAX_STORED_DEPTH_M = 65.5
"""Larger depths overflow 16-bit millimeters."""


def encode_image(header: MessageHeader, image: ImageArray) -> bytes:
    """Serialize an RGB (height, width, 3) or RGB-D (height, width, 4) image as an Image."""
    return _encode_raw_image(header, image, "rgb8" if image.shape[2] == 3 else _RGBD_ENCODING)


def encode_depth(header: MessageHeader, depth_m: Array) -> bytes:
    """Serialize a (height, width) depth map in meters as a 32FC1 Image."""
    return _encode_raw_image(header, depth_m.astype("<f4"), "32FC1")


def decode_image(serialized: bytes) -> tuple[MessageHeader, ImageArray]:
    """Return RGB (height, width, 3), or 4 channels for this package's RGB-D `image` topic."""
    header, image = _decode_raw_image(serialized)
    if image.encoding == _RGBD_ENCODING:
        return header, pixel_formats.unpack_pixels(image, "u1", 4)
    return header, pixel_formats.convert_to_rgb(image)


def decode_driver_image(serialized: bytes, is_compressed: bool) -> tuple[MessageHeader, ImageArray]:
    """Return RGB (height, width, 3) for another program's Image or CompressedImage."""
    if is_compressed:
        header, message = decode_stamped_message(COMPRESSED_IMAGE, serialized)
        return header, compressed_images.decompress_color(message.format, message.data)
    header, image = _decode_raw_image(serialized)
    return header, pixel_formats.convert_to_rgb(image)


def decode_depth(serialized: bytes) -> tuple[MessageHeader, Array]:
    """Return an Image's depth as (height, width) float32 meters, with NaN for no reading."""
    header, image = _decode_raw_image(serialized)
    return header, pixel_formats.convert_to_depth(image)


def encode_compressed_image(header: MessageHeader, image: ImageArray) -> bytes:
    """Serialize an RGB (height, width, 3) image as a CompressedImage.

    The codec is JPEG, except for an image so small that no later resize would average out the
    compression artifacts. That is stored as PNG.
    """
    codec = "png" if min(image.shape[:2]) <= _MAX_LOSSLESS_SIDE_PX else "jpeg"
    data = compress_image(image, codec)
    return encode_stamped_message(COMPRESSED_IMAGE, header, f"rgb8; {codec} compressed bgr8", data)


def encode_compressed_depth(header: MessageHeader, depth_m: Array) -> bytes:
    """Serialize a (height, width) depth map as a 16-bit PNG in millimeters, 0 for no reading."""
    in_range_m = np.where(depth_m < _MAX_STORED_DEPTH_M, depth_m, 0)
    depth_mm = np.rint(in_range_m * 1000).astype(np.uint16)
    prefix = np.zeros(compressed_images.DEPTH_HEADER.size, np.uint8)
    data = np.append(prefix, cv2.imencode(".png", depth_mm)[1])
    return encode_stamped_message(COMPRESSED_IMAGE, header, "16UC1; compressedDepth png", data)


def decode_compressed_image(serialized: bytes) -> tuple[MessageHeader, Array]:
    """Return the header and the bytes of an image file for `decompress_image`.

    A payload whose meaning depends on the message's format string, such as a Bayer mosaic, is
    converted to a standard file first.
    """
    header, message = decode_stamped_message(COMPRESSED_IMAGE, serialized)
    if compressed_images.is_standard_file(message.format):
        return header, message.data
    image = compressed_images.decompress_color(message.format, message.data)
    return header, compress_image(image, "bmp")


def decode_compressed_depth(serialized: bytes) -> tuple[MessageHeader, Array]:
    """Return a CompressedImage's depth in the same form as `decode_depth`."""
    header, message = decode_stamped_message(COMPRESSED_IMAGE, serialized)
    return header, compressed_images.decompress_depth(message.format, message.data)


def compress_image(image: ImageArray, codec: str = "png") -> Array:
    """Return the bytes of an image file for an RGB (height, width, 3) image."""
    options = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY] if codec == "jpeg" else []
    return cv2.imencode(f".{codec}", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), options)[1].ravel()


def decompress_image(data: Array) -> ImageArray:
    """Return RGB (height, width, 3) for the bytes of an image file."""
    return compressed_images.decompress_file(data)


def encode_calibration(header: MessageHeader, calibration: CameraCalibration) -> bytes:
    """Serialize `calibration` as a CameraInfo with no binning and no region of interest."""
    full_frame = create_message("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
    matrices = (calibration.d, calibration.k, calibration.r, calibration.p)
    binning = (0, 0)
    return encode_stamped_message(
        CAMERA_INFO,
        header,
        calibration.height,
        calibration.width,
        calibration.model,
        *(np.array(values, float) for values in matrices),
        *binning,
        full_frame,
    )


def decode_calibration(serialized: bytes) -> CameraCalibration:
    """Return the calibration in a serialized CameraInfo."""
    _, message = decode_stamped_message(CAMERA_INFO, serialized)
    matrices = (tuple(values) for values in (message.d, message.k, message.r, message.p))
    return CameraCalibration(message.width, message.height, message.distortion_model, *matrices)


def _encode_raw_image(header: MessageHeader, image: Array, encoding: str) -> bytes:
    height, width = image.shape[:2]
    data = image.ravel().view(np.uint8)
    raw_image = RawImage(
        height=height,
        width=width,
        encoding=encoding,
        is_bigendian=0,
        step=len(data) // height,
        data=data,
    )
    return encode_stamped_message(IMAGE, header, *raw_image)


def _decode_raw_image(serialized: bytes) -> tuple[MessageHeader, RawImage]:
    header, message = decode_stamped_message(IMAGE, serialized)
    return header, RawImage(*(getattr(message, name) for name in RawImage._fields))
