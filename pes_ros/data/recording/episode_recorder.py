"""Recording of live episodes. A killed process or a full disk loses at most one second of data."""

import threading
from collections import deque
from datetime import datetime, timezone
from pathlib import Path

from pes_ros.data.episodes.bag_writer import EpisodeInfo
from pes_ros.data.episodes.discovery import (
    DISCARDED_DIRECTORY,
    REMOVAL_MARKER_NAME,
    find_unused_path,
    list_episode_directories,
)
from pes_ros.data.episodes.frame_losses import describe_heavy_losses, format_unused_frames
from pes_ros.data.episodes.pairing import FramePairer
from pes_ros.data.episodes.stream_stats import StreamTracker
from pes_ros.data.recording.unfinished_bag import UnfinishedBag
from pes_ros.errors import PesError
from pes_ros.messages.topics import Topic
from pes_ros.system.atomic_io import move_durably

_WRITE_PERIOD_S = 0.05
_MAX_QUEUED_BYTES = 200_000_000
"""While the write queue is this large, new messages are dropped and count as gaps."""


def create_episode_id() -> str:
    """Return an id that sorts by creation time and does not depend on the existing episodes."""
    return datetime.now(timezone.utc).strftime("%Y%m%dT%H%M%S.%fZ")


class EpisodeRecorder:
    """Records one episode. `add` never blocks, because a background thread writes and syncs."""

    def __init__(self, dataset: Path, info: EpisodeInfo) -> None:
        self.info = info
        self.stream_tracker = StreamTracker(info)
        self.pairer = FramePairer(info)
        self.error: OSError | None = None
        """The error that stopped the writing. `recover_episodes` salvages the written part."""
        self._bag = UnfinishedBag(dataset, info)
        self._queue: deque[tuple[Topic, int, bytes]] = deque()
        self._added_bytes = 0
        self._written_bytes = 0
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._write_queued_messages, daemon=True)
        self._thread.start()

    def add(self, topic: Topic, received_ns: int, raw: bytes) -> None:
        """Queue a serialized message for writing, or drop it if the queue is full."""
        if self._added_bytes - self._written_bytes < _MAX_QUEUED_BYTES:
            self._added_bytes += len(raw)
            self._queue.append((topic, received_ns, raw))
            self.stream_tracker.add(topic, received_ns, raw)
            self.pairer.add(topic, raw)

    def describe_problems(self) -> str:
        """Return sentences on gaps, heavy losses and stalled pairing so far, or "" for none."""
        gap_counts = self.stream_tracker.count_gaps()
        losses = describe_heavy_losses(
            streams=self.stream_tracker.get_streams(),
            unused_frames=self.pairer.count_unused_frames(),
            frame_count=self.pairer.frame_count,
        )
        problems = {
            "Gaps": ", ".join(f"{count} in {name}" for name, count in gap_counts.items()),
            "Losses": "; ".join(losses),
            "Images are not being paired": self.pairer.get_stall_reason(),
        }
        return " ".join(f"{title}: {text}." for title, text in problems.items() if text)

    def describe_frames(self) -> str:
        """Return sentences that count the frames and every unused image, after `finish`."""
        unused_text = format_unused_frames(self.pairer.count_unused_frames())
        sentences = f"{self.pairer.frame_count} frames.", unused_text, self.describe_problems()
        return " ".join(filter(None, sentences))

    def finish(self, outcome: str) -> Path:
        """Return the episode's directory once all of it is on the disk, or raise an OSError."""
        self._stop_event.set()
        self._thread.join()
        self.stream_tracker.close()
        self.pairer.close()
        if self.error:
            self._bag.abandon()
            raise self.error
        return self._bag.finish(outcome)

    def _write_queued_messages(self) -> None:
        is_stopping = False
        try:
            while not is_stopping:
                is_stopping = self._stop_event.wait(_WRITE_PERIOD_S)
                for _ in range(len(self._queue)):
                    topic, received_ns, raw = self._queue.popleft()
                    self._bag.write(topic, received_ns, raw)
                    self._written_bytes += len(raw)
                self._bag.sync_if_due()
        except OSError as error:
            self.error = error


def discard_episode(directory: Path) -> None:
    """Move an episode into its dataset's `DISCARDED_DIRECTORY`, under the same name."""
    if not directory.exists():
        raise PesError(f"{directory} has already been removed.")
    destination = directory.parent / DISCARDED_DIRECTORY / directory.name
    destination.parent.mkdir(exist_ok=True)
    # The older episode is renamed, because `open_episode_file` finds the newer one by its name.
    if destination.exists():
        move_durably(destination, find_unused_path(destination))
    move_durably(directory, destination)


def restore_last_discarded(dataset: Path) -> Path:
    """Move the newest episode that the recorder discarded back, and return its directory."""
    directories = [
        directory
        for directory in list_episode_directories(dataset / DISCARDED_DIRECTORY)
        if not (directory / REMOVAL_MARKER_NAME).exists()
    ]
    if not directories:
        raise PesError(f"{dataset} has no discarded episode.")
    return move_durably(directories[-1], dataset / directories[-1].name)
