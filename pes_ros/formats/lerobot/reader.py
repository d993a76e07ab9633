"""Reading of a LeRobot v2.0, v2.1 or v3 dataset, one data file at a time."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.core.size_limits import MAX_EPISODE_DURATION_S
from pes_ros.errors import PesError
from pes_ros.formats.import_map import validate_rate
from pes_ros.formats.lerobot.layout import EMBEDDED_MAP_PATH, INDEX_COLUMNS, INFO_PATH
from pes_ros.formats.safe_io import get_field, parse_json, prefix_errors, report_damage
from pes_ros.formats.source_episode import SourceEpisode
from pes_ros.formats.tabular.columns import convert_tables
from pes_ros.formats.tabular.table import EpisodeTable, ImageReader
from pes_ros.formats.video import read_video_frames
from pes_ros.messages.images import decompress_image
from pes_ros.system.contained_paths import resolve_contained_file
from pes_ros.system.file_types import PARQUET

_V2_EPISODES_PATH = "meta/episodes.jsonl"
_PLACEHOLDER = re.compile(r"\{(video_key|((chunk|file|episode)_index|episode_chunk)(:0\dd)?)\}")

EpisodeRecord = dict[str, Any]
"""An episode's row in the dataset's metadata."""


def read_lerobot_episodes(root: Path, map_path: Path | None) -> Iterator[SourceEpisode]:
    """Yield the episodes of the LeRobot dataset in the directory `root`."""
    reader = _LeRobotReader(root)
    embedded_map = None
    if (root / EMBEDDED_MAP_PATH).exists():
        embedded_map = reader.resolve_file(EMBEDDED_MAP_PATH).read_bytes()
    yield from convert_tables(reader.read_tables(), map_path, embedded_map)


class _LeRobotReader:
    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._cached_file: tuple[Path, pa.Table] | None = None
        with prefix_errors(INFO_PATH):
            self._info = parse_json(self.resolve_file(INFO_PATH).read_bytes())
            version = str(self._info.get("codebase_version"))
            if not version.startswith(("v2.", "v3.")):
                raise PesError(
                    f"expected a LeRobot dataset of version v2.0, v2.1 or v3, got {version}."
                )
            self._rate_hz = validate_rate(get_field(self._info, "fps", float))
            self._episode_count = get_field(self._info, "total_episodes", int)
            self._features = get_field(self._info, "features", dict[str, dict[str, Any]])
        self._has_file_per_episode = version.startswith("v2.")

    def resolve_file(self, name: str | Path) -> Path:
        if self._root.parent.name != "snapshots":
            return resolve_contained_file(self._root, name)
        # In the Hugging Face cache, the files of a snapshot are links into the blob directory.
        return resolve_contained_file(self._root, name, self._root.parent.parent / "blobs")

    def read_tables(self) -> Iterator[EpisodeTable]:
        records = self._read_episode_records()
        if len(records) != self._episode_count:
            raise PesError(
                f"{INFO_PATH} counts {self._episode_count} episodes, but meta/episodes describes "
                f"{len(records)}. The download is incomplete, or the writer never called "
                "finalize()."
            )
        for record in records:
            with prefix_errors("meta/episodes"):
                name = f"episode_{get_field(record, 'episode_index', int):06d}"
            with prefix_errors(name):
                table = self._create_table(name, record, self._read_rows(record))
            yield table

    def _list_files(self, pattern: str) -> list[Path]:
        paths = sorted(self._root.glob(pattern))
        return [self.resolve_file(path.relative_to(self._root)) for path in paths]

    def _read_episode_records(self) -> list[EpisodeRecord]:
        if self._has_file_per_episode:
            lines = self.resolve_file(_V2_EPISODES_PATH).read_bytes().splitlines()
            with prefix_errors(_V2_EPISODES_PATH):
                return [parse_json(line) for line in lines if line.strip()]
        records = []
        for path in self._list_files("meta/episodes/*/[!.]*.parquet"):
            with _report_damage(path):
                file = pq.ParquetFile(path)
                names = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
                records += file.read(names).to_pylist()
        return records

    def _read_rows(self, record: EpisodeRecord) -> pa.Table:
        length = get_field(record, "length", int)
        declared_name = self._format_path("data_path", "data", record)
        if self._has_file_per_episode:
            rows = self._read_data_file(self.resolve_file(declared_name))
        else:
            episode_index = record["episode_index"]
            paths = self._find_data_files(episode_index, length, declared_name)
            with _report_damage(paths[0]):
                rows = pa.concat_tables(
                    part.take(np.flatnonzero(_read_episode_indices(part) == episode_index))
                    for part in map(self._read_data_file, paths)
                )
        if len(rows) != length:
            raise PesError(f"expected {length} steps, got {len(rows)}.")
        return rows

    def _find_data_files(self, episode_index: int, length: int, declared_name: str) -> list[Path]:
        """Return the v3 data files that contain an episode's rows.

        The metadata can name the wrong file. LeRobot does not notice, because it loads all data
        files as one table.
        """
        row_counts = self._row_counts_by_episode[episode_index]
        if not row_counts or (self._root / declared_name).exists():
            declared_path = self.resolve_file(declared_name)
            if not row_counts or row_counts.get(declared_path) == length:
                return [declared_path]
        return list(row_counts)

    @cached_property
    def _row_counts_by_episode(self) -> dict[int, dict[Path, int]]:
        """For each episode index, its row count in each data file that has any of its rows."""
        row_counts: dict[int, dict[Path, int]] = defaultdict(dict)
        for path in self._list_files("data/*/[!.]*.parquet"):
            with _report_damage(path):
                indices = _read_episode_indices(pq.ParquetFile(path).read(["episode_index"]))
            for index, count in zip(*np.unique(indices, return_counts=True), strict=True):
                row_counts[index.item()][path] = count.item()
        return row_counts

    def _read_data_file(self, path: Path) -> pa.Table:
        if not self._cached_file or self._cached_file[0] != path:
            with _report_damage(path):
                self._cached_file = path, pq.ParquetFile(path).read()
        return self._cached_file[1]

    def _format_path(self, template_key: str, prefix: str, record: EpisodeRecord) -> str:
        """Fill in the path template that info.json stores under `template_key`."""
        if self._has_file_per_episode:
            with prefix_errors(INFO_PATH):
                chunk_size = max(1, get_field(self._info, "chunks_size", int))
            episode_index = record["episode_index"]
            indices = {"episode_index": episode_index, "episode_chunk": episode_index // chunk_size}
        else:
            keys = "chunk_index", "file_index"
            indices = {key: get_field(record, f"{prefix}/{key}", int) for key in keys}
        values = {"video_key": prefix.removeprefix("videos/"), **indices}
        with prefix_errors(INFO_PATH):
            template = get_field(self._info, template_key, str)
        names = {match[1].partition(":")[0] for match in _PLACEHOLDER.finditer(template)}
        if re.search("[{}]", _PLACEHOLDER.sub("", template)) or not names <= values.keys():
            raise PesError(f"{INFO_PATH} has an unknown placeholder in {template_key}: {template}")
        return template.format(**values)

    def _create_table(self, name: str, record: EpisodeRecord, rows: pa.Table) -> EpisodeTable:
        times_s = _require_numeric_column(rows, "timestamp")[:, 0]
        steps = np.rint((times_s - times_s[:1]) * self._rate_hz)
        max_step = MAX_EPISODE_DURATION_S * self._rate_hz
        if not (np.diff(steps) > 0).all() or not (steps <= max_step).all():
            raise PesError(f"its timestamps do not increase at {self._rate_hz:g} steps per second.")
        columns = {}
        value_names = {}
        cameras: dict[str, ImageReader] = {}
        for key, feature in self._features.items():
            if _is_depth_feature(feature):
                continue
            dtype = str(feature.get("dtype"))
            if dtype == "video":
                cameras[key] = partial(self._read_video_images, f"videos/{key}", record, times_s)
            elif dtype == "image" and key in rows.column_names:
                cameras[key] = partial(self._read_inline_images, key, rows[key])
            elif re.match("float|u?int|bool", dtype) and key not in INDEX_COLUMNS:
                values = _read_numeric_column(rows, key)
                # Published datasets declare features that their data lacks, or that are ragged.
                if values is not None:
                    columns[key] = values
                    value_names[key] = _flatten_names(feature.get("names"))
        return EpisodeTable(
            name=name,
            steps=steps.astype(np.int64),
            columns=columns,
            cameras=cameras,
            value_names=value_names,
            task="; ".join(_flatten_names(record.get("tasks"))),
            rate_hz=self._rate_hz,
            robot_name=str(self._info.get("robot_type") or ""),
        )

    def _read_video_images(
        self, prefix: str, record: EpisodeRecord, times_s: Array
    ) -> Iterator[ImageArray]:
        path = self.resolve_file(self._format_path("video_path", prefix, record))
        start_key = f"{prefix}/from_timestamp"
        start_s = 0.0 if self._has_file_per_episode else get_field(record, start_key, float)
        return read_video_frames(path, start_s + times_s, self._rate_hz)

    def _read_inline_images(self, key: str, cells: pa.ChunkedArray) -> Iterator[ImageArray]:
        for cell in cells:
            image = cell.as_py()
            if not isinstance(image, dict) or not (image.get("bytes") or image.get("path")):
                raise PesError(f"a row of {key} has neither an image's bytes nor its path.")
            data = image.get("bytes") or self.resolve_file(image["path"]).read_bytes()
            yield decompress_image(np.frombuffer(data, np.uint8))


def _report_damage(path: Path) -> AbstractContextManager[None]:
    return report_damage(path, PARQUET, pa.ArrowException, OSError, UnicodeDecodeError)


def _is_depth_feature(feature: dict[str, Any]) -> bool:
    info = feature.get("info")
    return isinstance(info, dict) and any(map(info.get, ("is_depth_map", "video.is_depth_map")))


def _read_episode_indices(rows: pa.Table) -> Array:
    return _require_numeric_column(rows, "episode_index")[:, 0]


def _require_numeric_column(rows: pa.Table, column: str) -> Array:
    values = _read_numeric_column(rows, column)
    if values is None:
        raise PesError(f"its data has no numeric column `{column}`.")
    return values


def _read_numeric_column(rows: pa.Table, column: str) -> Array | None:
    """Return (n, width) for lists of any depth, or None unless every row has the same width."""
    if column not in rows.column_names:
        return None
    try:
        values = np.array(rows[column].to_pylist(), float)
    except (TypeError, ValueError):
        return None
    if not len(rows):
        return values.reshape(0, 1)
    return values.reshape(len(rows), -1) if values.size else None


def _flatten_names(names: Any) -> list[str]:
    """Datasets store a list, a list under a key such as `motors`, or an index for each name."""
    if isinstance(names, dict):
        if all(isinstance(index, int) for index in names.values()):
            return sorted(names, key=names.__getitem__)
        names = list(names.values())
    if isinstance(names, list):
        return [name for entry in names for name in _flatten_names(entry)]
    return [] if names is None else [str(names)]
