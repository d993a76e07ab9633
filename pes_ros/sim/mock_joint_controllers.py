"""Physics-free mocks of ros2_control's joint controllers, which reject the same commands."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from pes_ros.control.settings.driver import FORWARD_CONTROLLER, TRAJECTORY_CONTROLLER
from pes_ros.core.array_types import Array
from pes_ros.messages import codecs
from pes_ros.messages.serialization import decode_stamped_message, to_nanoseconds

_TIME_CONSTANT_S = 0.05


class MockJointController(ABC):
    """Joints that follow the controller's output with a first-order lag and no command timeout."""

    def __init__(self, names: Sequence[str], positions: Array) -> None:
        self.names = list(names)
        self.positions = positions

    def advance(self, now_ns: int, dt_s: float) -> None:
        """Simulate the motion of the last `dt_s` seconds."""
        output = self.compute_output(now_ns)
        if output is not None:
            gain = min(1.0, dt_s / _TIME_CONSTANT_S)
            self.positions = self.positions + (output - self.positions) * gain

    @abstractmethod
    def receive(self, raw: bytes, now_ns: int) -> None:
        """Process a serialized command."""

    @abstractmethod
    def compute_output(self, now_ns: int) -> Array | None:
        """Return the positions written to the hardware, or None if nothing is."""


class MockForwardController(MockJointController):
    """Applies values by index. It drops a non-finite command, and fails on a wrong length."""

    _command: Array | None = None
    has_failed = False

    def receive(self, raw: bytes, now_ns: int) -> None:
        values = codecs.decode_float_array(raw)
        if np.isfinite(values).all():
            self.has_failed |= len(values) != len(self.names)
            self._command = values

    def compute_output(self, now_ns: int) -> Array | None:
        return None if self.has_failed else self._command


class MockTrajectoryController(MockJointController):
    """Applies values by name, interpolating from the measured positions at each new trajectory.

    It drops a trajectory that lacks a joint, ends in motion, is out of order or has already ended.
    """

    _trajectory: tuple[Array, Array] | None = None

    def receive(self, raw: bytes, now_ns: int) -> None:
        header, message = decode_stamped_message(codecs.TRAJECTORY_TYPE, raw)
        points = message.points
        names = message.joint_names
        if not points or sorted(names) != sorted(self.names) or points[-1].velocities.any():
            return
        start_ns = header.stamp_ns or now_ns
        times_ns = np.array([start_ns + to_nanoseconds(point.time_from_start) for point in points])
        is_complete = all(len(point.positions) == len(names) for point in points)
        if not is_complete or times_ns[-1] < now_ns or (np.diff(times_ns) <= 0).any():
            return
        positions = np.array([point.positions for point in points])
        positions = positions[:, list(map(names.index, self.names))]
        if times_ns[0] > now_ns:
            times_ns = np.append(now_ns, times_ns)
            positions = np.vstack([self.positions, positions])
        self._trajectory = times_ns, positions

    def compute_output(self, now_ns: int) -> Array | None:
        if self._trajectory is None:
            return None
        times_ns, positions = self._trajectory
        return np.array([np.interp(0, times_ns - now_ns, column) for column in positions.T])


MOCK_JOINT_CONTROLLERS: dict[str, type[MockForwardController | MockTrajectoryController]] = {
    FORWARD_CONTROLLER: MockForwardController,
    TRAJECTORY_CONTROLLER: MockTrajectoryController,
}
