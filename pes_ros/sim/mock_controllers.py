"""Physics-free mocks of the supported Cartesian controllers, with the failure modes of each."""

import numpy as np

from pes_ros.core.actions import SECOND_NS
from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import POSITION, QUATERNION
from pes_ros.core.rotations import apply_rotvec, compute_rotvec_between
from pes_ros.messages.serialization import MessageHeader

_TIME_CONSTANT_S = 0.05
_SERVO_TIMEOUT_NS = SECOND_NS // 10


class MockCartesianController:
    """Follows its last target with a first-order lag. It has no command timeout."""

    uses_twist = False

    def __init__(self, pose: Array, base_frame: str) -> None:
        self.pose = pose
        self.base_frame = base_frame
        self._command = pose
        self._stamp_ns = 0

    def receive(self, header: MessageHeader, command: Array, publisher_count: int) -> None:
        """Process a pose (7,) or a twist (6,) from a topic with `publisher_count` publishers."""
        if self._is_command_accepted(header, command, publisher_count):
            self._command = command
            self._stamp_ns = header.stamp_ns

    def advance(self, now_ns: int, dt_s: float) -> None:
        """Simulate the motion of the last `dt_s` seconds."""
        displacement = self._compute_displacement(now_ns, dt_s)
        quaternion = apply_rotvec(self.pose[QUATERNION], displacement[3:])
        self.pose = np.append(self.pose[POSITION] + displacement[:3], quaternion)

    def _is_command_accepted(
        self, header: MessageHeader, command: Array, publisher_count: int
    ) -> bool:
        return header.frame_id == self.base_frame and bool(np.isfinite(command).all())

    def _compute_displacement(self, now_ns: int, dt_s: float) -> Array:
        offset = self._command[POSITION] - self.pose[POSITION]
        rotation = compute_rotvec_between(self._command[QUATERNION], self.pose[QUATERNION])
        displacement: Array = np.append(offset, rotation) * min(1.0, dt_s / _TIME_CONSTANT_S)
        return displacement


class MockFziController(MockCartesianController):
    """Silently drops a target that is in another frame or is not finite."""


class MockCrispController(MockCartesianController):
    """Ignores the frame, and ignores every target while the topic has a second publisher."""

    def _is_command_accepted(
        self, header: MessageHeader, command: Array, publisher_count: int
    ) -> bool:
        return publisher_count <= 1


class MockServoController(MockCartesianController):
    """Times out a twist by its stamp, not its arrival, so an unstamped one never moves the arm."""

    uses_twist = True

    def _compute_displacement(self, now_ns: int, dt_s: float) -> Array:
        is_fresh = now_ns - self._stamp_ns < _SERVO_TIMEOUT_NS
        return self._command * dt_s if is_fresh else np.zeros(6)


MOCK_CARTESIAN_CONTROLLERS = {
    "fzi": MockFziController,
    "crisp": MockCrispController,
    "servo": MockServoController,
}
