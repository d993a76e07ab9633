"""Anchor selection: k-means on images and states, then the frame nearest to each cluster center."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.core.size_limits import (
    MAX_ANCHOR_TIMESTEP_COUNT,
    MAX_CHECKPOINT_BYTES,
    require_within_limit,
)
from pes_ros.data.anchors.anchor_set import AnchorInfo, AnchorSet, get_view_key
from pes_ros.data.episodes.bag_writer import EpisodeInfo
from pes_ros.data.episodes.dataset import (
    MIN_EPISODES_PER_WORKER,
    get_dataset_cameras,
    list_datasets,
    map_usable_episodes,
)
from pes_ros.data.episodes.episode import Episode
from pes_ros.data.episodes.setup_check import require_same_setup
from pes_ros.data.samples.segments import extract_segments
from pes_ros.data.samples.views import iterate_camera_frames, load_camera_images
from pes_ros.errors import PesError
from pes_ros.system.parallel import parallel_map
from pes_ros.validation.field_types import Interval, NonNegativeInt, PositiveInt
from pes_ros.validation.parser import validate_fields
from pes_ros.vision.lenses.effects import Lens
from pes_ros.vision.preprocessing import Camera, ImagePreprocessor
from pes_ros.vision.thumbnails import compute_thumbnails

_CANDIDATES_PER_TIMESTEP = 8
_MIN_FRAME_COUNT = 10
_PCA_COMPONENT_COUNT = 32


@dataclass(frozen=True)
class AnchorSettings:
    """The size of an anchor set and the seed of its selection."""

    count: PositiveInt = 1024
    """The number of anchors. A small dataset gives fewer."""
    probes: Annotated[int, Interval(ge=2)] = 64
    """The number of additional timesteps that are used only to check an encoder's compatibility."""
    seed: NonNegativeInt = 0
    """The seed of the frame sampling and of k-means."""

    def __post_init__(self) -> None:
        validate_fields(self)
        timestep_count = self.count + self.probes
        require_within_limit("Anchors and probes", timestep_count, MAX_ANCHOR_TIMESTEP_COUNT)


@dataclass(frozen=True)
class _FrameReference:
    episode: Episode
    frame_index: int


_FrameDecoder = Callable[[Episode, list[int], Mapping[str, Camera]], dict[str, ImageArray]]
"""Returns an array for each camera, with one entry for each of an episode's frame indices."""


