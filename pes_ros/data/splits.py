"""The split of a dataset into training episodes and held-out episodes."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.data.episodes.bag_reader import read_episode_info
from pes_ros.data.episodes.dataset import map_usable_episodes
from pes_ros.data.episodes.discovery import find_dataset_episodes
from pes_ros.data.episodes.episode import Episode
from pes_ros.data.samples.segments import extract_segments
from pes_ros.data.samples.training_set import TrainingSet
from pes_ros.errors import PesError
from pes_ros.system.progress import print_status

TRAINING_EPISODES = "training_episodes"
HELD_OUT_EPISODES = "held_out_episodes"
"""Keys of a checkpoint's provenance, from format 2 on. Each lists episode ids."""
IMPORTED_EPISODE_ID = re.compile(r".*-(?P<content>[0-9a-f]{12})-(?P<reading>[0-9a-f]{4})")
_HELD_OUT_INTERVAL = 40
_MIN_EPISODES_TO_HOLD_OUT = 4
_MAX_HELD_OUT_FRAME_COUNT = 400


@dataclass(frozen=True)
class EpisodeSplit:
    """The division of a training set into training episodes and held-out episodes."""

    held_out_mask: Array
    """A mask (n,) of the frames of the held-out episodes."""
    training_episode_ids: list[str]
    held_out_episode_ids: list[str]

    def to_provenance(self) -> dict[str, list[str]]:
        return {
            TRAINING_EPISODES: self.training_episode_ids,
            HELD_OUT_EPISODES: self.held_out_episode_ids,
        }


def split_training_set(training_set: TrainingSet, held_out: int | None = None) -> EpisodeSplit:
    """Hold out whole episodes of the target domain.

    `held_out` episodes are spaced evenly over all target datasets. By default, each dataset holds
    out the episodes that it would hold out if it were trained on alone.
    """
    target_count = training_set.episode_indices[~training_set.source_domain_mask][-1] + 1
    if held_out is None:
        dataset_indices = training_set.episode_dataset_indices[:target_count]
        _, starts, counts = np.unique(dataset_indices, return_index=True, return_counts=True)
        indices = [
            start + index
            for start, count in zip(starts.tolist(), counts.tolist(), strict=True)
            for index in select_held_out_episodes(count)
        ]
    else:
        indices = select_held_out_episodes(target_count, held_out)
    episode_ids = training_set.episode_ids
    return EpisodeSplit(
        held_out_mask=np.isin(training_set.episode_indices, indices),
        training_episode_ids=np.delete(episode_ids, indices).tolist(),
        held_out_episode_ids=[episode_ids[index] for index in indices],
    )


def split_frames(frame_count: int) -> tuple[Array, Array]:
    """Return training and held-out frame indices. The last tenth is held out: 1 to 400."""
    training_count = frame_count - min(_MAX_HELD_OUT_FRAME_COUNT, max(1, frame_count // 10))
    return np.arange(training_count), np.arange(training_count, frame_count)


def split_episodes(episode_indices: Array) -> tuple[Array, Array]:
    """Return training and held-out frame indices, given each frame's episode (n,).

    The last episodes are held out whole, so that they show unseen objects and every phase of the
    task: one, or more if they have at most as many frames as `split_frames` holds out.
    """
    _, starts = np.unique(episode_indices, return_index=True)
    training_indices, held_out_indices = split_frames(len(episode_indices))
    if len(starts) == 1:
        return training_indices, held_out_indices
    start = starts[min(int(np.searchsorted(starts, len(training_indices))), len(starts) - 1)]
    return np.arange(start), np.arange(start, len(episode_indices))


def select_held_out_episodes(episode_count: int, count: int | None = None) -> list[int]:
    """Return the indices of `count` evenly spaced episodes. By default, every 40th."""
    if count is not None:
        if count >= episode_count:
            raise PesError(f"`held_out` must be below the {episode_count} episodes, got {count}.")
        return [int(index) for index in (np.arange(count) + 0.5) * episode_count / max(1, count)]
    if episode_count >= _HELD_OUT_INTERVAL:
        return list(range(_HELD_OUT_INTERVAL - 1, episode_count, _HELD_OUT_INTERVAL))
    # A small dataset holds out its middle episode, because the last ones are often corrections.
    return [episode_count // 2] if episode_count >= _MIN_EPISODES_TO_HOLD_OUT else []


def get_episode_key(episode_id: str) -> str:
    """Return an id that stays the same when an episode is imported again with other options."""
    match = IMPORTED_EPISODE_ID.fullmatch(episode_id)
    return match["content"] if match else episode_id


def get_episode_keys(provenance: Mapping[str, Any], split: str) -> set[str]:
    """Return the keys of the episodes in `TRAINING_EPISODES` or `HELD_OUT_EPISODES`."""
    return set(map(get_episode_key, provenance.get(split, ())))


def find_unseen_episodes(dataset: Path, provenances: Iterable[Mapping[str, Any]]) -> list[Path]:
    """Return the episodes of `dataset` that no checkpoint with one of `provenances` trained on."""
    trained_keys = set()
    format_1_digests = set()
    for provenance in provenances:
        trained_keys |= get_episode_keys(provenance, TRAINING_EPISODES)
        if TRAINING_EPISODES not in provenance:
            format_1_digests.add(provenance.get("data_sha256", ""))
    if format_1_digests:
        trained_keys |= _find_training_keys_by_digest(dataset, format_1_digests)
    return [
        directory
        for directory in find_dataset_episodes(dataset)
        if get_episode_key(read_episode_info(directory).id) not in trained_keys
    ]


def _find_training_keys_by_digest(dataset: Path, data_digests: set[str]) -> set[str]:
    """A format-1 checkpoint has only the digest of its dataset, which may have grown since."""
    prefix_digest = hashlib.sha256()
    keys = []
    trained_keys = set()
    identities = map_usable_episodes(dataset, _get_key_and_digest, quiet=True)
    for key, episode_digest in filter(None, identities):
        keys.append(key)
        prefix_digest.update(episode_digest.encode())
        if prefix_digest.hexdigest() in data_digests:
            trained_keys |= set(np.delete(keys, select_held_out_episodes(len(keys))).tolist())
    if not trained_keys:
        print_status(
            "A checkpoint of format 1 lists no episodes. It was not trained on this exact dataset."
        )
    return trained_keys


def _get_key_and_digest(episode: Episode) -> tuple[str, str] | None:
    """Return None for an episode that has no training frames."""
    has_frames = any(len(segment.frame_indices) for segment in extract_segments(episode, 1))
    return (get_episode_key(episode.info.id), episode.digest) if has_frames else None
