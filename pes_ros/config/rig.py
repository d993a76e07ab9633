"""The rig file: one YAML file that describes a robot, its cameras and its limits."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pes_ros.config.monitor import MonitorSettings
from pes_ros.control.rig_timing import RigTiming
from pes_ros.control.settings.arm import ArmSettings
from pes_ros.control.settings.driver import DriverSettings
from pes_ros.control.settings.teleop import TeleopSettings
from pes_ros.control.urdf import fill_position_limits
from pes_ros.core.actions import SI_UNITS, Robot
from pes_ros.core.joint_mapping import JointConversion, JointMapping
from pes_ros.core.size_limits import MAX_CAMERA_COUNT
from pes_ros.devices.cameras.calibration import load_calibration
from pes_ros.devices.cameras.camera_device import CameraDevice
from pes_ros.errors import PesError, require_known
from pes_ros.system.paths import expand_user, get_share_directory, resolve_relative_path
from pes_ros.validation.field_types import (
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)
from pes_ros.validation.parser import parse_value, validate_fields
from pes_ros.validation.yaml_file import read_yaml
from pes_ros.vision.preprocessing import Camera

# These names are in use as namespaces under /pes, or as file names in a policy directory.
RESERVED_SLOTS = (
    "arm",
    "decoder",
    "overlay",
    "policy",
    "recorder",
    "replay",
    "robot",
    "sim",
    "teleop",
)

EncoderDevice = Literal["cpu", "cuda"]


@dataclass(frozen=True)
class SimSettings:
    """The simulator that replaces the robot and its cameras."""

    task: str = "stack"
    """The simulated task, such as stack or lift."""
    seed: NonNegativeInt = 900_000
    """The initial-state seed, incremented at each reset. No shipped model saw the default."""
    max_steps: PositiveInt = 200
    """The number of control steps after which an episode fails."""
    auto_reset: bool = True
    """Start the next episode when one ends. If false, wait for `sim/reset`."""
    arm: Literal["Panda", "UR5e"] = "Panda"
    """The simulated robot model."""
    camera_lag_s: NonNegativeFloat = 0.0
    """The delay from a frame's stamp to its publication, in whole control periods."""
    vary_lighting: bool = False
    """Randomize the lighting of each episode."""
    placement_error_m: float = 0.0
    """Displace each object by this distance from its initial position, as a manual reset would."""
    placement_error_rad: float = 0.0
    """Rotate each object by this angle from its initial orientation."""

    def __post_init__(self) -> None:
        validate_fields(self)

    def to_manual_reset(self) -> "SimSettings":
        """Return a copy in which episodes neither time out nor restart automatically."""
        return replace(self, auto_reset=False, max_steps=10**9)


@dataclass(frozen=True)
class RecorderSettings:
    """The metadata that the recorder stores with each episode."""

    task_text: str = ""
    """The task description. By default, the policy's instruction or the simulator's task."""
    rate_hz: PositiveFloat = 20.0
    """The control rate of the episodes, and so of a policy that is trained on them."""

    def __post_init__(self) -> None:
        validate_fields(self)


@dataclass(frozen=True)
class Rig:
    """The validated content of a rig file."""

    robot: Robot
    """The robot's identity and action space. A decoder for another robot is rejected."""
    cameras: dict[str, Camera]
    """One to four cameras, by slot name."""
    arm: ArmSettings
    """The limits and timeouts that the arm node enforces."""
    driver: DriverSettings = field(default_factory=DriverSettings)
    """The robot driver's topics and controllers."""
    sim: SimSettings | None = None
    """The simulator, which replaces the robot and the cameras if this section is present."""
    monitoring: MonitorSettings = field(default_factory=MonitorSettings)
    """The response to a camera fault."""
    teleop: TeleopSettings = field(default_factory=TeleopSettings)
    """The input device for teleoperation."""
    recorder: RecorderSettings = field(default_factory=RecorderSettings)
    """The metadata of recorded episodes."""
    models: dict[str, str] = field(default_factory=dict)
    """Checkpoint paths: `decoder`, and any slot whose encoder is not in the decoder's directory."""
    instruction: str = ""
    """The task instruction for a language-conditioned policy."""
    remote: tuple[str, ...] = ()
    """The slots whose encoder runs on another computer."""
    encoder_device: EncoderDevice = "cpu"
    """The compute device of the encoders."""
    loopback_only: bool = False
    """Accept no connection from another computer. A simulated rig never does."""
    devices: dict[str, CameraDevice] = field(default_factory=dict)
    """The frame source of each slot. In the file, it is `cameras.<slot>.device`."""
    joint_conversions: dict[str, JointConversion] = field(default_factory=dict)
    """The conversion of each joint to SI units, for a policy whose dataset states no units."""

    def __post_init__(self) -> None:
        validate_fields(self)
        self.robot.validate_required_fields()
        self.arm.get_motion_limits(self.robot)
        self.arm.get_home(self.robot)
        self.driver.resolve_controllers(self.robot)
        for key, conversions in (
            ("joint_conversions", self.joint_conversions),
            ("teleop.leaders", self.teleop.get_leader_conversions()),
        ):
            if conversions:
                self._validate_conversions(key, conversions)
        validate_slot_views({slot: camera.view for slot, camera in self.cameras.items()})
        for slot in self.remote:
            require_known("slot in remote:", slot, self.cameras)
        if self.arm.has_wrench_limit != bool(self.driver.wrench_topic):
            raise PesError(
                "driver.wrench_topic and arm.max_force_n or max_torque_nm must be set together."
            )
        if self.sim and (self.devices or self.driver != DriverSettings(self.driver.backend)):
            raise PesError(
                "sim: a simulated rig must not set a camera device or a driver topic. Remove the "
                "`sim` section to run a real robot."
            )

    def validate_timing(self, chunk_length: int, rate_hz: float) -> None:
        """Reject a policy whose chunks are too short for the cameras' rates and delays."""
        if self.devices and not self.arm.dry_run:
            rates_hz = {slot: float(device.rate_hz) for slot, device in self.devices.items()}
            timing = RigTiming(rates_hz, max(device.delay_s for device in self.devices.values()))
            timing.validate(self.arm, self.robot)
            timing.validate_policy(chunk_length, rate_hz)

    def _validate_conversions(self, key: str, conversions: dict[str, JointConversion]) -> None:
        if not self.robot.joints:
            raise PesError(f"{key} needs robot.joints.")
        try:
            JointMapping(self.robot.joints, conversions)
        except PesError as error:
            raise PesError(f"{key}: {error}") from error


