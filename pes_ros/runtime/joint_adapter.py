"""Running a joint-space policy on a rig whose joint order, names or units differ."""

from collections.abc import Mapping

import numpy as np

from pes_ros.control.limits.joint_limits import JointLimit
from pes_ros.core.actions import Robot
from pes_ros.core.array_types import Array
from pes_ros.core.joint_mapping import JointConversion, JointMapping
from pes_ros.errors import PesError

_MAX_RANGE_EXCESS = 0.5
"""How far converted training data may exceed a joint's limits, as a fraction of its range."""


class JointAdapter:
    """Converts the rig's states for the policy, and the policy's actions for the rig.

    `conversions` apply only if the policy's units differ from the rig's, and are then required.
    """

    def __init__(
        self, policy: Robot, rig: Robot, conversions: Mapping[str, JointConversion]
    ) -> None:
        self._policy = policy
        self._rig = rig
        self._converts_units = policy.units != rig.units
        if self._converts_units and not conversions:
            raise PesError(_describe_missing_conversions(policy, rig))
        self._mapping = (
            JointMapping(rig.joints, conversions)
            if self._converts_units
            else JointMapping.from_names(rig.joints)
        )
        names = self._mapping.source_names
        rig_grippers = {names[index] for index in rig.action_space.gripper_indices}
        expected = rig.name, sorted(names), rig_grippers
        if (policy.name, sorted(policy.joints), set(policy.grippers)) != expected:
            sources = f", converted from {names}" if self._converts_units else ""
            raise PesError(f"it was trained on {policy}; this rig has {rig}{sources}.")
        self._policy_indices = self._mapping.find_source_indices(policy.joints)
        self._rig_indices = np.argsort(self._policy_indices)

    def require_plausible_ranges(
        self, ranges: Mapping[str, tuple[float, float]], limits: Mapping[str, JointLimit]
    ) -> None:
        """Refuse conversions that put the training data's `ranges` far outside `limits`."""
        if not (self._converts_units and ranges and limits):
            return
        policy_ranges = np.array([ranges[name] for name in self._policy.joints])
        rig_ranges = self.to_rig_actions(policy_ranges.T).T
        for name, bounds in zip(self._rig.joints, rig_ranges, strict=True):
            low, high = limits[name].get_range()
            margin = _MAX_RANGE_EXCESS * (high - low)
            if bounds.min() < low - margin or bounds.max() > high + margin:
                raise PesError(
                    f"it moved {name} from {bounds.min():.3g} to {bounds.max():.3g} in training, "
                    f"as joint_conversions converts it, but its limits are {low:.3g} to "
                    f"{high:.3g}. Correct that conversion."
                )

    def to_policy_state(self, state: Array) -> Array:
        """Convert a rig state (state_width,) to the policy's joint order and units."""
        joint_count = len(self._rig.joints)
        rig_grippers = self._rig.action_space.gripper_indices
        positions = self._mapping.to_source(state[:joint_count])[self._rig_indices]
        changes = np.zeros(joint_count)
        changes[rig_grippers] = state[joint_count:] / self._mapping.scale[rig_grippers]
        policy_grippers = self._policy.action_space.gripper_indices
        return np.append(positions, changes[self._rig_indices][policy_grippers])

    def to_rig_actions(self, actions: Array) -> Array:
        """Convert the policy's `actions` (n, joints) to the rig's joint order and units."""
        return self._mapping.to_robot(actions[:, self._policy_indices])


def _describe_missing_conversions(policy: Robot, rig: Robot) -> str:
    entries = "\n".join(
        f"  {name}: {{source: {name if name in policy.joints else ''}, source_range: [, ], "
        "joint_range: [, ]}"
        for name in rig.joints
    )
    return (
        f"it was trained on a dataset that does not state its units, with the joints "
        f"{', '.join(policy.joints)}. Add each joint's conversion to the rig file: two values in "
        "the dataset's units, and the same two positions in the driver's radians or meters.\n"
        f"joint_conversions:\n{entries}"
    )
