"""Writing of resampled episodes as a LeRobot v3 dataset."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pes_ros.core.actions import Robot
from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import AXES
from pes_ros.data.episodes.bag_writer import EpisodeInfo
from pes_ros.errors import PesError
from pes_ros.formats.import_map import GripperSelector, ImportMap
from pes_ros.formats.lerobot.layout import (
    ACTION_COLUMN,
    EMBEDDED_MAP_PATH,
    INFO_PATH,
    STATE_COLUMN,
    STATISTICS_PATH,
)
from pes_ros.formats.lerobot.media import (
    FILES_PER_CHUNK,
    VIDEO_FILE_MB,
    VIDEO_PATH,
    CameraVideoWriter,
    compute_statistics,
)
from pes_ros.formats.poses import QUATERNION_XYZW
from pes_ros.formats.resampling import ResampledEpisode
from pes_ros.formats.tabular.column_map import PositionSelector, RotationSelector
from pes_ros.formats.tabular.embedded_map import (
    PoseSelectors,
    create_embedded_joint_map,
    create_embedded_pose_map,
)
from pes_ros.formats.tabular.joint_map import POSITION_SUFFIX

_DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_EPISODES_PATH = "meta/episodes/chunk-000/file-000.parquet"
_TASKS_PATH = "meta/tasks.parquet"
_SUCCESS_COLUMN = "next.success"
# LeRobot reads the tasks with pandas, and looks them up by the table's index.
_TASKS_PANDAS_METADATA = {
    "index_columns": ["task"],
    "columns": [
        {
            "name": "task",
            "field_name": "task",
            "pandas_type": "unicode",
            "numpy_type": "object",
            "metadata": None,
        }
    ],
}


def write_lerobot(episodes: Iterable[ResampledEpisode], output_path: Path) -> None:
    """Write `episodes`, of which there must be at least one, as a new LeRobot dataset."""
    writer = None
    with ExitStack() as exit_stack:
        for episode in episodes:
            writer = writer or _LeRobotWriter(output_path, episode.info, exit_stack)
            writer.add_episode(episode)
        assert writer
        writer.finish()


class _LeRobotWriter:
    """Streams the images to video files, and writes the tables and the metadata at the end."""

    def __init__(self, root: Path, info: EpisodeInfo, exit_stack: ExitStack) -> None:
        self._root = root
        self._info = info
        self._videos = {
            slot: CameraVideoWriter(root, slot, int(info.rate_hz), exit_stack)
            for slot in info.views
        }
        self._column_parts: dict[str, list[Array]] = defaultdict(list)
        self._records: list[dict[str, Any]] = []
        self._task_indices: dict[str, int] = {}
        self._frame_count = 0

    def add_episode(self, episode: ResampledEpisode) -> None:
        self._info = episode.info
        if episode.info.rate_hz % 1:
            raise PesError(
                f"LeRobot requires an integer rate, got {episode.info.rate_hz:g} Hz. Set `rate_hz`."
            )
        for images in episode.frames:
            for slot, image in images.items():
                self._videos[slot].write(image)
        length = len(episode.states)
        record = {
            "episode_index": len(self._records),
            "tasks": [episode.info.task_text],
            "length": length,
            "dataset_from_index": self._frame_count,
            "dataset_to_index": self._frame_count + length,
            "data/chunk_index": 0,
            "data/file_index": 0,
            "meta/episodes/chunk_index": 0,
            "meta/episodes/file_index": 0,
        }
        statistics_by_key = {}
        for name, values in self._create_columns(episode).items():
            self._column_parts[name].append(values)
            statistics_by_key[name] = compute_statistics(values)
        for video in self._videos.values():
            location, statistics_by_key[video.key] = video.end_episode()
            record |= location
        for key, statistics in statistics_by_key.items():
            record |= {f"stats/{key}/{name}": value for name, value in statistics.items()}
        self._records.append(record)
        self._frame_count += length

    def finish(self) -> None:
        for video in self._videos.values():
            video.close()
        columns = {name: np.concatenate(parts) for name, parts in self._column_parts.items()}
        self._write_tables(columns)
        statistics = {name: compute_statistics(values) for name, values in columns.items()}
        for video in self._videos.values():
            statistics[video.key] = video.compute_dataset_statistics()
        documents = {
            INFO_PATH: self._create_dataset_info(columns),
            STATISTICS_PATH: statistics,
            EMBEDDED_MAP_PATH: asdict(self._create_import_map()),
        }
        for name, content in documents.items():
            (self._root / name).write_text(json.dumps(content, indent=2))

    def _create_columns(self, episode: ResampledEpisode) -> dict[str, Array]:
        steps = np.arange(len(episode.states))
        task_index = self._task_indices.setdefault(episode.info.task_text, len(self._task_indices))
        return {
            STATE_COLUMN: episode.states.astype(np.float32),
            ACTION_COLUMN: episode.actions.astype(np.float32),
            _SUCCESS_COLUMN: (steps == steps[-1]) & episode.succeeded,
            "stamp_ns": episode.stamps_ns,
            "timestamp": (steps / episode.info.rate_hz).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full_like(steps, len(self._records)),
            "index": self._frame_count + steps,
            "task_index": np.full_like(steps, task_index),
        }

    def _write_tables(self, columns: dict[str, Array]) -> None:
        rows = pa.table({name: _to_arrow(values) for name, values in columns.items()})
        data_path = self._root / _DATA_PATH.format(chunk_index=0, file_index=0)
        # LeRobot's streaming reader expects one row group per episode.
        _write_parquet(data_path, rows, [record["length"] for record in self._records])
        _write_parquet(self._root / _EPISODES_PATH, pa.Table.from_pylist(self._records))
        tasks = pa.table(
            {"task_index": list(self._task_indices.values()), "task": list(self._task_indices)},
            metadata={"pandas": json.dumps(_TASKS_PANDAS_METADATA)},
        )
        _write_parquet(self._root / _TASKS_PATH, tasks)

    def _create_dataset_info(self, columns: dict[str, Array]) -> dict[str, Any]:
        robot = self._info.robot
        features = {video.key: video.feature for video in self._videos.values()}
        features |= {name: _describe_feature(values, robot) for name, values in columns.items()}
        return {
            "codebase_version": "v3.0",
            "robot_type": robot.name,
            "fps": int(self._info.rate_hz),
            "total_episodes": len(self._records),
            "total_frames": self._frame_count,
            "total_tasks": len(self._task_indices),
            "splits": {"train": f"0:{len(self._records)}"},
            "chunks_size": FILES_PER_CHUNK,
            "video_files_size_in_mb": VIDEO_FILE_MB,
            "data_path": _DATA_PATH,
            "video_path": VIDEO_PATH,
            "features": features,
        }

    def _create_import_map(self) -> ImportMap:
        cameras = {slot: video.key for slot, video in self._videos.items()}
        if self._info.robot.joints:
            return create_embedded_joint_map(
                self._info, cameras, STATE_COLUMN, ACTION_COLUMN, _SUCCESS_COLUMN
            )
        state = _create_pose_selectors(STATE_COLUMN)
        action = _create_pose_selectors(ACTION_COLUMN)
        return create_embedded_pose_map(self._info, cameras, state, action, _SUCCESS_COLUMN)


def _create_pose_selectors(column: str) -> PoseSelectors:
    return (
        PositionSelector(source=column, pick=AXES[:3], unit="m"),
        RotationSelector(source=column, pick=AXES[3:7], form=QUATERNION_XYZW),
        GripperSelector(source=column, pick=AXES[7:], open=1.0, closed=0.0),
    )


def _describe_feature(values: Array, robot: Robot) -> dict[str, Any]:
    axis_names = [joint + POSITION_SUFFIX for joint in robot.joints] or AXES
    names = axis_names if values.ndim > 1 else None
    return {"dtype": values.dtype.name, "shape": values.shape[1:] or [1], "names": names}


def _to_arrow(values: Array) -> pa.Array:
    flat = pa.array(values.ravel())
    return pa.FixedSizeListArray.from_arrays(flat, values.shape[1]) if values.ndim > 1 else flat


def _write_parquet(path: Path, table: pa.Table, row_group_lengths: list[int] | None = None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with pq.ParquetWriter(path, table.schema) as writer:
        for length in row_group_lengths or [len(table)]:
            writer.write_table(table[:length])
            table = table[length:]
