"""A camera's videos in a LeRobot dataset, and the statistics that LeRobot normalizes with."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.vision.video_writer import VideoWriter

VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
FILES_PER_CHUNK = 1000
VIDEO_FILE_MB = 200
_PERCENTILES = 1, 10, 50, 90, 99
_SAMPLED_PIXELS_PER_FRAME = 32


def compute_statistics(values: Array) -> dict[str, Any]:
    """Return LeRobot's statistics over the rows of `values` (n, ...)."""
    rows = values.reshape(len(values), *values.shape[1:] or (1,)).astype(float)
    statistics = {name: getattr(rows, name)(axis=0) for name in ("min", "max", "mean", "std")}
    quantiles = zip(_PERCENTILES, np.percentile(rows, _PERCENTILES, axis=0), strict=True)
    statistics |= {f"q{percent:02d}": value for percent, value in quantiles}
    return {name: value.tolist() for name, value in statistics.items()} | {"count": [len(rows)]}


class CameraVideoWriter:
    """Appends one camera's episodes to a video file, and starts a new file when it is full.

    Each file is registered with `exit_stack`, which stops its encoder process after an error.
    """

    def __init__(self, root: Path, slot: str, rate_hz: int, exit_stack: ExitStack) -> None:
        self.key = f"observation.images.{slot}"
        self.feature: dict[str, Any] = {}
        """The camera's entry in the `features` of info.json, once an image is written."""
        self._root = root
        self._rate_hz = rate_hz
        self._exit_stack = exit_stack
        self._rng = np.random.default_rng(0)
        self._video: VideoWriter | None = None
        self._file_count = 0
        self._episode_start_s = 0.0
        # A single buffer, because each small array that outlives a frame would fragment the heap
        # and pin a frame's worth of memory.
        self._pixel_samples = bytearray()
        self._episode_sample_offset = 0

    def write(self, image: ImageArray) -> None:
        """Append an RGB (height, width, 3) image to the current episode."""
        self._video = self._video or self._open_video(*image.shape[:2])
        self._video.write(image)
        pixels = image.reshape(-1, 3)
        sample_indices = self._rng.integers(len(pixels), size=_SAMPLED_PIXELS_PER_FRAME)
        self._pixel_samples += pixels[sample_indices].tobytes()

    def end_episode(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the episode's location, as columns of the episode table, and its statistics."""
        assert self._video
        location = {
            **self._get_file_indices(),
            "from_timestamp": self._episode_start_s,
            "to_timestamp": self._video.duration_s,
        }
        statistics = _compute_color_statistics(self._pixel_samples[self._episode_sample_offset :])
        self._episode_start_s = self._video.duration_s
        self._episode_sample_offset = len(self._pixel_samples)
        if self._video.path.stat().st_size > VIDEO_FILE_MB * 2**20:
            self.close()
        columns = {f"videos/{self.key}/{name}": value for name, value in location.items()}
        return columns, statistics

    def compute_dataset_statistics(self) -> dict[str, Any]:
        """Return the color statistics over all episodes."""
        return _compute_color_statistics(self._pixel_samples)

    def close(self) -> None:
        """Finish the current video file. A later `write` starts the next one."""
        if self._video:
            self._video.close()
            self._video = None
            self._file_count += 1
            self._episode_start_s = 0.0

    def _get_file_indices(self) -> dict[str, int]:
        chunk_index, file_index = divmod(self._file_count, FILES_PER_CHUNK)
        return {"chunk_index": chunk_index, "file_index": file_index}

    def _open_video(self, height: int, width: int) -> VideoWriter:
        path = self._root / VIDEO_PATH.format(video_key=self.key, **self._get_file_indices())
        video = VideoWriter(path, self._rate_hz, height, width, random_access=True)
        self._exit_stack.enter_context(video)
        self.feature = {
            "dtype": "video",
            "shape": [height, width, 3],
            "names": ["height", "width", "channels"],
            "info": {
                "video.height": height,
                "video.width": width,
                "video.channels": 3,
                "video.fps": self._rate_hz,
                "video.codec": "h264",
                "video.pix_fmt": video.pixel_format,
                "is_depth_map": False,
                "has_audio": False,
            },
        }
        return video


def _compute_color_statistics(samples: bytearray) -> dict[str, Any]:
    """Return statistics per channel, from 0 to 1. LeRobot expects `count` to be in frames."""
    pixels = np.frombuffer(samples, np.uint8).reshape(-1, 3, 1, 1)
    return compute_statistics(pixels / 255) | {"count": [len(pixels) // _SAMPLED_PIXELS_PER_FRAME]}
