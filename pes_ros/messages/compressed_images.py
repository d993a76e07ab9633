"""Decoders for the sensor_msgs/CompressedImage payloads of image_transport's plugins."""

import re
import struct
import zlib

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.core.image_header import require_decodable_size
from pes_ros.core.size_limits import MAX_FRAME_PIXELS, require_within_limit
from pes_ros.errors import PesError
from pes_ros.messages import pixel_formats
from pes_ros.messages.pixel_formats import RawImage

DEPTH_HEADER = struct.Struct("<iff")
"""The prefix of a compressedDepth payload: an enum, and the scale and offset of inverse depth."""
_COMPRESSED_DEPTH = "compressedDepth"
_ZSTD = "zstd"
_ZSTD_HEADER = struct.Struct("<IIBII")
"""Height, width, is_bigendian, step, and the length of the encoding's name."""
_MAX_IMAGE_BYTES = 8 * MAX_FRAME_PIXELS
_RVL_HEADER = struct.Struct("<II")
_MAX_RVL_NIBBLE_COUNT = 10
_COLOR_FORMAT = re.compile(r"(?P<source>\w+); *(?P<codec>\w+) compressed *(?P<target>\w*)")
_VIDEO_CODEC = re.compile(r"\b(h\.?26[45]|hevc|avc|av1|vp[89]|theora)\b", re.IGNORECASE)
_DEPTH_FORMAT = re.compile(rf"^(16UC1|32FC1|64FC1);|{_COMPRESSED_DEPTH}")
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_CHUNK_OVERHEAD_BYTES = 12
_DAMAGED_MESSAGE = "A compressed image is damaged."


def is_standard_file(format_name: str) -> bool:
    """Return whether a color payload is an image file that any viewer shows correctly."""
    if _DEPTH_FORMAT.search(format_name):
        raise PesError(f"Expected a color image, got {format_name!r}.")
    if _VIDEO_CODEC.search(format_name):
        raise PesError(
            f"The format {format_name!r} is a video stream, which is not supported. Use the "
            "camera's raw, JPEG or PNG topic."
        )
    return format_name != _ZSTD and _get_unconverted_encoding(format_name) is None


def decompress_color(format_name: str, data: Array) -> ImageArray:
    """Return (height, width, 3) RGB."""
    if is_standard_file(format_name):
        return decompress_file(data)
    if encoding := _get_unconverted_encoding(format_name):
        pixels = _decode_file(data, cv2.IMREAD_UNCHANGED)
        return pixel_formats.convert_decoded_to_rgb(pixels, encoding)
    return pixel_formats.convert_to_rgb(_inflate_image(data))


