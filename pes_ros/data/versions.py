"""The versions of the simulator's packages, which episodes and checkpoints record."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import distributions

_SIMULATOR_PACKAGES = "mujoco", "robosuite"


@cache
def get_simulator_versions() -> dict[str, str]:
    """Return the version of each simulator package that is installed."""
    return {
        name: distribution.version
        for name in _SIMULATOR_PACKAGES
        if (distribution := next(iter(distributions(name=name)), None))
    }


def merge_versions(parts: Iterable[Mapping[str, str]]) -> dict[str, list[str]]:
    """Return every version of each package that any of `parts` names."""
    merged = defaultdict(set)
    for versions in parts:
        for name, version in versions.items():
            merged[name].add(version)
    return {name: sorted(versions) for name, versions in merged.items()}
