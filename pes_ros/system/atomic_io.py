"""Atomic, durable writes through hidden temporary directories."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from pes_ros.errors import WriteError
from pes_ros.system.locks import LOCK_FILE_NAME, FileLock, create_lock
from pes_ros.system.signals import defer_stop_signals

_TEMPORARY_NAME_PATTERN = re.compile(r"\.\w{8}\.partial")


@contextmanager
def write_atomically(path: Path, temporary_directory: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, which is renamed to `path` afterwards.

    The temporary path is under `temporary_directory`, by default the parent of `path`.
    """
    with create_temporary_directory(temporary_directory or path.parent) as directory:
        temporary_path = directory / path.name
        yield temporary_path
        move_durably(temporary_path, path)


@contextmanager
def write_files_atomically(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory. Afterwards, `directory` receives all of its files or none."""
    with create_temporary_directory(directory) as temporary_directory:
        yield temporary_directory
        with defer_stop_signals():
            files = (path for path in temporary_directory.rglob("*") if path.is_file())
            paths = [path for path in files if path.name != LOCK_FILE_NAME]
            for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns):
                destination = directory / path.relative_to(temporary_directory)
                destination.parent.mkdir(parents=True, exist_ok=True)
                move_durably(path, destination)


@contextmanager
def create_temporary_directory(parent: Path) -> Iterator[Path]:
    """Yield a hidden directory in `parent`, and remove it afterwards.

    If the process is killed, the next call with the same `parent` removes the directory.
    """
    remove_stale_temporary_directories(parent)
    directory = parent.absolute() / f".{secrets.token_hex(4)}.partial"
    try:
        lock = create_lock(directory / LOCK_FILE_NAME, wait=True)
    except OSError as error:
        raise WriteError.from_os_error(parent, error) from error
    try:
        with closing(lock):
            yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def remove_stale_temporary_directories(directory: Path) -> None:
    """Remove the temporary directories that killed processes left in `directory`."""
    for path in directory.glob(".*.partial"):
        if _TEMPORARY_NAME_PATTERN.fullmatch(path.name) and not path.is_symlink():
            # Locking fails for a directory that is in use or belongs to another user.
            with suppress(OSError), closing(FileLock(path / LOCK_FILE_NAME)):
                shutil.rmtree(path)


def move_durably(source: Path, path: Path) -> Path:
    """Rename `source` to `path`, flushing the content and the new name to disk."""
    for written_path in (*source.rglob("*"), source):
        _fsync_path(written_path)
    source.replace(path)
    _fsync_path(path.parent)
    return path


def _fsync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
