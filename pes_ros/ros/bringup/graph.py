"""Describe a rig's nodes and parameters, for the launch files and for commands that run them."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pes_ros.config.rig import Rig
from pes_ros.data.episodes.setup_check import require_matching_dataset
from pes_ros.errors import PesError
from pes_ros.messages import topics
from pes_ros.ros.bringup.rig_policy import apply_encoder_framing, load_rig_policy
from pes_ros.ros.framework.domain_isolation import get_rig_environment
from pes_ros.ros.framework.node_settings import (
    ArmModeSettings,
    ArmNodeSettings,
    EncoderNodeSettings,
    OverlayNodeSettings,
    PlaybackNodeSettings,
    PolicyNodeSettings,
    RecorderNodeSettings,
    SimNodeSettings,
    TeleopNodeSettings,
)
from pes_ros.runtime.compatibility import CropConstraint
from pes_ros.runtime.policy_checkpoints import DECODER, PolicyCheckpoints
from pes_ros.sim.tasks.registry import format_scene_name, get_stored_scene_name, get_task_spec
from pes_ros.sim.tasks.rig_defaults import apply_task_defaults

_CAMERA_OUTPUT_TOPICS = (
    topics.IMAGE,
    topics.IMAGE_RAW,
    topics.IMAGE_ALIGNED,
    topics.IMAGE_COMPRESSED,
    topics.DEPTH,
    topics.DEPTH_COMPRESSED,
    topics.CAMERA_INFO,
)


@dataclass(frozen=True)
class NodeSpec:
    """One node to start: a module of `pes_ros.ros.nodes`, in an absolute namespace."""

    executable: str
    namespace: str

    @property
    def module(self) -> str:
        return f"pes_ros.ros.nodes.{self.executable}"

    @property
    def name(self) -> str:
        """The fully qualified node name, such as `/pes/wrist/encoder`."""
        return f"{self.namespace}/{self.executable}"

    def create_ros_arguments(self, parameters_path: Path) -> list[str]:
        namespace_rule = f"__ns:={self.namespace}"
        return ["--ros-args", "-r", namespace_rule, "--params-file", str(parameters_path)]


@dataclass(frozen=True)
class GraphDescription:
    """The nodes to start, with their parameters and environment variables."""

    nodes: list[NodeSpec] = field(default_factory=list)
    parameters: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Parameter values by fully qualified node name."""
    environment: dict[str, str] = field(default_factory=dict)
    namespace: str = topics.NAMESPACE

    def write_parameters(self, path: Path) -> None:
        """Write the ROS parameter file that every process loads."""
        # ROS parses an unquoted `y` or `007` as a boolean or a number. JSON quotes every string.
        sections = {name: {"ros__parameters": values} for name, values in self.parameters.items()}
        path.write_text(json.dumps(sections, indent=2, ensure_ascii=False), "utf-8")


@dataclass(frozen=True)
class GraphOptions:
    """The graph's namespace, and the nodes that run besides the cameras, the arm and the policy."""

    teleop: bool = False
    keyboard: bool = False
    window: bool = False
    record_directory: Path | None = None
    """The dataset to record into. None starts no recorder."""
    record_automatically: bool = False
    episode_directory: Path | None = None
    """A recorded episode to play, on a rig from `create_playback_rig`."""
    namespace: str = topics.NAMESPACE


def resolve_namespace(namespace: str) -> str:
    """Return `namespace` in absolute form. Raise `PesError` if it is not a valid ROS namespace."""
    absolute_namespace = "/" + namespace.removeprefix("/").removesuffix("/")
    if not re.fullmatch(r"(/[A-Za-z_][A-Za-z0-9_]*)+", absolute_namespace):
        raise PesError(
            "namespace must be one or more names separated by '/', each of letters, digits and "
            f"underscores and not starting with a digit, got {namespace!r}."
        )
    return absolute_namespace


def describe_graph(rig: Rig, options: GraphOptions = GraphOptions()) -> GraphDescription:
    """Return the graph for `rig`, after checking that its checkpoints load and are compatible."""
    rig = apply_task_defaults(rig)
    namespace = resolve_namespace(options.namespace)
    environment = get_rig_environment(rig, playback=bool(options.episode_directory))
    _require_distinct_camera_topics(rig, namespace)
    policy = load_rig_policy(rig)
    _require_dry_run_for_recordings(rig, options, has_policy=bool(policy))
    # The constraints are the rig file's own crops, so they are read before the encoders' framing.
    crop_constraints = {
        slot: CropConstraint.from_rig_camera(camera) for slot, camera in rig.cameras.items()
    }
    if policy:
        rig = replace(rig, cameras=apply_encoder_framing(rig.cameras, policy))
    is_simulated = bool(rig.sim or options.episode_directory)

    nodes: list[NodeSpec] = []
    # The simulator and the playback node create the camera nodes in their own process.
    parameters = {
        f"{namespace}/{slot}/camera": asdict(camera) for slot, camera in rig.cameras.items()
    }

    def add_node(executable: str, values: Mapping[str, Any], slot: str = "") -> None:
        node = NodeSpec(executable, f"{namespace}/{slot}" if slot else namespace)
        nodes.append(node)
        parameters.setdefault(node.name, {}).update(values)

    add_node("arm", asdict(ArmNodeSettings.from_rig(rig)) | asdict(ArmModeSettings(is_simulated)))
    add_node("overlay", asdict(OverlayNodeSettings(tuple(rig.cameras), options.window)))
    for slot, device in rig.devices.items():
        add_node("camera", {"device": asdict(device)}, slot)
    if policy:
        add_node("policy", asdict(_create_policy_settings(rig, policy, is_simulated)))
        for slot in policy.encoders.keys() - set(rig.remote):
            encoder_settings = EncoderNodeSettings(
                monitor=rig.monitoring.monitor,
                encoders=rig.monitoring.encoders,
                auto_swap=rig.monitoring.auto_swap,
                realign=rig.monitoring.realign,
                adaptation_python=rig.monitoring.adaptation_python,
                checkpoint=str(policy.files[slot]),
                policy_directory=str(policy.files[DECODER].parent),
                device=rig.encoder_device,
            )
            add_node("encoder", asdict(encoder_settings) | asdict(crop_constraints[slot]), slot)
    if options.teleop:
        add_node("teleop", asdict(_create_teleop_settings(rig, options.keyboard, bool(policy))))
    if directory := options.record_directory:
        settings = _create_recorder_settings(rig, policy, directory, options.record_automatically)
        episode_info = settings.create_episode_info("this rig", rig.cameras, None)
        require_matching_dataset(episode_info, directory)
        directory.mkdir(parents=True, exist_ok=True)
        add_node("recorder", asdict(settings))
    if rig.sim:
        add_node("sim", asdict(SimNodeSettings.from_rig(rig)))
    if options.episode_directory:
        playback_settings = PlaybackNodeSettings(str(options.episode_directory), tuple(rig.cameras))
        add_node("playback", asdict(playback_settings))
    return GraphDescription(
        nodes=nodes,
        parameters={name: _drop_empty_values(values) for name, values in parameters.items()},
        environment=environment,
        namespace=namespace,
    )


