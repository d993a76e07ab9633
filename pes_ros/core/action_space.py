"""The interface that defines a robot's actions and states.

An action is a vector with one value for each of `axes`. A state is the same vector as measured,
followed by the recent change of each gripper axis. The pose is the part of an action that the
robot reports in one message and that the motion limits apply to.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.core.interpolation import compute_interpolation_weights


@dataclass(frozen=True)
class Normalization:
    """Per-axis statistics of a training set's state features and relative actions."""

    state_mean: Array
    state_scale: Array
    state_noise: Array
    """Standard deviation of the noise added to state features when labels are noisy."""
    action_mean: Array
    action_scale: Array


class ActionSpace(ABC):
    """Validation, interpolation, distances and network encodings for one kind of action."""

    axes: tuple[str, ...]
    gripper_indices: list[int]
    pose_width: int
    pose_name: str
    """The noun for a pose in error messages."""
    relative_width: int
    feature_width: int
    auxiliary_width: int
    error_axes: tuple[str, ...]
    """The components that `compute_errors` returns."""
    distance_unit: str

    @property
    def state_width(self) -> int:
        return len(self.axes) + len(self.gripper_indices)

    @property
    def has_separate_gripper(self) -> bool:
        """Whether the gripper is reported and commanded separately from the pose."""
        return self.pose_width < len(self.axes)

    def split_action(self, action: Array) -> tuple[Array, float | None]:
        """Return the pose of an action or state, and the separate gripper's opening, if any."""
        opening = float(action[self.pose_width]) if self.has_separate_gripper else None
        return action[: self.pose_width], opening

    def join_action(self, pose: Array, opening: float | None) -> Array:
        """Invert `split_action`. A separate gripper with no opening is NaN."""
        if not self.has_separate_gripper:
            return pose.copy()
        return np.append(pose, np.nan if opening is None else opening)

    def interpolate(self, times_ns: Array, actions: Array, at_ns: Array) -> Array:
        """Sample `actions` (m, axes) at `at_ns` (...). The first and last action are held."""
        indices, weights = compute_interpolation_weights(times_ns, at_ns)
        return self.average(actions[indices], weights)

    @abstractmethod
    def is_valid(self, values: Array) -> bool:
        """Return whether every row is a valid pose, action or state."""

    @abstractmethod
    def average(self, actions: Array, weights: Array) -> Array:
        """Return the weighted mean (..., axes) of nearby `actions` (..., n, axes)."""

    @abstractmethod
    def to_relative(self, actions: Array, states: Array) -> Array:
        """Express `actions` (n, k, axes) relative to `states` (n, ...): (n, k, relative_width)."""

    @abstractmethod
    def to_absolute(self, relative: Array, state: Array) -> Array:
        """Invert `to_relative` for one chunk (k, relative_width) and its state."""

    @abstractmethod
    def compute_state_features(self, states: Array) -> Array:
        """Encode `states` (..., state_width) as float32 network input (..., feature_width)."""

    @abstractmethod
    def compute_errors(self, first: Array, second: Array) -> Array:
        """Return the absolute differences (..., error_axes) between actions or states."""

    @abstractmethod
    def compute_distance(self, first: Array, second: Array) -> Array:
        """Return the distance (...) between actions or states, in `distance_unit`."""

    @abstractmethod
    def compute_pose_mismatch(
        self, first: Array, second: Array, tolerance_m: float, tolerance_rad: float
    ) -> Array:
        """Return the distance (...) between poses as a multiple of the tolerance.

        Grippers are ignored.
        """

    @abstractmethod
    def find_stationary_steps(self, actions: Array, rate_hz: float) -> Array:
        """Return a mask (n - 1,) of the steps of `actions` (n, axes) that do not move the arm."""

    @abstractmethod
    def compute_gripper_travel(self, actions: Array) -> Array:
        """Return each gripper's full travel (grippers,), given an episode's actions (n, axes)."""

    @abstractmethod
    def compute_normalization(self, features: Array, relative: Array) -> Normalization:
        """Fit to state `features` (n, feature_width) and chunks (n, k, relative_width)."""

    @abstractmethod
    def compute_auxiliary_targets(self, actions: Array, states: Array, segments: Array) -> Array:
        """Return standardized targets (n, auxiliary_width), NaN where a frame has none.

        Each encoder learns to predict them alone, so that all latents encode the same quantities.
        They include the displacement to the next grasp and release, found in hindsight from each
        frame's next action (n, axes). `segments` (n,) numbers the uninterrupted demonstrations.
        """

    def _compute_gripper_displacements(
        self, closed: Array, actions: Array, states: Array, segments: Array
    ) -> tuple[Array, Array]:
        """Return the relative actions at which `closed` (n,) next turns true, and next false."""
        changed = np.append(False, (closed[1:] != closed[:-1]) & (np.diff(segments) == 0))

        def compute_displacement(events: Array) -> Array:
            indices = np.flatnonzero(events)
            next_event = np.append(indices, -1)[np.searchsorted(indices, np.arange(len(events)))]
            displacement = self.to_relative(actions[next_event, None], states)[:, 0]
            displacement[(next_event < 0) | (segments[next_event] != segments)] = np.nan
            return displacement

        return compute_displacement(changed & closed), compute_displacement(changed & ~closed)


def standardize_columns(targets: Array, min_scale: Array) -> Array:
    """Scale each column to zero mean and unit variance, ignoring NaN. A column may be all NaN."""
    filled = np.where(np.isnan(targets).all(axis=0), 0.0, targets)
    scaled = (targets - np.nanmean(filled, 0)) / np.maximum(np.nanstd(filled, 0), min_scale)
    return np.asarray(scaled, np.float32)
