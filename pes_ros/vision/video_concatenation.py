"""Concatenation of videos without re-encoding, with a chapter for each."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import imageio_ffmpeg

from pes_ros.errors import WriteError
from pes_ros.system.atomic_io import write_atomically


@dataclass(frozen=True, kw_only=True)
class VideoChapter:
    """A video from `write_video`, and its entry in a player's chapter menu."""

    path: Path
    title: str
    """One line, without the characters `=`, `;`, `#` and backslash."""
    duration_s: float


def concatenate_videos(chapters: Sequence[VideoChapter], output_path: Path) -> None:
    """Join `chapters`, which have the same frame size and rate, into `output_path` atomically."""
    playlist = []
    metadata = [";FFMETADATA1"]
    start_ms = 0
    for chapter in chapters:
        quoted_path = str(chapter.path.absolute()).replace("'", r"'\''")
        playlist.append(f"file '{quoted_path}'")
        end_ms = start_ms + round(1000 * chapter.duration_s)
        metadata += ["[CHAPTER]", "TIMEBASE=1/1000", f"START={start_ms}", f"END={end_ms}"]
        metadata.append(f"title={chapter.title}")
        start_ms = end_ms
    with write_atomically(output_path) as temporary_path:
        playlist_path = temporary_path.with_name("playlist.txt")
        metadata_path = temporary_path.with_name("metadata.txt")
        playlist_path.write_text("\n".join(playlist), encoding="utf-8")
        metadata_path.write_text("\n".join(metadata), encoding="utf-8")
        command = [
            *(imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-v", "error", "-xerror"),
            *("-f", "concat", "-safe", "0", "-i", str(playlist_path)),
            *("-i", str(metadata_path), "-map_chapters", "1", "-c", "copy", str(temporary_path)),
        ]
        process = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False)
        if process.returncode:
            raise WriteError(
                f"FFmpeg exited with status {process.returncode} while writing {output_path}: "
                f"{process.stderr.strip()}"
            )
