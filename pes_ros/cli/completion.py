"""Generation of shell completion scripts.

shtab generates them from an argparse description of the commands. tyro's own scripts complete
neither paths nor choices in positional arguments.
"""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import shtab

from pes_ros.cli.command_table import COMMANDS, CommandSpec, load_command_specs
from pes_ros.cli.option_tree import CommandOption, iterate_options
from pes_ros.system.progress import print_status


def generate_completion_script(shell: str) -> str:
    """Return a script that completes commands, flags, choices and paths without running `pes`."""
    root_parser = ArgumentParser(prog="pes")
    root_parser.add_argument("--version", action="store_true", help="Print the version.")
    command_parsers = root_parser.add_subparsers(dest="command")
    for name, summary in COMMANDS.items():
        parser = command_parsers.add_parser(name, help=summary, description=summary)
        try:
            specs = load_command_specs(name)
        except ModuleNotFoundError as error:
            print_status(f"The flags of `pes {name}` are omitted, because it needs {error.name}.")
            continue
        if specs[0].name == name:
            _add_options(parser, specs[0])
            continue
        subcommand_parsers = parser.add_subparsers(dest="subcommand")
        for spec in specs:
            subcommand_parser = subcommand_parsers.add_parser(
                spec.name.split()[1], help=spec.summary, description=spec.summary
            )
            _add_options(subcommand_parser, spec)
    return str(shtab.complete(root_parser, shell))


def _add_options(parser: ArgumentParser, spec: CommandSpec) -> None:
    if spec.accepts_config_file:
        action: Any = parser.add_argument("--config", help="A YAML file of options.")
        action.complete = shtab.FILE
    for option in iterate_options(spec.command_class):
        _add_option(parser, option)


def _add_option(parser: ArgumentParser, option: CommandOption) -> None:
    field_type = option.field.field_type
    scalar_type = field_type.item_type or field_type
    first_sentence = option.text.partition(". ")[0].replace("`", "").replace("%", "%%")
    if field_type.base is bool:
        parser.add_argument(option.switch, action="store_true", help=first_sentence)
        return

    keywords: dict[str, Any] = {}
    if option.is_repeatable:
        keywords["action"] = "append"
    elif field_type.item_type:
        keywords["nargs"] = field_type.length or "+"
    if scalar_type.choices is not None:
        keywords["choices"] = list(scalar_type.choices)
    name = option.name if option.is_positional else option.flag
    action: Any = parser.add_argument(name, help=first_sentence, **keywords)
    if scalar_type.choices is None and scalar_type.base in (Path, str):
        action.complete = shtab.FILE
