"""Training data for adapting an encoder: the new camera's images, paired with the old cameras'."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pes_ros.core.actions import HOLD
from pes_ros.core.array_types import Array, ImageArray
from pes_ros.data.anchors.replay_plan import find_finished_replays, match_replay_frames
from pes_ros.data.episodes.dataset import map_usable_episodes
from pes_ros.data.episodes.discovery import find_dataset_episodes, list_episode_directories
from pes_ros.data.episodes.episode import Episode, read_episode
from pes_ros.data.samples.views import RenderFunction, load_camera_images
from pes_ros.data.splits import get_episode_key
from pes_ros.errors import PesError
from pes_ros.vision.preprocessing import Camera

NEW_CAMERA_SLOT = "/new"
"""The key of the new camera among the slots. It is not a valid slot name, so it never collides."""
MAX_PAIR_COUNT = 7000
_MIN_PAIR_COUNT = 30
_MIN_FRAMES_PER_EPISODE = 50
"""A large dataset is subsampled, because many episodes are more diverse than a few whole ones."""


@dataclass(frozen=True)
class AdaptationPairs:
    """The images of several cameras at n timesteps."""

    images: dict[str, ImageArray]
    """The encoder inputs (n, height, width, channels) of each slot and of `NEW_CAMERA_SLOT`."""
    states: Array
    """The robot states (n, state_width)."""
    actions: Array
    """The action (n, axes) that followed each timestep."""
    episode_indices: Array
    """The index (n,) of each timestep's episode in `episode_ids`."""
    duration_s: float
    """The total duration of those episodes."""
    episode_ids: tuple[str, ...]


@dataclass(frozen=True)
class _EpisodePairs:
    images: dict[str, ImageArray]
    states: Array
    actions: Array
    duration_s: float
    episode_id: str


def load_simultaneous_pairs(
    dataset: Path,
    cameras: Mapping[str, Camera],
    render: RenderFunction,
    max_episodes: int | None,
    held_out: Collection[str] = (),
) -> AdaptationPairs:
    """Load the images of all `cameras` at the same timesteps, recorded or else rendered.

    Episodes whose key is in `held_out` are skipped, unless the dataset has no others.
    """
    if all(get_episode_key(path.name) in held_out for path in find_dataset_episodes(dataset)):
        held_out = ()
    episode_count = min(len(list_episode_directories(dataset)) or 1, max_episodes or MAX_PAIR_COUNT)
    frames_per_episode = max(_MIN_FRAMES_PER_EPISODE, MAX_PAIR_COUNT // episode_count)

    def load_episode_pairs(episode: Episode) -> _EpisodePairs | None:
        if get_episode_key(episode.info.id) in held_out:
            return None
        commanded_indices = np.flatnonzero(episode.sources != HOLD)
        frame_indices = _subsample_evenly(commanded_indices, frames_per_episode)
        return _EpisodePairs(
            images=load_camera_images(episode, frame_indices, cameras, render),
            states=episode.states[frame_indices],
            actions=episode.compute_action_chunks(1)[frame_indices, 0],
            duration_s=episode.duration_s,
            episode_id=episode.info.id,
        )

    parts = filter(None, map_usable_episodes(dataset, load_episode_pairs, quiet=True))
    return _concatenate_pairs(parts, max_episodes, dataset)


def load_replay_pairs(
    dataset: Path,
    replays: Path,
    cameras: Mapping[str, Camera],
    render: RenderFunction,
    max_episodes: int | None,
) -> AdaptationPairs:
    """Pair the frames of `dataset` with the new camera's frames at the same pose in `replays`."""
    parts = _iterate_replay_pairs(dataset, replays, cameras, render)
    return _concatenate_pairs(parts, max_episodes, replays)


def _iterate_replay_pairs(
    dataset: Path, replays: Path, cameras: Mapping[str, Camera], render: RenderFunction
) -> Iterator[_EpisodePairs]:
    old_cameras = dict(cameras)
    new_cameras = {NEW_CAMERA_SLOT: old_cameras.pop(NEW_CAMERA_SLOT)}
    for episode_id, replay_directory in find_finished_replays(replays).items():
        if not (dataset / episode_id).is_dir():
            raise PesError(
                f"{replay_directory} replays the episode {episode_id}, which {dataset} lacks."
            )
        original = read_episode(dataset / episode_id)
        replay = read_episode(replay_directory)
        frame_indices = _subsample_evenly(np.arange(len(original)), MAX_PAIR_COUNT // 10)
        replay_indices = match_replay_frames(original, frame_indices, replay)
        is_matched = replay_indices >= 0
        frame_indices = frame_indices[is_matched]
        unique_indices, inverse = np.unique(replay_indices[is_matched], return_inverse=True)
        new_images = load_camera_images(replay, unique_indices, new_cameras, render)
        images = load_camera_images(original, frame_indices, old_cameras, render)
        images[NEW_CAMERA_SLOT] = new_images[NEW_CAMERA_SLOT][inverse]
        yield _EpisodePairs(
            images=images,
            states=original.states[frame_indices],
            actions=original.compute_action_chunks(1)[frame_indices, 0],
            duration_s=replay.duration_s,
            episode_id=original.info.id,
        )


def _subsample_evenly(values: Array, max_count: int) -> Array:
    indices = np.linspace(0, len(values) - 1, min(max_count, len(values))).astype(int)
    return np.take(values, indices)


def _concatenate_pairs(
    episode_pairs: Iterable[_EpisodePairs], max_episodes: int | None, source: Path
) -> AdaptationPairs:
    """Consume `episode_pairs` only until `MAX_PAIR_COUNT` or `max_episodes` is reached."""
    parts = []
    frame_count = 0
    for part in episode_pairs:
        parts.append(part)
        frame_count += len(part.states)
        if frame_count >= MAX_PAIR_COUNT or len(parts) == max_episodes:
            break
    if frame_count < _MIN_PAIR_COUNT:
        raise PesError(
            f"{source} has {frame_count} frames to adapt on; {_MIN_PAIR_COUNT} are needed."
        )
    slots = parts[0].images
    return AdaptationPairs(
        images={slot: np.concatenate([part.images[slot] for part in parts]) for slot in slots},
        states=np.concatenate([part.states for part in parts]),
        actions=np.concatenate([part.actions for part in parts]),
        episode_indices=np.repeat(np.arange(len(parts)), [len(part.states) for part in parts]),
        duration_s=sum(part.duration_s for part in parts),
        episode_ids=tuple(part.episode_id for part in parts),
    )
