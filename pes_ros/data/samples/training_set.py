"""The training frames of datasets, concatenated into arrays."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pes_ros.core.action_space import ActionSpace
from pes_ros.core.array_types import Array, ImageArray
from pes_ros.data.annotation.labels import LabelSpan, read_labels
from pes_ros.data.episodes.bag_writer import EpisodeInfo
from pes_ros.data.episodes.dataset import get_dataset_cameras, list_datasets
from pes_ros.data.episodes.setup_check import require_same_setup
from pes_ros.data.samples.decoding import DecodedEpisode, EpisodeDecoder
from pes_ros.data.samples.views import RenderFunction
from pes_ros.data.versions import merge_versions
from pes_ros.errors import PesError
from pes_ros.system.atomic_io import create_temporary_directory
from pes_ros.system.progress import print_status
from pes_ros.vision.preprocessing import Camera


@dataclass(frozen=True)
class DomainTask:
    """A task text in either the source domain or the target domain."""

    text: str
    is_source_domain: bool


@dataclass(frozen=True)
class TrainingSet:
    """The n training frames of datasets, in episode order. The target domain comes first."""

    info: EpisodeInfo
    """The first episode's metadata."""
    digest: str
    cameras: dict[str, Camera]
    images: dict[str, ImageArray]
    """The encoder inputs (n, height, width, 3 or 4) of each slot, memory-mapped from a file."""
    states: Array
    """The robot states (n, state_width)."""
    action_chunks: Array
    """The action labels (n, chunk_length, axes)."""
    episode_indices: Array
    """The index (n,) of each frame's episode in `episode_ids`."""
    segment_indices: Array
    """The index (n,) of each frame's demonstration segment."""
    is_scripted: bool
    """Whether all actions are the scripted expert's."""
    tasks: tuple[DomainTask, ...]
    task_indices: Array
    """The index (n,) of each frame's task in `tasks`."""
    label_spans: list[LabelSpan]
    """Each frame's language label. Empty unless `load_labels` was set."""
    label_sources: set[str]
    episode_ids: tuple[str, ...]
    episode_dataset_indices: tuple[int, ...]
    """The index of each episode's dataset, among the target datasets and then the sources."""
    versions: dict[str, list[str]]
    """The versions of the simulator's packages that the episodes name."""

    @property
    def action_space(self) -> ActionSpace:
        return self.info.robot.action_space

    @cached_property
    def source_domain_mask(self) -> Array:
        """A mask (n,) of the frames that belong to a source domain."""
        return np.array([task.is_source_domain for task in self.tasks]).take(self.task_indices)


def load_training_set(
    dataset: Path | Sequence[Path],
    cameras: Mapping[str, Camera],
    chunk_length: int,
    render: RenderFunction,
    scratch_directory: Path,
    keep_idle: bool = False,
    source_datasets: Sequence[Path] = (),
    load_labels: bool = False,
) -> TrainingSet:
    """Decode the target domain's `dataset` and any `source_datasets` into one training set.

    `dataset` may be several datasets of one setup. An episode that is in several is used once.
    The images go into unnamed files in `scratch_directory`, so they need not fit in memory.
    """
    targets = list_datasets(dataset)
    inputs = [(path, cameras) for path in targets]
    inputs += [(path, _get_source_domain_cameras(path, cameras)) for path in source_datasets]
    with ExitStack() as stack:
        directory = stack.enter_context(create_temporary_directory(scratch_directory))
        image_files: dict[str, BinaryIO] = {
            slot: stack.enter_context(tempfile.TemporaryFile(dir=scratch_directory))
            for slot in cameras
        }
        builder = _TrainingSetBuilder(image_files, load_labels)
        for dataset_index, (path, dataset_cameras) in enumerate(inputs):
            decoder = EpisodeDecoder(
                cameras=dataset_cameras,
                chunk_length=chunk_length,
                render=render,
                keep_idle=keep_idle,
                directory=directory,
            )
            is_source_domain = dataset_index >= len(targets)
            earlier_digests = set() if is_source_domain else set(builder.episode_digests)
            duplicate_count = 0
            for decoded in decoder.decode_dataset(path):
                info = decoded.episode.info
                first_info = builder.infos[0] if builder.infos else info
                if is_source_domain:
                    _require_same_actions(info, first_info, path, targets[0])
                else:
                    require_same_setup(first_info, info, f"Training on {targets[0]} and {path}")
                if decoded.episode.digest in earlier_digests:
                    duplicate_count += 1
                else:
                    builder.add_episode(decoded, dataset_index, is_source_domain)
            if duplicate_count:
                print_status(
                    f"Skipped {duplicate_count} episodes of {path} that an earlier dataset has."
                )
        return builder.build(cameras)


