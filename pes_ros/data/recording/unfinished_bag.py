"""An episode while it is written: locked and hidden, until it is moved into its dataset."""

import time
from contextlib import closing, suppress
from pathlib import Path

from pes_ros.data.episodes.bag_writer import BagWriter, EpisodeInfo
from pes_ros.data.episodes.discovery import UNFINISHED_DIRECTORY
from pes_ros.messages.topics import Topic
from pes_ros.system.atomic_io import move_durably
from pes_ros.system.locks import LOCK_FILE_NAME, create_lock

_SYNC_PERIOD_S = 0.4


class UnfinishedBag:
    """Writes a bag under `UNFINISHED_DIRECTORY`, where `recover_episodes` finds it after a kill."""

    def __init__(self, dataset: Path, info: EpisodeInfo) -> None:
        self._destination = dataset / info.id
        self._workspace = dataset / UNFINISHED_DIRECTORY / info.id
        self._directory = self._workspace / info.id
        # The first messages are synced immediately, so that even an early kill leaves an episode.
        self._last_sync_s = -_SYNC_PERIOD_S
        self._lock = create_lock(self._workspace / LOCK_FILE_NAME, wait=True)
        try:
            self._bag = BagWriter(self._directory, info)
        except OSError:
            self._lock.close()
            raise

    def write(self, topic: Topic, received_ns: int, raw: bytes) -> None:
        self._bag.write(topic, received_ns, raw)

    def sync_if_due(self) -> None:
        """Flush the written messages to the disk, unless that was done very recently."""
        if time.monotonic() - self._last_sync_s >= _SYNC_PERIOD_S:
            self._last_sync_s = time.monotonic()
            self._bag.sync()

    def finish(self, outcome: str) -> Path:
        """Return the episode's directory once all of it is on the disk, or raise an OSError."""
        with closing(self._lock):
            try:
                self._bag.finish(outcome)
            finally:
                self._close_file()
            move_durably(self._directory, self._destination)
        # The episode is saved even if another program has left a file in the workspace.
        with suppress(OSError):
            self._workspace.rmdir()
        return self._destination

    def abandon(self) -> None:
        """Stop after a failed write, and leave the written part to `recover_episodes`."""
        with closing(self._lock):
            self._close_file()

    def _close_file(self) -> None:
        with suppress(OSError):
            self._bag.file.close()
