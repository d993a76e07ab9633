"""`pes check`."""

from dataclasses import dataclass
from pathlib import Path

from pes_ros.cli.options import CommandResult, PolicyOptions, parse_slot_values
from pes_ros.evaluation.compatibility_check import check_compatibility

EXAMPLES = (
    "pes check --policy models/stack/base --encoder wrist=models/stack/broken/wrist.safetensors",
    "pes check --policy runs/clean --config my_rig.yaml",
)


@dataclass(frozen=True, kw_only=True)
class CheckCommand(PolicyOptions):
    config: Path | None = None
    """A rig file: also check against its robot, and its cameras' crop, size, depth and view."""

    def run(self) -> CommandResult:
        encoders = parse_slot_values(self.encoder, "--encoder")
        result = check_compatibility(self.policy, encoder=encoders, config=self.config)
        lines = [
            f"{slot}: {item.encoder} is {item.verdict}: {item.reason}."
            for slot, item in result.slots.items()
        ]
        return CommandResult(result.to_dict(), "\n".join(lines), ok=result.is_compatible)