def _require_distinct_camera_topics(rig: Rig, namespace: str) -> None:
    """Reject a namespace in which a camera node would publish on a camera driver's topic."""
    output_names = {
        f"{namespace}/{topic.with_prefix(slot).name}"
        for slot in rig.devices
        for topic in _CAMERA_OUTPUT_TOPICS
    }
    for slot, device in rig.devices.items():
        for name in (device.topic, device.depth_topic, device.info_topic):
            if name in output_names:
                raise PesError(
                    f"The {slot} camera reads {name}, which a camera node in the namespace "
                    f"{namespace} publishes. Choose another namespace, such as {namespace}/pes."
                )


def _require_dry_run_for_recordings(rig: Rig, options: GraphOptions, has_policy: bool) -> None:
    """Reject a graph in which recorded images would control a robot."""
    if options.episode_directory and (options.record_directory or not rig.arm.dry_run):
        raise PesError("episode requires dry_run:=true, and cannot be combined with record.")
    for slot, device in rig.devices.items():
        if device.playback_field and has_policy and not rig.arm.dry_run:
            raise PesError(
                f"The {slot} camera plays a recording, which must not control a robot. "
                "Set dry_run:=true."
            )


def _get_task_instruction(rig: Rig) -> str:
    return get_task_spec(rig.sim.task).instruction if rig.sim else ""


def _create_policy_settings(
    rig: Rig, policy: PolicyCheckpoints, is_simulated: bool
) -> PolicyNodeSettings:
    instruction = rig.instruction
    if not instruction and _get_task_instruction(rig) in policy.decoder.info.instructions:
        instruction = _get_task_instruction(rig)
    return PolicyNodeSettings(
        checkpoint=str(policy.files[DECODER]),
        instruction=instruction,
        robot=rig.robot if rig.robot.joints else None,
        joint_conversions=rig.joint_conversions,
        joint_limits=rig.arm.joint_limits if rig.joint_conversions else {},
        allow_missing_camera=rig.monitoring.allow_missing_camera,
        reduced_speed_fraction=rig.monitoring.reduced_speed_fraction,
        check_timing=not rig.arm.dry_run and not is_simulated,
    )


def _create_teleop_settings(rig: Rig, keyboard: bool, has_policy: bool) -> TeleopNodeSettings:
    return TeleopNodeSettings(
        **vars(rig.teleop),
        robot=rig.robot,
        arm=rig.arm,
        binary_gripper=rig.driver.gripper.binary,
        keyboard=keyboard,
        with_policy=has_policy,
        simulated=bool(rig.sim),
    )


def _create_recorder_settings(
    rig: Rig, policy: PolicyCheckpoints | None, output_directory: Path, automatic: bool
) -> RecorderNodeSettings:
    default_task_text = _get_task_instruction(rig)
    if policy:
        default_task_text = "" if policy.decoder.text_encoder_id else policy.decoder.info.task_text
    sim_task = None
    if rig.sim:
        sim_task = get_stored_scene_name(format_scene_name(rig.sim.task, rig.sim.arm))
    return RecorderNodeSettings(
        task_text=rig.recorder.task_text or default_task_text,
        rate_hz=policy.decoder.info.rate_hz if policy else rig.recorder.rate_hz,
        out=str(output_directory),
        robot=rig.robot,
        slots=tuple(rig.cameras),
        joint_states_topic=rig.driver.joint_states_topic,
        wrench_topic=rig.driver.wrench_topic,
        sim_task=sim_task,
        automatic=automatic,
        camera_rates_hz={slot: float(device.rate_hz) for slot, device in rig.devices.items()},
    )


def _drop_empty_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Remove None, empty tuples and empty sections, which a ROS parameter file cannot express."""
    cleaned = {
        name: _drop_empty_values(value) if isinstance(value, dict) else value
        for name, value in values.items()
    }
    return {name: value for name, value in cleaned.items() if value not in (None, {}, ())}
