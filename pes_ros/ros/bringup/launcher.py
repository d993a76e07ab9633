"""The `graph` executable, which the launch files start. It runs the graph for their arguments."""

import os
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pes_ros.config.monitor import MonitorMode, MonitorSettings
from pes_ros.config.rig import EncoderDevice, Rig, load_rig, load_sim_rig
from pes_ros.devices.window import has_display
from pes_ros.errors import PesError, require_known
from pes_ros.messages.topics import NAMESPACE
from pes_ros.ros.bringup.graph import GraphDescription, GraphOptions, describe_graph
from pes_ros.ros.bringup.launch_arguments import (
    ARGUMENTS,
    ENCODER_SUFFIX,
    OTHER_ARGUMENTS,
    parse_command_line,
    require_known_arguments,
)
from pes_ros.ros.bringup.playback_rig import create_playback_rig
from pes_ros.ros.bringup.rig_policy import NO_POLICY
from pes_ros.ros.bringup.supervisor import run_graph
from pes_ros.runtime.policy_checkpoints import DECODER
from pes_ros.system.paths import expand_user, resolve_path
from pes_ros.validation.parser import parse_value


def describe_launch_graph(arguments: Mapping[str, str]) -> GraphDescription:
    """Return the graph for the launch `arguments`. An empty value selects the default."""
    rig = load_launch_rig(arguments)
    has_policy = rig.models.get(DECODER) != NO_POLICY
    if rig.sim and not has_policy:
        rig = replace(rig, sim=rig.sim.to_manual_reset())
    episode_directory = _parse_path(arguments, "episode")
    options = GraphOptions(
        teleop=_parse_boolean(arguments, "teleop", default=not episode_directory),
        keyboard=True,
        window=_parse_boolean(arguments, "window", default=True) and has_display(),
        record_directory=_parse_path(arguments, "record"),
        record_automatically=has_policy,
        episode_directory=episode_directory,
        namespace=arguments.get("namespace") or NAMESPACE,
    )
    return describe_graph(rig, options)


def load_launch_rig(arguments: Mapping[str, str]) -> Rig:
    """Return the rig that the launch argument `config` names, with the other arguments applied."""
    overrides = {name: value for name, value in arguments.items() if value}
    rig = load_rig(overrides["config"]) if "config" in overrides else load_sim_rig()
    if "episode" in overrides:
        base_rig = rig if "config" in overrides else None
        rig = create_playback_rig(expand_user(overrides["episode"]), base_rig)
    model_by_argument = {f"{slot}{ENCODER_SUFFIX}": slot for slot in rig.cameras}
    model_by_argument["decoder"] = DECODER
    known_names = [
        name for name in ARGUMENTS if not name.endswith(ENCODER_SUFFIX) and name != "decoder"
    ]
    if not rig.sim:
        known_names.remove("task")
    require_known_arguments(arguments, [*known_names, *model_by_argument])

    if rig.sim and "task" in overrides:
        rig = replace(rig, sim=replace(rig.sim, task=overrides["task"]))
    model_paths = {
        model_by_argument[name]: path if path == NO_POLICY else str(resolve_path(path))
        for name, path in overrides.items()
        if name in model_by_argument
    }
    encoder_device = overrides.get("encoder_device", rig.encoder_device)
    task_text = overrides.get("task_text", rig.recorder.task_text)
    return replace(
        rig,
        monitoring=_override_monitor_settings(rig.monitoring, overrides),
        instruction=overrides.get("instruction", rig.instruction),
        encoder_device=parse_value(EncoderDevice, encoder_device, "encoder_device"),
        arm=replace(rig.arm, dry_run=_parse_boolean(overrides, "dry_run", rig.arm.dry_run)),
        recorder=replace(rig.recorder, task_text=task_text),
        models=rig.models | model_paths,
    )


def _override_monitor_settings(
    settings: MonitorSettings, overrides: Mapping[str, str]
) -> MonitorSettings:
    """Apply `recover` first, so that another argument can turn one of its steps off again."""
    if _parse_boolean(overrides, "recover", default=False):
        settings = settings.with_recovery()
    if "encoders" in overrides:
        settings = replace(settings, encoders=str(resolve_path(overrides["encoders"])))
    return replace(
        settings,
        monitor=parse_value(MonitorMode, overrides.get("monitor", settings.monitor), "monitor"),
        auto_swap=_parse_boolean(overrides, "auto_swap", settings.auto_swap),
        realign=_parse_boolean(overrides, "realign", settings.realign),
        allow_missing_camera=_parse_boolean(
            overrides, "allow_missing_camera", settings.allow_missing_camera
        ),
    )


def _parse_boolean(arguments: Mapping[str, str], name: str, default: bool) -> bool:
    value = (arguments.get(name) or str(default)).lower()
    require_known(f"value for {name}", value, ("true", "false"))
    return value == "true"


def _parse_path(arguments: Mapping[str, str], name: str) -> Path | None:
    value = arguments.get(name)
    return expand_user(value).absolute() if value else None


def main() -> int:
    """Run the graph for `NAME=VALUE` launch arguments, followed by ROS arguments for every node."""
    parent_process_id = os.getppid()
    try:
        arguments, ros_arguments = parse_command_line(sys.argv[1:])
        graph = describe_launch_graph(arguments)
    except (PesError, OSError) as error:
        print(f"pes: {error}", file=sys.stderr)
        return 1

    def has_launch_exited() -> bool:
        # On SIGTERM or SIGKILL, launch exits without stopping the processes that it started.
        return OTHER_ARGUMENTS in arguments and os.getppid() != parent_process_id

    with tempfile.TemporaryDirectory() as directory:
        return run_graph(graph, ros_arguments, Path(directory), has_launch_exited)


if __name__ == "__main__":
    raise SystemExit(main())
