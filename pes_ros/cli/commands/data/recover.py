"""`pes recover`."""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from pes_ros.cli.options import CommandResult, OutputOptions
from pes_ros.data.recording.recovery import recover_dataset

EXAMPLES = ("pes recover data/real",)


@dataclass(frozen=True, kw_only=True)
class RecoverCommand(OutputOptions):
    data: Positional[Path]
    """The dataset that has unfinished episodes."""

    def run(self) -> CommandResult:
        result = recover_dataset(self.data)
        text = f"Recovered {len(result.recovered)} episodes in {self.data}."
        if result.unfinished:
            text += (
                f" Still being recorded, or not recoverable yet: {', '.join(result.unfinished)}."
            )
        data = {"recovered": result.recovered, "unfinished": result.unfinished}
        return CommandResult(data, text, ok=not result.unfinished)
