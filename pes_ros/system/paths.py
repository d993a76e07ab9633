"""Resolution of user-supplied paths, and the location of the shipped files."""

import os
from pathlib import Path

from pes_ros.errors import PesError


def get_share_directory() -> Path:
    """Return the directory of `config/` and `models/`: the checkout, or share/pes_ros."""
    package_directory = Path(__file__).resolve().parents[1]
    installed_directories = [prefix / "share/pes_ros" for prefix in package_directory.parents]
    for directory in (package_directory.parent, *installed_directories):
        if (directory / "config/sim.yaml").is_file():
            return directory
    raise PesError(f"No share/pes_ros directory above {package_directory}. Reinstall pes_ros.")


def get_shipped_policy_path(task: str, name: str) -> Path:
    return get_share_directory() / "models" / task / name


def expand_user(path: str | Path) -> Path:
    """Expand `~` as a shell does, which leaves the `~name` of an unknown user unchanged."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def resolve_path(path: str | Path) -> Path:
    """Return an absolute path. A `models/...` path that does not exist names a shipped model."""
    path = expand_user(path)
    if path.parts[:1] == ("models",) and not path.exists():
        shipped_path = get_share_directory() / path
        if shipped_path.exists():
            return shipped_path
    return path.absolute()


def resolve_relative_path(base_directory: Path, name: str) -> Path:
    """Return the path that `name` means in a file that is stored in `base_directory`."""
    path = base_directory / expand_user(name)
    return resolve_path(name) if name.startswith("models/") and not path.exists() else path
