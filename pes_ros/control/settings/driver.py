"""The `driver` section of a rig file: the robot driver's topics and its gripper's units."""

import re
from dataclasses import dataclass, field, replace
from typing import Final, Literal

from pes_ros.core.actions import Robot
from pes_ros.errors import PesError
from pes_ros.validation.parser import require_parameter_keys, validate_fields

TF_TOPIC = "/tf"
ARRAY_INTERFACE: Final = "array"
FORWARD_CONTROLLER: Final = "forward"
TRAJECTORY_CONTROLLER: Final = "trajectory"
_BINARY_HYSTERESIS = 0.1


@dataclass(frozen=True)
class GripperSettings:
    """The command interface of a Cartesian robot's gripper, and its calibration."""

    interface: Literal["array", "GripperCommand", "ParallelGripperCommand"] = ARRAY_INTERFACE
    """A Float64MultiArray topic (`array`), or an action type of control_msgs."""
    command: str = "robot/gripper_command"
    """The name of the command topic or action."""
    open_value: float = 1.0
    """The command that opens the gripper fully, in the driver's units."""
    closed_value: float = 0.0
    """The command that closes the gripper fully."""
    max_effort: float = 0.0
    """The effort limit of an action goal."""
    binary: bool = False
    """Send only the open or the closed value."""
    state_topic: str = "robot/gripper_state"
    """The JointState topic that reports the gripper."""
    joint: str = ""
    """The joint to read from `state_topic`, if that reports several."""
    open_position: float = 1.0
    """The joint's position when the gripper is fully open."""
    closed_position: float = 0.0
    """The joint's position when the gripper is fully closed."""

    def __post_init__(self) -> None:
        validate_fields(self)
        if self.open_value == self.closed_value:
            raise PesError(f"open_value and closed_value must differ, got {self.open_value}.")
        if self.open_position == self.closed_position:
            raise PesError(
                f"open_position and closed_position must differ, got {self.open_position}."
            )
        if self.interface == "ParallelGripperCommand" and not self.joint:
            raise PesError("ParallelGripperCommand needs the gripper's `joint`.")
        is_calibrated = (self.joint, self.open_position, self.closed_position) != ("", 1.0, 0.0)
        if is_calibrated and self.state_topic == GripperSettings.state_topic:
            raise PesError(
                "joint, open_position and closed_position need the driver's state_topic."
            )

    @property
    def is_calibration_reversed(self) -> bool:
        """Whether the positions span the same range as the values, in the opposite direction."""
        open_distance = abs(self.open_position - self.closed_value)
        closed_distance = abs(self.closed_position - self.open_value)
        command_range = abs(self.open_value - self.closed_value)
        is_calibrated = self.state_topic != GripperSettings.state_topic
        return is_calibrated and open_distance + closed_distance < command_range / 2

    def compute_command(self, opening: float, last_command: float | None) -> float:
        """Return the driver's command value for an `opening` from 0 (closed) to 1 (open)."""
        if self.binary:
            if last_command is not None and abs(opening - 0.5) < _BINARY_HYSTERESIS:
                return last_command
            opening = float(opening > 0.5)
        return self.closed_value + opening * (self.open_value - self.closed_value)

    def compute_opening(self, joint_positions: dict[str, float]) -> float | None:
        """Return the opening from 0 to 1, or None if `joint_positions` lacks its joint."""
        name = self.joint or (next(iter(joint_positions)) if len(joint_positions) == 1 else "")
        if name not in joint_positions:
            return None
        position_range = self.open_position - self.closed_position
        return (joint_positions[name] - self.closed_position) / position_range


@dataclass(frozen=True)
class JointControllerSettings:
    """A ros2_control controller that takes position commands for some of the robot's joints."""

    type: Literal["forward", "trajectory"]
    """A forward position controller on `<node>/commands`, or a JointTrajectoryController."""
    node: str
    """The controller's full name, such as /arm_controller."""
    joints: tuple[str, ...] = ()
    """The controller's joints, in the order of its `joints` parameter. By default, all joints."""
    state_topic: str = ""
    """The JointState topic of these joints. By default, the driver's `joint_states_topic`."""
    prefix: str = ""
    """The prefix of these joints' names that the driver omits, for two arms with equal names."""

    @property
    def driver_joints(self) -> list[str]:
        return [name.removeprefix(self.prefix) for name in self.joints]

    def __post_init__(self) -> None:
        validate_fields(self)
        if not re.fullmatch(r"(/[A-Za-z_]\w*)+", self.node, re.ASCII):
            raise PesError(f"node must be a full name such as /arm_controller, got {self.node!r}.")


@dataclass(frozen=True)
class DriverSettings:
    """The topics and controllers through which the arm node reads and commands the robot."""

    backend: Literal["pose", "twist"] = "pose"
    """Whether the controller takes PoseStamped targets, or TwistStamped in SI units."""
    command_topic: str = ""
    """The controller's input topic. By default, robot/target_pose or robot/twist."""
    pose_topic: str = "robot/current_pose"
    """A PoseStamped topic of the tool's pose in `base_frame`, or /tf to look up `tool_point`."""
    wrench_topic: str = ""
    """A WrenchStamped topic, for the force and torque limits."""
    joint_states_topic: str = "robot/joint_states"
    """The JointState topic. A Cartesian robot uses it only for recording and `joint_bounds`."""
    gripper: GripperSettings = GripperSettings()
    """The gripper of a Cartesian robot."""
    controllers: dict[str, JointControllerSettings] = field(default_factory=dict)
    """The controllers of a joint-space robot, by any name. Each joint belongs to exactly one."""

    def __post_init__(self) -> None:
        validate_fields(self)
        require_parameter_keys("controllers", self.controllers)

    def resolve_controllers(self, robot: Robot) -> list[JointControllerSettings]:
        """Return `controllers` with their defaults filled in, checked against `robot`."""
        if not robot.joints:
            if self.controllers:
                raise PesError("driver.controllers needs robot.joints.")
            return []
        shared_fields = "wrench_topic", "joint_states_topic", "controllers"
        for name, default in vars(DriverSettings()).items():
            if name not in shared_fields and getattr(self, name) != default:
                raise PesError(f"driver.{name} does not apply to a robot with joints.")
        controllers = [
            replace(
                controller,
                joints=controller.joints or robot.joints,
                state_topic=controller.state_topic or self.joint_states_topic,
            )
            for controller in self.controllers.values()
        ]
        commanded_joints = [name for controller in controllers for name in controller.joints]
        if controllers and sorted(commanded_joints) != sorted(robot.joints):
            raise PesError(
                f"driver.controllers must list each of {', '.join(robot.joints)} once, "
                f"got {', '.join(commanded_joints)}."
            )
        sources = [
            (controller.state_topic, name)
            for controller in controllers
            for name in controller.driver_joints
        ]
        if len(set(sources)) < len(sources):
            raise PesError(
                "driver.controllers with the same joint names need separate state topics."
            )
        if len({controller.node for controller in controllers}) < len(controllers):
            raise PesError("driver.controllers must each name a different node.")
        return controllers
