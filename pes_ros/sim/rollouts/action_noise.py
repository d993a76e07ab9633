"""Noise on the expert's executed actions, so that its demonstrations include recoveries."""

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import GRIPPER, POSITION, QUATERNION
from pes_ros.core.rotations import apply_rotvec
from pes_ros.sim.environment import SimEnvironment

_DRIFT_SCALE = np.array([0.011] * 3 + [0.02, 0.02, 0.09])
"""Three values in meters, then three in radians."""
_IMPULSE_PROBABILITY = 0.025
_GRIPPER_FAULT_PROBABILITY = 0.004
_DIAGONAL_GRASP_FRACTION = 0.35


class ExpertActionNoise:
    """Adds correlated drift, occasional impulses and occasional inverted gripper commands.

    In some episodes the expert also grasps a box across its corners, as a policy does whose camera
    cannot resolve the box's yaw.
    """

    def __init__(self, environment: SimEnvironment, seed: int) -> None:
        self._environment = environment
        self._rng = np.random.default_rng([seed, 1])
        self._drift_scale = self._rng.uniform(0.2, 1.2) * _DRIFT_SCALE
        is_diagonal = self._rng.random() < _DIAGONAL_GRASP_FRACTION
        self._grasp_yaw_offset_rad = self._rng.normal(np.pi / 4, 0.12) if is_diagonal else 0.0
        self._drift = np.zeros(6)
        self._fault_steps_left = 0
        self._fault_opening = 0.0

    def __call__(self, expert_action: Array) -> Array:
        """Return the action (8,) to execute in place of `expert_action` (8,)."""
        action = expert_action
        if self._grasp_yaw_offset_rad:
            action = self._environment.compute_expert_action(self._grasp_yaw_offset_rad)
        rng = self._rng
        gain = 6.0 if rng.random() < _IMPULSE_PROBABILITY else 0.6
        self._drift = 0.8 * self._drift + gain * self._drift_scale * rng.standard_normal(6)
        if rng.random() < _GRIPPER_FAULT_PROBABILITY:
            self._fault_steps_left = int(rng.integers(5, 13))
            self._fault_opening = 1 - action[GRIPPER]
        self._fault_steps_left -= 1
        quaternion = apply_rotvec(action[QUATERNION], self._drift[3:])
        opening = self._fault_opening if self._fault_steps_left >= 0 else action[GRIPPER]
        return np.concatenate([action[POSITION] + self._drift[:3], quaternion, [opening]])
