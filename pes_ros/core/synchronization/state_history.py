"""The robot's recent poses and gripper openings, sampled at a camera frame's stamp."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from pes_ros.core.action_space import ActionSpace
from pes_ros.core.array_types import Array
from pes_ros.core.synchronization.time_series import TimeSeries

MAX_SKEW_NS = 40_000_000
"""A pose or a camera frame within this offset of a stamp may be used for it, at any rate."""
MAX_POSE_INTERVAL_NS = 250_000_000
"""The longest interval that poses are interpolated across: 10 Hz with one message lost."""
MAX_GRIPPER_AGE_NS = 1_100_000_000
"""The longest time that a slow gripper's opening is held: 2 Hz with one message lost."""

_FAST_GRIPPER_MAX_AGE_NS = 200_000_000
_GRIPPER_MAX_AGE_PERIODS = 2.2
_NEGLIGIBLE_SKEW_NS = 10_000_000
# Without the opening's recent change, a closing gripper and one that holds a wide object have the
# same state, and a policy waits indefinitely.
_GRIPPER_LOOK_BACK_NS = 100_000_000


@dataclass(frozen=True)
class MissingInput:
    """The reason that no observation can be built for a stamp."""

    reason: str
    is_final: bool
    """Whether the stream has passed that stamp, so that no later message can supply it."""


class StateHistory:
    """Computes the state for frames that are up to `duration_ns` older than the newest pose."""

    def __init__(self, space: ActionSpace, duration_ns: int) -> None:
        self._space = space
        self.poses: TimeSeries[Array] = TimeSeries(duration_ns + MAX_POSE_INTERVAL_NS)
        self.openings: TimeSeries[float] = TimeSeries(duration_ns + 2 * MAX_GRIPPER_AGE_NS)

    def compute_state(self, stamp_ns: int) -> Array | MissingInput:
        """Return the state (state_width,) at `stamp_ns`."""
        space = self._space
        pose = self._sample_pose(stamp_ns)
        if pose is None:
            reason = f"no robot {space.pose_name} near the frames' stamp"
            return MissingInput(reason, self.poses.has_reached(stamp_ns))
        if space.has_separate_gripper:
            gripper = self._sample_gripper(stamp_ns)
            if gripper is None:
                reason = "no gripper state near the frames' stamp"
                return MissingInput(reason, self.openings.has_reached(stamp_ns))
            state = np.append(pose, gripper)
        else:
            earlier_ns = stamp_ns - _GRIPPER_LOOK_BACK_NS
            earlier_pose = self._sample_pose(earlier_ns)
            if earlier_pose is None:
                earlier_pose = self.poses.samples[self.poses.find_nearest(earlier_ns)]
            state = np.append(pose, (pose - earlier_pose)[space.gripper_indices])
        if not space.is_valid(state):
            return MissingInput(f"robot state is not a finite {space.pose_name}", is_final=True)
        return state

    def _sample_pose(self, stamp_ns: int) -> Array | None:
        """Interpolate between the poses around `stamp_ns`, or else return one within the skew."""
        if not self.poses:
            return None
        stamps_ns = self.poses.stamps_ns
        poses = self.poses.samples
        nearest_index = self.poses.find_nearest(stamp_ns)
        skew_ns = abs(stamps_ns[nearest_index] - stamp_ns)
        if skew_ns > _NEGLIGIBLE_SKEW_NS and stamps_ns[0] < stamp_ns < stamps_ns[-1]:
            index = bisect_left(stamps_ns, stamp_ns)
            before_ns, after_ns = stamps_ns[index - 1 : index + 1]
            pair = np.array(poses[index - 1 : index + 1])
            if after_ns - before_ns <= MAX_POSE_INTERVAL_NS and self._space.is_valid(pair):
                weights = np.array([after_ns - stamp_ns, stamp_ns - before_ns], float)
                return self._space.average(pair, weights)
        return poses[nearest_index] if skew_ns <= MAX_SKEW_NS else None

    def _sample_gripper(self, stamp_ns: int) -> tuple[float, float] | None:
        """Return the opening nearest to `stamp_ns` and its change over the look-back time."""
        if not self.openings:
            return None
        stamps_ns = self.openings.stamps_ns
        openings = self.openings.samples
        index = self.openings.find_nearest(stamp_ns)
        age_ns = abs(stamps_ns[index] - stamp_ns)
        if age_ns > _FAST_GRIPPER_MAX_AGE_NS:
            period_ns = self.openings.estimate_period_ns() or MAX_GRIPPER_AGE_NS
            if age_ns > min(_GRIPPER_MAX_AGE_PERIODS * period_ns, MAX_GRIPPER_AGE_NS):
                return None
        interval_ns = stamps_ns[index] - stamps_ns[max(index - 1, 0)]
        if interval_ns > _GRIPPER_LOOK_BACK_NS:
            # A slow gripper has no sample within the look-back time, so its last slope is used.
            change = (openings[index] - openings[index - 1]) * _GRIPPER_LOOK_BACK_NS / interval_ns
        else:
            earlier_index = self.openings.find_nearest(stamp_ns - _GRIPPER_LOOK_BACK_NS)
            change = openings[index] - openings[earlier_index]
        return openings[index], change
