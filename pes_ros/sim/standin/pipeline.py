"""The stand-in node's state, independent of ROS: commands in, serialized state and images out."""

from dataclasses import dataclass

import numpy as np

from pes_ros.config.rig import Rig, load_rig
from pes_ros.control.settings.driver import JointControllerSettings
from pes_ros.core.actions import SECOND_NS
from pes_ros.errors import PesError
from pes_ros.messages import codecs
from pes_ros.messages.serialization import MessageHeader
from pes_ros.messages.topics import Topic
from pes_ros.sim.mock_controllers import MOCK_CARTESIAN_CONTROLLERS
from pes_ros.sim.mock_joint_controllers import MOCK_JOINT_CONTROLLERS, MockJointController
from pes_ros.sim.standin.cameras import StandinCameras
from pes_ros.sim.standin.settings import StandinFault, StandinSettings

POSE_TOPIC = Topic("pose", codecs.POSE_TYPE)
JOINT_STATE_TOPIC = Topic("joint_states", codecs.JOINT_STATE_TYPE)
WRENCH_TOPIC = Topic("wrench", codecs.WRENCH_TYPE)
_START_POSE = 0.4, 0.0, 0.2, 1.0, 0.0, 0.0, 0.0
_ELBOW_POSITION_RAD = 0.3
_RESTING_FORCE_N = 2.0
_PUSHED_FORCE_N = 80.0
_FUTURE_STAMP_OFFSET_NS = 5 * SECOND_NS


@dataclass(frozen=True)
class StandinState:
    """The serialized state messages of one step."""

    messages: dict[Topic, bytes]
    controller_states: list[bytes]
    """A JointState for each joint controller, in order, or none while the state is silent."""


class StandinPipeline:
    """A robot with one Cartesian controller, or with the joint controllers of `settings.config`.

    The Cartesian robot's gripper counts like a Robotiq's, from 0 (open) to 0.8 (closed).
    """

    def __init__(self, settings: StandinSettings) -> None:
        self.cameras = StandinCameras(settings)
        controller_class = MOCK_CARTESIAN_CONTROLLERS[settings.controller]
        self._cartesian_controller = controller_class(np.array(_START_POSE), settings.base_frame)
        self.knuckle_position = 0.0
        self.joint_controllers: list[tuple[JointControllerSettings, MockJointController]] = []
        if settings.config:
            rig = load_rig(settings.config)
            controllers = rig.driver.resolve_controllers(rig.robot)
            if not controllers:
                raise PesError(
                    f"config must be a rig with driver.controllers, and {settings.config} has none."
                )
            self.joint_controllers = [
                (controller, _create_joint_controller(rig, controller))
                for controller in controllers
            ]

    @property
    def command_topic(self) -> Topic:
        """The topic on which the Cartesian controller receives commands."""
        uses_twist = self._cartesian_controller.uses_twist
        return Topic("command", codecs.TWIST_TYPE if uses_twist else codecs.POSE_TYPE)

    def process_command(self, raw: bytes, publisher_count: int) -> None:
        """Apply a serialized message from `command_topic`."""
        controller = self._cartesian_controller
        decode_command = codecs.decode_twist if controller.uses_twist else codecs.decode_pose
        controller.receive(*decode_command(raw), publisher_count)

    def process_gripper_command(self, raw: bytes) -> None:
        """Move the gripper at once to the position in a serialized Float64MultiArray."""
        self.knuckle_position = codecs.decode_gripper_command(raw)

    def step(self, fault: StandinFault, now_ns: int, dt_s: float) -> StandinState:
        """Advance the robot by `dt_s`, and return its state as `fault` distorts it."""
        if fault != "stalled":
            self._cartesian_controller.advance(now_ns, dt_s)
            for _, controller in self.joint_controllers:
                controller.advance(now_ns, dt_s)
        stamp_ns = now_ns + _FUTURE_STAMP_OFFSET_NS if fault == "state_future" else now_ns
        header = MessageHeader(stamp_ns, self._cartesian_controller.base_frame)
        messages = {} if self.joint_controllers else self._encode_cartesian_state(header, fault)
        wrench = np.zeros(6)
        wrench[0] = _PUSHED_FORCE_N if fault == "pushed" else _RESTING_FORCE_N
        messages[WRENCH_TOPIC] = codecs.encode_spatial_vector(codecs.WRENCH_TYPE, header, wrench)
        controller_states = [
            _encode_controller_state(controller, header, fault)
            for _, controller in self.joint_controllers
            if fault != "state_silent"
        ]
        return StandinState(messages, controller_states)

    def _encode_cartesian_state(
        self, header: MessageHeader, fault: StandinFault
    ) -> dict[Topic, bytes]:
        messages = {}
        if fault != "state_silent":
            pose = np.full(7, np.nan) if fault == "state_nan" else self._cartesian_controller.pose
            messages[POSE_TOPIC] = codecs.encode_pose(header, pose)
        positions = np.array([_ELBOW_POSITION_RAD, self.knuckle_position])
        names = ["elbow", "knuckle"]
        messages[JOINT_STATE_TOPIC] = codecs.encode_joint_state(header, names, positions)
        return messages


def _create_joint_controller(rig: Rig, settings: JointControllerSettings) -> MockJointController:
    """Return a controller whose joints start at the rig's home, or else at mid-range."""
    start_positions = [
        rig.arm.joint_home.get(joint, np.mean(rig.arm.joint_limits[joint].get_range()))
        for joint in settings.joints
    ]
    return MOCK_JOINT_CONTROLLERS[settings.type](settings.driver_joints, np.array(start_positions))


def _encode_controller_state(
    controller: MockJointController, header: MessageHeader, fault: StandinFault
) -> bytes:
    """Serialize the joints in alphabetical order, which need not be the controller's order."""
    indices = np.argsort(controller.names)
    if fault == "joint_missing":
        indices = indices[1:]
    positions = controller.positions[indices]
    if fault == "state_nan":
        positions = np.full_like(positions, np.nan)
    names = [controller.names[index] for index in indices]
    return codecs.encode_joint_state(header, names, positions)
