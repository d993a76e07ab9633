"""Record a simulated run as a video: a spectator view beside the published overlay."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.messages import codecs, images, topics
from pes_ros.ros.framework.node import RECORDING_QOS, PesNode
from pes_ros.sim.environment import SIM_RATE_HZ
from pes_ros.sim.rendering.renderer import SnapshotRenderer
from pes_ros.sim.scene_cache import load_scene
from pes_ros.system.progress import track_progress
from pes_ros.vision.overlay import ERROR_COLOR, OK_COLOR, TEXT_COLOR, draw_caption
from pes_ros.vision.video_writer import write_video

_TITLE_HEIGHT_PX = 34
_SUPERSAMPLING_FACTOR = 2
_MESH_FACE_FRACTION = 0.2


@dataclass(frozen=True)
class _DemoFrame:
    overlay_png: Array
    snapshot: Array
    title: str
    title_color: tuple[int, int, int]


class DemoVideoRecorder:
    """Stores overlays and simulator snapshots. Rendering is slow, so it is deferred to `save`."""

    def __init__(self, node: PesNode, task: str) -> None:
        self.is_ready = False
        """Whether an overlay has arrived."""
        self._task = task
        self._frames: list[_DemoFrame] = []
        self._max_height_px = 0
        self._snapshots_by_stamp: dict[int, Array] = {}
        self._title = ""
        self._title_color = TEXT_COLOR
        node.subscribe(topics.SIM_SNAPSHOT, self._on_snapshot, RECORDING_QOS)
        node.subscribe(topics.OVERLAY, self._on_overlay)

    def set_title(self, title: str) -> None:
        """Set the caption of the following frames. While it is empty, none is recorded."""
        self._title = title
        self._title_color = TEXT_COLOR

    def show_outcome(self, succeeded: bool) -> None:
        """Append the episode's outcome to the caption."""
        self._title += ": success" if succeeded else ": failure"
        self._title_color = OK_COLOR if succeeded else ERROR_COLOR

    def save(self, path: Path) -> None:
        """Render the stored frames, and write them to the video file `path`."""
        renderer = SnapshotRenderer(load_scene(self._task)[0], face_fraction=_MESH_FACE_FRACTION)
        with closing(renderer):
            frames = track_progress(self._frames, "Rendering the video")
            rendered = (_render_frame(frame, renderer, self._max_height_px) for frame in frames)
            write_video(rendered, path, SIM_RATE_HZ)

    def _on_snapshot(self, raw: bytes) -> None:
        header, snapshot = codecs.decode_joint_positions(raw)
        self._snapshots_by_stamp[header.stamp_ns] = snapshot

    def _on_overlay(self, raw: bytes) -> None:
        self.is_ready = True
        header, overlay = images.decode_image(raw)
        snapshot = self._snapshots_by_stamp.pop(header.stamp_ns, None)
        if self._title and snapshot is not None:
            frame = _DemoFrame(
                overlay_png=images.compress_image(overlay),
                snapshot=snapshot,
                title=self._title,
                title_color=self._title_color,
            )
            self._frames.append(frame)
            self._max_height_px = max(self._max_height_px, len(overlay))


def _render_frame(frame: _DemoFrame, renderer: SnapshotRenderer, size_px: int) -> ImageArray:
    """The overlay grows with its status text, so it is padded to the height `size_px`."""
    overlay = images.decompress_image(frame.overlay_png)
    overlay = np.pad(overlay, ((0, size_px - len(overlay)), (0, 0), (0, 0)), mode="edge")
    supersampled = renderer.render_image(
        frame.snapshot, "spectator", size_px * _SUPERSAMPLING_FACTOR
    )
    spectator_view = cv2.resize(supersampled, (size_px, size_px), interpolation=cv2.INTER_AREA)
    body = np.hstack([spectator_view, overlay])
    caption = draw_caption(frame.title, body.shape[1], frame.title_color, _TITLE_HEIGHT_PX)
    return np.vstack([caption, body])
