"""Check joint states, joint controllers, leader arms and joint bounds."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pes_ros.config.rig import Rig
from pes_ros.control.settings.driver import JointControllerSettings
from pes_ros.core.joint_mapping import JointMapping
from pes_ros.errors import PesError
from pes_ros.messages import codecs
from pes_ros.messages.serialization import MessageHeader
from pes_ros.messages.topics import Topic
from pes_ros.ros.framework.node import DRIVER_STATE_QOS, PesNode
from pes_ros.ros.io.joint_driver import (
    ControllerParameterCheck,
    JointStateSubscriber,
    get_command_topic,
)
from pes_ros.ros.tools.doctor.check_result import CheckResult, run_check
from pes_ros.ros.tools.doctor.stream_check import StreamCheck, get_state_timeout_s
from pes_ros.ros.tools.doctor.topic_checks import check_command_topic, require_publisher

_POSITION_TOLERANCE = 0.01
"""A joint that rests against its hard stop may read this far past its limit."""


class JointRobotChecks:
    """Checks the joint states and the controllers of a robot that is commanded in joint space."""

    def __init__(self, node: PesNode, rig: Rig, sampling_duration_s: float) -> None:
        self._node = node
        self._rig = rig
        self._sampling_duration_s = sampling_duration_s
        self._controllers = rig.driver.resolve_controllers(rig.robot)
        self._parameter_checks = [
            ControllerParameterCheck(node, controller) for controller in self._controllers
        ]
        topic_names = dict.fromkeys(controller.state_topic for controller in self._controllers)
        self.state_stream = StreamCheck(", ".join(topic_names), get_state_timeout_s(rig))

    def subscribe(self) -> None:
        self._subscriber = JointStateSubscriber(
            self._node, self._rig.robot, self._controllers, self.state_stream.add_message
        )
        # The first call requests the controller's parameters.
        for parameter_check in self._parameter_checks:
            parameter_check.find_problem()

    def run_checks(self) -> Iterator[CheckResult]:
        yield run_check("joint states", self._check_joint_states)
        for controller, check in zip(self._controllers, self._parameter_checks, strict=True):
            yield run_check(controller.node, partial(self._check_controller, controller, check))

    def _check_joint_states(self) -> str:
        for topic in self._subscriber.topics:
            require_publisher(self._node, topic, allow_multiple=True)
        if topic_name := self._subscriber.find_duplicate_publisher():
            raise PesError(f"two publishers on {topic_name} may report the same joint; stop one.")
        if stale_joints := self._subscriber.find_stale_joints(self._sampling_duration_s):
            raise PesError(
                f"{self.state_stream.source} has no recent position of {', '.join(stale_joints)}. "
                "Check robot.joints, and that the driver's clock matches this computer's."
            )
        summary = self.state_stream.check_timing()
        values = self.state_stream.last_value.round(3).tolist()
        positions = dict(zip(self._rig.robot.joints, values, strict=True))
        for name, position in positions.items():
            _require_within_range(name, position, *self._rig.arm.joint_limits[name].get_range())
        return f"{summary}; the joint positions are {positions}"

    def _check_controller(
        self, controller: JointControllerSettings, parameter_check: ControllerParameterCheck
    ) -> str:
        summary = check_command_topic(self._node, get_command_topic(controller))
        if problem := parameter_check.find_problem():
            raise PesError(f"{problem}.")
        return f"{summary}, for {', '.join(controller.driver_joints)}"


class LeaderArmCheck:
    """Checks the joint states of the leader arm `name`, and reports its calibrated positions."""

    def __init__(self, node: PesNode, rig: Rig, name: str) -> None:
        self._node = node
        self._name = name
        self._leader = rig.teleop.leaders[name]
        self._topic = Topic(self._leader.topic, codecs.JOINT_STATE_TYPE)
        self._stream = StreamCheck(self._topic.name, get_state_timeout_s(rig))
        self._positions: dict[str, float] = {}

    def subscribe(self) -> None:
        self._node.subscribe(self._topic, self._on_joint_state, DRIVER_STATE_QOS)

    def run_checks(self) -> Iterator[CheckResult]:
        yield run_check(f"leader {self._name}", self._check_positions)

    def _on_joint_state(self, raw: bytes) -> None:
        # A leader's joints may come from several publishers, and its age is measured by arrival.
        self._positions |= codecs.decode_named_joint_positions(raw)[1]
        self._stream.add_message(MessageHeader(self._node.get_time_ns(), ""))

    def _check_positions(self) -> str:
        require_publisher(self._node, self._topic, allow_multiple=True)
        summary = self._stream.check_timing()
        conversions = self._leader.joints
        mapping = JointMapping(list(conversions), conversions)
        source_indices = mapping.find_source_indices(list(self._positions))
        values = mapping.to_robot(np.take(list(self._positions.values()), source_indices))
        calibrated_positions = dict(zip(conversions, values.round(3).tolist(), strict=True))
        return f"{summary}; the calibrated positions are {calibrated_positions}"


class JointBoundsCheck:
    """Checks that a Cartesian robot reports every joint of `arm.joint_bounds`, within bounds."""

    def __init__(self, node: PesNode, rig: Rig) -> None:
        self._node = node
        self._bounds = rig.arm.joint_bounds
        self._topic = Topic(rig.driver.joint_states_topic, codecs.JOINT_STATE_TYPE)
        self._stream = StreamCheck(self._topic.name, get_state_timeout_s(rig))
        self._positions: dict[str, float] = {}

    def subscribe(self) -> None:
        self._node.subscribe(self._topic, self._on_joint_state, DRIVER_STATE_QOS)

    def run_checks(self) -> Iterator[CheckResult]:
        yield run_check("joint states", self._check_positions)

    def _on_joint_state(self, raw: bytes) -> None:
        header, positions = codecs.decode_named_joint_positions(raw)
        if positions.keys() & self._bounds.keys():
            self._positions |= positions
            self._stream.add_message(header)

    def _check_positions(self) -> str:
        require_publisher(self._node, self._topic, allow_multiple=True)
        missing_names = [name for name in self._bounds if name not in self._positions]
        if missing_names:
            raise PesError(
                f"{self._topic.name} lacks {', '.join(missing_names)} of arm.joint_bounds."
            )
        for name, bound in self._bounds.items():
            position = self._positions[name]
            _require_within_range(name, position, bound.min_position, bound.max_position)
        return self._stream.check_timing()


def _require_within_range(name: str, position: float, low: float, high: float) -> None:
    if not low - _POSITION_TOLERANCE <= position <= high + _POSITION_TOLERANCE:
        raise PesError(
            f"the position of {name} must be in [{low:g}, {high:g}], got {position:g}. Move the "
            "joint or correct its limits."
        )
