"""The public API for writing episodes from a program that does not use ROS."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import TracebackType
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from pes_ros.config.rig import validate_slot_views
from pes_ros.core.actions import SECOND_NS, ActionChunk, Robot
from pes_ros.core.array_types import Array, ImageArray
from pes_ros.core.size_limits import MAX_EPISODE_DURATION_S, require_within_limit
from pes_ros.data.episodes.bag_writer import (
    FAILURE,
    INTERRUPTED,
    KEPT,
    MCAP_NAME,
    SUCCESS,
    EpisodeInfo,
)
from pes_ros.data.episodes.setup_check import require_matching_dataset
from pes_ros.data.recording.episode_recorder import create_episode_id
from pes_ros.data.recording.frame_validation import validate_depth, validate_image, validate_vector
from pes_ros.data.recording.recovery import recover_episodes
from pes_ros.data.recording.unfinished_bag import UnfinishedBag
from pes_ros.errors import PesError, WriteError, require_known
from pes_ros.messages import codecs, topics
from pes_ros.messages.images import encode_compressed_depth, encode_compressed_image
from pes_ros.messages.serialization import MessageHeader
from pes_ros.messages.state_codec import StateCodec
from pes_ros.system.paths import expand_user
from pes_ros.validation.field_types import Interval
from pes_ros.validation.parser import parse_value, validate_argument

_COMMAND_SOURCE = "api"
_MAX_STAMP_NS = 2**31 * SECOND_NS
"""A ROS stamp holds its seconds in an int32."""
_MAX_FRAMES_PER_PERIOD = 100
"""Stamps that are denser than this are assumed to be in a coarser unit than nanoseconds."""


@dataclass
class _OpenEpisode:
    bag: UnfinishedBag
    image_shapes: dict[str, tuple[int, ...]]
    has_explicit_stamps: bool
    first_stamp_ns: int
    last_stamp_ns: int


class EpisodeWriter:
    """Writes episodes that `pes train` reads, from raw RGB frames, states and actions.

    Call `add_frame` for each timestep and `finish_episode` after each episode. The end of the
    `with` block saves any remaining frames as an episode with the outcome `kept`, or `interrupted`
    after an exception. A finished episode is on the disk and survives a kill. The next writer, or
    `pes recover`, saves the synced part of a killed episode as `interrupted`.

    The action space is Cartesian unless `joints` is given. A policy drives only a rig with the
    same robot fields and views. Several writers and recorders may share a dataset.

    Args:
        out: The dataset's directory. It is created if necessary, and its episodes are kept.
        robot: The robot's name.
        rate_hz: The rate of the frames, and of the actions of a policy trained on them.
        task_text: What the episodes demonstrate. The attribute may be set between episodes.
        base_frame: The frame in which Cartesian poses are expressed.
        tool_point: The frame whose Cartesian pose is measured and commanded.
        gripper: The model of a Cartesian robot's gripper.
        joints: The joint names of a joint-space robot, in the order of its states and actions.
        grippers: Those of `joints` that are grippers.
        units: "si" for joints in radians and meters, or "unstated" for any other units.
        views: The name of the camera in each slot. By default, the slot's name.

    Raises:
        PesError: An argument is invalid, or `out` is not a dataset's directory.
    """

    def __init__(
        self,
        out: str | Path,
        *,
        robot: str,
        rate_hz: float,
        task_text: str = "",
        base_frame: str = "",
        tool_point: str = "",
        gripper: str = "",
        joints: Sequence[str] = (),
        grippers: Sequence[str] = (),
        units: str = "si",
        views: Mapping[str, str] | None = None,
    ) -> None:
        validate_argument("rate_hz", rate_hz, Annotated[float, Interval(ge=1, le=1000)])
        robot_fields = {
            "name": robot,
            "base_frame": base_frame,
            "tool_point": tool_point,
            "gripper": gripper,
            "joints": joints,
            "grippers": grippers,
            "units": units,
        }
        self._robot = parse_value(Robot, robot_fields)
        self._robot.validate_required_fields()
        self._rate_hz = float(rate_hz)
        self._period_ns = round(SECOND_NS / rate_hz)
        self._views = parse_value(dict[str, str], dict(views or {}))
        self._state_codec = StateCodec(self._robot)
        self._info: EpisodeInfo | None = None
        """The setup that the first frame fixed."""
        self._episode: _OpenEpisode | None = None
        self._is_closed = False
        self.task_text = task_text
        self.path = expand_user(out).absolute()
        if self.path.is_file() or (self.path / MCAP_NAME).exists():
            raise PesError(f"`out` must be a dataset's directory, but {out} is a file or episode.")
        recover_episodes(self.path)

    def __enter__(self) -> "EpisodeWriter":
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._close(KEPT if error is None else INTERRUPTED)

    def add_frame(
        self,
        images: Mapping[str, ArrayLike],
        state: ArrayLike,
        action: ArrayLike,
        *,
        depths: Mapping[str, ArrayLike] | None = None,
        stamp_ns: int | None = None,
    ) -> None:
        """Append one timestep to the current episode, or start an episode with it.

        The arrays are encoded before this returns, so the caller may reuse them. An image whose
        shorter side exceeds 200 pixels is stored as JPEG, and a smaller one as lossless PNG.

        Args:
            images: The uint8 RGB frame (height, width, 3) of each slot. All frames have the same
                slots, and each slot has one size within an episode.
            state: The measured state (axes,). For a Cartesian robot, the position in meters, the
                quaternion (x, y, z, w) and the opening from 0 (closed) to 1. Otherwise, `joints`.
            action: The absolute target (axes,) commanded on this frame, in the layout of `state`.
            depths: The depth (height, width) in meters, for the slots that have depth.
            stamp_ns: The capture time in nanoseconds, for all frames of an episode or for none.
                By default, frames are exactly one period apart.

        Raises:
            PesError: The frame is invalid, or the dataset has another setup. Nothing is written,
                and the episode can continue. If the disk fails, the episode ends unsaved.
        """
        if self._is_closed:
            raise PesError("The writer is closed.")
        depths = depths or {}
        info = self._get_frame_info(images, depths)
        shapes = self._episode.image_shapes if self._episode else {}
        frames = {slot: validate_image(slot, images[slot], shapes.get(slot)) for slot in info.views}
        depths_m = {slot: validate_depth(slot, depths[slot], frames[slot]) for slot in info.depth}
        state = validate_vector("state", state, self._robot)
        action = validate_vector("action", action, self._robot)
        frame_stamp_ns = self._get_frame_stamp_ns(stamp_ns)
        messages = self._encode_frame(info, frame_stamp_ns, frames, depths_m, state, action)
        try:
            self._episode = self._episode or _OpenEpisode(
                bag=self._open_bag(info),
                image_shapes={slot: frame.shape for slot, frame in frames.items()},
                has_explicit_stamps=stamp_ns is not None,
                first_stamp_ns=frame_stamp_ns,
                last_stamp_ns=frame_stamp_ns,
            )
            self._info = info
            self._write_messages(self._episode, frame_stamp_ns, messages)
        except OSError as error:
            raise WriteError.from_os_error(self.path, error) from error

    def finish_episode(self, outcome: str = SUCCESS) -> Path:
        """Save the current episode. The next `add_frame` starts a new one.

        Args:
            outcome: "success", "failure", or "kept" for no verdict. Training skips failures.

        Returns:
            The episode's directory, once all of it is on the disk.

        Raises:
            PesError: `outcome` is unknown, no frame was added, or the disk fails.
        """
        require_known("outcome", outcome, (SUCCESS, FAILURE, KEPT))
        return self._save_episode(outcome)

    def close(self) -> None:
        """Save any remaining frames as an episode with the outcome `kept`, and stop writing."""
        self._close(KEPT)

    def _close(self, outcome: str) -> None:
        self._is_closed = True
        if self._episode:
            self._save_episode(outcome)

    def _save_episode(self, outcome: str) -> Path:
        if not self._episode:
            raise PesError("There is no episode to finish. Call `add_frame` first.")
        bag = self._episode.bag
        self._episode = None
        try:
            return bag.finish(outcome)
        except OSError as error:
            raise WriteError.from_os_error(self.path, error) from error

    def _get_frame_info(
        self, images: Mapping[str, ArrayLike], depths: Mapping[str, ArrayLike]
    ) -> EpisodeInfo:
        """Return the setup of a frame, which must have the slots of the writer's first frame."""
        for parameter, value in (("images", images), ("depths", depths)):
            if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
                raise PesError(f"`{parameter}` must be a dict from slot names to arrays.")
        if self._info:
            for parameter, slots, expected_slots in (
                ("images", images, self._info.views),
                ("depths", depths, self._info.depth),
            ):
                if set(slots) != set(expected_slots):
                    raise PesError(
                        f"`{parameter}` has the slots {sorted(slots)}, and the first frame had "
                        f"{sorted(expected_slots)}."
                    )
            return self._info
        views = {slot: self._views.get(slot, slot) for slot in images}
        validate_slot_views(views, "`images`")
        for slot in (*self._views, *depths):
            require_known("slot", slot, views)
        return EpisodeInfo(
            id="",
            task_text="",
            robot=self._robot,
            rate_hz=self._rate_hz,
            views=views,
            depth=tuple(slot for slot in views if slot in depths),
        )

    def _get_frame_stamp_ns(self, stamp_ns: int | None) -> int:
        episode = self._episode
        if episode and episode.has_explicit_stamps != (stamp_ns is not None):
            raise PesError("`stamp_ns` must be given for all frames of an episode, or for none.")
        if stamp_ns is None:
            stamp_ns = episode.last_stamp_ns + self._period_ns if episode else time.time_ns()
        is_integer = isinstance(stamp_ns, int | np.integer)
        if not is_integer or not 0 <= stamp_ns < _MAX_STAMP_NS:
            raise PesError(
                f"`stamp_ns` must be an integer in [0, {_MAX_STAMP_NS}), got {stamp_ns!r}."
            )
        stamp_ns = int(stamp_ns)
        if episode:
            min_interval_ns = self._period_ns // _MAX_FRAMES_PER_PERIOD
            if stamp_ns - episode.last_stamp_ns < min_interval_ns:
                raise PesError(
                    f"`stamp_ns` must increase by at least {min_interval_ns} nanoseconds, got "
                    f"{stamp_ns} after {episode.last_stamp_ns}."
                )
            duration_s = (stamp_ns - episode.first_stamp_ns) / SECOND_NS
            description = "The episode's duration in seconds"
            require_within_limit(description, duration_s, MAX_EPISODE_DURATION_S)
        return stamp_ns

    def _encode_frame(
        self,
        info: EpisodeInfo,
        stamp_ns: int,
        frames: Mapping[str, ImageArray],
        depths_m: Mapping[str, Array],
        state: Array,
        action: Array,
    ) -> dict[topics.Topic, bytes]:
        messages = self._state_codec.encode_state(stamp_ns, state)
        for slot, view in info.views.items():
            header = MessageHeader(stamp_ns, view)
            image_topic = topics.IMAGE_COMPRESSED.with_prefix(slot)
            messages[image_topic] = encode_compressed_image(header, frames[slot])
            if slot in depths_m:
                depth_topic = topics.DEPTH_COMPRESSED.with_prefix(slot)
                messages[depth_topic] = encode_compressed_depth(header, depths_m[slot])
        chunk = ActionChunk.from_rate(
            stamp_ns, action[None], self._rate_hz, self._robot, _COMMAND_SOURCE
        )
        messages[topics.EXECUTED_ACTION] = codecs.encode_chunk(chunk)
        return messages

    def _open_bag(self, setup: EpisodeInfo) -> UnfinishedBag:
        validate_argument("task_text", self.task_text, str)
        info = replace(setup, id=create_episode_id(), task_text=self.task_text)
        require_matching_dataset(info, self.path)
        return UnfinishedBag(self.path, info)

    def _write_messages(
        self, episode: _OpenEpisode, stamp_ns: int, messages: Mapping[topics.Topic, bytes]
    ) -> None:
        try:
            for topic, raw in messages.items():
                episode.bag.write(topic, stamp_ns, raw)
            episode.last_stamp_ns = stamp_ns
            episode.bag.sync_if_due()
        except BaseException:
            # The bag may end in a partial record, so only recovery may close it.
            self._episode = None
            episode.bag.abandon()
            raise
