"""Check the pose, the command topic and the gripper of a Cartesian robot."""

from collections.abc import Iterator
from functools import partial

from pes_ros.config.rig import Rig
from pes_ros.control.arm.watchdogs import StateWatchdog
from pes_ros.control.settings.driver import ARRAY_INTERFACE, TF_TOPIC
from pes_ros.core.synchronization.timing import MIN_GRIPPER_RATE_HZ
from pes_ros.errors import PesError
from pes_ros.messages.topics import DriverTopics, Topic
from pes_ros.ros.framework.node import PesNode, import_interface_class
from pes_ros.ros.io.robot_state import subscribe_to_gripper, subscribe_to_pose
from pes_ros.ros.tools.doctor.check_result import CheckResult, run_check
from pes_ros.ros.tools.doctor.stream_check import StreamCheck, get_state_timeout_s
from pes_ros.ros.tools.doctor.topic_checks import check_command_topic, require_publisher

_OPENING_TOLERANCE = 0.1


class CartesianRobotChecks:
    """Checks a driver that reports a tool pose and a gripper opening."""

    def __init__(self, node: PesNode, rig: Rig) -> None:
        self._node = node
        self._rig = rig
        self._topics = DriverTopics.from_driver(rig.driver)
        timeout_s = get_state_timeout_s(rig)
        self.state_stream = StreamCheck(rig.driver.pose_topic, max_age_s=timeout_s)
        gripper_source = f"{rig.driver.gripper.state_topic} {rig.driver.gripper.joint}".strip()
        self._gripper_stream = StreamCheck(
            gripper_source,
            max_age_s=2 * timeout_s,
            min_rate_hz=MIN_GRIPPER_RATE_HZ,
            error=f"{gripper_source}: the joint is not in the messages. Set driver.gripper.joint.",
        )

    def subscribe(self) -> None:
        driver = self._rig.driver
        subscribe_to_gripper(self._node, driver, self._gripper_stream.add_message)
        subscribe_to_pose(self._node, self._rig.robot, driver, self.state_stream.add_message)

    def run_checks(self) -> Iterator[CheckResult]:
        yield run_check("robot pose", self._check_pose)
        check_command = partial(check_command_topic, self._node, self._topics.command)
        yield run_check("robot command", check_command)
        yield run_check("gripper state", self._check_gripper_state)
        yield run_check("gripper command", self._check_gripper_command)

    def _check_pose(self) -> str:
        topic = self._topics.pose
        require_publisher(self._node, topic, allow_multiple=topic.name == TF_TOPIC)
        stream = self.state_stream
        summary = stream.check_timing()
        pose = stream.last_value
        watchdog = StateWatchdog(self._rig.arm, self._rig.robot)
        watchdog.update_pose(pose, stream.last_frame_id, stream.stamps_ns[-1])
        if fault := watchdog.find_fault(stream.stamps_ns[-1]):
            raise PesError(f"{fault.message}. Poses and commands must both be in robot.base_frame.")
        pose_text = f"the tool pose is {pose.round(3).tolist()}"
        if not self._rig.arm.get_cartesian_limits().contains(pose):
            raise PesError(f"{pose_text}, outside arm.limits. Move the arm or correct the limits.")
        return f"{summary}; {pose_text}"

    def _check_gripper_state(self) -> str:
        gripper = self._rig.driver.gripper
        require_publisher(
            self._node, self._topics.gripper_state, allow_multiple=bool(gripper.joint)
        )
        summary = self._gripper_stream.check_timing()
        opening = self._gripper_stream.last_value
        if not -_OPENING_TOLERANCE <= opening <= 1 + _OPENING_TOLERANCE:
            raise PesError(
                f"the gripper opening must be in [0, 1], got {opening:.2f}. Correct open_position "
                "and closed_position."
            )
        if gripper.is_calibration_reversed:
            raise PesError(
                "open_position and closed_position are open_value and closed_value in reverse, so "
                "an open gripper reads as closed. Swap one of the pairs."
            )
        state = "open" if opening > 0.5 else "closed"
        return f"{summary}; the opening is {opening:.2f}, so the fingers should be mostly {state}"

    def _check_gripper_command(self) -> str:
        gripper = self._rig.driver.gripper
        if gripper.interface == ARRAY_INTERFACE:
            return check_command_topic(self._node, self._topics.gripper_command)
        action_type = f"control_msgs/action/{gripper.interface}"
        import_interface_class(action_type)
        feedback = Topic(f"{gripper.command}/_action/feedback", f"{action_type}_FeedbackMessage")
        require_publisher(self._node, feedback)
        return f"{gripper.command} serves {gripper.interface}"
