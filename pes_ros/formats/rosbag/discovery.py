"""Discovery of the bags under a path, and of the storage files that belong to each."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from pes_ros.data.episodes.bag_writer import MCAP_NAME
from pes_ros.formats.hashing import compute_content_hash
from pes_ros.formats.rosbag.storage import COMPRESSED_SUFFIX, STORAGE_SUFFIXES
from pes_ros.system.contained_paths import resolve_contained_file
from pes_ros.system.file_types import MCAP, SQLITE, identify_file_type

METADATA_FILE_NAME = "metadata.yaml"
_SPLIT_NAME_PATTERNS = (
    re.compile(r"(?P<index>\d+)_(?P<name>.+)_\d{4}(_\d\d){2}-\d\d(_\d\d){2}"),
    re.compile(r"(?P<name>.+)_(?P<index>\d+)"),
)
"""The names that rosbag2's releases give to the files of a split bag."""

TopicCount = tuple[str, str, int]
"""A topic's name, message type and message count."""


@dataclass(frozen=True, kw_only=True)
class BagMetadata:
    """The content of a bag's metadata.yaml."""

    file_names: list[str]
    message_count: int
    content_hash: str


@dataclass(frozen=True)
class BagSource:
    """The files that a metadata.yaml lists, or else files whose names differ only by an index."""

    name: str
    paths: list[Path]
    metadata: BagMetadata | None = None
    unlisted_names: Sequence[str] = ()
    """The storage files in the bag's directory that `metadata` does not list."""


def find_bags(path: Path, output_directory: Path) -> list[BagSource]:
    """Return the bags at `path`: one file, one bag's directory, or a tree of either.

    `output_directory` and this package's own datasets are not searched.
    """
    if path.is_dir():
        return list(_search_directory(path, path, output_directory.resolve()))
    is_bag = _is_storage_file(path) or identify_file_type(path) in (MCAP, SQLITE)
    return [BagSource(get_storage_stem(path), [path])] if is_bag else []


def compute_bag_hash(topic_counts: Sequence[TopicCount], start_ns: int) -> str:
    """Return the content hash of a recording, which does not depend on its storage format."""
    return compute_content_hash(sorted(topic_counts), start_ns)


def get_storage_stem(path: Path) -> str:
    """Return a storage file's name without its storage and compression suffixes."""
    return Path(path.name.removesuffix(COMPRESSED_SUFFIX)).stem


def _search_directory(root: Path, directory: Path, output_directory: Path) -> Iterator[BagSource]:
    entries = sorted(directory.glob("[!.]*"))
    storage_paths = list(filter(_is_storage_file, entries))
    # A recorder that is killed while it compresses a file leaves both versions.
    paths = [
        path
        for path in storage_paths
        if path.suffix != COMPRESSED_SUFFIX or path.with_suffix("") not in storage_paths
    ]
    metadata = _read_metadata(root, directory)
    if metadata:
        listed_paths = [directory / name for name in metadata.file_names]
        _require_contained(root, listed_paths)
        listed_stems = set(map(get_storage_stem, listed_paths))
        unlisted_names = [path.name for path in paths if get_storage_stem(path) not in listed_stems]
        yield BagSource(directory.absolute().name, listed_paths, metadata, unlisted_names)
        return
    _require_contained(root, paths)
    yield from _group_split_files(paths)
    for entry in entries:
        is_dataset = entry.resolve() == output_directory or any(entry.glob(f"*/{MCAP_NAME}"))
        is_cycle = directory.resolve().is_relative_to(entry.resolve())
        if entry.is_dir() and not is_dataset and not is_cycle:
            yield from _search_directory(root, entry, output_directory)


def _require_contained(root: Path, paths: Sequence[Path]) -> None:
    for path in paths:
        resolve_contained_file(root, path.relative_to(root))


def _group_split_files(paths: Sequence[Path]) -> Iterator[BagSource]:
    indexed_paths_by_name: dict[str, list[tuple[int, Path]]] = defaultdict(list)
    for path in paths:
        name, index = _parse_split_name(get_storage_stem(path))
        indexed_paths_by_name[name].append((index, path))
    for name, indexed_paths in indexed_paths_by_name.items():
        yield BagSource(name, [path for _, path in sorted(indexed_paths)])


def _parse_split_name(stem: str) -> tuple[str, int]:
    """Return the bag's name and the file's index in it."""
    for pattern in _SPLIT_NAME_PATTERNS:
        if match := pattern.fullmatch(stem):
            return match["name"], int(match["index"])
    return stem, 0


def _read_metadata(root: Path, directory: Path) -> BagMetadata | None:
    """Return None if the file is missing or unusable. The storage files have the same data."""
    path = directory / METADATA_FILE_NAME
    if not path.is_file():
        return None
    path = resolve_contained_file(root, path.relative_to(root))
    try:
        content = YAML(typ="safe").load(path.read_bytes())["rosbag2_bagfile_information"]
        topic_counts = [
            (item["topic_metadata"]["name"], item["topic_metadata"]["type"], item["message_count"])
            for item in content["topics_with_message_count"]
        ]
        start_ns = content["starting_time"]["nanoseconds_since_epoch"]
        metadata = BagMetadata(
            file_names=[Path(name).name for name in content["relative_file_paths"]],
            message_count=int(content["message_count"]),
            content_hash=compute_bag_hash(topic_counts, start_ns),
        )
    except (YAMLError, KeyError, TypeError, ValueError):
        return None
    return metadata if metadata.file_names else None


def _is_storage_file(path: Path) -> bool:
    return path.is_file() and path.name.removesuffix(COMPRESSED_SUFFIX).endswith(STORAGE_SUFFIXES)
