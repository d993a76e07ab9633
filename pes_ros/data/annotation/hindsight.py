"""Hindsight labels for an episode that has no recorded expert stages.

The robot's state shows when an object was carried. An object detector shows which object it was,
and whether it reached the container.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.core.cartesian_space import POSITION
from pes_ros.data.annotation.grasp_events import GraspEvent, find_grasp_events, infer_stages
from pes_ros.data.annotation.templates import TaskTemplates
from pes_ros.data.episodes.episode import Episode
from pes_ros.data.samples.views import iterate_camera_frames
from pes_ros.errors import PesError
from pes_ros.vision.preprocessing import Camera

BoundingBoxes = dict[str, Array]
"""The left, top, right and bottom of each detected object, as fractions of the frame, by name."""
DetectFunction = Callable[[ImageArray, Sequence[str]], BoundingBoxes]

_SETTLING_TIME_S = 0.5


class AmbiguousEpisodeError(PesError):
    """One episode cannot be labeled. Other episodes of its dataset are unaffected."""


def infer_frame_labels(
    episode: Episode,
    slot: str,
    templates: TaskTemplates,
    objects: Sequence[str],
    detect: DetectFunction,
) -> list[tuple[str, str]]:
    """Return each frame's stage and sentence. The camera in `slot` must be stationary."""
    events = find_grasp_events(episode)
    if not events:
        raise AmbiguousEpisodeError("the gripper carries nothing")
    settled_indices = _find_settled_frames(episode, events)
    frame_indices = sorted({0, *settled_indices})
    names = [*objects, templates.container] if templates.container else list(objects)
    cameras = {slot: Camera(episode.info.views[slot])}
    all_frames = iterate_camera_frames(episode, frame_indices, cameras, None)
    detections = {
        index: detect(frames[slot], names)
        for index, frames in zip(frame_indices, all_frames, strict=True)
    }

    last_boxes = dict(detections[0])
    moved_objects: list[str] = []
    is_in_container: list[bool | None] = []
    for index in settled_indices:
        boxes = detections[index]
        moved_object = _find_moved_object(objects, last_boxes, boxes)
        moved_objects.append(moved_object)
        # The first frame is preferred for the container, because the arm occludes it later.
        container_box = last_boxes.get(templates.container, boxes.get(templates.container))
        is_in_container.append(_is_in_container(boxes.get(moved_object), container_box))
        last_boxes |= {name: box for name, box in boxes.items() if name in objects}

    goals: list[Array | None] = [None] * len(events)
    if templates.container:
        goals = _infer_goal_positions(episode.states, events, moved_objects, is_in_container)
    frame_stages = infer_stages(episode.states, events, goals)
    event_indices = np.searchsorted(settled_indices[:-1], np.arange(len(episode)))
    return [
        (stage, replace(templates, object=moved_objects[event_index]).format_sentence(stage))
        for stage, event_index in zip(frame_stages, event_indices, strict=True)
    ]


def _find_settled_frames(episode: Episode, events: Sequence[GraspEvent]) -> list[int]:
    """Return, for each event, the index of a frame in which the released object is at rest."""
    settling_frame_count = round(_SETTLING_TIME_S * episode.info.rate_hz)
    max_indices = [*(event.close_command_index for event in events[1:]), len(episode) - 1]
    return [
        min(event.open_command_index + settling_frame_count, max_index)
        for event, max_index in zip(events, max_indices, strict=True)
    ]


def _find_moved_object(objects: Sequence[str], before: BoundingBoxes, after: BoundingBoxes) -> str:
    """Return the object with the largest displacement between two detections.

    An object that is detected in only one of them counts as displaced by half its width.
    """
    if len(objects) == 1:
        return objects[0]

    def compute_displacement(name: str) -> float:
        boxes = [detection[name] for detection in (before, after) if name in detection]
        if len(boxes) == 2:
            return float(np.linalg.norm(_compute_center(boxes[0]) - _compute_center(boxes[1])))
        return sum(box[2] - box[0] for box in boxes) / 2

    moved_object = max(objects, key=compute_displacement)
    if not compute_displacement(moved_object):
        raise AmbiguousEpisodeError(f"the detector finds no motion of {', '.join(objects)}")
    return moved_object


def _is_in_container(box: Array | None, container_box: Array | None) -> bool | None:
    """Return whether two boxes overlap, or None if either object was not detected."""
    if box is None or container_box is None:
        return None
    return bool((box[:2] < container_box[2:]).all() and (box[2:] > container_box[:2]).all())


def _infer_goal_positions(
    states: Array,
    events: Sequence[GraspEvent],
    moved_objects: Sequence[str],
    is_in_container: Sequence[bool | None],
) -> list[Array | None]:
    """Return the goal (3,) of each event: where its object is next released in the container.

    For an object that was not detected after any release, the last release counts as the goal.
    """
    goals: list[Array | None] = []
    next_goals: dict[str, Array | None] = {}
    records = list(zip(events, moved_objects, is_in_container, strict=True))
    for event, name, is_inside in reversed(records):
        is_released = event.open_command_index < len(states)
        if is_released and (is_inside or (is_inside is None and name not in next_goals)):
            next_goals[name] = states[event.open_command_index, POSITION]
        goals.insert(0, next_goals.setdefault(name, None))
    return goals


def _compute_center(box: Array) -> Array:
    center: Array = (box[:2] + box[2:]) / 2
    return center
