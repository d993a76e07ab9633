"""Detection of grasps, and of each frame's stage, from the robot's state alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import find_objects, label

from pes_ros.core.actions import compute_chunk_times
from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import CARTESIAN, GRIPPER, POSITION
from pes_ros.data.annotation import stages
from pes_ros.data.episodes.episode import Episode, extract_first_actions
from pes_ros.errors import PesError

_MIN_CLOSING_FRACTION = 0.05
"""The smallest decrease of the opening that counts as closing."""
_MAX_EMPTY_OPENING = 0.1
"""The largest opening of a closed gripper that holds nothing."""
_STALL_SPEED_FRACTION = 0.3
"""The fingers have closed when their speed falls to this fraction of its peak."""
_MIN_LIFT_M = 0.02


@dataclass(frozen=True)
class GraspEvent:
    """The frame indices of one cycle of closing and opening the gripper."""

    close_command_index: int
    closed_index: int
    open_command_index: int
    """The episode's length, if the gripper was never commanded to open."""


def find_grasp_events(episode: Episode) -> list[GraspEvent]:
    """Return the grasps that lifted an object.

    A gripper that reports only open or closed cannot show an empty grasp, so all its lifts count.
    """
    if episode.info.robot.joints:
        raise PesError(
            f"Episode {episode.info.id} is in joint space. Hindsight labels need the tool's pose."
        )
    times_ns, actions = extract_first_actions(episode.executed_chunks, CARTESIAN)
    command_times_ns = compute_chunk_times(episode.stamps_ns, 1, episode.info.rate_hz)[:, 0]
    commanded_openings = np.interp(
        command_times_ns - times_ns[0], times_ns - times_ns[0], actions[:, GRIPPER]
    )
    openings = episode.states[:, GRIPPER]
    heights_m = episode.states[:, 2]
    events = list(_detect_closings(commanded_openings, openings))
    nonempty_events = [
        event for event in events if openings[event.closed_index] > _MAX_EMPTY_OPENING
    ]
    return [
        event
        for event in nonempty_events or events
        if np.ptp(heights_m[event.closed_index : event.open_command_index + 1]) > _MIN_LIFT_M
    ]


def infer_stages(
    states: Array, events: Sequence[GraspEvent], goals: Sequence[Array | None]
) -> list[str]:
    """Return the stage of each of the Cartesian `states` (n, state_width).

    `goals` has the final position (3,) of each event's object, or None if it has no goal.
    """
    positions = states[:, POSITION]
    frame_stages: list[str] = []
    release_position = None

    def compute_offset_m(index: int, point: Array | None) -> float:
        return np.inf if point is None else float(np.hypot(*(positions[index] - point)[:2]))

    for event, goal in zip(events, goals, strict=True):
        grasp_position = positions[event.closed_index]
        for index in range(len(frame_stages), event.close_command_index):
            if compute_offset_m(index, release_position) < stages.MAX_HORIZONTAL_OFFSET_M:
                frame_stages.append(stages.RELEASE)
            else:
                offset_m = compute_offset_m(index, grasp_position)
                frame_stages.append(stages.classify_reaching_stage(offset_m))
        frame_stages += [stages.GRASP] * (event.closed_index - event.close_command_index)
        for index in range(event.closed_index, event.open_command_index):
            height_m = positions[index, 2] - grasp_position[2]
            offset_m = compute_offset_m(index, goal)
            frame_stages.append(stages.classify_holding_stage(height_m, offset_m))
        release_index = min(event.open_command_index, len(positions) - 1)
        is_at_goal = compute_offset_m(release_index, goal) < stages.MAX_HORIZONTAL_OFFSET_M
        release_position = goal if is_at_goal else None
    final_stage = stages.APPROACH if release_position is None else stages.RELEASE
    return frame_stages + [final_stage] * (len(positions) - len(frame_stages))


def _detect_closings(commanded_openings: Array, openings: Array) -> Iterator[GraspEvent]:
    midpoint = (commanded_openings.max() + commanded_openings.min()) / 2
    for (interval,) in find_objects(label(commanded_openings < midpoint)[0]):
        if openings[: interval.stop].max() - openings[interval].min() > _MIN_CLOSING_FRACTION:
            speeds = np.append(-np.diff(openings[interval]), 0)
            peak_index = int(speeds.argmax())
            is_stalled = speeds[peak_index:] <= _STALL_SPEED_FRACTION * speeds[peak_index]
            yield GraspEvent(
                close_command_index=interval.start,
                closed_index=interval.start + peak_index + int(is_stalled.argmax()),
                open_command_index=interval.stop,
            )
