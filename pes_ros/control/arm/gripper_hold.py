"""The gripper command that stays in effect while no source sends a new one."""

import numpy as np

from pes_ros.core.array_types import Array

GRASP_TOLERANCE_FRACTION = 0.05
"""The fraction of its travel by which a gripper must leave its command to count as hand-moved."""


class GripperHold:
    """Keeps the last command, so that a gripper that holds an object keeps its force.

    An axis that moves away from its command by more than its `tolerance` was moved by hand. Its
    measured position then replaces the command, so that it is not closed again.
    """

    def __init__(self, tolerance: Array | float) -> None:
        self._tolerance = tolerance
        self._min_error: Array | float = np.inf
        self.command: Array | None = None

    def record_command(self, command: Array) -> None:
        self.command = command
        self._min_error = np.inf

    def update_measurement(self, measured: Array) -> None:
        if self.command is not None:
            error = np.abs(measured - self.command)
            was_moved = error > self._min_error + self._tolerance
            self.command = np.where(was_moved, measured, self.command)
            self._min_error = np.where(was_moved, 0.0, np.minimum(self._min_error, error))
