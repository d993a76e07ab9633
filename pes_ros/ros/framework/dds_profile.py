"""Select a process's Fast DDS profile. `scripts/generate_dds_profiles.py` explains each one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from functools import cache
from pathlib import Path

from rclpy.utilities import get_rmw_implementation_identifier

from pes_ros.errors import PesError
from pes_ros.system.paths import get_share_directory

_VARIABLE_BY_VERSION = {2: "FASTRTPS_DEFAULT_PROFILES_FILE", 3: "FASTDDS_DEFAULT_PROFILES_FILE"}
_DIRECTORY_BY_VERSION = {2: "config/dds", 3: "config/dds/fastdds3"}
_LOOPBACK_SUFFIX = "_loopback.xml"


class DdsProfile(Enum):
    """A process's role, which determines its DDS transports."""

    CAMERA = auto()
    """Sends and receives full-size frames through shared memory."""
    CONTROL = auto()
    """Receives over UDP only."""
    ARM = auto()
    """Sends and receives over UDP only, so that a killed process cannot block it."""


@cache
def get_fast_dds_version() -> int | None:
    """Return the major version of Fast DDS, or None under another middleware."""
    if "fastrtps" not in get_rmw_implementation_identifier():
        return None
    # ROS has no API for the version. The library was named libfastrtps until version 3.
    return 3 if b"/libfastdds" in Path("/proc/self/maps").read_bytes() else 2


def get_custom_profile() -> str | None:
    """Return the path of the profile set in the environment, unless pes_ros ships it."""
    directories = [
        (get_share_directory() / name).resolve() for name in _DIRECTORY_BY_VERSION.values()
    ]
    for path in _get_configured_profile_paths():
        if Path(path).resolve().parent not in directories:
            return path
    return None


def get_loopback_environment(profile: DdsProfile = DdsProfile.CONTROL) -> dict[str, str]:
    """Return the variables that restrict a process and its children to loopback."""
    version = get_fast_dds_version()
    if version is None:
        # Humble supports only ROS_LOCALHOST_ONLY, for which Jazzy logs a deprecation warning.
        return {
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
            "ROS_LOCALHOST_ONLY": "1" if os.environ.get("ROS_DISTRO") == "humble" else "",
            "ROS_STATIC_PEERS": "",
        }
    return {
        **_get_profile_variables(version, f"{profile.name.lower()}{_LOOPBACK_SUFFIX}"),
        # For LOCALHOST, which ROS_LOCALHOST_ONLY implies from Iron on, ROS adds a UDP transport
        # that binds every interface.
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        "ROS_LOCALHOST_ONLY": "",
        "ROS_STATIC_PEERS": "",
    }


def select_dds_profile(profile: DdsProfile) -> None:
    """Set the environment variables for `profile`. Call this before `rclpy.init`.

    A custom profile is kept, and so is a restriction to loopback.
    """
    version = get_fast_dds_version()
    if profile is DdsProfile.ARM:
        os.environ.setdefault("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")
    if version is None or get_custom_profile():
        return
    if any(path.endswith(_LOOPBACK_SUFFIX) for path in _get_configured_profile_paths()):
        os.environ.update(get_loopback_environment(profile))
    else:
        file_name = "camera.xml" if profile is DdsProfile.CAMERA else "control.xml"
        os.environ.update(_get_profile_variables(version, file_name))


@contextmanager
def use_dds_profile(profile: DdsProfile) -> Iterator[None]:
    """Select `profile` for the nodes created in the block, and then restore the environment."""
    original = dict(os.environ)
    select_dds_profile(profile)
    changed_names = [name for name, value in os.environ.items() if original.get(name) != value]
    try:
        yield
    finally:
        for name in changed_names:
            if name in original:
                os.environ[name] = original[name]
            else:
                del os.environ[name]


def _get_configured_profile_paths() -> list[str]:
    """Return the paths that this middleware would load. Version 3 reads both variables."""
    version = get_fast_dds_version() or 0
    names = (name for min_version, name in _VARIABLE_BY_VERSION.items() if min_version <= version)
    return [path for name in names if (path := os.environ.get(name))]


def _get_profile_variables(version: int, file_name: str) -> dict[str, str]:
    path = get_share_directory() / _DIRECTORY_BY_VERSION[version] / file_name
    if not path.is_file():
        # Fast DDS would only log this, and then listen on every interface.
        raise PesError(f"The Fast DDS profile {path} is missing. Reinstall pes_ros.")
    # The version 2 variable is cleared, because version 3 would load its file too.
    return {_VARIABLE_BY_VERSION[2]: "", _VARIABLE_BY_VERSION[version]: str(path)}
