"""Compression of a sequence of encoder inputs as H.264, in memory."""

import subprocess

import cv2
import imageio_ffmpeg
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.errors import PesError

# Chroma keeps its full resolution, because an object can be a few pixels wide.
_COLOR_FORMAT = "yuv444p"
_DEPTH_FORMAT = "gray"
_QUANTIZER = 22
"""It gives a mean error of about one level, which does not change an encoder's output."""


def compress_images(images: ImageArray) -> dict[str, Array]:
    """Return the uint8 streams `color` and any `depth` of `images` (n, height, width, 3 or 4)."""
    colors = np.array([cv2.cvtColor(image[..., :3], cv2.COLOR_RGB2YCrCb) for image in images])
    streams = {"color": _encode_planes(colors.transpose(0, 3, 1, 2), _COLOR_FORMAT)}
    if images.shape[3] == 4:
        streams["depth"] = _encode_planes(images[..., 3], _DEPTH_FORMAT)
    return streams


def decompress_images(streams: dict[str, Array], shape: tuple[int, int, int, int]) -> ImageArray:
    """Invert `compress_images` for images of `shape`. Raises `PesError` if they have another."""
    count, height, width, channel_count = shape
    images = np.empty(shape, np.uint8)
    all_planes = _decode_planes(streams.get("color"), _COLOR_FORMAT, (count, 3, height, width))
    for image, planes in zip(images, all_planes, strict=True):
        image[..., :3] = cv2.cvtColor(cv2.merge(list(planes)), cv2.COLOR_YCrCb2RGB)
    if channel_count == 4:
        images[..., 3] = _decode_planes(streams.get("depth"), _DEPTH_FORMAT, shape[:3])
    return images


def _encode_planes(planes: Array, pixel_format: str) -> Array:
    height, width = planes.shape[-2:]
    return _run_ffmpeg(
        f"-f rawvideo -pix_fmt {pixel_format} -s {width}x{height} -i - "
        f"-c:v libx264 -qp {_QUANTIZER} -bf 0 -tune psnr -threads 1 -f h264 -",
        planes,
    )


def _decode_planes(stream: Array | None, pixel_format: str, shape: tuple[int, ...]) -> Array:
    if stream is None:
        raise PesError(f"the {pixel_format} stream is missing")
    pixels = _run_ffmpeg(
        f"-threads 1 -f h264 -i - -frames:v {shape[0] + 1} -pix_fmt {pixel_format} -f rawvideo -",
        stream,
    )
    if pixels.size != np.prod(shape):
        raise PesError(f"expected a stream of shape {shape}, got {pixels.size} values")
    return pixels.reshape(shape)


def _run_ffmpeg(arguments: str, content: Array) -> Array:
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *arguments.split()]
    process = subprocess.run(command, input=content.tobytes(), capture_output=True, check=False)
    if process.returncode:
        message = process.stderr.decode(errors="replace").strip()
        raise PesError(f"FFmpeg exited with status {process.returncode}: {message}")
    return np.frombuffer(process.stdout, np.uint8)
