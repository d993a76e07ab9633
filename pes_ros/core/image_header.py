"""The size limit on encoded images, checked from the header before any pixel is allocated.

OpenCV's own limit is 2**30 pixels, and only a process-wide environment variable can lower it.
"""

from io import BytesIO

from PIL import Image

from pes_ros.core.size_limits import MAX_FRAME_PIXELS
from pes_ros.errors import PesError

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "PPM", "JPEG2000", "WEBP")


def require_decodable_size(content: bytes) -> None:
    """Raise `PesError` unless `content` is an image file of at most `MAX_FRAME_PIXELS` pixels.

    Call it before every `cv2.imdecode`.
    """
    too_large = f"A compressed image has over {MAX_FRAME_PIXELS:,} pixels."
    try:
        with Image.open(BytesIO(content), formats=_FORMATS) as image:
            width, height = image.size
    except Image.DecompressionBombError as error:
        raise PesError(too_large) from error
    except Exception as error:  # Pillow's plugins raise many types for a damaged header.
        raise PesError(
            f"A compressed image is damaged, or is not one of: {', '.join(_FORMATS)}."
        ) from error
    if width * height > MAX_FRAME_PIXELS:
        raise PesError(too_large)