def validate_slot_views(views: Mapping[str, str], key: str = "cameras") -> None:
    """Check the count and names of the slots, and that their views differ.

    `views` has each slot's view name, and `key` begins the error messages.
    """
    if not 1 <= len(views) <= MAX_CAMERA_COUNT:
        raise PesError(f"{key}: expected 1 to {MAX_CAMERA_COUNT}, got {len(views)}.")
    for slot in views:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", slot) or slot in RESERVED_SLOTS:
            raise PesError(
                f"{key}: {slot!r} cannot name a slot. Use letters, digits and underscores, "
                f"starting with a letter, and none of: {', '.join(RESERVED_SLOTS)}."
            )
    if len(set(views.values())) < len(views):
        raise PesError(f"{key}: each needs a view of its own, got {', '.join(views.values())}.")


def load_rig(path: str | Path) -> Rig:
    """Read and validate a rig file. Relative paths in it start from the file's directory."""
    path = expand_user(path).absolute()
    try:
        content = parse_value(dict[str, Any], read_yaml(path))
        cameras = parse_value(dict[str, dict[str, Any]], content.get("cameras"), "cameras")
        device_sections = {
            slot: entry.pop("device") for slot, entry in cameras.items() if "device" in entry
        }
        if "devices" in content:
            raise PesError("devices: give each under its camera, as cameras.<slot>.device.")
        arm = _apply_urdf(parse_value(dict[str, Any], content.get("arm", {}), "arm"), path.parent)
        rig = parse_value(Rig, {**content, "cameras": cameras, "arm": arm})
        if rig.robot.units != SI_UNITS:
            raise PesError("robot.units: a rig is in radians and meters. Set joint_conversions.")
        if rig.robot.joints and not (rig.sim or rig.driver.controllers):
            raise PesError("driver.controllers must be given for a robot with joints.")
        devices = {
            slot: _load_device(device_sections.get(slot), slot, rig, path.parent)
            for slot in (device_sections if rig.sim else rig.cameras)
        }
        models = {
            name: str(resolve_relative_path(path.parent, model))
            for name, model in rig.models.items()
        }
        monitoring = rig.monitoring
        if monitoring.encoders:
            encoder_directory = resolve_relative_path(path.parent, monitoring.encoders)
            monitoring = replace(monitoring, encoders=str(encoder_directory))
        return replace(rig, models=models, devices=devices, monitoring=monitoring)
    except PesError as error:
        raise PesError(f"Rig file {path}: {error}") from error


def load_sim_rig(joints: bool = False) -> Rig:
    """Load the shipped rig of the simulated Panda: Cartesian, or joint-space if `joints`."""
    file_name = "sim_joints.yaml" if joints else "sim.yaml"
    return load_rig(get_share_directory() / "config" / file_name)


def _apply_urdf(arm: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Replace the `urdf` key of the `arm` section with the position limits that it gives."""
    if "urdf" not in arm:
        return arm
    urdf = resolve_relative_path(directory, parse_value(str, arm.pop("urdf"), "arm.urdf"))
    limits = parse_value(dict[str, dict[str, Any]], arm.get("joint_limits"), "arm.joint_limits")
    try:
        return {**arm, "joint_limits": fill_position_limits(limits, urdf)}
    except PesError as error:
        raise PesError(f"arm.urdf: {error}") from error


def _load_device(content: object, slot: str, rig: Rig, directory: Path) -> CameraDevice:
    key = f"cameras.{slot}.device"
    if content is None:
        raise PesError(f"{key} must be given, with one of realsense, opencv and topic.")
    device = parse_value(CameraDevice, content, key)
    paths: dict[str, Any] = {}
    for name in filter(None, (device.playback_field, device.calibration and "calibration")):
        path = resolve_relative_path(directory, getattr(device, name))
        if not path.is_file():
            raise PesError(f"{key}.{name}: there is no file {path}.")
        paths[name] = str(path)
    device = replace(device, **paths)
    try:
        device.require_depth(rig.cameras[slot].depth)
        if device.calibration:
            load_calibration(Path(device.calibration))
    except PesError as error:
        raise PesError(f"{key}: {error}") from error
    return device
