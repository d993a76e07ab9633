"""Encoding of RGB frames as H.264 video, with the FFmpeg executable of `imageio-ffmpeg`."""

import subprocess
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from types import TracebackType

import imageio_ffmpeg
import numpy as np

from pes_ros.core.array_types import ImageArray
from pes_ros.errors import PesError, WriteError, require_known
from pes_ros.system.atomic_io import write_atomically

VIDEO_SUFFIXES = ".mp4", ".mkv", ".mov"

# Most players need yuv420p, whose chroma subsampling needs an even height and width.
_PLAYBACK_OPTIONS = "-crf", "15", "-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2"
# Every second frame is a key frame, as in LeRobot, because training reads frames in random order.
_RANDOM_ACCESS_OPTIONS = "-crf", "18", "-g", "2", "-bf", "0", "-preset", "ultrafast"


class VideoWriter:
    """Encodes frames of `height` x `width` pixels into `path`, at a constant `rate_hz`.

    By default the video is encoded for playback, and an odd side is padded by one pixel. With
    `random_access` it is encoded for a dataset: it keeps its exact size and is fast to seek in.
    The file is complete once `close` has returned, or the `with` block has ended.
    """

    def __init__(
        self, path: Path, rate_hz: float, height: int, width: int, random_access: bool = False
    ) -> None:
        require_known("video format", path.suffix, VIDEO_SUFFIXES)
        self.path = path
        self.frame_count = 0
        has_odd_side = height % 2 or width % 2
        self.pixel_format = "yuv444p" if random_access and has_odd_side else "yuv420p"
        self._is_closed = False
        self._rate_hz = rate_hz
        self._frame_shape = height, width, 3
        path.parent.mkdir(parents=True, exist_ok=True)
        # FFmpeg opens the file only after the first frame, and callers may read its size earlier.
        path.touch()
        command = [
            *(imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-v", "error", "-xerror"),
            *("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{width}x{height}"),
            *("-framerate", str(rate_hz), "-i", "-"),
            *("-c:v", "libx264", "-pix_fmt", self.pixel_format),
            *(_RANDOM_ACCESS_OPTIONS if random_access else _PLAYBACK_OPTIONS),
            str(path.absolute()),
        ]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE)

    def __enter__(self) -> "VideoWriter":
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self.close()
            return
        self._process.kill()
        with suppress(WriteError):
            self.close()

    @property
    def duration_s(self) -> float:
        return self.frame_count / self._rate_hz

    def write(self, frame: ImageArray) -> None:
        """Append an RGB `frame`: a uint8 array (height, width, 3)."""
        if frame.shape != self._frame_shape or frame.dtype != np.uint8:
            raise PesError(
                f"Frame {self.frame_count} of {self.path.name} must be uint8 with shape "
                f"{self._frame_shape}, got {frame.dtype} with shape {frame.shape}."
            )
        assert self._process.stdin
        try:
            self._process.stdin.write(frame.tobytes())
        except BrokenPipeError:
            self.close()
            raise
        self.frame_count += 1

    def close(self) -> None:
        """Wait for the encoder, and raise a WriteError if it failed. A repeat has no effect."""
        if self._is_closed:
            return
        self._is_closed = True
        _, error_output = self._process.communicate()
        if self._process.returncode:
            raise WriteError(
                f"FFmpeg exited with status {self._process.returncode} while writing "
                f"{self.path}: {error_output.decode(errors='replace').strip()}"
            )


def write_video(frames: Iterable[ImageArray], path: Path, rate_hz: float) -> None:
    """Encode RGB `frames` (height, width, 3) of equal size for playback, one at a time.

    `path` appears atomically, once the video is complete.
    """
    remaining_frames = iter(frames)
    first_frame = next(remaining_frames, None)
    if first_frame is None:
        raise PesError(f"There are no frames to write to {path}.")
    height, width = first_frame.shape[:2]
    with (
        write_atomically(path) as temporary_path,
        VideoWriter(temporary_path, rate_hz, height, width) as writer,
    ):
        for frame in chain([first_frame], remaining_frames):
            writer.write(frame)
