"""`pes train`."""

from dataclasses import dataclass
from pathlib import Path

from pes_ros.cli.options import CommandResult
from pes_ros.cli.training_options import TrainingDataOptions
from pes_ros.learn.config import TrainingConfig
from pes_ros.runtime.signatures import BAD

EXAMPLES: tuple[str, ...] = (
    "pes train runs/data --out runs/policy",
    "pes train runs/monday runs/tuesday --out runs/resnet --encoder resnet18 --steps 20000",
    "pes train runs/data --compatible-with models/stack/base --lens wrist=broken --out runs/donor",
)


@dataclass(frozen=True, kw_only=True)
class TrainCommand(TrainingDataOptions):
    out: Path
    """The policy directory."""
    anchors: Path | None = None
    """The anchor set. By default the first dataset's own, which is selected on first use."""
    compatible_with: Path | None = None
    """Train encoders that can be swapped into this policy. Its directory supplies the anchor set,
    the method, the latent width, the image size and the language model."""
    settings: TrainingConfig
    overwrite: bool = False
    """Replace a different policy, or a different interrupted run, in --out."""

    def run(self) -> CommandResult:
        from pes_ros.learn.training.pipeline import train_policy

        result = train_policy(
            self.data,
            self.out,
            anchors=self.anchors,
            compatible_with=self.compatible_with,
            source=self.source,
            overwrite=self.overwrite,
            **vars(self.parse_camera_selection()),
            **vars(self.settings),
        )
        text = (
            f"Trained on {result.episode_count} episodes ({result.frame_count} frames) into "
            f"{result.policy}."
        )
        if result.held_out_error is not None:
            error = _format_distance(result.held_out_error, result.distance_unit)
            text += f" Error on held-out episodes: {error}."
        data = {"policy": str(result.policy), "anchor_set": result.anchor_set, **result.provenance}
        if not result.verdicts:
            return CommandResult(data, text)
        verdicts = {slot: verdict for slot, (verdict, _) in result.verdicts.items()}
        for slot, (verdict, reason) in result.verdicts.items():
            text += f"\nThe {slot} encoder looks {verdict} in {self.compatible_with}: {reason}."
        has_usable_encoder = any(verdict != BAD for verdict in verdicts.values())
        return CommandResult(data | {"verdicts": verdicts}, text, ok=has_usable_encoder)


def _format_distance(distance: float, unit: str) -> str:
    return f"{1000 * distance:.1f} mm" if unit == "m" else f"{distance:.3g} {unit}"
