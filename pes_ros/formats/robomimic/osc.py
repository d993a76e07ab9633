"""Reconstruction of the target poses that robosuite's OSC_POSE controller derives from actions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import GRIPPER, QUATERNION
from pes_ros.errors import PesError
from pes_ros.formats import poses
from pes_ros.formats.safe_io import get_field, prefix_errors
from pes_ros.validation.parser import parse_value

_LIMIT_KEYS = "input_min", "input_max", "output_min", "output_max"
_MAX_MEDIAN_INPUT_RATIO = 1.5
"""Delta actions whose median exceeds the input limit by this factor are not deltas."""


@dataclass(frozen=True, kw_only=True)
class StoredOscConfig:
    """The OSC_POSE settings that a file's demonstrations were recorded with."""

    limits: Array
    """(4, 6), with a row for each of `_LIMIT_KEYS`."""
    is_absolute: bool
    uses_world_frame: bool
    """Whether actions are in the world frame, as opposed to the frame of the arm's mount."""
    keeps_orientation: bool
    """Whether an action with no rotation keeps the last target orientation, as before 1.5."""

    @classmethod
    def from_environment_settings(cls, settings: dict[str, Any]) -> "StoredOscConfig":
        """Parse `controller_configs` in the environment's stored keyword arguments."""
        config = settings.get("controller_configs") or {}
        config = config[0] if isinstance(config, list) else config
        config = parse_value(dict[str, Any], config, "controller_configs")
        if config.get("type") != "BASIC":
            _require_supported_controller(config)
            return cls(
                limits=_read_limits(config),
                is_absolute=not config.get("control_delta", True),
                uses_world_frame=True,
                keeps_orientation=True,
            )
        # robosuite 1.5 nests the arm's controller in a composite controller.
        with prefix_errors("controller_configs"):
            parts = get_field(config, "body_parts", dict[str, dict[str, Any]])
            config = get_field(parts.get("arms", parts), "right", dict[str, Any])
        _require_supported_controller(config)
        return cls(
            limits=_read_limits(config),
            is_absolute=config.get("input_type") == "absolute",
            uses_world_frame=config.get("input_ref_frame") == "world",
            keeps_orientation=False,
        )

    def compute_targets(self, actions: Array, states: Array, frame_poses: Array) -> Array:
        """Return absolute actions (n, 8) in the base frame.

        Args:
            actions: robosuite's actions, (n, 7).
            states: The states at which they were commanded, (n, 8).
            frame_poses: The pose of the actions' frame in the base frame, (n, 7).
        """
        if actions.shape[1] != 7:
            raise PesError(
                f"expected actions of 7 values, for an arm and a gripper, got {actions.shape[1]}."
            )
        if self.is_absolute:
            rotations = Rotation.from_rotvec(actions[:, 3:6])
            targets = poses.transform_poses(frame_poses, actions[:, :3], rotations)
        else:
            targets = self._apply_deltas(actions[:, :6], states, frame_poses)
        # Only the sign counts: negative opens, positive closes, and zero keeps the last target.
        commands = actions[:, 6]
        openings = poses.forward_fill(commands < 0, commands != 0, states[0, GRIPPER])
        return np.column_stack([targets, openings])

    def _apply_deltas(self, inputs: Array, states: Array, frame_poses: Array) -> Array:
        input_min, input_max, output_min, output_max = self.limits
        input_limit = np.maximum(-input_min, input_max)
        if (np.median(np.abs(inputs), axis=0) > _MAX_MEDIAN_INPUT_RATIO * input_limit).any():
            raise PesError(
                "its controller is configured for deltas, but most actions are far beyond its "
                "input limits. If they are absolute poses, declare that in a `map`."
            )
        fractions = (inputs.clip(input_min, input_max) - input_min) / (input_max - input_min)
        deltas = output_min + fractions * (output_max - output_min)
        rotations = Rotation.from_rotvec(deltas[:, 3:])
        targets = poses.apply_deltas(states, frame_poses, deltas[:, :3], rotations)
        if self.keeps_orientation:
            has_rotation = (inputs[:, 3:] != (input_min + input_max)[3:] / 2).any(axis=1)
            targets[:, QUATERNION] = poses.forward_fill(
                targets[:, QUATERNION], has_rotation, states[0, QUATERNION]
            )
        return targets


def _require_supported_controller(config: dict[str, Any]) -> None:
    if config.get("type") != "OSC_POSE":
        raise PesError(
            "only the actions of the OSC_POSE controller can be converted; the file names "
            f"{config.get('type') or 'no controller'}."
        )
    impedance_mode = config.get("impedance_mode", "fixed")
    if impedance_mode != "fixed":
        raise PesError(
            f"its actions also set the controller's gains (impedance_mode {impedance_mode})."
        )
    if config.get("position_limits") or config.get("orientation_limits"):
        raise PesError(
            "its controller has position or orientation limits, which are not supported."
        )


def _read_limits(config: dict[str, Any]) -> Array:
    missing_keys = [key for key in _LIMIT_KEYS if key not in config]
    if missing_keys:
        raise PesError(
            f"its controller does not state {', '.join(missing_keys)}, so the actions' units are "
            "unknown."
        )
    try:
        limits = np.array([np.broadcast_to(config[key], 6) for key in _LIMIT_KEYS], float)
    except (TypeError, ValueError) as error:
        raise PesError(f"{', '.join(_LIMIT_KEYS)} must each be 1 or 6 numbers.") from error
    poses.require_finite(limits, "a limit of its controller")
    if (limits[1] <= limits[0]).any():
        raise PesError("its controller's input_max must be above its input_min.")
    return limits
