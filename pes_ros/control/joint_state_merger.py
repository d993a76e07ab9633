"""One joint vector from JointState messages with any order, subset and number of publishers."""

from collections.abc import Mapping, Sequence

import numpy as np

from pes_ros.control.settings.driver import JointControllerSettings
from pes_ros.core.actions import SECOND_NS, Robot
from pes_ros.core.array_types import Array
from pes_ros.core.synchronization.timing import JITTER_S, MIN_GRIPPER_RATE_HZ, STATE_TIMEOUT_PERIODS

_MAX_SKEW_NS = SECOND_NS // 5
"""The maximum time by which a joint's stamp may be later than the merged vector's."""
_MAX_GRIPPER_AGE_NS = round((STATE_TIMEOUT_PERIODS / MIN_GRIPPER_RATE_HZ + JITTER_S) * SECOND_NS)
_PUBLISHER_TIMEOUT_NS = 3 * SECOND_NS
_CONFLICT_DURATION_NS = SECOND_NS // 2


class _PublisherTracker:
    """Counts each set of joint names as one publisher, since messages do not identify theirs."""

    def __init__(self) -> None:
        self._received_ns: dict[frozenset[str], int] = {}
        self._replaced_ns: dict[frozenset[str], int] = {}
        self._conflict_ns = -_CONFLICT_DURATION_NS

    def add_names(self, names: frozenset[str], now_ns: int) -> None:
        """Replace the sets that `names` overlaps. A replaced set that recurs is a conflict."""
        if names not in self._received_ns:
            replaced_ns = self._replaced_ns.get(names, -_PUBLISHER_TIMEOUT_NS)
            if abs(now_ns - replaced_ns) < _PUBLISHER_TIMEOUT_NS:
                self._conflict_ns = now_ns
            for other in [other for other in self._received_ns if other & names]:
                del self._received_ns[other]
                self._replaced_ns[other] = now_ns
        self._received_ns[names] = now_ns

    def has_duplicate(self, publisher_count: int, now_ns: int) -> bool:
        active_count = sum(
            abs(now_ns - at_ns) < _PUBLISHER_TIMEOUT_NS for at_ns in self._received_ns.values()
        )
        # With no message at all, the state is stale, which is the more useful reason.
        has_conflict = abs(now_ns - self._conflict_ns) < _CONFLICT_DURATION_NS
        return 0 < active_count < publisher_count or has_conflict


class JointStateMerger:
    """Reads each joint by name from its own topic. A vector has its oldest arm joint's stamp."""

    def __init__(self, robot: Robot, controllers: Sequence[JointControllerSettings]) -> None:
        self._names = robot.joints
        self._indices: dict[str, dict[str, int]] = {}
        for controller in controllers:
            indices = map(robot.joints.index, controller.joints)
            by_name = self._indices.setdefault(controller.state_topic, {})
            by_name.update(zip(controller.driver_joints, indices, strict=True))
        self.topics = list(self._indices)
        self._arm_indices = [
            index for index, name in enumerate(robot.joints) if name not in robot.grippers
        ]
        self._positions = [np.nan] * len(robot.joints)
        self._stamps_ns = [-SECOND_NS] * len(robot.joints)
        self._merged_ns: int | None = None
        self._publishers = {topic: _PublisherTracker() for topic in self.topics}

    def add_positions(
        self, topic: str, stamp_ns: int, positions: Mapping[str, float], now_ns: int
    ) -> tuple[int, Array] | None:
        """Return the stamp and the vector if this message completes a new one."""
        self._publishers[topic].add_names(frozenset(positions), now_ns)
        for name, index in self._indices[topic].items():
            if name in positions:
                self._positions[index] = positions[name]
                self._stamps_ns[index] = stamp_ns
        oldest_ns = min(self._stamps_ns[index] for index in self._arm_indices)
        if (
            oldest_ns == self._merged_ns
            or min(self._stamps_ns) < max(0, oldest_ns - _MAX_GRIPPER_AGE_NS)
            or max(self._stamps_ns) - oldest_ns > _MAX_SKEW_NS
        ):
            return None
        self._merged_ns = oldest_ns
        return oldest_ns, np.array(self._positions)

    def find_stale_joints(self, now_ns: int, timeout_ns: float) -> list[str]:
        """Return the joints with no stamp within `timeout_ns` of `now_ns`."""
        stamps = zip(self._names, self._stamps_ns, strict=True)
        return [name for name, stamp_ns in stamps if abs(now_ns - stamp_ns) > timeout_ns]

    def has_duplicate_publisher(self, topic: str, publisher_count: int, now_ns: int) -> bool:
        """Return whether two publishers on `topic` may be reporting the same joint."""
        return publisher_count > 1 and self._publishers[topic].has_duplicate(
            publisher_count, now_ns
        )