def decompress_file(data: Array) -> ImageArray:
    """Return (height, width, 3) RGB for the bytes of an image file."""
    return np.asarray(cv2.cvtColor(_decode_file(data, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB))


def decompress_depth(format_name: str, data: Array) -> Array:
    """Return (height, width) meters as float32, with NaN where there is no reading."""
    if format_name == _ZSTD:
        return pixel_formats.convert_to_depth(_inflate_image(data))
    has_header = _COMPRESSED_DEPTH in format_name or format_name in pixel_formats.DEPTH_DTYPES
    payload = data[DEPTH_HEADER.size :] if has_header else data
    if f"{_COMPRESSED_DEPTH} rvl" in format_name:
        values = _decode_rvl(payload)
    else:
        values = _decode_file(payload, cv2.IMREAD_UNCHANGED)
    if values.ndim != 2 or values.dtype not in (np.uint16, np.float32):
        raise PesError(
            f"Expected depth as one channel of 16 or 32 bits, got {format_name!r} with "
            f"{values.dtype} pixels. Use the compressedDepth topic."
        )
    if has_header and format_name.startswith("32FC1"):
        _, scale, offset = DEPTH_HEADER.unpack_from(data)
        with np.errstate(all="ignore"):
            values = np.where(values, scale / (values.astype(np.float32) - offset), 0)
    return pixel_formats.to_meters(values)


def _get_unconverted_encoding(format_name: str) -> str | None:
    """Return the encoding of the pixels in the file, unless they are OpenCV's BGR or gray.

    image_transport names a target encoding when it converts. It converts no Bayer image to
    color, and nothing for TIFF.
    """
    match = _COLOR_FORMAT.match(format_name)
    if not match:
        return None
    encoding = match["target"] or match["source"]
    is_rgb = encoding.startswith("rgb") and (bool(match["target"]) or match["codec"] == "tiff")
    is_unconverted = is_rgb or encoding.startswith("bayer_")
    return encoding if is_unconverted and encoding in pixel_formats.COLOR_ENCODINGS else None


def _inflate_image(data: Array) -> RawImage:
    """Unpack zstd_image_transport's payload, which is gzip despite its name."""
    try:
        height, width, is_bigendian, step, name_length = _ZSTD_HEADER.unpack_from(data)
        payload_start = _ZSTD_HEADER.size + name_length
        encoding = data[_ZSTD_HEADER.size : payload_start].tobytes().decode(errors="replace")
        decompressor = zlib.decompressobj(wbits=zlib.MAX_WBITS | 32)
        content = decompressor.decompress(data[payload_start:].tobytes(), _MAX_IMAGE_BYTES)
    except (struct.error, zlib.error) as error:
        raise PesError(_DAMAGED_MESSAGE) from error
    return RawImage(height, width, encoding, is_bigendian, step, np.frombuffer(content, np.uint8))


def _decode_rvl(data: Array) -> Array:
    """Return (height, width) uint16 for run-length, variable-length coded depth.

    The stream repeats a count of zeros, a count of other pixels, and those pixels' differences.
    """
    if len(data) <= _RVL_HEADER.size:
        raise PesError(_DAMAGED_MESSAGE)
    width, height = _RVL_HEADER.unpack_from(data)
    require_within_limit("The pixel count of an image", height * width, MAX_FRAME_PIXELS)
    numbers = _decode_rvl_numbers(data[_RVL_HEADER.size :])
    is_difference = np.zeros(len(numbers), bool)
    run_lengths = []
    index = 0
    remaining_count = height * width
    while remaining_count > 0 and index + 2 <= len(numbers):
        zero_count, nonzero_count = numbers[index : index + 2].tolist()
        is_difference[index + 2 : index + 2 + nonzero_count] = True
        run_lengths += [zero_count, nonzero_count]
        index += 2 + nonzero_count
        remaining_count -= zero_count + nonzero_count
    if remaining_count or index > len(numbers) or not run_lengths:
        raise PesError(_DAMAGED_MESSAGE)
    zigzag = numbers[is_difference]
    depth = np.zeros(height * width, np.uint16)
    is_nonzero = np.repeat(np.arange(len(run_lengths)) % 2 == 1, run_lengths)
    depth[is_nonzero] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1))
    return depth.reshape(height, width)


def _decode_rvl_numbers(data: Array) -> Array:
    """Return the variable-length integers of an RVL stream.

    Each nibble holds 3 bits of an integer, low bits first, and a continuation flag. Nibbles
    fill little-endian 32-bit words from the most significant end.
    """
    octets = data[: len(data) // 4 * 4].reshape(-1, 4)[:, ::-1].ravel()
    nibbles = np.column_stack([octets >> 4, octets & 15]).ravel()
    end_indices = np.flatnonzero(nibbles < 8)
    lengths = np.diff(end_indices, prepend=-1)
    if not 0 < lengths.max(initial=0) <= _MAX_RVL_NIBBLE_COUNT:
        raise PesError(_DAMAGED_MESSAGE)
    numbers = nibbles[end_indices].astype(np.int64)
    for offset in range(1, lengths.max()):
        indices = np.flatnonzero(lengths > offset)
        numbers[indices] = numbers[indices] << 3 | nibbles[end_indices[indices] - offset] & 7
    return numbers


def _decode_file(data: Array, flags: int) -> Array:
    if not len(data) or _has_png_overrun(data):
        raise PesError(_DAMAGED_MESSAGE)
    require_decodable_size(data.tobytes())
    try:
        image = cv2.imdecode(data, flags)
    except cv2.error as error:
        raise PesError(_DAMAGED_MESSAGE) from error
    if image is None:
        raise PesError(_DAMAGED_MESSAGE)
    return image


def _has_png_overrun(data: Array) -> bool:
    """Return whether a PNG chunk's length exceeds the file. OpenCV would allocate that length."""
    content = data.data
    offset = len(_PNG_SIGNATURE)
    if bytes(content[:offset]) != _PNG_SIGNATURE:
        return False
    while offset < len(content) and bytes(content[offset + 4 : offset + 8]) != b"IEND":
        offset += _read_png_chunk_size(content, offset)
    return offset + _read_png_chunk_size(content, offset) > len(content)


def _read_png_chunk_size(content: memoryview, offset: int) -> int:
    return _PNG_CHUNK_OVERHEAD_BYTES + int.from_bytes(content[offset : offset + 4], "big")
