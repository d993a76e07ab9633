"""Reading of one storage file of a rosbag2 bag, in MCAP or SQLite.

Message definitions and QoS profiles are never parsed, so an unused topic cannot make a file
unreadable.
"""

import os
import shutil
import sqlite3
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import zstandard
from mcap.exceptions import McapError
from mcap.reader import SeekingReader
from mcap.records import Channel, McapRecord, Message, Schema
from mcap.stream_reader import StreamReader

from pes_ros.errors import PesError
from pes_ros.formats.safe_io import report_damage
from pes_ros.system.file_types import MCAP, MCAP_MAGIC, SQLITE, ZSTD_MAGIC, identify_file_type

CDR = "cdr"
COMPRESSED_SUFFIX = ".zstd"
_SQLITE_SUFFIX = ".db3"
STORAGE_SUFFIXES = ".mcap", _SQLITE_SUFFIX
_SQLITE_JOURNAL_SUFFIXES = "-wal", "-journal"
_NO_SCHEMA = "__schemaless__"
# The mcap library does not validate ids, lengths or offsets, and lz4 raises RuntimeError.
_MCAP_ERRORS = (
    *(McapError, zstandard.ZstdError, struct.error),
    *(ValueError, KeyError, OverflowError, MemoryError, RuntimeError),
)

RawMessage = tuple[str, int, bytes]
"""A topic, the arrival time in nanoseconds and the serialized message."""


class BagTopic(NamedTuple):
    """A topic of a bag, with its message type and serialization format."""

    name: str
    type: str
    message_count: int
    encoding: str


