"""Rendering of a policy's saliency maps over the camera images of one demonstration segment."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.data.episodes.previews import write_image
from pes_ros.data.samples.views import load_camera_images
from pes_ros.explain.latent_comparison import EpisodeSegment
from pes_ros.learn.gradcam import SALIENCY_KINDS, PolicySaliency
from pes_ros.learn.training.augmentation import compute_background
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.sim.lazy_renderer import render_on_demand
from pes_ros.vision.overlay import TILE_PX, draw_caption
from pes_ros.vision.preprocessing import Camera
from pes_ros.vision.video_writer import write_video

_STILL_COUNT = 6
_BACKGROUND_FRAMES_PER_SEGMENT = 8
_MAX_OPACITY = 0.75
_OPAQUE_INTENSITY = 0.4
"""Below this relative saliency, the color fades into the image."""
_TICK_WIDTH_PX = 24
_LEGEND_GRAY_LEVEL = 230


def write_saliency_images(
    policy: PolicyCheckpoints, segments: Sequence[EpisodeSegment], output_directory: Path
) -> None:
    """Write an image of the first segment's frames for each slot, and one video of all slots."""
    episode, segment = segments[0]
    frame_indices = segment.frame_indices
    cameras = {slot: encoder.info.camera for slot, encoder in policy.encoders.items()}
    images = load_camera_images(episode, frame_indices, cameras, render_on_demand)
    instruction = policy.decoder.resolve_task_instruction(episode.info.task_text)
    saliency_maps = PolicySaliency(policy, instruction).compute_saliency_maps(
        images,
        episode.states[frame_indices],
        segment.action_chunks,
        _compute_backgrounds(cameras, segments),
    )

    def draw_tile(slot: str, step: int) -> ImageArray:
        parts = []
        for kind, saliency in zip(SALIENCY_KINDS, saliency_maps[slot][step], strict=True):
            parts.append(draw_caption(f"{slot}  frame {frame_indices[step]}  {kind}", TILE_PX))
            parts.append(_overlay_heatmap(images[slot][step], saliency))
        return np.vstack(parts)

    steps = range(len(frame_indices))
    still_steps = np.linspace(0, steps[-1], _STILL_COUNT).astype(int)
    for slot in cameras:
        stills = np.hstack([draw_tile(slot, step) for step in still_steps])
        write_image(_append_color_bar(stills), output_directory / f"gradcam-{slot}.png")
    frames = (
        _append_color_bar(np.hstack([draw_tile(slot, step) for slot in cameras])) for step in steps
    )
    write_video(frames, output_directory / "gradcam.mp4", episode.info.rate_hz)


def _compute_backgrounds(
    cameras: Mapping[str, Camera], segments: Sequence[EpisodeSegment]
) -> dict[str, ImageArray]:
    """Return each slot's median image, over evenly spaced frames of all `segments`."""
    samples = []
    for episode, segment in segments:
        stride = max(1, len(segment.frame_indices) // _BACKGROUND_FRAMES_PER_SEGMENT)
        indices = segment.frame_indices[::stride]
        samples.append(load_camera_images(episode, indices, cameras, render_on_demand))
    return {
        slot: compute_background(np.concatenate([images[slot] for images in samples]))
        for slot in cameras
    }


def _overlay_heatmap(image: ImageArray, saliency: Array) -> ImageArray:
    """Blend `saliency`, normalized to its maximum, over the image.

    The image is converted to gray, so that no color of the scene is mistaken for saliency.
    """
    size = TILE_PX, 2 * round(TILE_PX * image.shape[0] / image.shape[1] / 2)
    gray = cv2.resize(cv2.cvtColor(image[..., :3], cv2.COLOR_RGB2GRAY), size)[..., None]
    return _colorize(gray, cv2.resize(saliency / (saliency.max() or 1.0), size))


def _colorize(gray: Array, intensity: Array) -> ImageArray:
    """Blend the colors of `intensity` (height, width), from 0 to 1, over the levels `gray`."""
    heatmap_bgr = cv2.applyColorMap(np.asarray(255 * intensity, np.uint8), cv2.COLORMAP_TURBO)
    opacity = _MAX_OPACITY * (intensity[..., None] / _OPAQUE_INTENSITY).clip(0, 1)
    return np.asarray((1 - opacity) * gray + opacity * heatmap_bgr[..., ::-1], np.uint8)


def _append_color_bar(image: ImageArray) -> ImageArray:
    """Return `image` above a legend of the saliency's colors, which is one tile wide."""
    bar_width_px = TILE_PX - 2 * _TICK_WIDTH_PX
    low, high = (draw_caption(text, _TICK_WIDTH_PX) for text in ("0", "1"))
    intensity = np.tile(np.linspace(0, 1, bar_width_px), (len(low), 1))
    legend = np.vstack(
        [
            np.hstack([low, _colorize(np.array(_LEGEND_GRAY_LEVEL), intensity), high]),
            draw_caption("saliency / the frame's maximum", TILE_PX),
        ]
    )
    padding = (0, 0), (0, image.shape[1] - TILE_PX), (0, 0)
    return np.vstack([image, np.pad(legend, padding, mode="edge")])
