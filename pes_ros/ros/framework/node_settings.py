"""The parameters of each node. The launcher sets them, and the nodes declare them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated

from pes_ros.config.adaptation import (
    DEFAULT_CAPTURE_DURATION_S,
    MAX_CAPTURE_DURATION_S,
    LiveAdaptationSettings,
)
from pes_ros.config.monitor import MissingCameraSettings, SlotMonitorSettings
from pes_ros.config.rig import EncoderDevice, RecorderSettings, Rig, SimSettings
from pes_ros.control.limits.joint_limits import JointLimit
from pes_ros.control.settings.arm import ArmSettings
from pes_ros.control.settings.driver import DriverSettings
from pes_ros.control.settings.teleop import TeleopSettings
from pes_ros.core.actions import Robot
from pes_ros.core.joint_mapping import JointConversion
from pes_ros.data.episodes.bag_writer import EpisodeInfo
from pes_ros.devices.cameras.camera_device import CameraDevice
from pes_ros.validation.field_types import Interval, PositiveInt
from pes_ros.vision.preprocessing import Camera


@dataclass(frozen=True, kw_only=True)
class PolicyNodeSettings(MissingCameraSettings):
    checkpoint: str
    """The path of the decoder checkpoint. Setting it loads the file."""
    instruction: str = ""
    """The task instruction for a language-conditioned policy."""
    robot: Robot | None = None
    """The robot of a joint-space rig, whose joint order and units the policy adopts."""
    joint_conversions: dict[str, JointConversion] = field(default_factory=dict)
    """The conversion of each joint from the policy's units to SI units, by joint name."""
    joint_limits: dict[str, JointLimit] = field(default_factory=dict)
    """The limits against which the converted joint positions are checked, by joint name."""
    check_timing: bool = True
    """Send no chunks if they are too short for the cameras' measured rate and latency."""


@dataclass(frozen=True, kw_only=True)
class EncoderNodeSettings(SlotMonitorSettings):
    checkpoint: str
    """The path of the encoder checkpoint. Setting it loads the file."""
    policy_directory: str = ""
    """The decoder's directory, whose `fallback/` is searched. By default, `checkpoint`'s."""
    device: EncoderDevice = Rig.encoder_device
    """The compute device of the encoder."""
    recalibration_s: Annotated[float, Interval(ge=1, le=600)] = 60.0
    """The time for which `encoder/recalibrate` collects frames."""
    adaptation_s: Annotated[float, Interval(ge=0.5, le=MAX_CAPTURE_DURATION_S)] = (
        DEFAULT_CAPTURE_DURATION_S
    )
    """The time for which `encoder/adapt` collects frames."""
    adaptation_steps: PositiveInt = LiveAdaptationSettings.steps
    """The number of optimizer steps of `encoder/adapt`. More are slower, and slightly better."""


@dataclass(frozen=True)
class CameraNodeSettings:
    device: CameraDevice
    """The frame source."""


@dataclass(frozen=True)
class ArmModeSettings:
    simulated: bool = False
    """A simulated arm has default limits, starts enabled, and resumes after any hold."""


@dataclass(frozen=True, kw_only=True)
class ArmNodeSettings(ArmSettings):
    robot: Robot
    """The rig's `robot` section."""
    driver: DriverSettings
    """The rig's `driver` section."""

    @classmethod
    def from_rig(cls, rig: Rig) -> "ArmNodeSettings":
        return cls(**vars(rig.arm), robot=rig.robot, driver=rig.driver)


@dataclass(frozen=True)
class OverlayNodeSettings:
    slots: tuple[str, ...]
    """The camera slots to show."""
    window: bool = False
    """Also show the overlay in a window."""


@dataclass(frozen=True, kw_only=True)
class TeleopNodeSettings(TeleopSettings):
    robot: Robot
    """The rig's `robot` section."""
    arm: ArmSettings
    """The rig's `arm` section."""
    binary_gripper: bool = False
    """The gripper can only open or close fully."""
    keyboard: bool = True
    """Read keys from the terminal."""
    with_policy: bool = False
    """Let the policy command the arm until the operator intervenes."""
    simulated: bool = False
    """Reset the simulator each time the arm has returned to its home pose."""


@dataclass(frozen=True, kw_only=True)
class RecorderNodeSettings(RecorderSettings):
    out: str
    """The dataset's directory."""
    robot: Robot
    """The rig's `robot` section."""
    slots: tuple[str, ...]
    """The camera slots to record."""
    joint_states_topic: str = DriverSettings.joint_states_topic
    """The driver's JointState topic, to record."""
    wrench_topic: str = ""
    """The driver's WrenchStamped topic, to record."""
    sim_task: str | None = None
    """The simulated task, stored with each episode."""
    automatic: bool = False
    """Record from when the arm is enabled until it is disabled or the simulator's episode ends."""
    replay_of: str = ""
    """The id of the episode that the next one replays."""
    camera_rates_hz: dict[str, float] = field(default_factory=dict)
    """The expected frame rate of each slot, for counting dropped frames. By default, `rate_hz`."""

    def create_episode_info(
        self, name: str, cameras: Mapping[str, Camera], seed: int | None
    ) -> EpisodeInfo:
        info = EpisodeInfo(name, self.task_text, self.robot, self.rate_hz, {}, self.sim_task, seed)
        return replace(
            info.replace_cameras(cameras),
            replay_of=self.replay_of or None,
            camera_rates_hz=self.camera_rates_hz,
        )


@dataclass(frozen=True, kw_only=True)
class SimNodeSettings(SimSettings):
    slots: tuple[str, ...]
    """The camera slots to render."""
    base_frame: str
    """The frame of published poses and accepted commands."""
    joints: tuple[str, ...] = ()
    """For joint control: the order of the joints in its commands."""

    @classmethod
    def from_rig(cls, rig: Rig) -> "SimNodeSettings":
        return cls(
            **vars(rig.sim),
            slots=tuple(rig.cameras),
            base_frame=rig.robot.base_frame,
            joints=rig.robot.joints,
        )


@dataclass(frozen=True)
class PlaybackNodeSettings:
    episode: str
    """The directory of the episode to play."""
    slots: tuple[str, ...]
    """The camera slots to publish."""
    loop: bool = True
    """Restart at the end of the episode."""
