"""The page of the `pes` commands and their options."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from pes_ros.cli.argument_parser import CONFIG_FILE_HELP
from pes_ros.cli.command_table import COMMANDS, CommandSpec, load_command_specs
from pes_ros.cli.option_tree import CommandOption, iterate_options, replace_names_with_flags
from reference.markdown import format_default, format_table, format_type, require_text, to_anchor


def generate_commands_page() -> Iterator[str]:
    specs = [spec for name in COMMANDS for spec in load_command_specs(name)]
    options_by_spec = {
        spec: [option for option in iterate_options(spec.command_class) if option.name != "json"]
        for spec in specs
    }
    use_counts = Counter(
        group
        for options in options_by_spec.values()
        for group in {option.field.declaring_class for option in options}
    )
    rows_by_group: dict[type, dict[str, Sequence[str]]] = {}

    yield "# Commands"
    yield (
        "`pes COMMAND --help` shows the same options, and `pes --version` the version. With "
        "`--json`, every command prints its result as one JSON object, on the last line."
    )
    for spec, options in options_by_spec.items():
        own_rows = []
        groups = {}
        for option in options:
            group = option.field.declaring_class
            if use_counts[group] == 1:
                own_rows.append(_format_option(option, spec))
            else:
                rows_by_group.setdefault(group, {})[option.name] = _format_option(option, spec)
                groups[group] = _get_group_title(group)
        if spec.accepts_config_file:
            groups[CommandSpec] = "Config file"
        links = [f"[{title.lower()}](#{to_anchor(title)})" for title in groups.values()]
        yield f"## `pes {spec.name}`"
        yield f"{spec.summary} It also takes: {', '.join(links)}." if links else spec.summary
        yield "\n".join(["```bash", *spec.examples, "```"])
        yield from format_table("Option", own_rows)

    yield "## Shared options"
    for group, rows in rows_by_group.items():
        yield f"### {_get_group_title(group)}"
        yield from format_table("Option", list(rows.values()))
    yield "### Config file"
    yield f"`--config FILE.yaml`: {CONFIG_FILE_HELP}"


def _format_option(option: CommandOption, spec: CommandSpec) -> Sequence[str]:
    field = option.field
    type_text = format_type(field.field_type)
    if option.is_repeatable and field.field_type.item_type:
        item_text = (
            f"`{option.metavar}`" if option.metavar else format_type(field.field_type.item_type)
        )
        type_text = f"{item_text}, repeatable"
    text = require_text(option.text, field.declaring_class, option.name)
    text = replace_names_with_flags(text, spec.command_class)
    # The first alternative skips existing code spans.
    text = re.sub(r"`[^`]*`|(--[\w-]*\w)", lambda match: f"`{match[0].strip('`')}`", text)
    if field.field_type.base is bool:
        return (
            f"`{option.switch}`",
            "flag",
            "",
            f"Disables this default: {text}" if field.default else text,
        )
    return f"`{option.flag}`", type_text, format_default(field), text


def _get_group_title(group: type) -> str:
    return " ".join(re.findall(r"[A-Z][a-z]+", group.__name__)).capitalize()
