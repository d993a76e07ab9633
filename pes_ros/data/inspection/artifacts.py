"""The summary of any artifact: a checkpoint, a policy, an anchor set, a dataset or an episode."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from pes_ros.data.anchors.anchor_set import AnchorSet
from pes_ros.data.episodes.bag_writer import MCAP_NAME
from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.data.episodes.summary import format_dataset_summary, summarize_dataset
from pes_ros.data.splits import TRAINING_EPISODES
from pes_ros.errors import PesError
from pes_ros.runtime.checkpoint import read_checkpoint
from pes_ros.runtime.policy_checkpoints import DECODER, get_checkpoint_path
from pes_ros.system import file_types
from pes_ros.system.paths import resolve_path

_IMPORTABLE_TYPES = (
    file_types.LEROBOT_DATASET,
    file_types.HDF5,
    file_types.ROSBAG2,
    file_types.MCAP,
    file_types.SQLITE,
)


def summarize_artifact(path: str | Path) -> dict[str, Any]:
    """Return the object that `pes inspect --json` prints. Its key `kind` names the artifact."""
    path = resolve_path(path)
    reject_foreign_file(path)
    if get_checkpoint_path(path, DECODER).exists():
        return _summarize_policy(path)
    return summarize_dataset(path) if path.is_dir() else _summarize_checkpoint(path)


def format_artifact_summary(summary: dict[str, Any]) -> str:
    """Format the result of `summarize_artifact`: a dataset as tables, and the others as YAML."""
    if summary["kind"] == "dataset":
        return format_dataset_summary(summary)
    provenance = summary.get("provenance", {})
    if TRAINING_EPISODES in provenance:
        episode_count = len(provenance[TRAINING_EPISODES])
        summary = summary | {"provenance": provenance | {TRAINING_EPISODES: episode_count}}
    stream = io.StringIO()
    YAML().dump(summary, stream)
    return stream.getvalue().rstrip()


def reject_foreign_file(path: Path) -> None:
    """Raise a PesError that names the format of `path`, if it is another tool's known format."""
    is_policy = get_checkpoint_path(path, DECODER).exists()
    if is_policy or (path / MCAP_NAME).exists() or list_episode_directories(path):
        return
    file_type = file_types.identify_file_type(path)
    # `read_checkpoint` has its own messages for safetensors and zip files.
    if not file_type or file_type in (file_types.SAFETENSORS, file_types.ZIP):
        return
    if path.name == MCAP_NAME:
        raise PesError(f"{path} is the bag of an episode. Give its directory, {path.parent}.")
    expected = "a pes_ros checkpoint, policy, anchor set or dataset"
    remedy = " `pes import` converts it to a dataset." if file_type in _IMPORTABLE_TYPES else ""
    raise PesError(file_types.describe_type_mismatch(path, file_type, expected) + remedy)


def _summarize_checkpoint(path: Path) -> dict[str, Any]:
    checkpoint = read_checkpoint(path)
    is_anchor_set = checkpoint.kind == "anchors"
    return {
        "kind": checkpoint.kind,
        "sha256": checkpoint.digest,
        "bytes": path.stat().st_size,
        **(AnchorSet.load(path).get_summary() if is_anchor_set else checkpoint.header),
    }


def _summarize_policy(directory: Path) -> dict[str, Any]:
    decoder = _summarize_checkpoint(get_checkpoint_path(directory, DECODER))
    cameras = {
        slot: _summarize_checkpoint(get_checkpoint_path(directory, slot))["camera"]
        for slot in decoder["slots"]
    }
    return {**decoder, "kind": "policy", "cameras": cameras}
