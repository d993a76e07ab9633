"""An episode's images for a given camera: recorded, or else rendered from simulator states."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.data.episodes.bag_writer import EpisodeInfo
from pes_ros.data.episodes.episode import Episode
from pes_ros.errors import PesError
from pes_ros.vision.preprocessing import Camera, ImagePreprocessor

RenderFunction = Callable[[str, Array, Camera], ImageArray]
"""Renders a simulated task's snapshot as a camera's frame, before its crop and lens."""


def find_recorded_slot(info: EpisodeInfo, camera: Camera) -> str | None:
    """Return the slot in which the view of `camera` was recorded, with depth if it needs depth."""
    slots = (slot for slot, view in info.views.items() if view == camera.view)
    return next((slot for slot in slots if slot in info.depth or not camera.depth), None)


def iterate_camera_frames(
    episode: Episode,
    frame_indices: Iterable[int],
    cameras: Mapping[str, Camera],
    render: RenderFunction | None,
) -> Iterator[dict[str, ImageArray]]:
    """Yield the uncropped frame of each camera at each distinct index, in ascending order."""
    selected_indices = set(frame_indices)
    slots = {name: find_recorded_slot(episode.info, camera) for name, camera in cameras.items()}
    recorded_inputs = {(slot, cameras[name].depth) for name, slot in slots.items() if slot}
    indices = range(max(selected_indices, default=-1) + 1)
    for index, compressed in zip(indices, episode.read_compressed_frames(), strict=False):
        if index not in selected_indices:
            continue
        decoded = {
            (slot, depth): compressed[slot].decode_pixels(depth) for slot, depth in recorded_inputs
        }
        yield {
            name: decoded[slot, camera.depth]
            if (slot := slots[name])
            else _render_frame(episode, index, camera, render)
            for name, camera in cameras.items()
        }


def load_camera_images(
    episode: Episode,
    frame_indices: Iterable[int],
    cameras: Mapping[str, Camera],
    render: RenderFunction | None,
) -> dict[str, ImageArray]:
    """Return each camera's preprocessed images (n, height, width, channels) at `frame_indices`."""
    preprocessors = {slot: ImagePreprocessor(camera) for slot, camera in cameras.items()}
    images: dict[str, list[ImageArray]] = {slot: [] for slot in cameras}
    for frames in iterate_camera_frames(episode, frame_indices, cameras, render):
        for slot, frame in frames.items():
            images[slot].append(preprocessors[slot](frame))
    return {
        slot: np.array(images[slot], np.uint8).reshape(-1, *camera.shape)
        for slot, camera in cameras.items()
    }


def _render_frame(
    episode: Episode, frame_index: int, camera: Camera, render: RenderFunction | None
) -> ImageArray:
    info = episode.info
    if render and info.sim_task and episode.snapshots is not None:
        return render(info.sim_task, episode.snapshots[frame_index], camera)
    depth_text = " with depth" if camera.depth else ""
    raise PesError(
        f"Episode {info.id} has the views {', '.join(info.views.values())}, and no simulator "
        f"states from which to render {camera.view!r}{depth_text}."
    )
