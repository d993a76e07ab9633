"""Recovery of the unfinished episodes that a killed recorder or a full disk leaves behind."""

import shutil
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from mcap.data_stream import RecordBuilder
from mcap.records import Chunk, DataEnd, Footer, Message, MessageIndex, Metadata
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC

from pes_ros.data.episodes.bag_reader import ChannelTopics, read_episode_info
from pes_ros.data.episodes.bag_writer import END_RECORD, INTERRUPTED, MCAP_NAME, BagIndex
from pes_ros.data.episodes.discovery import (
    DAMAGED_DIRECTORY,
    UNFINISHED_DIRECTORY,
    list_unfinished_episodes,
    require_dataset_directory,
)
from pes_ros.errors import PesError
from pes_ros.system.atomic_io import move_durably, write_atomically
from pes_ros.system.locks import LOCK_FILE_NAME, FileLock
from pes_ros.system.paths import expand_user
from pes_ros.system.progress import print_status


@dataclass
class _BagScan:
    """The readable part of an MCAP file."""

    index: BagIndex = field(default_factory=BagIndex)
    readable_bytes: int = 0
    """The offset at which the last valid chunk ends."""
    outcome: str | None = None
    """The stored outcome, or None if the file is incomplete."""


@dataclass(frozen=True)
class RecoveryResult:
    """The ids of the episodes that were recovered, and of those that are still unfinished."""

    recovered: list[str]
    unfinished: list[str]


def recover_dataset(data: str | Path) -> RecoveryResult:
    """Recover the unfinished episodes of the dataset `data`, which must exist."""
    dataset = expand_user(data)
    require_dataset_directory(dataset)
    return RecoveryResult(
        recovered=[directory.name for directory in recover_episodes(dataset)],
        unfinished=[directory.name for directory in list_unfinished_episodes(dataset)],
    )


def recover_episodes(dataset: Path, report: Callable[[str], object] = print_status) -> list[Path]:
    """Close each abandoned episode, move it into `dataset`, and return the new directories.

    No byte is deleted: each stays in the bag, in a file beside it, or in `DAMAGED_DIRECTORY`.
    An episode that a running recorder has locked is skipped. `report` receives a sentence for
    each result and each failure.
    """
    recovered = []
    for workspace in sorted(filter(Path.is_dir, (dataset / UNFINISHED_DIRECTORY).glob("*"))):
        try:
            with closing(FileLock(workspace / LOCK_FILE_NAME)):
                for file in list(workspace.glob(f"*/{MCAP_NAME}")):
                    if directory := _recover_episode(file.parent, dataset, report):
                        recovered.append(directory)
                for child in list(workspace.iterdir()):
                    _remove_if_empty(child)
        except (BlockingIOError, FileNotFoundError):
            continue
        except OSError as error:
            report(f"The unfinished episode in {workspace} cannot be recovered yet: {error}")
        _remove_if_empty(workspace)
    return recovered


def _recover_episode(
    directory: Path, dataset: Path, report: Callable[[str], object]
) -> Path | None:
    """Return the episode's new directory, or None if none of its messages can be read."""
    path = directory / MCAP_NAME
    if not path.stat().st_size:
        path.unlink()
        return None
    with path.open("rb") as file:
        scan = _scan_bag(file)
    if not (scan.index.counts and _has_readable_info(directory)):
        (dataset / DAMAGED_DIRECTORY).mkdir(exist_ok=True)
        destination = move_durably(directory, dataset / DAMAGED_DIRECTORY / directory.name)
        report(f"An unfinished episode has no readable message. It is kept as {destination}.")
        return None
    remainder_text = "" if scan.outcome else _close_bag(path, scan.readable_bytes)
    scan.index.write(directory)
    destination = move_durably(directory, dataset / directory.name)
    report(f"Recovered {destination}, marked as {scan.outcome or INTERRUPTED}.{remainder_text}")
    return destination


def _close_bag(path: Path, readable_bytes: int) -> str:
    """Copy the bytes after `readable_bytes`, close the bag there, and describe the copy."""
    trailer = RecordBuilder()
    for record in (Metadata(END_RECORD, {"outcome": INTERRUPTED}), DataEnd(0), Footer(0, 0, 0)):
        record.write(trailer)
    total_bytes = path.stat().st_size
    remainder_text = ""
    with path.open("r+b") as file:
        if total_bytes > readable_bytes:
            copy_path = path.with_name(f"unreadable-{readable_bytes}-{total_bytes}.bin")
            # An existing copy is from a recovery that was killed after it changed the bag.
            if not copy_path.exists():
                file.seek(readable_bytes)
                with (
                    write_atomically(copy_path) as temporary_path,
                    temporary_path.open("wb") as copy,
                ):
                    shutil.copyfileobj(file, copy)
            remainder_text = (
                f" Its last {total_bytes - readable_bytes} bytes cannot be read, and are kept in "
                f"{copy_path.name}."
            )
        file.truncate(readable_bytes)
        file.seek(readable_bytes)
        file.write(trailer.end() + MCAP0_MAGIC)
    return remainder_text


def _scan_bag(file: BinaryIO) -> _BagScan:
    scan = _BagScan()
    channels = ChannelTopics()
    outcome = None
    try:
        for record in StreamReader(file, emit_chunks=True).records:
            if isinstance(record, Chunk):
                for chunk_record in breakup_chunk(record, validate_crc=True):
                    channels.register_record(chunk_record)
                    if isinstance(chunk_record, Message):
                        scan.index.add(channels[chunk_record.channel_id], chunk_record.log_time)
                scan.readable_bytes = file.tell()
            elif isinstance(record, MessageIndex) and outcome is None:
                scan.readable_bytes = file.tell()
            elif isinstance(record, Metadata) and record.name == END_RECORD:
                outcome = record.metadata["outcome"]
        scan.outcome = outcome
    except OSError:
        raise
    except Exception:  # The MCAP and zstd layers each raise their own types at a truncation.
        pass
    return scan


def _has_readable_info(directory: Path) -> bool:
    try:
        read_episode_info(directory)
    except PesError:
        return False
    return True


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()
