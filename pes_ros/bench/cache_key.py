"""The digest of all that a cached result depends on besides its job: code, libraries and rig."""

import ast
import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

from pes_ros.config.rig import load_sim_rig
from pes_ros.errors import PesError

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_COLLECTION_PATTERNS = (
    "bench/jobs.py",
    "config/**/*.py",
    "control/**/*.py",
    "core/**/*.py",
    "data/**/*.py",
    "messages/**/*.py",
    "sim/**/*.py",
    "validation/**/*.py",
    "vision/**/*.py",
)
_LEARNING_PATTERNS = ("evaluation/**/*.py", "learn/**/*.py", "runtime/**/*.py")
_EXCLUDED_PATTERNS = ("learn/gradcam.py",)
"""Code that only visualizes a policy."""
_COLLECTION_LIBRARIES = ("mujoco", "numpy", "robosuite")
_LEARNING_LIBRARIES = ("onnxruntime", "scikit-learn", "torch")


@cache
def compute_code_digest(includes_learning: bool) -> str:
    """Return a SHA-256 of the library versions, the simulated rig and the source files.

    Source files are hashed as syntax trees, so comments and formatting have no effect.
    """
    libraries = _COLLECTION_LIBRARIES + (_LEARNING_LIBRARIES if includes_learning else ())
    digest = hashlib.sha256(repr([load_sim_rig(), *map(version, libraries)]).encode())
    for path in list_source_files(includes_learning):
        digest.update(ast.dump(ast.parse(path.read_bytes())).encode())
    return digest.hexdigest()


def list_source_files(includes_learning: bool) -> list[Path]:
    """Return the files that collect demonstrations and, optionally, train and run policies."""
    patterns = _COLLECTION_PATTERNS + (_LEARNING_PATTERNS if includes_learning else ())
    return sorted(_match_patterns(patterns) - _match_patterns(_EXCLUDED_PATTERNS))


def _match_patterns(patterns: tuple[str, ...]) -> set[Path]:
    paths: set[Path] = set()
    for pattern in patterns:
        matches = list(_PACKAGE_DIRECTORY.glob(pattern))
        # After a move, a stale pattern would let changed code reuse old results.
        if not matches:
            raise PesError(
                f"The benchmark's cache key covers {pattern!r}, which matches no file in "
                f"{_PACKAGE_DIRECTORY}. Update the patterns in {__name__}."
            )
        paths.update(matches)
    return paths
