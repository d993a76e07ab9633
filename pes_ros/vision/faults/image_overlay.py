"""An image file that is composited over a camera's frames, such as a photograph of real damage."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from pes_ros.core.array_types import ImageArray
from pes_ros.errors import PesError
from pes_ros.system.file_types import LFS_POINTER, describe_type_mismatch, identify_file_type


class ImageOverlay:
    """Stretches an RGBA image over frames of any size. An image without alpha is opaque."""

    def __init__(self, image: Image.Image) -> None:
        # With premultiplied alpha, the color of transparent pixels does not leak when resized.
        self._image = image.convert("RGBa")
        self._layers_by_shape: dict[tuple[int, ...], tuple[ImageArray, ImageArray]] = {}

    @property
    def is_opaque(self) -> bool:
        """Whether the overlay hides the whole frame."""
        return bool(np.asarray(self._image.getchannel(3)).min() == 255)

    def composite(self, color: ImageArray) -> ImageArray:
        """Return a copy of the RGB frame `color` (height, width, 3) with the overlay over it."""
        if color.shape not in self._layers_by_shape:
            size = color.shape[1], color.shape[0]
            pixels = np.asarray(self._image.resize(size, Image.Resampling.HAMMING))
            layers = pixels[..., :3].copy(), np.repeat(255 - pixels[..., 3:], 3, axis=2)
            self._layers_by_shape[color.shape] = layers
        foreground, transmission = self._layers_by_shape[color.shape]
        background = cv2.multiply(color, transmission, scale=1 / 255)
        return np.asarray(cv2.add(background, foreground), np.uint8)


def load_overlay(path: Path) -> ImageOverlay:
    """Return the overlay in the file `path`, which is decoded again only if it has changed."""
    try:
        status = path.stat()
        return _load_overlay_version(path.absolute(), status.st_mtime_ns, status.st_size)
    except UnidentifiedImageError as error:
        if identify_file_type(path) == LFS_POINTER:
            raise PesError(describe_type_mismatch(path, LFS_POINTER, "an image")) from error
        raise PesError(
            f"`overlay`: {path} is not an image in a supported format. Save it as a PNG file."
        ) from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise PesError(f"`overlay`: cannot read {path}: {reason}.") from error


@lru_cache(8)
def _load_overlay_version(path: Path, modification_time_ns: int, size_bytes: int) -> ImageOverlay:
    with Image.open(path) as stored:
        image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I"):
        # Pillow clips 16-bit gray levels to 8 bits instead of scaling them.
        levels = np.asarray(image)
        alpha = np.where(levels == image.info.get("transparency", -1), 0, 255)
        image = Image.fromarray(np.dstack([levels.clip(0, 65535) >> 8, alpha]).astype(np.uint8))
    return ImageOverlay(image.convert("RGBA"))
