"""`pes explain`."""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from pes_ros.cli.options import CommandResult, PolicyOptions, parse_slot_values
from pes_ros.validation.field_types import PositiveInt

EXAMPLES = (
    "pes explain data --policy models/stack/base --out explanation",
    "pes explain data --policy models/stack/base --out explanation "
    "--encoder wrist=models/stack/fisheye/wrist.safetensors",
)


@dataclass(frozen=True, kw_only=True)
class ExplainCommand(PolicyOptions):
    data: Positional[Path]
    """A dataset, or one episode. The Grad-CAM images show its first episode."""
    out: Path
    """The directory for the images, the video and the distances."""
    episodes: PositiveInt = 10
    """The maximum number of episodes for the background, the latent plots and distances."""
    overwrite: bool = False
    """Write into --out even if it is not empty."""

    def run(self) -> CommandResult:
        from pes_ros.explain.pipeline import explain_policy

        result = explain_policy(
            self.data,
            self.policy,
            self.out,
            encoder=parse_slot_values(self.encoder, "--encoder"),
            episodes=self.episodes,
            overwrite=self.overwrite,
        )
        lines = []
        for slot, slot_distances in result.distances.items():
            for space, distances in slot_distances.items():
                values = (f"{name} {value:.3g}" for name, value in distances.items())
                lines.append(f"{slot}, {space}: {', '.join(values)}")
        lines.append(f"Files in {result.output_directory}: {', '.join(result.file_names)}.")
        data = {
            "out": str(result.output_directory),
            "files": result.file_names,
            "episodes": result.episode_count,
            "distances": result.distances,
        }
        return CommandResult(data, "\n".join(lines))
