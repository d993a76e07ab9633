"""Writing of resampled episodes as a robomimic HDF5 file."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import CARTESIAN, GRIPPER, POSITION, QUATERNION
from pes_ros.data.episodes.bag_writer import EpisodeInfo
from pes_ros.errors import PesError
from pes_ros.formats.import_map import GripperSelector
from pes_ros.formats.poses import QUATERNION_XYZW, ROTATION_VECTOR, get_rotations
from pes_ros.formats.resampling import ResampledEpisode
from pes_ros.formats.robomimic.hdf5 import MAP_ATTRIBUTE
from pes_ros.formats.tabular.column_map import PositionSelector, RotationSelector
from pes_ros.formats.tabular.embedded_map import create_embedded_pose_map

_GYM_ENVIRONMENT_TYPE = 2
"""robomimic's environment type for data that has no simulator."""
_DEFAULT_ACTION_SCALE = np.array([0.05, 0.5])
"""The meters and radians of a unit action in robosuite's OSC_POSE controller."""
_VALIDATION_INTERVAL = 10
_IMAGE_PATH = "obs/{slot}_image"

_STATE_SELECTORS = (
    PositionSelector(source="obs/robot0_eef_pos", unit="m"),
    RotationSelector(source="obs/robot0_eef_quat", form=QUATERNION_XYZW),
    GripperSelector(source="obs/robot0_gripper_opening", open=1.0, closed=0.0),
)
_ACTION_SELECTORS = (
    PositionSelector(source="actions_abs", pick=(0, 1, 2), unit="m"),
    RotationSelector(source="actions_abs", pick=(3, 4, 5), form=ROTATION_VECTOR, unit="rad"),
    GripperSelector(source="actions_abs", pick=(6,), open=-1.0, closed=1.0),
)


def write_robomimic(episodes: Iterable[ResampledEpisode], output_path: Path) -> None:
    """Write Cartesian `episodes`, of which there must be at least one, as a new HDF5 file."""
    # On a full disk, HDF5's own file driver crashes the process, whereas a Python file raises.
    with output_path.open("x+b") as stream, h5py.File(stream, "w") as file:
        data = file.create_group("data")
        delta_actions: list[Array] = []
        source_ids = []
        for index, episode in enumerate(episodes):
            if episode.info.robot.joints:
                raise PesError(
                    "The robomimic format requires tool poses. For joint positions, set `format` "
                    "to lerobot."
                )
            _write_demonstration(data.create_group(f"demo_{index}"), episode)
            deltas = CARTESIAN.to_relative(episode.actions[:, None], episode.states)[:, 0]
            delta_actions.append(_append_gripper_commands(deltas, episode))
            source_ids.append(episode.info.id)
        action_scale = _compute_action_scale(delta_actions)
        for index, actions in enumerate(delta_actions):
            data[f"demo_{index}/actions"] = actions / np.append(action_scale, 1)
        _write_attributes(data, episode.info, action_scale, sum(map(len, delta_actions)))
        _write_masks(file, source_ids)


def _compute_action_scale(delta_actions: Sequence[Array]) -> Array:
    """robomimic requires actions in [-1, 1], so the scale (6,) grows if the default would clip."""
    maxima = np.abs(np.concatenate(delta_actions)[:, :6]).reshape(-1, 2, 3).max(axis=(0, 2))
    return np.asarray(np.maximum(_DEFAULT_ACTION_SCALE, np.ceil(maxima * 100) / 100).repeat(3))


def _write_attributes(
    data: h5py.Group, info: EpisodeInfo, action_scale: Array, frame_count: int
) -> None:
    settings = {"control_freq": info.rate_hz, "action_scale": action_scale.tolist()}
    data.attrs["env_args"] = json.dumps(
        {"env_name": info.robot.name, "type": _GYM_ENVIRONMENT_TYPE, "env_kwargs": settings}
    )
    data.attrs["total"] = frame_count
    cameras = {slot: _IMAGE_PATH.format(slot=slot) for slot in info.views}
    column_map = create_embedded_pose_map(
        info, cameras, _STATE_SELECTORS, _ACTION_SELECTORS, "rewards"
    )
    data.attrs[MAP_ATTRIBUTE] = json.dumps(asdict(column_map))


def _write_masks(file: h5py.File, source_ids: Sequence[str]) -> None:
    """Split by source episode, so that the segments of one episode are all in the same mask."""
    names = np.array([f"demo_{index}" for index in range(len(source_ids))], "S")
    validation_ids = list(dict.fromkeys(source_ids))[1::_VALIDATION_INTERVAL]
    is_validation = np.isin(source_ids, validation_ids)
    file["mask/train"] = names[~is_validation]
    file["mask/valid"] = names[is_validation]


def _write_demonstration(group: h5py.Group, episode: ResampledEpisode) -> None:
    length = len(episode.states)
    is_last_step = np.arange(length) == length - 1
    group.attrs["num_samples"] = length
    group.attrs["ep_meta"] = json.dumps(
        {"lang": episode.info.task_text, "episode": episode.info.id}
    )
    targets = np.hstack([episode.actions[:, POSITION], get_rotations(episode.actions).as_rotvec()])
    group["actions_abs"] = _append_gripper_commands(targets, episode)
    group["rewards"] = (is_last_step & episode.succeeded).astype(float)
    group["dones"] = is_last_step.astype(np.int64)
    group["states"] = np.empty((length, 0))
    group["stamps_ns"] = episode.stamps_ns
    state_slices = POSITION, QUATERNION, slice(GRIPPER, GRIPPER + 1)
    for selector, state_slice in zip(_STATE_SELECTORS, state_slices, strict=True):
        group[selector.source] = episode.states[:, state_slice]
    arrays = {}
    for index, images in enumerate(episode.frames):
        for slot, image in images.items():
            if slot not in arrays:
                shape = (length, *image.shape)
                arrays[slot] = group.create_dataset(_IMAGE_PATH.format(slot=slot), shape, np.uint8)
            arrays[slot][index] = image


def _append_gripper_commands(motions: Array, episode: ResampledEpisode) -> Array:
    """Return (n, 7) actions. As in robosuite, -1 opens the gripper and 1 closes it."""
    return np.column_stack([motions[:, :6], 1 - 2 * episode.actions[:, GRIPPER]])