class McapFile:
    """An MCAP file. It is read through its summary if it has one, and is otherwise scanned."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._read_size = 0
        self.unread_size: int | None = None
        """If the file has no footer, the count of bytes after its last complete record."""
        with self._report_damage(), path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - len(MCAP_MAGIC)))
            self._has_footer = size > len(MCAP_MAGIC) and file.read() == MCAP_MAGIC
            file.seek(0)
            summary = SeekingReader(file).get_summary() if self._has_footer else None
            self._is_indexed = bool(summary and summary.chunk_indexes and summary.channels)
            if summary and summary.statistics and summary.channels and summary.schemas:
                schemas = summary.schemas
                channels = summary.channels
                counts = summary.statistics.channel_message_counts
                self.start_ns = summary.statistics.message_start_time
                self.end_ns = summary.statistics.message_end_time
            else:
                self._is_indexed = False
                schemas, channels, counts = self._scan_index()
        self._topic_names = {channel_id: channel.topic for channel_id, channel in channels.items()}
        self.topics = [
            BagTopic(
                name=channel.topic,
                type=schemas[channel.schema_id].name
                if channel.schema_id in schemas
                else _NO_SCHEMA,
                message_count=counts.get(channel_id, 0),
                encoding=channel.message_encoding,
            )
            for channel_id, channel in channels.items()
        ]
        if not self._has_footer:
            self.unread_size = size - self._read_size

    def read_messages(self, topics: Collection[str]) -> Iterator[RawMessage]:
        """Yield the messages of `topics`."""
        with self._report_damage():
            if self._is_indexed:
                with self._path.open("rb") as file:
                    reader = SeekingReader(file, validate_crcs=True)
                    for _, channel, message in reader.iter_messages(list(topics)):
                        yield channel.topic, message.log_time, message.data
                return
            for record in self._scan_records():
                if isinstance(record, Message) and self._topic_names[record.channel_id] in topics:
                    yield self._topic_names[record.channel_id], record.log_time, record.data

    def _scan_index(self) -> tuple[dict[int, Schema], dict[int, Channel], dict[int, int]]:
        schemas = {}
        channels = {}
        counts = Counter[int]()
        self.start_ns = 2**63 - 1
        self.end_ns = 0
        for record in self._scan_records():
            if isinstance(record, Schema):
                schemas[record.id] = record
            elif isinstance(record, Channel):
                channels[record.id] = record
            elif isinstance(record, Message):
                counts[record.channel_id] += 1
                self.start_ns = min(self.start_ns, record.log_time)
                self.end_ns = max(self.end_ns, record.log_time)
        return schemas, channels, counts

    def _scan_records(self) -> Iterator[McapRecord]:
        """Yield every complete record. A file with no footer may end in the middle of one."""
        with self._path.open("rb") as file:
            try:
                for record in StreamReader(file, validate_crcs=True).records:
                    self._read_size = file.tell()
                    yield record
            except _MCAP_ERRORS:
                if self._has_footer or file.read(1):
                    raise

    def _report_damage(self) -> AbstractContextManager[None]:
        return report_damage(self._path, MCAP, *_MCAP_ERRORS)


class SqliteFile:
    """An SQLite file. The source is never modified: one with a journal is read from a copy."""

    unread_size = None

    def __init__(self, path: Path, temporary_directory: Path) -> None:
        self._path = path
        self._options = "immutable=1"
        candidates = (Path(f"{path}{suffix}") for suffix in _SQLITE_JOURNAL_SUFFIXES)
        journals = list(filter(Path.is_file, candidates))
        if journals:
            # A killed recorder leaves messages in its journal. SQLite writes to apply them.
            copy_directory = temporary_directory / f"{path.name}.copy"
            copy_directory.mkdir()
            for file in (path, *journals):
                shutil.copyfile(file, copy_directory / file.name)
            self._path = copy_directory / path.name
            self._options = "mode=rw"
        with self._connect() as database:
            columns = database.execute(
                "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
                "WHERE t.type = 'table'"
            ).fetchall()
            if not {("topics", "serialization_format"), ("messages", "topic_id")} <= set(columns):
                tables = ", ".join(sorted({table for table, _ in columns})) or "none"
                raise PesError(f"{path.name} is {SQLITE}, but not a bag. Its tables: {tables}.")
            counts = dict(database.execute("SELECT topic_id, count(*) FROM messages GROUP BY 1"))
            rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
            self._topics_by_id = {
                topic_id: BagTopic(
                    str(name), str(message_type), counts.get(topic_id, 0), str(encoding)
                )
                for topic_id, name, message_type, encoding in rows
            }
            span_query = "SELECT min(timestamp), max(timestamp) FROM messages"
            span_ns = database.execute(span_query).fetchone()
        self.start_ns, self.end_ns = (time if isinstance(time, int) else 0 for time in span_ns)
        self.topics = list(self._topics_by_id.values())

    def read_messages(self, topics: Collection[str]) -> Iterator[RawMessage]:
        """Yield the messages of `topics` in order of arrival."""
        topic_ids = [
            topic_id for topic_id, topic in self._topics_by_id.items() if topic.name in topics
        ]
        query = (
            "SELECT topic_id, timestamp, data FROM messages "
            f"WHERE topic_id IN ({', '.join('?' * len(topic_ids))}) ORDER BY timestamp"
        )
        with self._connect() as database:
            for topic_id, arrival_ns, serialized in database.execute(query, topic_ids):
                if not (isinstance(arrival_ns, int) and isinstance(serialized, bytes)):
                    raise sqlite3.DataError("a message has no timestamp or no data")
                yield self._topics_by_id[topic_id].name, arrival_ns, serialized

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        # SQLite's own error for a missing permission would be reported as a damaged file.
        self._path.open("rb").close()
        uri = f"{self._path.absolute().as_uri()}?{self._options}"
        with (
            report_damage(self._path, SQLITE, sqlite3.DatabaseError, UnicodeDecodeError),
            closing(sqlite3.connect(uri, uri=True)) as database,
        ):
            yield database


StorageFile = McapFile | SqliteFile


def open_storage(path: Path, temporary_directory: Path) -> StorageFile:
    """Open `path`, after decompressing it into `temporary_directory` if it is compressed."""
    if path.suffix == COMPRESSED_SUFFIX:
        output_path = temporary_directory / path.stem
        with (
            report_damage(path, "a zstd file", zstandard.ZstdError),
            path.open("rb") as source,
            output_path.open("wb") as output,
        ):
            zstandard.ZstdDecompressor().copy_stream(source, output)
        path = output_path
    file_type = identify_file_type(path)
    # A recorder that was killed right after a split leaves an empty file, which has no records.
    is_named_sqlite = path.suffix == _SQLITE_SUFFIX and path.stat().st_size > 0
    if file_type == SQLITE or (file_type != MCAP and is_named_sqlite):
        return SqliteFile(path, temporary_directory)
    return McapFile(path)


def decompress_message(data: bytes) -> bytes:
    """Undo rosbag2's compression of single messages. CDR never starts with zstd's magic number."""
    if not data.startswith(ZSTD_MAGIC):
        return data
    try:
        return zstandard.ZstdDecompressor().decompressobj().decompress(data)
    except zstandard.ZstdError as error:
        raise PesError(f"a compressed message is damaged ({error}).") from error
