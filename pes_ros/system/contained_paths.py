"""Resolution of file names from untrusted data, which must stay inside their directory."""

from pathlib import Path

from pes_ros.errors import PesError


def resolve_contained_file(directory: Path, name: str | Path, *link_directories: Path) -> Path:
    """Return the resolved path of the existing file `name` in `directory`.

    A symbolic link may also point into one of `link_directories`, but nowhere else.
    """
    path = (directory / name).resolve()
    allowed_directories = (directory, *link_directories)
    if not any(path.is_relative_to(allowed.resolve()) for allowed in allowed_directories):
        raise PesError(f"{name} resolves to a path outside {directory}, so it is not opened.")
    if not path.is_file():
        raise PesError(f"there is no file {name} in {directory}.")
    return path
