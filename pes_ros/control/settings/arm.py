"""The `arm` section of a rig file."""

from dataclasses import dataclass, field

import numpy as np

from pes_ros.control.limits.joint_bounds import JointBound
from pes_ros.control.limits.joint_limits import JointLimit, JointSpaceLimits
from pes_ros.control.limits.motion_limits import MotionLimits
from pes_ros.control.limits.pose_limits import CartesianLimits
from pes_ros.core.actions import Robot
from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import is_valid_pose
from pes_ros.errors import PesError
from pes_ros.validation.field_types import NonNegativeFloat, PositiveFloat
from pes_ros.validation.parser import require_parameter_keys, validate_fields


@dataclass(frozen=True)
class ArmSettings:
    """The motion limits, timeouts and home pose that the arm node enforces."""

    limits: CartesianLimits | None = None
    """The workspace and speed limits of a Cartesian robot."""
    joint_limits: dict[str, JointLimit] = field(default_factory=dict)
    """The limits of each joint of a joint-space robot, by joint name."""
    joint_bounds: dict[str, JointBound] = field(default_factory=dict)
    """Bounds on measured joint position and speed that stop a Cartesian robot, by joint name."""
    command_rate_hz: PositiveFloat = 60.0
    """The rate at which the interpolated target is sent to the robot."""
    action_timeout_s: PositiveFloat | None = None
    """Hold if no action chunk arrives for this long. By default, derived from the chunk rate."""
    state_timeout_s: PositiveFloat | None = None
    """Hold if the robot's state or wrench is older than this. By default, derived from its rate."""
    fade_in_s: NonNegativeFloat = 1.0
    """After a hold or a change of command source, speed limits ramp up from zero for this long."""
    stall_timeout_s: PositiveFloat = 0.1
    """Stop if the arm makes no progress for this long while its target leads by half the limit."""
    max_force_n: PositiveFloat | None = None
    """Stop if the force on `driver.wrench_topic`, tared at enabling, exceeds this."""
    max_torque_nm: PositiveFloat | None = None
    """Stop if the torque on `driver.wrench_topic`, tared at enabling, exceeds this."""
    home: tuple[float, float, float, float, float, float, float] | None = None
    """The home pose of a Cartesian robot: position in meters, then quaternion (x, y, z, w)."""
    joint_home: dict[str, float] = field(default_factory=dict)
    """The home position of each non-gripper joint of a joint-space robot, by joint name."""
    dry_run: bool = False
    """Run the whole pipeline, but send no commands to the robot."""

    def __post_init__(self) -> None:
        validate_fields(self)
        require_parameter_keys("joint_bounds", self.joint_bounds)
        home = np.array(self.home)
        if self.home and self.limits and not (is_valid_pose(home) and self.limits.contains(home)):
            raise PesError(
                f"home {list(self.home)} must be a position and unit quaternion within limits."
            )

    def get_motion_limits(self, robot: Robot) -> MotionLimits:
        """Return the limits of `robot`'s action space, and reject those of the other space."""
        if robot.joints:
            if self.limits or self.home or self.joint_bounds:
                raise PesError("arm: a robot with joints takes joint_limits and joint_home only.")
            return JointSpaceLimits(robot, self.joint_limits)
        if self.joint_limits or self.joint_home:
            raise PesError("arm: joint_limits and joint_home need robot.joints.")
        return self.get_cartesian_limits()

    def get_cartesian_limits(self) -> CartesianLimits:
        if self.limits is None:
            raise PesError("arm: limits must be given; there is no default.")
        return self.limits

    def get_home(self, robot: Robot) -> Array | None:
        """Return the home pose, if the rig has one. A gripper joint's entry is NaN."""
        if not self.joint_home:
            return np.array(self.home) if self.home else None
        arm_joints = [name for name in robot.joints if name not in robot.grippers]
        if sorted(self.joint_home) != sorted(arm_joints):
            raise PesError(
                f"arm.joint_home must give exactly {', '.join(arm_joints)}, "
                f"got {', '.join(self.joint_home)}."
            )
        home = np.array([self.joint_home.get(name, np.nan) for name in robot.joints])
        if not self.get_motion_limits(robot).contains(home):
            raise PesError(f"arm.joint_home {self.joint_home} must be within arm.joint_limits.")
        return home

    def require_home(self, robot: Robot) -> Array:
        """Return the home pose, or raise `PesError` if the rig has none."""
        home = self.get_home(robot)
        if home is None:
            key = "joint_home" if robot.joints else "home"
            raise PesError(f"This rig has no home pose. Set arm.{key} in the rig file.")
        return home

    @property
    def has_wrench_limit(self) -> bool:
        return bool(self.max_force_n or self.max_torque_nm)
