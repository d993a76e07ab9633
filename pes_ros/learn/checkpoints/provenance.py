"""The entries of a checkpoint's provenance that name the software that produced it."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import pes_ros
from pes_ros.data.versions import get_simulator_versions


def describe_versions(data_versions: Mapping[str, list[str]]) -> dict[str, Any]:
    """Return the installed package versions, and the simulator versions behind the training data.

    An installed simulator is included, because it renders the views that were not recorded.
    """
    library_versions = {name: version(name) for name in ("torch", "numpy", "onnx")}
    return {
        "versions": {
            "pes_ros": pes_ros.__version__,
            **library_versions,
            **get_simulator_versions(),
        },
        "data_versions": dict(data_versions),
    }
