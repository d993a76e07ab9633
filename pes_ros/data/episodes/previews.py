"""Previews of an episode: a contact sheet, or a video at the recorded speed."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import cv2
import numpy as np

from pes_ros.core.actions import SECOND_NS
from pes_ros.core.array_types import ImageArray
from pes_ros.data.episodes.episode import Episode
from pes_ros.data.samples.views import RenderFunction, load_camera_images
from pes_ros.system.atomic_io import write_atomically
from pes_ros.vision.overlay import ERROR_COLOR, concatenate_images, draw_caption
from pes_ros.vision.preprocessing import Camera, compute_shift_margin

PREVIEW_RATE_HZ = 30.0
_SHEET_GRID_SHAPE = 4, 3
_SHEET_HEIGHT_PX = 168
_SHEET_PADDING_PX = (0, 6), (0, 6), (0, 0)
_VIDEO_HEIGHT_PX = 336
_MIN_GAP_NS = SECOND_NS // 8


def write_contact_sheet(
    episode: Episode, cameras: Mapping[str, Camera], render: RenderFunction, path: Path
) -> None:
    """Draw evenly spaced frames of `episode` as the encoders of `cameras` receive them."""
    row_count, column_count = _SHEET_GRID_SHAPE
    frame_indices = np.linspace(0, len(episode) - 1, row_count * column_count).round().astype(int)
    unique_indices = np.unique(frame_indices)
    stacks = load_camera_images(episode, unique_indices, cameras, render).values()
    tiles = {}
    for stack_index, frame_index in enumerate(unique_indices):
        images = [_trim_shift_margin(stack[stack_index]) for stack in stacks]
        tile = _draw_tile(episode, frame_index, images, _SHEET_HEIGHT_PX)
        tiles[frame_index] = np.pad(tile, _SHEET_PADDING_PX)
    grid = frame_indices.reshape(_SHEET_GRID_SHAPE)
    write_image(np.vstack([np.hstack([tiles[index] for index in row]) for row in grid]), path)


def write_image(image: ImageArray, path: Path) -> None:
    """Write an RGB `image` atomically, in the format that the suffix of `path` names."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(cv2.imencode(path.suffix, image[..., ::-1])[1].tobytes())


def render_preview_frames(episode: Episode) -> Iterator[ImageArray]:
    """Yield RGB video frames at `PREVIEW_RATE_HZ`. A gap in the recording shows a caption."""
    period_ns = round(SECOND_NS / PREVIEW_RATE_HZ)
    video_time_ns = episode.stamps_ns[0]
    end_times_ns = np.append(episode.stamps_ns[1:], episode.stamps_ns[-1] + period_ns)
    for frame_index, frames in enumerate(episode.read_compressed_frames()):
        images = [frame.decode_color() for frame in frames.values()]
        tile = _draw_tile(episode, frame_index, images, _VIDEO_HEIGHT_PX)
        while video_time_ns < end_times_ns[frame_index]:
            if video_time_ns - episode.stamps_ns[frame_index] > _MIN_GAP_NS:
                tile = draw_caption("no frames", tile.shape[1], ERROR_COLOR, len(tile))
            yield tile
            video_time_ns += period_ns


def _trim_shift_margin(image: ImageArray) -> ImageArray:
    margin = compute_shift_margin(*image.shape[:2])
    return image[margin:-margin, margin:-margin, :3]


def _draw_tile(
    episode: Episode, frame_index: int, images: list[ImageArray], height_px: int
) -> ImageArray:
    """Draw `images` side by side, above the time, command source and gripper positions."""
    strip = concatenate_images(images, height_px)
    time_s = (episode.stamps_ns[frame_index] - episode.stamps_ns[0]) / SECOND_NS
    space = episode.action_space
    state = episode.states[frame_index]
    grippers = [f"{space.axes[index]} {state[index]:.2f}" for index in space.gripper_indices]
    text = "  ".join([f"{time_s:.1f} s", episode.sources[frame_index], *grippers])
    return np.vstack([strip, draw_caption(text, strip.shape[1])])
