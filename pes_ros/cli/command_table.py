"""The commands of `pes`. A command's module is imported only when it is used.

The module `NAME.py` under `commands/` defines `EXAMPLES`, a tuple of command lines, and either the
dataclass `NameCommand` or `SUBCOMMANDS`, a dict of such dataclasses by subcommand name.
"""

from dataclasses import dataclass
from importlib import import_module
from inspect import getdoc
from typing import Any

from pes_ros.errors import require_known

COMMANDS = {
    "demo": "Run the graph in simulation, and recover from a series of camera faults.",
    "collect": "Record scripted demonstrations in the simulator.",
    "import": "Add robomimic, robosuite, LeRobot or rosbag2 data to a dataset.",
    "export": "Convert a dataset to the robomimic or LeRobot format.",
    "episodes": "List, remove, restore or merge the episodes of datasets.",
    "anchors": "Select an anchor set, or add other cameras' images to one.",
    "label": "Annotate every frame of a dataset with a language description.",
    "pretrain": "Pretrain an encoder on language descriptions from two domains (Lang4Sim2Real).",
    "train": "Train a policy, or resume an interrupted training run.",
    "eval": "Measure a policy's success rate in simulation, or its error on recorded episodes.",
    "recover": "Finalize the episodes that a killed recorder left unfinished in a dataset.",
    "inspect": "Describe or compare checkpoints, policies, anchor sets or datasets.",
    "check": "Check whether encoders are compatible with a policy's decoder.",
    "adapt": "Train an encoder for a new camera, with no action labels.",
    "align": "Re-aim a bumped camera by overlaying a reference image.",
    "replay": "Replay a few episodes on a rig, to record the anchors with a new camera.",
    "trial": "Count successes on a rig, interleaving the base, no-swap and stitched conditions.",
    "explain": "Show a policy's saliency maps, and the distances between encoders' latents.",
    "bench": "Run a grid of tasks, camera changes and methods, and write a report.",
    "doctor": "Check a rig's topics, rates, frames, clocks and checkpoints, and suggest fixes.",
    "completion": "Print a tab-completion script for bash, zsh or fish.",
}
_COMMANDS_BY_PACKAGE = {
    "commands": ("completion",),
    "commands.data": (
        "collect",
        "import",
        "export",
        "episodes",
        "anchors",
        "label",
        "recover",
        "inspect",
    ),
    "commands.policy": ("pretrain", "train", "eval", "check", "adapt", "explain", "bench"),
    "commands.rig": ("demo", "align", "replay", "trial", "doctor"),
}
_CONFIG_FILE_COMMANDS = ("train", "pretrain", "adapt", "bench")
"""The commands that read options from `--config`. For the others, it names a rig file."""


@dataclass(frozen=True)
class CommandSpec:
    """A runnable command or subcommand."""

    name: str
    """The words after `pes`, such as "train" or "episodes list"."""
    summary: str
    command_class: Any
    examples: tuple[str, ...]
    accepts_config_file: bool = False


def load_command_specs(name: str) -> list[CommandSpec]:
    """Import the command `name`, and return its spec, or one spec for each of its subcommands."""
    require_known("command", name, COMMANDS)
    package = next(package for package, names in _COMMANDS_BY_PACKAGE.items() if name in names)
    module = import_module(f"pes_ros.cli.{package}.{name}")
    examples = getattr(module, "EXAMPLES", ())
    if not hasattr(module, "SUBCOMMANDS"):
        spec = CommandSpec(
            name=name,
            summary=COMMANDS[name],
            command_class=getattr(module, f"{name.capitalize()}Command"),
            examples=examples,
            accepts_config_file=name in _CONFIG_FILE_COMMANDS,
        )
        return [spec]
    return [
        CommandSpec(
            name=f"{name} {subcommand}",
            summary=(getdoc(command_class) or "").partition("\n")[0],
            command_class=command_class,
            examples=tuple(line for line in examples if line.split()[2] == subcommand),
        )
        for subcommand, command_class in module.SUBCOMMANDS.items()
    ]
