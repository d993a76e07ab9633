"""The command publisher for a Cartesian robot's driver and its gripper."""

from rclpy.duration import Duration

from pes_ros.control.arm.controller import ArmCommand
from pes_ros.control.arm.hold_reason import Hold, HoldReason
from pes_ros.control.settings.driver import ARRAY_INTERFACE, DriverSettings
from pes_ros.messages import codecs
from pes_ros.messages.serialization import MessageHeader
from pes_ros.messages.topics import DriverTopics
from pes_ros.ros.framework.node import COMMAND_QOS, PesNode
from pes_ros.ros.io.gripper_action import GripperActionClient


class CartesianCommandPublisher:
    """Publishes a pose or a twist, and commands the gripper through a topic or an action."""

    def __init__(self, node: PesNode, driver: DriverSettings, driver_topics: DriverTopics) -> None:
        self._gripper = driver.gripper
        self._uses_twist = driver.backend == "twist"
        self._motion_publisher = node.create_topic_publisher(driver_topics.command, COMMAND_QOS)
        self._gripper_position: float | None = None
        """The last gripper command, in the driver's units."""
        self._gripper_action: GripperActionClient | None = None
        if self._gripper.interface == ARRAY_INTERFACE:
            self._gripper_publisher = node.create_topic_publisher(
                driver_topics.gripper_command, COMMAND_QOS
            )
        else:
            self._gripper_action = GripperActionClient(node, self._gripper)

    def send(self, command: ArmCommand, header: MessageHeader) -> None:
        """Publish `command`. The gripper is sent nothing if `command.gripper` is None."""
        if self._uses_twist:
            message = codecs.encode_spatial_vector(codecs.TWIST_TYPE, header, command.twist)
        else:
            message = codecs.encode_pose(header, command.pose)
        self._motion_publisher.publish(message)
        if command.gripper is None:
            self._gripper_position = None
            return
        position = self._gripper.compute_command(command.gripper, self._gripper_position)
        self._gripper_position = position
        if self._gripper_action:
            self._gripper_action.request_position(position, header.stamp_ns)
        else:
            self._gripper_publisher.publish(codecs.encode_gripper_command(position))

    def find_fault(self) -> Hold | None:
        """Return a hold if the controller or the gripper's action server is unavailable."""
        if not self._motion_publisher.get_subscription_count():
            message = f"no controller subscribes to {self._motion_publisher.topic_name}"
            return Hold(HoldReason.CONTROLLER_UNAVAILABLE, message)
        if self._gripper_action and not self._gripper_action.client.server_is_ready():
            message = f"the gripper's action {self._gripper.command} is not available"
            return Hold(HoldReason.CONTROLLER_UNAVAILABLE, message)
        return None

    def pop_gripper_failure(self, is_enabled: bool, now_ns: int) -> Hold | None:
        """Return and clear the failure of a gripper goal. Call this periodically."""
        if not self._gripper_action:
            return None
        return self._gripper_action.pop_failure(is_enabled, now_ns)

    def flush(self) -> None:
        """Wait up to 0.2 s for the controller to acknowledge the last command."""
        self._motion_publisher.wait_for_all_acked(Duration(seconds=0.2))
