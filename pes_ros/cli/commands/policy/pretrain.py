"""`pes pretrain`."""

from dataclasses import dataclass
from pathlib import Path

from pes_ros.cli.options import CommandResult
from pes_ros.cli.training_options import TrainingDataOptions
from pes_ros.learn.config import PretrainingConfig

EXAMPLES: tuple[str, ...] = (
    "pes pretrain runs/real --source runs/sim --out runs/pretrained.safetensors",
    "pes pretrain runs/real --source runs/sim --objective distance --out runs/distance.safetensors",
)


@dataclass(frozen=True, kw_only=True)
class PretrainCommand(TrainingDataOptions):
    out: Path
    """The file for `pes train --pretrained`."""
    settings: PretrainingConfig
    overwrite: bool = False
    """Replace an existing --out, or a different interrupted run."""

    def run(self) -> CommandResult:
        from pes_ros.learn.language.pretraining import pretrain_encoders

        provenance = pretrain_encoders(
            self.data,
            self.source,
            self.parse_camera_selection(),
            self.settings,
            self.out,
            self.overwrite,
        )
        counts = " and ".join(f"{count} {domain}" for domain, count in provenance["frames"].items())
        lines = [f"Pretrained on {counts} frames into {self.out}."]
        lines += [
            f"{slot}: {fraction:.0%} of held-out frames have the nearest source frame's stage."
            for slot, fraction in provenance["stage_agreement"].items()
            if fraction is not None
        ]
        return CommandResult({"pretrained": str(self.out), **provenance}, "\n".join(lines))
