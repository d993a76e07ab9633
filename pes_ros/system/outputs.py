"""Reserving an output path: the overwrite check, and a lock against a second writer.

A workflow holds the reservation from before its computation until its output is written.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from pes_ros.errors import PesError, require_known
from pes_ros.system.atomic_io import remove_stale_temporary_directories
from pes_ros.system.locks import lock_output
from pes_ros.system.paths import expand_user

ANY_VISIBLE_FILE = ("[!.]*",)
"""For `protected_patterns`: the directory must be empty, apart from hidden files."""


@contextmanager
def reserve_output_file(
    path: str | Path,
    *,
    overwrite: bool,
    suffixes: Collection[str] = (),
    parameter: str = "out",
) -> Iterator[Path]:
    """Lock the output file `path` for the block, and yield it with `~` expanded.

    Args:
        path: The file that the block writes.
        overwrite: Allow `path` to exist.
        suffixes: The valid suffixes, such as ".png". By default, any.
        parameter: The name of the caller's parameter for `path`, for error messages.

    Raises:
        PesError: `path` exists, has another suffix, is a directory or has another writer.
    """
    path = expand_user(path)
    if suffixes:
        require_known("file type", path.suffix, suffixes)
    if path.is_dir():
        raise PesError(f"`{parameter}` must name a file, but {path} is a directory.")
    with lock_output(path):
        # Checked under the lock, so that no other process can create the file afterwards.
        if path.exists() and not overwrite:
            raise PesError(f"{path} exists. {describe_overwrite_remedy(parameter)}")
        remove_stale_temporary_directories(path.parent)
        yield path


@contextmanager
def reserve_output_directory(
    path: str | Path,
    *,
    overwrite: bool = False,
    protected_patterns: Collection[str] = (),
    wait: bool = False,
    parameter: str = "out",
) -> Iterator[Path]:
    """Create and lock the output directory `path` for the block, and yield it with `~` expanded.

    A directory that is created here is removed again if it stays empty.

    Args:
        path: The directory that the block writes into.
        overwrite: Allow files that match `protected_patterns`.
        protected_patterns: Glob patterns of the files that the block would replace.
        wait: Wait for another writer instead of failing, as is right for appending to a dataset.
        parameter: The name of the caller's parameter for `path`, for error messages.

    Raises:
        PesError: `path` has a protected file, cannot be written or has another writer.
    """
    path = expand_user(path)
    with lock_output(path, is_directory=True, wait=wait):
        names = sorted({file.name for pattern in protected_patterns for file in path.glob(pattern)})
        if names and not overwrite:
            listing = ", ".join(names[:3]) + (" and more" if len(names) > 3 else "")
            raise PesError(
                f"{path} is not empty: it has {listing}. {describe_overwrite_remedy(parameter)}"
            )
        remove_stale_temporary_directories(path)
        yield path


def describe_overwrite_remedy(parameter: str = "out") -> str:
    """Return the sentence that ends a refusal to replace the output named by `parameter`."""
    return f"Choose another `{parameter}`, or set `overwrite` to replace it."
