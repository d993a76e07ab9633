"""Joining of a bag's storage files into recordings."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from pes_ros.core.actions import SECOND_NS
from pes_ros.errors import PesError
from pes_ros.formats.rosbag.discovery import (
    METADATA_FILE_NAME,
    BagSource,
    compute_bag_hash,
    get_storage_stem,
)
from pes_ros.formats.rosbag.storage import (
    BagTopic,
    RawMessage,
    StorageFile,
    decompress_message,
    open_storage,
)

# The range of the time from one split file's last message to the next file's first.
_MIN_SPLIT_GAP_NS = -SECOND_NS // 10
_MAX_SPLIT_GAP_NS = SECOND_NS
_MAX_TIME_NS = 2**31 * SECOND_NS


@dataclass(frozen=True, kw_only=True)
class BagRecording:
    """The files from one run of the recorder."""

    name: str
    files: Sequence[StorageFile]
    content_hash: str
    part_hashes: tuple[str, ...]
    """The content hash of each file alone."""
    warnings: list[str]

    @property
    def topics(self) -> list[BagTopic]:
        return _merge_topics(self.files)

    def read_messages(self, topics: Collection[str]) -> Iterator[RawMessage]:
        """Yield the decompressed messages of `topics`, file by file."""
        for file in self.files:
            for topic, arrival_ns, serialized in file.read_messages(topics):
                if not 0 <= arrival_ns < _MAX_TIME_NS:
                    raise PesError(f"a message on {topic} is damaged: its time is {arrival_ns} ns.")
                yield topic, arrival_ns, decompress_message(serialized)


def open_recordings(source: BagSource) -> Iterator[BagRecording]:
    """Yield the recordings in `source`. Each is readable until the generator ends."""
    with TemporaryDirectory(prefix="pes_import_") as directory:
        files = {path: open_storage(path, Path(directory)) for path in source.paths}
        for paths in [source.paths] if source.metadata else _group_continuations(files):
            yield _create_recording(source, {path: files[path] for path in paths})


def _create_recording(source: BagSource, files: dict[Path, StorageFile]) -> BagRecording:
    parts = list(files.values())
    first_path = next(iter(files))
    part_hashes = tuple(_hash_topics(part.topics, part.start_ns) for part in parts)
    warnings = []
    if source.metadata:
        name = source.name
        content_hash = source.metadata.content_hash
    elif len(parts) == 1:
        name = get_storage_stem(first_path)
        content_hash = part_hashes[0]
    else:
        name = source.name if len(parts) == len(source.paths) else get_storage_stem(first_path)
        content_hash = _hash_topics(_merge_topics(parts), parts[0].start_ns)
        warnings.append(
            f"There is no {METADATA_FILE_NAME}. {len(parts)} consecutive files, starting with "
            f"{first_path.name}, are imported as one episode."
        )
    warnings += _check_truncation(source, files)
    if source.unlisted_names:
        names = ", ".join(source.unlisted_names)
        warnings.append(f"{METADATA_FILE_NAME} does not list {names}, which is not imported.")
    return BagRecording(
        name=name,
        files=parts,
        content_hash=content_hash,
        part_hashes=part_hashes,
        warnings=warnings,
    )


def _check_truncation(source: BagSource, files: dict[Path, StorageFile]) -> list[str]:
    """Return a warning for each file without a footer. Raise if listed messages are missing."""
    message_count = sum(topic.message_count for file in files.values() for topic in file.topics)
    warnings = []
    for path, file in files.items():
        if file.unread_size is None:
            continue
        if source.metadata and message_count < source.metadata.message_count:
            raise PesError(
                f"{path.name} is damaged: it is truncated, and the bag has {message_count} of the "
                f"{source.metadata.message_count} messages that {METADATA_FILE_NAME} counts. Copy "
                f"it again, or remove {METADATA_FILE_NAME} to import the remaining messages."
            )
        warnings.append(
            f"{path.name} has no footer, as after a killed recorder or an incomplete copy. Every "
            f"complete record is imported, and {file.unread_size} trailing bytes are ignored."
        )
    return warnings


def _merge_topics(files: Sequence[StorageFile]) -> list[BagTopic]:
    message_counts: dict[BagTopic, int] = defaultdict(int)
    for file in files:
        for topic in file.topics:
            message_counts[topic._replace(message_count=0)] += topic.message_count
    return [topic._replace(message_count=count) for topic, count in message_counts.items()]


def _hash_topics(topics: Sequence[BagTopic], start_ns: int) -> str:
    topic_counts = [(topic.name, topic.type, topic.message_count) for topic in topics]
    return compute_bag_hash(topic_counts, start_ns)


def _group_continuations(files: dict[Path, StorageFile]) -> list[list[Path]]:
    """Group the files by their times, since separate recordings can also have numbered names."""
    groups: list[list[Path]] = []
    for path, file in files.items():
        if groups and _is_continuation(files[groups[-1][-1]], file):
            groups[-1].append(path)
        else:
            groups.append([path])
    return groups


def _is_continuation(previous: StorageFile, file: StorageFile) -> bool:
    if not any(topic.message_count for topic in file.topics):
        return True
    gap_ns = file.start_ns - previous.end_ns
    return file.start_ns > previous.start_ns and _MIN_SPLIT_GAP_NS < gap_ns < _MAX_SPLIT_GAP_NS
