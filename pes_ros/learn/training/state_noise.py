"""Noise on the robot's state, which keeps a policy from memorizing a person's trajectories."""

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import POSITION, QUATERNION
from pes_ros.core.rotations import apply_rotvec
from pes_ros.data.samples.training_set import TrainingSet

_POSITION_STD_M = 0.01
_ROTATION_STD_RAD = 0.05


def sample_noisy_frames(
    training_set: TrainingSet,
    indices: Array,
    is_holding: Array,
    feature_stds: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Return noisy state features (n, features) and their relative chunks, for frame `indices`.

    Noise on the features alone makes the policy rely on the images, as it must to reach an object.
    A held object can occlude its target, though. Where `is_holding` (n,), a tool's pose is thus
    perturbed while its absolute actions are unchanged, so that the chunks correct the offset.
    """
    space = training_set.action_space
    states = training_set.states[indices]
    is_displaced = is_holding[:, None] & (not training_set.info.robot.joints)
    if is_displaced.any():
        offsets, rotations = is_displaced * rng.standard_normal((2, len(indices), 3))
        states[:, POSITION] += _POSITION_STD_M * offsets
        states[:, QUATERNION] = apply_rotvec(states[:, QUATERNION], _ROTATION_STD_RAD * rotations)
    features = space.compute_state_features(states)
    features += ~is_displaced * feature_stds * rng.standard_normal(features.shape)
    return features, space.to_relative(training_set.action_chunks[indices], states)
