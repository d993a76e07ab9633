"""Camera-driven robot policies on ROS 2 whose encoders can be swapped while the arm runs.

The names in `__all__` are the public Python API. Each is imported on first use, so that a program
loads PyTorch or the simulator only if it needs them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pes_ros.errors import PesError

__version__ = "0.1.0"
__all__ = [
    "Dataset",
    "EpisodeWriter",
    "PesError",
    "Policy",
    "adapt_encoder",
    "check_compatibility",
    "evaluate_policy",
    "train_policy",
]

_MODULE_BY_NAME = {
    "Policy": "pes_ros.runtime.policy",
    "Dataset": "pes_ros.data.episodes.dataset",
    "EpisodeWriter": "pes_ros.data.recording.episode_writer",
    "train_policy": "pes_ros.learn.training.pipeline",
    "adapt_encoder": "pes_ros.learn.adaptation.pipeline",
    "evaluate_policy": "pes_ros.evaluation.pipeline",
    "check_compatibility": "pes_ros.evaluation.compatibility_check",
}

if TYPE_CHECKING:
    from pes_ros.data.episodes.dataset import Dataset
    from pes_ros.data.recording.episode_writer import EpisodeWriter
    from pes_ros.evaluation.compatibility_check import check_compatibility
    from pes_ros.evaluation.pipeline import evaluate_policy
    from pes_ros.learn.adaptation.pipeline import adapt_encoder
    from pes_ros.learn.training.pipeline import train_policy
    from pes_ros.runtime.policy import Policy
else:
    # Type checkers must not see this function, or they would accept any misspelled name.
    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULE_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
