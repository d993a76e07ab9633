"""The twist back end: the velocity that moves the measured pose to the limited target."""

import numpy as np

from pes_ros.control.limits.geometry import compute_approach_velocity
from pes_ros.control.limits.pose_limits import CartesianLimits
from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import POSITION, QUATERNION
from pes_ros.core.rotations import compute_rotvec_between

_TIME_CONSTANT_S = 0.15
"""It is long enough for stability with a robot controller that lags by 50 ms."""


class TwistController:
    """A proportional pose controller whose output obeys the speed and acceleration limits."""

    def __init__(self, limits: CartesianLimits) -> None:
        self._limits = limits
        self._twist = np.zeros(6)

    def compute_twist(self, target: Array, measured: Array, dt_s: float) -> Array:
        """Return the linear and angular velocity (6,) in the base frame, in m/s and rad/s."""
        linear = compute_approach_velocity(
            error=target[POSITION] - measured[POSITION],
            velocity=self._twist[:3],
            dt_s=max(0.0, dt_s),
            max_speed=self._limits.max_speed_m_s,
            max_acceleration=self._limits.max_acceleration_m_s2,
            time_constant_s=_TIME_CONSTANT_S,
        )
        angular = compute_approach_velocity(
            error=compute_rotvec_between(target[QUATERNION], measured[QUATERNION]),
            velocity=self._twist[3:],
            dt_s=max(0.0, dt_s),
            max_speed=self._limits.max_angular_speed_rad_s,
            max_acceleration=self._limits.max_angular_acceleration_rad_s2,
            time_constant_s=_TIME_CONSTANT_S,
        )
        self._twist = np.concatenate([linear, angular])
        return self._twist
