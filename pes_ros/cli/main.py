"""The `pes` executable: selects a command, runs it, and prints its result or error."""

import json
import signal
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from pes_ros import __version__
from pes_ros.cli.command_table import COMMANDS, CommandSpec, load_command_specs
from pes_ros.errors import PesError, require_known
from pes_ros.system.signals import STOP_SIGNALS, handle_signals

_HELP_FLAGS = ("-h", "--help")
_INTERRUPTED_STATUS = 130
_MODULES_BY_EXTRA = {
    "train": ("torch", "onnx", "onnxscript", "onnx_ir", "sklearn", "tensorboard"),
    "analysis": ("jinja2", "matplotlib", "threadpoolctl"),
    "ray": ("ray",),
    "language": ("transformers",),
    "instructions": ("tokenizers",),
    "sim": ("robosuite", "mujoco", "fast_simplification"),
    "exchange": ("h5py", "pyarrow", "av"),
    "standalone": ("rclpy", "rcl_interfaces"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line `arguments`, by default the process's, and return the exit status."""
    name, *options = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in _HELP_FLAGS:
        print(_format_command_list("pes", COMMANDS))
        print("`pes --version` prints the version.")
        return 0
    if name == "--version":
        print(f"pes {__version__}")
        return 0

    try:
        with handle_signals(signal.default_int_handler, *set(STOP_SIGNALS) - {signal.SIGINT}):
            return _run_command(name, options)
    except (PesError, OSError) as error:
        print(f"pes: {error}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        extras = [extra for extra, modules in _MODULES_BY_EXTRA.items() if error.name in modules]
        if not extras:
            raise
        remedy = f"In the checkout, run: uv pip install '.[{extras[0]}]'"
        print(f"pes: {name} needs {error.name}. {remedy}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("pes: interrupted.", file=sys.stderr)
        return _INTERRUPTED_STATUS


def parse_command(name: str, options: Sequence[str]) -> Any:
    """Return the command object for `pes NAME OPTIONS...`, without running it."""
    from pes_ros.cli.argument_parser import parse_arguments

    return parse_arguments(*_select_command(name, options))


def _run_command(name: str, options: Sequence[str]) -> int:
    # Imported here, so that `pes --help` and `pes --version` load neither tyro nor NumPy.
    from pes_ros.cli.argument_parser import parse_arguments
    from pes_ros.cli.option_tree import replace_names_with_flags

    spec, options = _select_command(name, options)
    try:
        command = parse_arguments(spec, options)
        result = command.run()
    except PesError as error:
        raise PesError(replace_names_with_flags(str(error), spec.command_class)) from error
    print(json.dumps(result.data) if command.json else result.text)
    return 0 if result.ok else 1


def _select_command(name: str, options: Sequence[str]) -> tuple[CommandSpec, Sequence[str]]:
    """Return the spec of the command, or of its subcommand, and the remaining options."""
    from pes_ros.cli.argument_parser import format_examples

    specs = load_command_specs(name)
    if specs[0].name == name:
        return specs[0], options

    spec_by_subcommand = {spec.name.split()[1]: spec for spec in specs}
    subcommand, *options = options or ["--help"]
    if subcommand in _HELP_FLAGS:
        summaries = {word: spec.summary for word, spec in spec_by_subcommand.items()}
        print(_format_command_list(f"pes {name}", summaries))
        print(format_examples([line for spec in specs for line in spec.examples]))
        raise SystemExit(0)
    require_known(f"{name} command", subcommand, spec_by_subcommand)
    return spec_by_subcommand[subcommand], options


def _format_command_list(program: str, summaries: Mapping[str, str]) -> str:
    name_width = max(map(len, summaries))
    rows = "\n".join(f"  {name:{name_width}}  {summary}" for name, summary in summaries.items())
    return (
        f"usage: {program} COMMAND [OPTIONS]\n\n{rows}\n\n"
        f"`{program} COMMAND --help` lists a command's options and examples."
    )
