"""Random access to a dataset's training frames, for a training loop of the user's own."""

import operator
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.data.episodes.bag_reader import MessageLocation, index_messages, read_messages_at
from pes_ros.data.episodes.episode import CompressedFrame, Episode
from pes_ros.data.samples.segments import extract_segments
from pes_ros.messages import topics


@dataclass(frozen=True)
class _EpisodeSamples:
    """The n training frames of one episode."""

    directory: Path
    episode_index: int
    task_text: str
    slots: tuple[str, ...]
    frame_indices: Array
    states: Array
    action_chunks: Array
    image_locations: list[list[MessageLocation]]
    """The location (n, slots) of each image in the bag."""


class FrameDataset:
    """A sequence of training samples that a PyTorch `DataLoader` can shuffle and batch.

    `Dataset.get_training_frames` creates it. Images are read from the disk on each access, so
    memory does not grow with their size. Each sample is a dict with these keys:

    - `images`: the uncropped uint8 RGB frame (height, width, 3) of each slot.
    - `state`: the float32 state (axes,).
    - `actions`: the float32 absolute actions (chunk_length, axes) that follow, one period apart.
    - `task_text`, `episode_index` (in the `Dataset`) and `frame_index` (in that episode).
    """

    def __init__(
        self, episodes: Iterable[tuple[int, Episode]], chunk_length: int, keep_idle: bool
    ) -> None:
        parts = (_index_episode(*item, chunk_length, keep_idle) for item in episodes)
        self._parts = [part for part in parts if part]
        self._starts = list(accumulate((len(part.states) for part in self._parts), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = range(len(self))[operator.index(index)]
        part_index = bisect_right(self._starts, index) - 1
        part = self._parts[part_index]
        row = index - self._starts[part_index]
        messages = read_messages_at(part.directory, part.image_locations[row])
        return {
            "images": {
                slot: CompressedFrame(raw).decode_color()
                for slot, raw in zip(part.slots, messages, strict=True)
            },
            "state": part.states[row].astype(np.float32),
            "actions": part.action_chunks[row].astype(np.float32),
            "task_text": part.task_text,
            "episode_index": part.episode_index,
            "frame_index": int(part.frame_indices[row]),
        }


def _index_episode(
    episode_index: int, episode: Episode, chunk_length: int, keep_idle: bool
) -> _EpisodeSamples | None:
    segments = list(extract_segments(episode, chunk_length, keep_idle))
    if not segments:
        return None
    frame_indices = np.concatenate([segment.frame_indices for segment in segments])
    image_topics = [topics.IMAGE_COMPRESSED.with_prefix(slot) for slot in episode.info.views]
    locations = index_messages(episode.directory, image_topics)
    return _EpisodeSamples(
        directory=episode.directory,
        episode_index=episode_index,
        task_text=episode.info.task_text,
        slots=tuple(episode.info.views),
        frame_indices=frame_indices,
        states=episode.states[frame_indices, : len(episode.action_space.axes)],
        action_chunks=np.concatenate([segment.action_chunks for segment in segments]),
        image_locations=[
            [locations[key] for key in zip(image_topics, stamps_ns, strict=True)]
            for stamps_ns in episode.view_stamps_ns[frame_indices].tolist()
        ],
    )
