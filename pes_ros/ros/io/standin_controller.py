"""One joint controller of the stand-in robot, as a node with ros2_control's interface."""

from pes_ros.control.settings.driver import FORWARD_CONTROLLER, JointControllerSettings
from pes_ros.messages import codecs
from pes_ros.messages.topics import Topic
from pes_ros.ros.framework.node import COMMAND_QOS, PesNode
from pes_ros.ros.io.joint_driver import get_command_topic
from pes_ros.sim.mock_joint_controllers import MockJointController


class StandinControllerNode(PesNode):
    """Gives `controller` the node name, the parameters and the topics in `settings`."""

    def __init__(self, settings: JointControllerSettings, controller: MockJointController) -> None:
        namespace, _, name = settings.node.rpartition("/")
        super().__init__(name, namespace or "/", use_global_arguments=False)
        self._controller = controller
        self.declare_parameter("joints", settings.driver_joints)
        if settings.type == FORWARD_CONTROLLER:
            self.declare_parameter("interface_name", "position")
        state_topic = Topic(settings.state_topic, codecs.JOINT_STATE_TYPE)
        self.state_publisher = self.create_topic_publisher(state_topic)
        self.subscribe(get_command_topic(settings), self._on_command, COMMAND_QOS)

    def _on_command(self, raw: bytes) -> None:
        self._controller.receive(raw, self.get_time_ns())
