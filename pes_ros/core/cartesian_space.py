"""The Cartesian action space.

An action is the tool point's position (m) and quaternion in the robot's base frame, and the
gripper's opening from 0 (closed) to 1 (open).
"""

import math

import numpy as np

from pes_ros.core.action_space import ActionSpace, Normalization, standardize_columns
from pes_ros.core.array_types import Array
from pes_ros.core.rotations import apply_rotvec, compute_rotvec_between, to_rotation_matrix

AXES = ("x", "y", "z", "qx", "qy", "qz", "qw", "gripper")
POSITION = slice(0, 3)
QUATERNION = slice(3, 7)
POSE = slice(0, 7)
GRIPPER = 7

_MAX_STATIONARY_SPEED_M_S = 0.002
_MAX_STATIONARY_SPEED_RAD_S = 0.02
_LINEAR_RANGE_M = 0.015
"""Auxiliary displacements are compressed beyond this, to keep resolution near the goal."""
# Lower bounds keep normalization from amplifying the noise of an axis that never moved.
_MIN_STATE_SCALE = 0.05
_MIN_ACTION_SCALE = [0.01] * 3 + [0.2] * 3 + [0.5]
_MIN_AUXILIARY_SCALE = [0.3] * 3 + [0.2] * 3 + [0.3] * 3 + _MIN_ACTION_SCALE + [0.05] * 3
_STATE_NOISE = [0.01] * 3 + [0.1] * 6 + [0.0] * 2


def is_valid_pose(values: Array) -> bool:
    """Return whether every row of `values` (..., 7 or more) is finite with a unit quaternion."""
    return all(
        math.hypot(*row) < 1e6 and abs(math.hypot(*row[QUATERNION]) - 1) < 0.005
        for row in values.reshape(-1, values.shape[-1]).tolist()
    )


class CartesianSpace(ActionSpace):
    """A relative action is an offset, a rotation vector and the absolute opening.

    The quaternions q and -q are the same rotation in every method.
    """

    axes = AXES
    gripper_indices = [GRIPPER]  # noqa: RUF012
    pose_width = 7
    pose_name = "pose"
    relative_width = 7
    feature_width = 11
    auxiliary_width = len(_MIN_AUXILIARY_SCALE)
    error_axes = ("position_m", "rotation_rad", "gripper")
    distance_unit = "m"

    def is_valid(self, values: Array) -> bool:
        return is_valid_pose(values)

    def average(self, actions: Array, weights: Array) -> Array:
        quaternions = actions[..., QUATERNION]
        fractions = (weights / weights.sum(-1, keepdims=True))[..., None, :]
        dot_products = quaternions[..., :1, :] @ quaternions.swapaxes(-1, -2)
        mean: Array = fractions @ actions
        rotation = np.copysign(fractions, dot_products) @ quaternions
        mean[..., QUATERNION] = rotation / np.sqrt(rotation @ rotation.swapaxes(-1, -2))
        return mean[..., 0, :]

    def to_relative(self, actions: Array, states: Array) -> Array:
        origins = np.repeat(states, actions.shape[1], axis=0)
        flat_actions = actions.reshape(-1, len(AXES))
        rotations = compute_rotvec_between(flat_actions[:, QUATERNION], origins[:, QUATERNION])
        parts = (
            flat_actions[:, POSITION] - origins[:, POSITION],
            rotations,
            flat_actions[:, GRIPPER:],
        )
        return np.hstack(parts).reshape(*actions.shape[:2], self.relative_width)

    def to_absolute(self, relative: Array, state: Array) -> Array:
        rotation = apply_rotvec(state[QUATERNION], relative[:, 3:6])
        position = relative[:, POSITION] + state[POSITION]
        return np.concatenate([position, rotation, relative[:, 6:].clip(0, 1)], 1)

    def compute_state_features(self, states: Array) -> Array:
        rotation = to_rotation_matrix(states[..., QUATERNION])
        rotation_6d = rotation[..., :2].reshape(*states.shape[:-1], 6)
        parts = states[..., POSITION], rotation_6d, states[..., GRIPPER:]
        return np.concatenate(parts, -1, dtype=np.float32)

    def compute_errors(self, first: Array, second: Array) -> Array:
        gripper = np.abs(first[..., GRIPPER] - second[..., GRIPPER])
        errors = self.compute_distance(first, second), _compute_angles(first, second), gripper
        return np.stack(errors, -1)

    def compute_distance(self, first: Array, second: Array) -> Array:
        return np.asarray(np.linalg.norm(first[..., POSITION] - second[..., POSITION], axis=-1))

    def compute_pose_mismatch(
        self, first: Array, second: Array, tolerance_m: float, tolerance_rad: float
    ) -> Array:
        linear = self.compute_distance(first, second) / tolerance_m
        return np.asarray(np.maximum(linear, _compute_angles(first, second) / tolerance_rad))

    def find_stationary_steps(self, actions: Array, rate_hz: float) -> Array:
        tolerances = _MAX_STATIONARY_SPEED_M_S / rate_hz, _MAX_STATIONARY_SPEED_RAD_S / rate_hz
        return self.compute_pose_mismatch(actions[1:], actions[:-1], *tolerances) < 1

    def compute_gripper_travel(self, actions: Array) -> Array:
        return np.ones(1)

    def compute_normalization(self, features: Array, relative: Array) -> Normalization:
        return Normalization(
            state_mean=features.mean(0, float),
            state_scale=np.maximum(features.std(0, float), _MIN_STATE_SCALE),
            state_noise=np.array(_STATE_NOISE),
            action_mean=relative.mean((0, 1)),
            action_scale=np.maximum(relative[:, 0].std(0), _MIN_ACTION_SCALE),
        )

    def compute_auxiliary_targets(self, actions: Array, states: Array, segments: Array) -> Array:
        """The columns are the next grasp (6), release (3) and action (7), and the position (3)."""
        closed = actions[:, GRIPPER] < 0.5
        grasp, release = self._compute_gripper_displacements(closed, actions, states, segments)
        for displacement in (grasp, release):
            displacement[:, POSITION] = np.arcsinh(displacement[:, POSITION] / _LINEAR_RANGE_M)
        grasp[closed] = np.nan
        next_action = self.to_relative(actions[:, None], states)[:, 0]
        targets = np.hstack([grasp[:, :6], release[:, POSITION], next_action, states[:, POSITION]])
        return standardize_columns(targets, np.array(_MIN_AUXILIARY_SCALE))


def _compute_angles(first: Array, second: Array) -> Array:
    pair = np.broadcast_arrays(first[..., QUATERNION], second[..., QUATERNION])
    rotations = compute_rotvec_between(pair[0].reshape(-1, 4), pair[1].reshape(-1, 4))
    return np.asarray(np.linalg.norm(rotations, axis=1)).reshape(pair[0].shape[:-1])


CARTESIAN = CartesianSpace()