class _TrainingSetBuilder:
    """Concatenates decoded episodes. Their images are appended to `image_files`, by slot."""

    def __init__(self, image_files: Mapping[str, BinaryIO], load_labels: bool) -> None:
        self.infos: list[EpisodeInfo] = []
        self.episode_digests: set[str] = set()
        self._dataset_indices: list[int] = []
        self._image_files = image_files
        self._load_labels = load_labels
        self._digest = hashlib.sha256()
        self._is_scripted = True
        self._states: list[Array] = []
        self._action_chunks: list[Array] = []
        self._index_rows: list[tuple[int, int, int]] = []
        """The episode, segment and task index of each frame."""
        self._task_indices: dict[DomainTask, int] = {}
        self._label_spans: list[LabelSpan] = []
        self._label_sources: set[str] = set()

    def add_episode(
        self, decoded: DecodedEpisode, dataset_index: int, is_source_domain: bool
    ) -> None:
        episode = decoded.episode
        task = DomainTask(episode.info.task_text, is_source_domain)
        task_index = self._task_indices.setdefault(task, len(self._task_indices))
        for slot, file in self._image_files.items():
            with decoded.image_paths[slot].open("rb") as episode_file:
                shutil.copyfileobj(episode_file, file)
            decoded.image_paths[slot].unlink()
        for segment in decoded.segments:
            index_row = len(self.infos), len(self._states), task_index
            self._index_rows += [index_row] * len(segment.frame_indices)
            self._states.append(episode.states[segment.frame_indices])
            self._action_chunks.append(segment.action_chunks)
        self.infos.append(episode.info)
        self.episode_digests.add(episode.digest)
        self._dataset_indices.append(dataset_index)
        self._digest.update(episode.digest.encode())
        self._is_scripted &= episode.is_scripted
        if self._load_labels:
            self._add_labels(decoded)

    def build(self, cameras: Mapping[str, Camera]) -> TrainingSet:
        images = {}
        for slot, file in self._image_files.items():
            file.flush()
            mapped_bytes = np.asarray(np.memmap(file, np.uint8, "r"))
            images[slot] = mapped_bytes.reshape(-1, *cameras[slot].shape)
        episode_indices, segment_indices, task_indices = np.transpose(self._index_rows)
        return TrainingSet(
            info=self.infos[0],
            digest=self._digest.hexdigest(),
            cameras=dict(cameras),
            images=images,
            states=np.concatenate(self._states),
            action_chunks=np.concatenate(self._action_chunks),
            episode_indices=episode_indices,
            segment_indices=segment_indices,
            is_scripted=self._is_scripted,
            tasks=tuple(self._task_indices),
            task_indices=task_indices,
            label_spans=self._label_spans,
            label_sources=self._label_sources,
            episode_ids=tuple(info.id for info in self.infos),
            episode_dataset_indices=tuple(self._dataset_indices),
            versions=merge_versions(info.versions for info in self.infos),
        )

    def _add_labels(self, decoded: DecodedEpisode) -> None:
        labels = read_labels(decoded.episode)
        frame_spans = labels.get_frame_spans(decoded.episode)
        for segment in decoded.segments:
            self._label_spans += [frame_spans[index] for index in segment.frame_indices]
        self._label_sources.add(labels.source)
        self._digest.update(json.dumps(asdict(labels)).encode())


def _require_same_actions(
    info: EpisodeInfo, first_info: EpisodeInfo, dataset: Path, first_dataset: Path
) -> None:
    if info.rate_hz != first_info.rate_hz:
        raise PesError(
            f"{dataset} has actions at {info.rate_hz:g} Hz, and {first_dataset} at "
            f"{first_info.rate_hz:g} Hz. Both domains need one rate."
        )
    if info.robot.action_space is not first_info.robot.action_space:
        raise PesError(
            f"{dataset} was recorded on {info.robot} and {first_dataset} on {first_info.robot}. "
            "Both domains need the same action space."
        )


def _get_source_domain_cameras(dataset: Path, cameras: Mapping[str, Camera]) -> dict[str, Camera]:
    """Return the cameras of `dataset` in the slots of `cameras`, with the same image shapes."""
    source_cameras = get_dataset_cameras(dataset, Camera.image_size_px)
    if missing_slots := [slot for slot in cameras if slot not in source_cameras]:
        raise PesError(
            f"{dataset} has no camera in the slot {missing_slots[0]}. Record one, or exclude the "
            "slot with `without`."
        )
    return {
        slot: replace(
            source_cameras[slot],
            image_size_px=camera.image_size_px,
            aspect_ratio=camera.aspect_ratio,
            depth=camera.depth,
        )
        for slot, camera in cameras.items()
    }
