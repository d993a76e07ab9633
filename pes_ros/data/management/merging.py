"""Merging of datasets. Each episode is copied atomically, so a merge can be repeated safely."""

import filecmp
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pes_ros.data.anchors.anchor_set import ANCHORS_FILE_NAME, AnchorSet
from pes_ros.data.annotation.labels import LABELS_FILE_NAME
from pes_ros.data.episodes.bag_reader import open_bag, read_episode_info
from pes_ros.data.episodes.bag_writer import MCAP_NAME, EpisodeInfo
from pes_ros.data.episodes.dataset import list_datasets
from pes_ros.data.episodes.discovery import (
    DISCARDED_DIRECTORY,
    describe_ignored_entries,
    find_dataset_episodes,
    find_unused_path,
    list_episode_directories,
)
from pes_ros.data.episodes.setup_check import read_dataset_setup, require_same_setup
from pes_ros.errors import PesError
from pes_ros.system.atomic_io import write_atomically
from pes_ros.system.locks import lock_output
from pes_ros.system.outputs import reserve_output_directory
from pes_ros.system.paths import expand_user
from pes_ros.system.progress import print_status, track_progress


@dataclass
class MergeResult:
    """What a merge did. The field names are the keys of `pes episodes merge --json`."""

    added: list[str] = field(default_factory=list)
    """The ids of the episodes that were copied."""
    renamed: dict[str, str] = field(default_factory=dict)
    """The new id of each source directory whose id a different episode already had."""
    already_there: int = 0
    """The number of episodes that the output had already, or that two sources shared."""
    removed: int = 0
    """The number of episodes that were not copied because they had been removed from the output."""
    labels_added: int = 0
    """The number of episodes that the output had without labels, and that received them."""
    anchor_set: str | None = None
    """The hash of the output's anchor set, or None if it has none."""
    unused_anchor_sets: list[str] = field(default_factory=list)
    """The files of the sources' anchor sets that differ from the output's."""


def merge_datasets(data: str | Path | Iterable[str | Path], out: str | Path) -> MergeResult:
    """Copy the episodes of the datasets `data`, with their labels, into the dataset `out`.

    The sources are not modified. An episode whose bag is already in `out` is not copied again,
    and nothing in `out` is replaced. `out` keeps its anchor set, or else receives that of the first
    source that has one, so that encoders trained on that source stay compatible.

    Args:
        data: The source datasets. One of them may be `out`.
        out: The output dataset, which is created if it does not exist.

    Returns:
        The ids of the added episodes, and the counts of the skipped ones.

    Raises:
        PesError: The setups differ, which is checked before anything is copied, or an episode is
            damaged. The episodes that were copied before a damaged one stay in `out`.
    """
    paths = [data] if isinstance(data, str | Path) else data
    sources = list_datasets([expand_user(path) for path in paths])
    result = MergeResult()
    with reserve_output_directory(out, wait=True) as dataset:
        if (dataset / MCAP_NAME).exists():
            raise PesError(f"`out` must be a dataset, but {dataset} is one episode.")
        episodes = _list_source_episodes(sources, dataset)
        _merge_anchor_sets(sources, dataset, result)
        directories_by_id = _group_existing_episodes(dataset)
        for source, info in track_progress(episodes, "Merging episodes", len(episodes)):
            candidates = directories_by_id[info.id]
            existing = next((path for path in candidates if _has_same_bag(source, path)), None)
            if existing is None:
                destination = _copy_episode(source, dataset)
                candidates.append(destination)
                result.added.append(destination.name)
                if destination.name != source.name:
                    result.renamed[str(source)] = destination.name
            elif existing.parent != dataset:
                result.removed += 1
            else:
                result.already_there += 1
                result.labels_added += _copy_missing_labels(source, existing)
    return result


def _list_source_episodes(sources: list[Path], dataset: Path) -> list[tuple[Path, EpisodeInfo]]:
    """Return each source episode's directory and info, after checking that all have one setup."""
    first_info = read_dataset_setup(dataset)
    first_dataset = dataset
    episodes = []
    for source in sources:
        for directory in find_dataset_episodes(source):
            info = read_episode_info(directory)
            if first_info is None:
                first_info = info
                first_dataset = source
            require_same_setup(first_info, info, f"Merging {first_dataset} and {source}")
            # A source such as "." has no name until it is made absolute.
            episodes.append((Path(os.path.abspath(directory)), info))  # noqa: PTH100
        for sentence in describe_ignored_entries(source):
            print_status(sentence)
    return episodes


def _merge_anchor_sets(sources: list[Path], dataset: Path, result: MergeResult) -> None:
    source_paths = [source / ANCHORS_FILE_NAME for source in sources]
    hashes = {path: AnchorSet.load(path).hash for path in source_paths if path.exists()}
    output_path = dataset / ANCHORS_FILE_NAME
    # Training holds this lock while it selects a dataset's first anchor set.
    with lock_output(output_path, wait=True):
        if hashes and not output_path.exists():
            _copy_file(next(iter(hashes)), output_path)
        if output_path.exists():
            result.anchor_set = AnchorSet.load(output_path).hash
    result.unused_anchor_sets = [
        str(path) for path, anchor_hash in hashes.items() if anchor_hash != result.anchor_set
    ]


def _group_existing_episodes(dataset: Path) -> dict[str, list[Path]]:
    """Return the directories of the present and the removed episodes, by their stored id."""
    directories_by_id = defaultdict(list)
    for parent in (dataset, dataset / DISCARDED_DIRECTORY):
        for directory in list_episode_directories(parent):
            # A damaged episode cannot equal a readable one.
            with suppress(PesError):
                directories_by_id[read_episode_info(directory).id].append(directory)
    return directories_by_id


def _has_same_bag(first: Path, second: Path) -> bool:
    return filecmp.cmp(first / MCAP_NAME, second / MCAP_NAME, shallow=False)


def _copy_episode(source: Path, dataset: Path) -> Path:
    # Reading every message validates the checksums, so that no damage is copied unnoticed.
    with open_bag(source) as bag:
        for _ in bag:
            pass
    destination = find_unused_path(dataset / source.name)
    with write_atomically(destination) as temporary_path:
        # `copytree` would copy the modes, and a read-only directory cannot be renamed.
        for path in source.rglob("*"):
            relative_path = path.relative_to(source)
            if path.is_file() and not relative_path.parts[0].startswith("."):
                (temporary_path / relative_path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, temporary_path / relative_path)
        if not (temporary_path / MCAP_NAME).exists():
            raise PesError(f"{source} was removed during the merge. Run the merge again.")
    return destination


def _copy_missing_labels(source: Path, destination: Path) -> bool:
    """Return whether `source` had labels that `destination` lacked."""
    if (destination / LABELS_FILE_NAME).exists() or not (source / LABELS_FILE_NAME).exists():
        return False
    _copy_file(source / LABELS_FILE_NAME, destination / LABELS_FILE_NAME)
    return True


def _copy_file(source: Path, destination: Path) -> None:
    with write_atomically(destination) as temporary_path:
        shutil.copyfile(source, temporary_path)