def select_anchors(
    dataset: Path | Sequence[Path], settings: AnchorSettings, image_size_px: int
) -> AnchorSet:
    """Select diverse training frames of `dataset` as anchors, and random ones as probes.

    `dataset` may be several datasets of one setup. The first determines the cameras' crops.
    """
    datasets = list_datasets(dataset)
    rng = np.random.default_rng(settings.seed)
    timestep_count = settings.count + settings.probes
    cameras = {
        get_view_key(camera): camera.with_lens(Lens("none"))
        for camera in get_dataset_cameras(datasets[0], image_size_px).values()
    }
    image_bytes = timestep_count * sum(math.prod(camera.shape) for camera in cameras.values())
    remedy = "Select the anchors with a smaller `count` or `image_size_px`."
    require_within_limit("Bytes in the anchor images", image_bytes, MAX_CHECKPOINT_BYTES, remedy)
    frames = _sample_frames(datasets, _CANDIDATES_PER_TIMESTEP * timestep_count, rng)
    if len(frames) < _MIN_FRAME_COUNT:
        names = " with ".join(map(str, datasets))
        raise PesError(f"{names} has {len(frames)} frames; anchors need {_MIN_FRAME_COUNT}.")

    probe_count = min(settings.probes, len(frames) // 5)
    probe_indices, candidate_indices = np.split(rng.permutation(len(frames)), [probe_count])
    features = _compute_features(frames, cameras)[candidate_indices]
    anchor_indices = candidate_indices[_find_cluster_representatives(features, settings)]
    order = np.concatenate([rng.permutation(anchor_indices), probe_indices])
    return _build_anchor_set([frames[index] for index in order], len(anchor_indices), cameras)


def _sample_frames(
    datasets: list[Path], count: int, rng: np.random.Generator
) -> list[_FrameReference]:
    """Return a uniform reservoir sample of at most `count` training frames."""
    reservoir: dict[int, _FrameReference] = {}
    frame_count = 0
    for episode, frame_indices in _iterate_candidate_episodes(datasets):
        for frame_index in frame_indices:
            frame_count += 1
            index = frame_count - 1 if frame_count <= count else int(rng.integers(frame_count))
            if index < count:
                reservoir[index] = _FrameReference(episode, frame_index)
    return list(reservoir.values())


def _iterate_candidate_episodes(datasets: list[Path]) -> Iterator[tuple[Episode, list[int]]]:
    """An anchor set refers to episodes by id, so only the first episode with an id is used."""
    infos: dict[str, EpisodeInfo] = {}
    for dataset in datasets:
        for episode, indices in map_usable_episodes(dataset, _list_training_frames, quiet=True):
            first_info = next(iter(infos.values()), episode.info)
            require_same_setup(first_info, episode.info, f"Anchors of {datasets[0]} and {dataset}")
            if episode.info.id not in infos:
                infos[episode.info.id] = episode.info
                yield episode, indices


def _list_training_frames(episode: Episode) -> tuple[Episode, list[int]]:
    segments = extract_segments(episode, 1)
    frame_indices = [index for segment in segments for index in segment.frame_indices.tolist()]
    return replace(episode, executed_chunks=[]), frame_indices


def _compute_features(frames: list[_FrameReference], cameras: Mapping[str, Camera]) -> Array:
    """Each camera and the robot state get equal variance, so that no bright view dominates."""
    # scikit-learn is imported on use, because `pes anchors --help` must work without it.
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import StandardScaler

    states = np.array([frame.episode.states[frame.frame_index] for frame in frames])
    state_features = frames[0].episode.action_space.compute_state_features(states)
    parts = [StandardScaler().fit_transform(state_features)]
    # Candidates are held only as thumbnails, so that memory does not grow with the image size.
    for thumbnails in _decode_frames(frames, cameras, _decode_thumbnails).values():
        pca = PCA(min(_PCA_COMPONENT_COUNT, len(thumbnails)), random_state=0)
        parts.append(pca.fit_transform(thumbnails.astype(np.float32)))
    return np.hstack([part / max(np.sqrt(part.var(axis=0).sum()), 1e-9) for part in parts])


def _find_cluster_representatives(features: Array, settings: AnchorSettings) -> Array:
    """Return the index of the row of `features` that is nearest to each k-means center."""
    from sklearn.cluster import KMeans, kmeans_plusplus

    cluster_count = min(settings.count, len(np.unique(features, axis=0)))
    # KMeans's default initialization tries several candidates per center, which dominates its time.
    initial_centers, _ = kmeans_plusplus(
        features, cluster_count, random_state=settings.seed, n_local_trials=1
    )
    kmeans = KMeans(cluster_count, init=initial_centers, n_init=1, max_iter=30).fit(features)
    distances = np.linalg.norm(features - kmeans.cluster_centers_[kmeans.labels_], axis=1)
    order = distances.argsort()
    _, first_occurrences = np.unique(kmeans.labels_[order], return_index=True)
    return np.asarray(order[first_occurrences])


def _build_anchor_set(
    frames: list[_FrameReference], anchor_count: int, cameras: Mapping[str, Camera]
) -> AnchorSet:
    info = AnchorInfo(
        count=anchor_count,
        episodes=tuple(frame.episode.info.id for frame in frames),
        sim_task=frames[0].episode.info.sim_task,
        task_texts=tuple(frame.episode.info.task_text for frame in frames),
    )
    stamps_ns = [frame.episode.stamps_ns[frame.frame_index] for frame in frames]
    snapshots = [
        frame.episode.snapshots[frame.frame_index]
        for frame in frames
        if frame.episode.snapshots is not None
    ]
    return AnchorSet(
        info=info,
        stamps_ns=np.array(stamps_ns, np.int64),
        snapshots=np.array(snapshots) if info.sim_task else None,
        view_images=_decode_frames(frames, cameras, partial(load_camera_images, render=None)),
    )


def _decode_frames(
    frames: list[_FrameReference], cameras: Mapping[str, Camera], decode: _FrameDecoder
) -> dict[str, ImageArray]:
    """Return each camera's array in the order of `frames`, reading each episode once."""
    indices_by_episode = defaultdict(list)
    for index in sorted(range(len(frames)), key=lambda index: frames[index].frame_index):
        indices_by_episode[frames[index].episode.directory].append(index)
    groups = list(indices_by_episode.values())
    tasks = [
        (frames[group[0]].episode, [frames[index].frame_index for index in group])
        for group in groups
    ]
    parts = list(
        parallel_map(lambda task: decode(*task, cameras), tasks, None, MIN_EPISODES_PER_WORKER)
    )
    order = np.concatenate(groups).argsort()
    return {key: np.concatenate([part[key] for part in parts])[order] for key in cameras}


def _decode_thumbnails(
    episode: Episode, frame_indices: list[int], cameras: Mapping[str, Camera]
) -> dict[str, ImageArray]:
    preprocessors = {key: ImagePreprocessor(camera) for key, camera in cameras.items()}
    thumbnails = defaultdict(list)
    for frames in iterate_camera_frames(episode, frame_indices, cameras, None):
        for key, frame in frames.items():
            thumbnails[key].append(compute_thumbnails(preprocessors[key](frame)[None]))
    return {key: np.concatenate(parts) for key, parts in thumbnails.items()}
