"""Drawing of status images: each encoder's input with captions, and reference blends."""

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import wrap

import cv2
import numpy as np

from pes_ros.core.array_types import ImageArray

TILE_PX = 252
OK_COLOR = 120, 220, 130
ERROR_COLOR = 255, 130, 110
TEXT_COLOR = 235, 235, 235
_LINE_HEIGHT_PX = 22
_BLEND_HEIGHT_PX = 336
_MIN_CHARACTER_WIDTH_PX = 7
"""Narrower text is illegible."""
_CAPTION_MARGIN_PX = 6
_BACKGROUND_LEVEL = 24
_FONT = cv2.FONT_HERSHEY_SIMPLEX


@dataclass(frozen=True)
class CameraTile:
    """One slot's image and captions."""

    slot: str
    image: ImageArray | None
    """None if the camera has timed out, so that a stale frame is never shown."""
    lens: str
    encoder: str
    recovery: str = ""
    """The step of recovery that is in effect, if there is one."""


def draw_overlay(tiles: Sequence[CameraTile], lines: Sequence[tuple[str, bool]]) -> ImageArray:
    """Draw `tiles` in a row above `lines`, each of which is a text and whether it is OK."""
    tile_row = np.hstack([_draw_tile(tile) for tile in tiles])
    captions = [
        draw_caption(text, tile_row.shape[1], OK_COLOR if is_ok else ERROR_COLOR)
        for text, is_ok in lines
    ]
    return np.vstack([tile_row, *captions])


def wrap_lines(lines: Sequence[tuple[str, bool]], tile_count: int) -> list[tuple[str, bool]]:
    """Split `lines` at spaces, so that `draw_overlay` shows them legibly under that many tiles."""
    max_length = tile_count * TILE_PX // _MIN_CHARACTER_WIDTH_PX
    return [
        (row, is_ok)
        for text, is_ok in lines
        for row in wrap(text, max_length, break_on_hyphens=False)
    ]


def draw_reference_blends(
    pairs: Sequence[tuple[ImageArray, ImageArray]], text: str, is_ok: bool
) -> ImageArray:
    """Draw the blend of each (reference, live) pair of frames, above the reference alone."""
    references = []
    blends = []
    for reference, live in pairs:
        resized = np.asarray(cv2.resize(reference, live.shape[1::-1]), np.uint8)
        references.append(resized)
        blends.append(np.add(resized // 2, live // 2))
    blend_row = concatenate_images(blends, _BLEND_HEIGHT_PX)
    reference_row = concatenate_images(references, _BLEND_HEIGHT_PX)
    width_px = blend_row.shape[1]
    heading = draw_caption(text, width_px, OK_COLOR if is_ok else ERROR_COLOR)
    return np.vstack([heading, blend_row, draw_caption("reference", width_px), reference_row])


def concatenate_images(images: Sequence[ImageArray], height_px: int) -> ImageArray:
    """Resize `images` to `height_px` and an even width, and join them horizontally."""
    resized_images = []
    for image in images:
        width_px = 2 * round(height_px * image.shape[1] / image.shape[0] / 2)
        resized = cv2.resize(image, (width_px, height_px), interpolation=cv2.INTER_AREA)
        resized_images.append(resized)
    return np.hstack(resized_images)


def draw_caption(
    text: str,
    width_px: int,
    color: tuple[int, int, int] = TEXT_COLOR,
    height_px: int = _LINE_HEIGHT_PX,
) -> ImageArray:
    """Return an RGB image (height_px, width_px, 3) of one line of `text`, scaled down to fit."""
    image = np.full((height_px, width_px, 3), _BACKGROUND_LEVEL, np.uint8)
    # OpenCV rounds the size of each glyph, so a text's width is not proportional to its scale.
    for scale in np.linspace(height_px / 46, 0.1, 20):
        if cv2.getTextSize(text, _FONT, scale, 1)[0][0] <= width_px - 2 * _CAPTION_MARGIN_PX:
            break
    origin = _CAPTION_MARGIN_PX, round(0.7 * height_px)
    cv2.putText(image, text, origin, _FONT, scale, color, 1, cv2.LINE_AA)
    return image


def _draw_tile(tile: CameraTile) -> ImageArray:
    canvas = np.zeros((TILE_PX, TILE_PX, 3), np.uint8)
    if tile.image is None:
        canvas[:_LINE_HEIGHT_PX] = draw_caption("no image", TILE_PX, ERROR_COLOR)
    else:
        scale = TILE_PX / max(tile.image.shape[:2])
        height, width = (round(length * scale) for length in tile.image.shape[:2])
        top = (TILE_PX - height) // 2
        left = (TILE_PX - width) // 2
        canvas[top : top + height, left : left + width] = cv2.resize(
            tile.image[..., :3], (width, height), interpolation=cv2.INTER_NEAREST
        )
    if tile.recovery:
        canvas[-_LINE_HEIGHT_PX:] = draw_caption(f"recovery: {tile.recovery}", TILE_PX, ERROR_COLOR)
    header = draw_caption(f"{tile.slot}  lens: {tile.lens}", TILE_PX)
    footer = draw_caption(f"encoder: {tile.encoder or 'none'}", TILE_PX)
    return np.vstack([header, canvas, footer])
