"""The public view of one episode, as NumPy arrays with one row per frame."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.data.episodes.episode import Episode
from pes_ros.errors import PesError
from pes_ros.messages.images import decode_compressed_depth


class DatasetEpisode:
    """One episode of a `Dataset`. `len(episode)` is its number of frames, n.

    States and actions have one column for each of `axes`. For a Cartesian robot those are the tool
    point's position in meters in the base frame, its quaternion (x, y, z, w), and the gripper's
    opening from 0 (closed) to 1 (open). For a joint-space robot they are the joint positions, in
    radians or meters unless `metadata["robot"]["units"]` is "unstated".

    Attributes:
        id: The name of the episode's directory.
        path: That directory.
        outcome: "success", "failure", "kept" (saved without a verdict) or "interrupted".
        task_text: What the episode demonstrates.
        rate_hz: The rate of the actions. Recorded cameras may have another rate.
        axes: The name of each column of `states` and `actions`.
        metadata: All stored metadata, such as `robot`, `views`, `crops`, `sim_task` and `seed`.
        stamps_ns: The capture time (n,) of each frame, as int64 nanoseconds.
        states: The measured state (n, axes) at each frame, as float64.
        actions: The absolute target (n, axes) one period after each frame, as float64. It is NaN
            throughout if the episode has no action.
        sources: What commanded each of those actions (n,), such as "teleop", "policy" or "hold".
    """

    def __init__(self, episode: Episode) -> None:
        self._episode = episode
        self.id = episode.directory.name
        self.path = episode.directory
        self.outcome = episode.outcome
        self.task_text = episode.info.task_text
        self.rate_hz = episode.info.rate_hz
        self.axes = episode.action_space.axes
        self.metadata: dict[str, Any] = asdict(episode.info)
        self.stamps_ns: Array = episode.stamps_ns.copy()
        self.states: Array = episode.states[:, : len(self.axes)].copy()
        self.actions: Array = np.full_like(self.states, np.nan)
        if len(episode) and len(episode.actions):
            self.actions = episode.compute_action_chunks(1)[:, 0]
        self.sources: Array = episode.sources

    def __len__(self) -> int:
        return len(self.stamps_ns)

    def __repr__(self) -> str:
        return f"DatasetEpisode(id={self.id!r}, outcome={self.outcome!r}, frames={len(self)})"

    @cached_property
    def images(self) -> dict[str, ImageArray]:
        """The uncropped uint8 RGB frames (n, height, width, 3) of each slot, decoded on first use.

        They are held in memory. For a long episode, use `iterate_images`.
        """
        stacks = {slot: np.empty((0, 0, 0, 3), np.uint8) for slot in self._episode.info.views}
        for index, frames in enumerate(self.iterate_images()):
            for slot, frame in frames.items():
                if not index:
                    stacks[slot] = np.empty((len(self), *frame.shape), np.uint8)
                elif frame.shape != stacks[slot].shape[1:]:
                    raise PesError(
                        f"The {slot} frames of episode {self.id} change their size at index "
                        f"{index}, so they form no array. Use `iterate_images`."
                    )
                stacks[slot][index] = frame
        return stacks

    @cached_property
    def depths(self) -> dict[str, Array]:
        """The float32 depth (n, height, width) in meters by slot, with NaN for no reading."""
        depths_m: dict[str, list[Array]] = {slot: [] for slot in self._episode.info.depth}
        for frames in self._episode.read_compressed_frames() if depths_m else ():
            for slot, frame in frames.items():
                if frame.depth:
                    depths_m[slot].append(decode_compressed_depth(frame.depth)[1])
        return {slot: np.array(values, np.float32) for slot, values in depths_m.items()}

    def iterate_images(self) -> Iterator[dict[str, ImageArray]]:
        """Yield each frame's uint8 RGB images (height, width, 3) by slot, in bounded memory."""
        for frames in self._episode.read_compressed_frames():
            yield {slot: frame.decode_color() for slot, frame in frames.items()}

    def to_dict(self) -> dict[str, Any]:
        """Return the arrays, `id`, `outcome` and `task_text`, in a form that PyTorch collates."""
        return {
            "id": self.id,
            "outcome": self.outcome,
            "task_text": self.task_text,
            "images": self.images,
            "depths": self.depths,
            "states": self.states,
            "actions": self.actions,
            "stamps_ns": self.stamps_ns,
        }
