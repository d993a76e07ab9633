"""Streaming of an episode's messages, in bounded memory and with checksum validation."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from mcap.records import Channel, Chunk, McapRecord, Message, Metadata, Schema
from mcap.stream_reader import StreamReader, breakup_chunk

from pes_ros.data.episodes.bag_writer import FORMAT_VERSION, START_RECORD, EpisodeInfo
from pes_ros.data.episodes.discovery import open_episode_file
from pes_ros.errors import PesError
from pes_ros.messages.serialization import read_stamp_ns
from pes_ros.messages.topics import NAMESPACE, Topic
from pes_ros.validation.parser import parse_value


class MessageLocation(NamedTuple):
    """The position of a message in an MCAP file."""

    chunk_offset: int
    record_index: int


class ChannelTopics(dict[int, Topic]):
    """Maps MCAP channel ids to topics, from the schema and channel records read so far."""

    def __init__(self) -> None:
        self._types_by_schema_id: dict[int, str] = {}

    def register_record(self, record: McapRecord) -> None:
        if isinstance(record, Schema):
            self._types_by_schema_id[record.id] = record.name
        elif isinstance(record, Channel):
            name = record.topic.removeprefix(f"{NAMESPACE}/")
            self[record.id] = Topic(name, self._types_by_schema_id[record.schema_id])


class BagReader:
    """Parses an episode's `info` from `records`, and then iterates over its messages."""

    def __init__(self, records: Iterator[McapRecord]) -> None:
        self._records = records
        self._channels = ChannelTopics()
        self.metadata_records: dict[str, dict[str, str]] = {}
        """The metadata records that have been read so far, by name."""
        for record in records:
            self._register_record(record)
            if START_RECORD in self.metadata_records:
                break
        else:
            names = ", ".join(topic.name for topic in self._channels.values())
            raise PesError(f"the bag was not written by pes_ros. Its topics: {names}.")
        start_record = self.metadata_records[START_RECORD]
        version = int(start_record["format"])
        if version > FORMAT_VERSION:
            raise PesError(
                f"the bag has format {version}, newer than {FORMAT_VERSION}. Upgrade pes_ros."
            )
        self.info = parse_value(EpisodeInfo, json.loads(start_record["info"]))

    def __iter__(self) -> Iterator[tuple[Topic, int, bytes]]:
        """Yield each message's topic, arrival time in nanoseconds and bytes, in arrival order."""
        for record in self._records:
            if isinstance(record, Message):
                yield self._channels[record.channel_id], record.log_time, record.data
            else:
                self._register_record(record)

    def _register_record(self, record: McapRecord) -> None:
        self._channels.register_record(record)
        if isinstance(record, Metadata):
            self.metadata_records[record.name] = record.metadata


@contextmanager
def open_bag(directory: Path) -> Iterator[BagReader]:
    """Open an episode. Any error inside the block is raised as a PesError that names it."""
    with _open_bag_file(directory) as file:
        yield BagReader(StreamReader(file, validate_crcs=True).records)


def read_episode_info(directory: Path) -> EpisodeInfo:
    """Read an episode's metadata, without its messages."""
    with open_bag(directory) as bag:
        return bag.info


def index_messages(
    directory: Path, topics: Collection[Topic]
) -> dict[tuple[Topic, int], MessageLocation]:
    """Return the location of each message on `topics`, by topic and header stamp.

    MCAP's own index is by arrival time, and a recovered bag has none.
    """
    locations: dict[tuple[Topic, int], MessageLocation] = {}
    channels = ChannelTopics()
    with _open_bag_file(directory) as file:
        offset = 0
        for record in StreamReader(file, emit_chunks=True).records:
            for index, inner in enumerate(
                breakup_chunk(record) if isinstance(record, Chunk) else ()
            ):
                channels.register_record(inner)
                if isinstance(inner, Message) and channels[inner.channel_id] in topics:
                    key = channels[inner.channel_id], read_stamp_ns(inner.data)
                    locations.setdefault(key, MessageLocation(offset, index))
            offset = file.tell()
    return locations


def read_messages_at(directory: Path, locations: Sequence[MessageLocation]) -> list[bytes]:
    """Return the messages at `locations`, reading only the chunks that hold them."""
    chunks: dict[int, list[Any]] = {}
    with _open_bag_file(directory) as file:
        for offset in {location.chunk_offset for location in locations}:
            file.seek(offset)
            chunk = next(StreamReader(file, skip_magic=True, emit_chunks=True).records)
            assert isinstance(chunk, Chunk)
            chunks[offset] = breakup_chunk(chunk, validate_crc=True)
        return [chunks[offset][index].data for offset, index in locations]


@contextmanager
def _open_bag_file(directory: Path) -> Iterator[BinaryIO]:
    try:
        with open_episode_file(directory) as file:
            yield file
    except PesError as error:
        raise PesError(f"Episode {directory}: {error}") from error
    except Exception as error:  # The MCAP, zstd and CDR layers each raise their own types.
        raise PesError(
            f"Episode {directory} is truncated or damaged ({error!r}). "
            "Restore it from a backup, or remove it from the dataset."
        ) from error
