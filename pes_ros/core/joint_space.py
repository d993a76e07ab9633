"""The joint action space: one position for each joint of any number of arms and grippers.

A dataset may not state its units, so thresholds here are fractions of the data's own scale.
"""

import numpy as np

from pes_ros.core.action_space import ActionSpace, Normalization, standardize_columns
from pes_ros.core.array_types import Array

_MAX_POSITION = 1e6
_EPSILON = 1e-6
_STATIONARY_FRACTION_S = 0.004
"""A fraction of the episode's largest joint position, per second: about 0.4 degrees a second."""
_MIN_SCALE_FRACTION = 0.25
"""A fraction of the arm joints' mean standard deviation.

It keeps normalization from amplifying the noise of a joint that never moved.
"""
_STATE_NOISE_FRACTION = 0.1
_LINEAR_RANGE_FRACTION = 0.15
"""A fraction of a joint's standard deviation. Auxiliary displacements are compressed beyond it."""


class JointSpace(ActionSpace):
    """A relative action is each arm joint's offset from the state, and each gripper's position."""

    pose_name = "joint position"

    def __init__(self, joints: tuple[str, ...], grippers: tuple[str, ...], unit: str) -> None:
        self.axes = joints
        self.error_axes = joints
        self.distance_unit = unit
        self.gripper_indices = [index for index, name in enumerate(joints) if name in grippers]
        self.is_arm_joint = np.array([name not in grippers for name in joints])
        self.pose_width = len(joints)
        self.relative_width = len(joints)
        self.feature_width = self.state_width
        arm_joint_count = int(self.is_arm_joint.sum())
        self.auxiliary_width = (2 * len(grippers) + 1) * arm_joint_count + len(joints)

    def is_valid(self, values: Array) -> bool:
        return bool((np.abs(values) < _MAX_POSITION).all())

    def average(self, actions: Array, weights: Array) -> Array:
        fractions = (weights / weights.sum(-1, keepdims=True))[..., None, :]
        return np.asarray(fractions @ actions)[..., 0, :]

    def to_relative(self, actions: Array, states: Array) -> Array:
        return np.asarray(actions - states[:, None, : self.pose_width] * self.is_arm_joint)

    def to_absolute(self, relative: Array, state: Array) -> Array:
        return np.asarray(relative + state[: self.pose_width] * self.is_arm_joint)

    def compute_state_features(self, states: Array) -> Array:
        return states.astype(np.float32)

    def compute_errors(self, first: Array, second: Array) -> Array:
        return np.asarray(np.abs(first[..., : self.pose_width] - second[..., : self.pose_width]))

    def compute_distance(self, first: Array, second: Array) -> Array:
        return np.asarray(self.compute_errors(first, second).mean(-1))

    def compute_pose_mismatch(
        self, first: Array, second: Array, tolerance_m: float, tolerance_rad: float
    ) -> Array:
        """Each joint may use half of `tolerance_rad`, because errors add up along the arm."""
        return np.asarray(self._compute_largest_arm_error(first, second) / (tolerance_rad / 2))

    def find_stationary_steps(self, actions: Array, rate_hz: float) -> Array:
        speeds = self._compute_largest_arm_error(actions[1:], actions[:-1]) * rate_hz
        magnitude = np.abs(actions[:, self.is_arm_joint]).max()
        return np.asarray(speeds <= _STATIONARY_FRACTION_S * magnitude)

    def compute_gripper_travel(self, actions: Array) -> Array:
        grippers = actions[:, self.gripper_indices]
        travel = np.maximum(np.ptp(grippers, axis=0), np.abs(grippers).max(0))
        # The travel of a gripper that stays near zero is unknown, but is at least this bound.
        lower_bound = 0.01 * np.abs(actions[:, self.is_arm_joint]).max() + _EPSILON
        return np.asarray(np.maximum(travel, lower_bound))

    def compute_normalization(self, features: Array, relative: Array) -> Normalization:
        position_scale = self._compute_scale(features[:, : self.pose_width])
        # A gripper's recent change is on the scale of its position.
        state_scale = np.append(position_scale, position_scale[self.gripper_indices] / 4)
        state_noise = np.zeros_like(state_scale)
        state_noise[: self.pose_width] = _STATE_NOISE_FRACTION * position_scale * self.is_arm_joint
        # The next action matters most, but may vary far less than the rest of the chunk.
        chunk_scale = self._compute_scale(relative.reshape(-1, self.relative_width))
        action_scale = np.maximum(
            self._compute_scale(relative[:, 0]), _MIN_SCALE_FRACTION * chunk_scale
        )
        return Normalization(
            state_mean=features.mean(0, float),
            state_scale=state_scale,
            state_noise=state_noise,
            action_mean=relative.mean((0, 1)),
            action_scale=action_scale,
        )

    def compute_auxiliary_targets(self, actions: Array, states: Array, segments: Array) -> Array:
        """The columns are two displacements for each gripper, the next action and the pose.

        A dataset does not declare which end of a gripper is closed, so the displacements lead to
        its next crossing of mid-travel in each direction.
        """
        positions = states[:, : self.pose_width]
        position_scale = self._compute_scale(positions)[self.is_arm_joint]
        columns = []
        for index in self.gripper_indices:
            is_low = actions[:, index] < np.percentile(actions[:, index], [2, 98]).mean()
            for offset in self._compute_gripper_displacements(is_low, actions, states, segments):
                scaled = offset[:, self.is_arm_joint] / (_LINEAR_RANGE_FRACTION * position_scale)
                columns.append(np.arcsinh(scaled))
        next_action = self.to_relative(actions[:, None], states)[:, 0]
        columns.append(next_action / self._compute_scale(next_action))
        columns.append(positions[:, self.is_arm_joint] / position_scale)
        return standardize_columns(np.hstack(columns), np.ones(self.auxiliary_width))

    def _compute_largest_arm_error(self, first: Array, second: Array) -> Array:
        return np.asarray(self.compute_errors(first, second)[..., self.is_arm_joint].max(-1))

    def _compute_scale(self, values: Array) -> Array:
        """Return the standard deviation of each joint in `values` (n, joints), bounded below."""
        deviation = values.std(0, float)
        arm_bound = _MIN_SCALE_FRACTION * deviation[self.is_arm_joint].mean()
        gripper_bound = _MIN_SCALE_FRACTION * np.abs(values).max(0)
        lower_bound = np.where(self.is_arm_joint, arm_bound, gripper_bound)
        return np.asarray(np.maximum(deviation, lower_bound) + _EPSILON)
