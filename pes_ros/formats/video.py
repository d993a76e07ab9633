"""Reading of MP4 files by frame time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.errors import PesError
from pes_ros.formats.safe_io import report_damage
from pes_ros.system.file_types import VIDEO


def read_video_frames(path: Path, times_s: Array, rate_hz: float) -> Iterator[ImageArray]:
    """Yield the RGB frame within half a period of each of the increasing `times_s` (n,)."""
    tolerance_s = 0.5 / rate_hz
    # Fixing the format prevents a playlist that is named like a video from opening other files.
    with (
        report_damage(path, VIDEO, av.InvalidDataError, av.EOFError),
        _report_decoder_errors(path),
        av.open(str(path), format="mp4") as container,
    ):
        if not container.streams.video or not container.streams.video[0].codec_context:
            raise PesError(f"{path.name} has no video stream that FFmpeg has a decoder for.")
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        container.seek(int(times_s[0] * av.time_base))
        frames = (frame for frame in container.decode(stream) if frame.time is not None)
        for time_s in times_s:
            frame = next((frame for frame in frames if frame.time > time_s - tolerance_s), None)
            if frame is None or frame.time > time_s + tolerance_s:
                raise PesError(f"{path} has no frame at {time_s:.3f} s.")
            yield np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)


@contextmanager
def _report_decoder_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (av.InvalidDataError, av.EOFError):
        raise
    except av.FFmpegError as error:
        raise PesError(f"FFmpeg cannot decode {path.name}: {error.strerror}.") from error
