"""Topic names, relative to the graph's namespace, and the message type of each."""

from typing import NamedTuple

from pes_ros.control.settings.driver import TF_TOPIC, DriverSettings
from pes_ros.messages import codecs, images

NAMESPACE = "/pes"
STRING_TYPE = "std_msgs/msg/String"


class Topic(NamedTuple):
    """A topic's name and its message type, such as `sensor_msgs/msg/Image`."""

    name: str
    type: str

    def with_prefix(self, prefix: str) -> "Topic":
        """Return this topic under `prefix`, such as a camera slot's name."""
        return Topic(f"{prefix}/{self.name}", self.type)

    @property
    def absolute_name(self) -> str:
        """The fully qualified name in the default namespace."""
        return self.name if self.name.startswith("/") else f"{NAMESPACE}/{self.name}"


# Topics in the namespace of each camera slot.
IMAGE_RAW = Topic("image_raw", images.IMAGE)
IMAGE_COMPRESSED = Topic("image_raw/compressed", images.COMPRESSED_IMAGE)
IMAGE_ALIGNED = Topic("image_aligned", images.IMAGE)
IMAGE = Topic("image", images.IMAGE)
DEPTH = Topic("depth", images.IMAGE)
DEPTH_COMPRESSED = Topic("depth/compressedDepth", images.COMPRESSED_IMAGE)
CAMERA_INFO = Topic("camera_info", images.CAMERA_INFO)
LATENT = Topic("latent", codecs.LATENT_TYPE)
ENCODER_SIGNATURES = Topic("encoder/offers", STRING_TYPE)
ENCODER_FRAMING = Topic("encoder/framing", STRING_TYPE)
ENCODER_HOLD = Topic("encoder/hold", STRING_TYPE)
ENCODER_ADAPTATION = Topic("encoder/adaptation", STRING_TYPE)
ENCODER_WARP = Topic("encoder/warp", STRING_TYPE)
ENCODER_STATUS = Topic("encoder/status", STRING_TYPE)

# Topics in the graph's namespace.
POLICY_INTERFACE = Topic("policy/interface", STRING_TYPE)
INSTRUCTION = Topic("policy/instruction", STRING_TYPE)
POLICY_ACTIONS = Topic("policy/actions", codecs.TRAJECTORY_TYPE)
POLICY_STATUS = Topic("policy/status", STRING_TYPE)
POLICY_RECOVERY = Topic("policy/recovery", STRING_TYPE)
TELEOP_ACTIONS = Topic("teleop/actions", codecs.TRAJECTORY_TYPE)
TELEOP_KEYS = Topic("teleop/keys", STRING_TYPE)
REPLAY_ACTIONS = Topic("replay/actions", codecs.TRAJECTORY_TYPE)
EXPERT_ACTIONS = Topic("expert/actions", codecs.TRAJECTORY_TYPE)
EXPERT_STAGE = Topic("expert/stage", STRING_TYPE)
EXECUTED_ACTION = Topic("arm/action", codecs.TRAJECTORY_TYPE)
ARM_STATUS = Topic("arm/status", STRING_TYPE)
CURRENT_POSE = Topic("robot/current_pose", codecs.POSE_TYPE)
JOINT_STATES = Topic("robot/joint_states", codecs.JOINT_STATE_TYPE)
JOINT_POSITIONS = Topic("robot/joint_positions", codecs.JOINT_STATE_TYPE)
GRIPPER_STATE = Topic("robot/gripper_state", codecs.JOINT_STATE_TYPE)
WRENCH = Topic("robot/wrench", codecs.WRENCH_TYPE)
TARGET_POSE = Topic("robot/target_pose", codecs.POSE_TYPE)
TWIST = Topic("robot/twist", codecs.TWIST_TYPE)
GRIPPER_COMMAND = Topic("robot/gripper_command", codecs.GRIPPER_COMMAND_TYPE)
JOINT_COMMANDS = Topic("sim/robot/joint_commands", codecs.FLOAT_ARRAY_TYPE)
SIM_PREFIX = "sim"
"""The prefix of a simulated arm's command topics, to which no real controller subscribes."""
SIM_SNAPSHOT = Topic("sim/snapshot", codecs.JOINT_STATE_TYPE)
SIM_START = Topic("sim/start", STRING_TYPE)
SIM_OUTCOME = Topic("sim/outcome", STRING_TYPE)
PLAYBACK_START = Topic("playback/start", STRING_TYPE)
RECORDER_SETTINGS = Topic("recorder/settings", STRING_TYPE)
RECORDER_STATUS = Topic("recorder/status", STRING_TYPE)
NODE_SETTINGS = Topic("settings", STRING_TYPE)
"""Each camera node, each encoder node and the policy node publishes this under its own name."""
REFERENCE_OVERLAY = Topic("ghost", images.IMAGE)
OVERLAY = Topic("overlay", images.IMAGE)
DIAGNOSTICS = Topic("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray")

# Services.
ADAPT = "encoder/adapt"
RECALIBRATE = "encoder/recalibrate"
ARM_ENABLE = "arm/enable"
ARM_HOME = "arm/home"
SIM_RESET = "sim/reset"
RECORDER_SERVICES = {
    "keep": "recorder/stop",
    **{name: f"recorder/{name}" for name in ("start", "success", "failure", "discard", "undo")},
}
"""The recorder's service for each teleoperation request."""


class DriverTopics(NamedTuple):
    """The topics of a Cartesian robot's driver, as the rig file names them."""

    command: Topic
    pose: Topic
    wrench: Topic | None
    gripper_command: Topic
    gripper_state: Topic

    def redirect_to_sim(self) -> "DriverTopics":
        """Return a copy whose command topics are the simulator's, under `SIM_PREFIX`."""
        command = TWIST if self.command.type == TWIST.type else TARGET_POSE
        return self._replace(
            command=command.with_prefix(SIM_PREFIX),
            gripper_command=GRIPPER_COMMAND.with_prefix(SIM_PREFIX),
        )

    @classmethod
    def from_driver(cls, driver: DriverSettings) -> "DriverTopics":
        """Return the topics that `driver` names, with the default command topic if it has none."""
        default_command = TWIST if driver.backend == "twist" else TARGET_POSE
        pose_type = codecs.TF_MESSAGE_TYPE if driver.pose_topic == TF_TOPIC else codecs.POSE_TYPE
        return cls(
            command=Topic(driver.command_topic or default_command.name, default_command.type),
            pose=Topic(driver.pose_topic, pose_type),
            wrench=Topic(driver.wrench_topic, codecs.WRENCH_TYPE) if driver.wrench_topic else None,
            gripper_command=Topic(driver.gripper.command, codecs.GRIPPER_COMMAND_TYPE),
            gripper_state=Topic(driver.gripper.state_topic, codecs.JOINT_STATE_TYPE),
        )
