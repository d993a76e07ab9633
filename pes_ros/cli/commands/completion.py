"""`pes completion`."""

from dataclasses import dataclass
from typing import Literal

from tyro.conf import Positional

from pes_ros.cli.completion import generate_completion_script
from pes_ros.cli.options import CommandResult, OutputOptions

EXAMPLES = (
    "pes completion bash > ~/.local/share/bash-completion/completions/pes",
    "pes completion zsh > ~/.zfunc/_pes",
    "pes completion fish > ~/.config/fish/completions/pes.fish",
)


@dataclass(frozen=True, kw_only=True)
class CompletionCommand(OutputOptions):
    shell: Positional[Literal["bash", "zsh", "fish"]]
    """The shell that loads the script. Regenerate it after installing a plugin or an upgrade."""

    def run(self) -> CommandResult:
        script = generate_completion_script(self.shell)
        return CommandResult({"script": script}, script)
