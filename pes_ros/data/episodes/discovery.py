"""Read-only discovery of the episodes in a dataset, and of the entries that are ignored."""

import filecmp
import os
from collections import defaultdict
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from pes_ros.data.episodes.bag_writer import MCAP_NAME
from pes_ros.errors import PesError

DISCARDED_DIRECTORY = "discarded"
"""The directory in a dataset that discarded and removed episodes are moved to."""
REMOVAL_MARKER_NAME = ".removed"
"""An empty file in an episode that `remove_episodes` moved there, and not the recorder."""
DAMAGED_DIRECTORY = "damaged"
"""The directory in a dataset that unfinished episodes with no readable message are moved to."""
UNFINISHED_DIRECTORY = ".unfinished"
"""The directory in a dataset where episodes are written."""

_HEADER_BYTES = 4096
"""The length of the MCAP file's prefix that contains the episode's id."""
_EPISODE_FILE_MARKERS = "metadata.yaml", "labels.json", ".mcap"


def list_episode_directories(parent: Path) -> list[Path]:
    """Return the subdirectories of `parent` that are episodes, sorted by name."""
    return sorted(file.parent for file in parent.glob(f"*/{MCAP_NAME}"))


def require_dataset_directory(dataset: Path) -> None:
    if not dataset.is_dir():
        raise PesError(f"Expected a dataset at {dataset}, but there is no such directory.")


def find_dataset_episodes(dataset: Path) -> list[Path]:
    """Return the distinct episodes in `dataset`, which may itself be one episode."""
    require_dataset_directory(dataset)
    directories = list_distinct_episodes(dataset)
    if not directories:
        remedy = " ".join(describe_ignored_entries(dataset))
        if list_episode_directories(dataset / DISCARDED_DIRECTORY):
            remedy = f"`pes episodes restore` brings back its removed ones. {remedy}".strip()
        remedy = remedy or "Record some, or use `pes collect` or `pes import`."
        raise PesError(f"{dataset} holds no episodes. {remedy}")
    return directories


def list_distinct_episodes(dataset: Path) -> list[Path]:
    """Return the episodes in `dataset` without duplicates. The list may be empty."""
    if (dataset / MCAP_NAME).exists():
        return [dataset]
    directories = list_episode_directories(dataset)
    duplicates = find_duplicates(directories)
    return [directory for directory in directories if directory not in duplicates]


def open_episode_file(directory: Path, name: str = MCAP_NAME) -> BinaryIO:
    """Open a file of an episode for reading, even if the episode was removed after it was listed.

    A removal therefore never disturbs a process that is reading the dataset, and needs no lock.
    """
    for candidate in (directory, directory.parent / DISCARDED_DIRECTORY / directory.name):
        with suppress(FileNotFoundError):
            return (candidate / name).open("rb")
    # The episode may have been restored between those two attempts.
    return (directory / name).open("rb")


def get_bag_status(directory: Path) -> os.stat_result:
    with open_episode_file(directory) as file:
        return os.fstat(file.fileno())


def find_unused_path(path: Path) -> Path:
    """Return `path` if nothing exists there, or else the first unused one of `path~2`, `path~3`."""
    if not os.path.lexists(path):
        return path
    candidates = (path.with_name(f"{path.name}~{number}") for number in count(2))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def list_unfinished_episodes(dataset: Path) -> list[Path]:
    """Return the episodes that are being recorded, or that a killed recorder left."""
    return sorted(file.parent for file in (dataset / UNFINISHED_DIRECTORY).glob(f"*/*/{MCAP_NAME}"))


def describe_ignored_entries(dataset: Path) -> list[str]:
    """Return a sentence for each entry of `dataset` that has recorded data but is not read."""
    directories = list_episode_directories(dataset)
    if (dataset / MCAP_NAME).exists():
        return [
            f"{directory} is ignored, because {dataset} has an {MCAP_NAME} and so is one episode."
            for directory in directories
        ]
    sentences = [
        f"{duplicate} is a duplicate of {original.name} and is ignored."
        for duplicate, original in find_duplicates(directories).items()
    ]
    for entry in sorted(set(dataset.glob("[!.]*")) - {dataset / DISCARDED_DIRECTORY}):
        if sentence := _describe_entry(entry):
            sentences.append(sentence)
    sentences += [
        f"Episode {directory.name} is unfinished and is ignored. If its recorder has ended, run "
        f"`pes recover {dataset}`."
        for directory in list_unfinished_episodes(dataset)
    ]
    return sentences


def _describe_entry(entry: Path) -> str | None:
    """Return None for an episode, and for an entry unrelated to episodes, such as a policy."""
    if entry.is_file():
        return (
            f"{entry} is ignored: an episode is a directory." if entry.suffix == ".mcap" else None
        )
    try:
        names = [child.name for child in entry.iterdir()]
    except OSError as error:
        if not os.path.lexists(entry):
            return None  # It was removed after the dataset was listed.
        return f"{entry} is ignored: it cannot be read ({error.strerror})."
    nested_names = [
        os.path.relpath(file.parent, entry) for file in sorted(entry.glob(f"*/**/{MCAP_NAME}"))
    ]
    if nested_names and entry.name == DAMAGED_DIRECTORY:
        return f"{entry} has episodes that could not be recovered: {', '.join(nested_names)}."
    if nested_names:
        return (
            f"{entry} has {len(nested_names)} nested episodes, which are ignored. To use them, "
            f"move them into {entry.parent}."
        )
    has_episode_files = any(marker in name for name in names for marker in _EPISODE_FILE_MARKERS)
    if has_episode_files and not (entry / MCAP_NAME).exists():
        return f"{entry} is ignored: it has no {MCAP_NAME}. If it is an episode, copy it again."
    return None if names else f"{entry} is empty. If it is an episode, copy it again."


def find_duplicates(directories: list[Path]) -> dict[Path, Path]:
    """Map each episode whose file equals another's to the one that is used."""
    groups: dict[bytes, list[Path]] = defaultdict(list)
    for directory in directories:
        try:
            with (directory / MCAP_NAME).open("rb") as file:
                groups[file.read(_HEADER_BYTES)].append(directory)
        except OSError:
            continue  # The error is reported when the episode is read.
    duplicates = {}
    for header, group in groups.items():
        # Prefer the directory that is named after the episode's id, which anchors refer to.
        group.sort(key=lambda directory: b'"%b"' % os.fsencode(directory.name) not in header)
        for index, directory in enumerate(group):
            for original in group[:index]:
                if filecmp.cmp(directory / MCAP_NAME, original / MCAP_NAME, shallow=False):
                    duplicates[directory] = original
                    break
    return duplicates
