"""Inter-process locks on files and directories. A lock is released when its process exits."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from pes_ros.errors import PesError, WriteError
from pes_ros.system.progress import print_status

LOCK_FILE_NAME = ".lock"
"""The name of a directory's lock file."""

_MAX_RETRY_COUNT = 100
_holders: set[tuple[Path, int, int]] = set()
"""The path, process id and thread id of each output lock that is held."""


class FileLock:
    """An exclusive lock on the file `path`, which it creates and, on `close`, removes.

    Unless `wait` is set, a lock that another process holds raises BlockingIOError.
    """

    def __init__(self, path: Path, wait: bool = False) -> None:
        self.path = path
        while True:
            self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                # The previous holder may have removed the file after it was opened here.
                with suppress(FileNotFoundError):
                    if os.path.samestat(os.fstat(self._descriptor), path.stat()):
                        return
            except BaseException:
                os.close(self._descriptor)
                raise
            os.close(self._descriptor)

    def close(self) -> None:
        with suppress(OSError):
            self.path.unlink()
        os.close(self._descriptor)


def create_lock(path: Path, wait: bool) -> FileLock:
    """Create the directory of `path` and lock `path`, retrying if another process removes it."""
    for _ in range(_MAX_RETRY_COUNT):
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            return FileLock(path, wait)
    return FileLock(path, wait)


@contextmanager
def lock_output(path: Path, is_directory: bool = False, wait: bool = False) -> Iterator[None]:
    """Hold the exclusive lock on writing `path`. A thread that holds it may enter again.

    If another writer holds the lock, raise `PesError`, or with `wait` block until it is released.
    The directories that are created for the lock are removed if they stay empty.
    """
    resolved = path.resolve()
    lock_path = (
        resolved / LOCK_FILE_NAME if is_directory else resolved.parent / f".{resolved.name}.lock"
    )
    holder = (lock_path, os.getpid(), threading.get_ident())
    if holder in _holders:
        yield
        return

    new_directories = [directory for directory in lock_path.parents if not directory.exists()]
    try:
        lock = _acquire_lock(lock_path, wait=False, output=path)
    except BlockingIOError:
        if not wait:
            raise PesError(
                f"Another process is writing {path}. Wait for it to end, or choose another path."
            ) from None
        print_status(f"Waiting for another process that is writing {path}.")
        lock = _acquire_lock(lock_path, wait=True, output=path)
    try:
        with closing(lock):
            _holders.add(holder)
            yield
    finally:
        _holders.discard(holder)
        with suppress(OSError):
            for directory in new_directories:
                directory.rmdir()


def _acquire_lock(lock_path: Path, wait: bool, output: Path) -> FileLock:
    try:
        return create_lock(lock_path, wait)
    except BlockingIOError:
        raise
    except OSError as error:
        raise WriteError.from_os_error(output, error) from error
