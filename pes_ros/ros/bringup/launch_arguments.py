"""The launch files' arguments, and the command line of the `graph` executable that they start.

`ros2 launch` imports this module on ROS 2's own Python, so it uses only the standard library.
"""

import posixpath
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from itertools import takewhile

from pes_ros.errors import PesError, require_known

ARGUMENTS = {
    "config": "The rig file. Default: the simulator's rig, config/sim.yaml.",
    "namespace": (
        "The nodes' namespace. A relative one goes under the namespace that an including launch "
        "file pushes. Default: the pushed namespace if there is one, else /pes."
    ),
    "task": (
        "The simulated task. Policies are shipped for stack and lift. Default: the rig's sim.task."
    ),
    "dry_run": (
        "If true, all nodes run but no command is sent to the robot. "
        "Default: the rig's arm.dry_run, else false."
    ),
    "episode": (
        "The directory of a recorded episode to play instead of the robot and the cameras, in a "
        "dry run. Default: no playback."
    ),
    "decoder": (
        "The decoder's checkpoint, or none to start no policy. Default: the rig's models.decoder, "
        "else in simulation the task's shipped base policy."
    ),
    "wrist_encoder": (
        "The checkpoint of the wrist slot's encoder. Every slot has an argument SLOT_encoder. "
        "Default: the rig's models.wrist, else wrist.safetensors in the decoder's directory."
    ),
    "scene_encoder": (
        "The checkpoint of the scene slot's encoder. "
        "Default: the rig's models.scene, else scene.safetensors in the decoder's directory."
    ),
    "instruction": (
        "The instruction for a language-conditioned policy. Default: the rig's instruction, else "
        "the simulated task's."
    ),
    "encoder_device": (
        "The device that runs the encoders: cpu, or cuda with onnxruntime-gpu. "
        "Default: the rig's encoder_device, else cpu."
    ),
    "monitor": (
        "The response to images that are anomalous for their encoder: hold, warn or off. "
        "Default: the rig's monitoring.monitor, else hold."
    ),
    "encoders": (
        "A directory of fallback encoders besides the policy's own, from which the monitor "
        "recommends one that matches the images. Default: the rig's monitoring.encoders."
    ),
    "auto_swap": (
        "If true, the recommended fallback encoder is swapped in. "
        "Default: the rig's monitoring.auto_swap, else false."
    ),
    "realign": (
        "If true, a bumped camera's images are warped back to the trained view. "
        "Default: the rig's monitoring.realign, else true."
    ),
    "allow_missing_camera": (
        "If true, the policy runs at reduced speed without a failed camera that it can spare. "
        "Default: the rig's monitoring.allow_missing_camera, else false."
    ),
    "recover": (
        "If true, realign, auto_swap and allow_missing_camera are true and the monitor is on, "
        "unless another argument says otherwise. Default: false."
    ),
    "record": "The dataset directory to which episodes are added. Default: no recording.",
    "task_text": (
        "The task description that is stored with recorded episodes. Default: the rig's "
        "recorder.task_text, else the policy's, else the simulated task's."
    ),
    "teleop": (
        "If false, the teleoperation node is not started. Default: true, unless episode is set."
    ),
    "window": "If false, no window opens even if there is a display. Default: true.",
}
"""The description of each launch argument, by name."""

ENCODER_SUFFIX = "_encoder"
OTHER_ARGUMENTS = "other_arguments"
"""Lists launch's remaining configuration names, which `graph` checks for misspellings."""

_MIN_MISSPELLING_SIMILARITY = 0.82
"""This ratio detects one wrong letter or one transposition in a name of six letters."""
_NAMESPACE_RULE = "__ns:="
_REMAP_FLAGS = "-r", "--remap"


def create_command_line(configurations: Mapping[str, object]) -> list[str]:
    """Return the arguments of the `graph` executable for launch's `configurations`.

    `configurations` also contains the arguments of any including launch file. A name that
    resembles a pes_ros argument counts as a misspelling, unless its value was forwarded to it.
    """
    graph_arguments = {
        name: value
        for name, value in configurations.items()
        if name in ARGUMENTS or (name.endswith(ENCODER_SUFFIX) and _is_checkpoint_path(value))
    }
    other_names = [
        name
        for name, value in configurations.items()
        if name not in graph_arguments and not _is_forwarded(name, value, graph_arguments)
    ]
    assignments = [f"{name}={value}" for name, value in graph_arguments.items()]
    return [*assignments, f"{OTHER_ARGUMENTS}={','.join(other_names)}"]


def parse_command_line(command_line: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Split `NAME=VALUE... --ros-args ...` into launch arguments and every node's ROS arguments.

    launch passes a pushed namespace as a `__ns` rule, which becomes the `namespace` argument.
    """
    assignments = list(takewhile(lambda token: token != "--ros-args", command_line))
    arguments = {}
    for assignment in assignments:
        name, separator, value = assignment.partition("=")
        if not separator:
            raise PesError(f"Expected an argument of the form NAME=VALUE, got {assignment!r}.")
        arguments[name] = value
    ros_arguments: list[str] = []
    pushed_namespaces = []
    for token in command_line[len(assignments) :]:
        if token.startswith(_NAMESPACE_RULE) and ros_arguments[-1] in _REMAP_FLAGS:
            ros_arguments.pop()
            pushed_namespaces.append(token.removeprefix(_NAMESPACE_RULE))
        else:
            ros_arguments.append(token)
    # As in ROS, the first rule applies, and an absolute namespace overrides a pushed one.
    if pushed_namespaces and pushed_namespaces[0] != "/":
        prefix = pushed_namespaces[0]
        namespace = arguments.get("namespace")
        arguments["namespace"] = posixpath.join(prefix, namespace) if namespace else prefix
    return arguments, ros_arguments


def require_known_arguments(arguments: Mapping[str, str], known_names: Collection[str]) -> None:
    """Reject a name outside `known_names`, and a misspelling among the `OTHER_ARGUMENTS`."""
    given_names = [name for name, value in arguments.items() if value and name != OTHER_ARGUMENTS]
    other_names = arguments.get(OTHER_ARGUMENTS, "").split(",")
    suspect_names = [name for name in other_names if _find_similar_names(name, known_names)]
    for name in (*given_names, *suspect_names):
        require_known("launch argument", name, known_names)
    for name in suspect_names:
        if name not in given_names:
            raise PesError(f"The launch argument {name} must be the path of a checkpoint.")


def _is_forwarded(name: str, value: object, graph_arguments: Mapping[str, object]) -> bool:
    similar_names = _find_similar_names(name, graph_arguments)
    return bool(value) and any(graph_arguments[match] == value for match in similar_names)


def _find_similar_names(name: str, known_names: Collection[str]) -> list[str]:
    normalized = name.lower().replace("-", "_").lstrip("_")
    matches = get_close_matches(normalized, list(known_names), cutoff=_MIN_MISSPELLING_SIMILARITY)
    # Ignoring a request for a dry run would move the robot, so `dry` and `is_dry_run` match too.
    if {"dry", "dryrun"} & set(normalized.split("_")) and "dry_run" in known_names:
        matches.append("dry_run")
    return matches


def _is_checkpoint_path(value: object) -> bool:
    """Distinguish a checkpoint from another program's argument, such as `wheel_encoder:=true`."""
    return isinstance(value, str) and ("/" in value or value.endswith(".safetensors"))
