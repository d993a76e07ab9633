"""Remove the shared-memory files that Fast DDS leaves when its process is killed."""

import fcntl
import os
import re
import time
from contextlib import ExitStack, suppress
from pathlib import Path

_SEGMENT_NAME_PATTERN = re.compile(r"fast(?:rtps|dds)_(?:[0-9a-f]{16}|port\d+)")
_MIN_AGE_S = 0.5
"""Fast DDS locks a segment just after it creates it, so a new one may be in use without a lock."""


def remove_stale_segments(directory: Path = Path("/dev/shm")) -> None:
    """Delete this user's segments and ports whose owner has exited."""
    for path in directory.glob("fast*"):
        if _SEGMENT_NAME_PATTERN.fullmatch(path.name):
            # The segment is locked, or another process has removed it first.
            with suppress(OSError):
                _remove_if_stale(path)


def _remove_if_stale(segment: Path) -> None:
    """Delete `segment` unless its lock file is locked. The kernel unlocks it when the owner exits.

    A port has no lock file if a publisher recreated it for a subscriber that had exited.
    """
    lock_paths = list(segment.parent.glob(f"{segment.name}_[es]l"))
    for file_stat in map(Path.stat, lock_paths or [segment]):
        if file_stat.st_uid != os.getuid() or time.time() - file_stat.st_mtime < _MIN_AGE_S:
            return
    with ExitStack() as stack:
        for path in lock_paths:
            fcntl.flock(stack.enter_context(path.open("rb")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        for path in (segment, segment.with_name(f"sem.{segment.name}_mutex"), *lock_paths):
            path.unlink(missing_ok=True)
