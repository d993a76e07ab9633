"""`pes adapt`."""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from pes_ros.cli.options import CommandResult, OutputOptions
from pes_ros.core.array_types import ImageArray
from pes_ros.learn.config import AdaptationConfig
from pes_ros.messages.topics import NAMESPACE
from pes_ros.runtime.signatures import BAD
from pes_ros.validation.field_types import PathOrName, PositiveInt

EXAMPLES: tuple[str, ...] = (
    "pes adapt runs/data --policy runs/policy --slot wrist --lens broken --out wrist.safetensors",
    "pes adapt runs/data --policy runs/policy --slot wrist --occlusion live --out new.safetensors",
)

_LIVE_OCCLUSION = "live"
_LIVE_CAPTURE_DURATION_S = 5.0


@dataclass(frozen=True, kw_only=True)
class AdaptCommand(OutputOptions):
    data: Positional[Path]
    """A dataset that was recorded through the policy's own cameras. Its actions are not used."""
    policy: Path
    """The policy directory."""
    slot: str
    """The slot of the changed camera."""
    out: Path
    """The new encoder's file."""
    lens: str = ""
    """The new camera's lens, as LENS[:STRENGTH[:SEED]]."""
    view: str = ""
    """The new camera's view: one that DATA also recorded, or one of the simulator's."""
    depth: bool = False
    """The new camera is RGB-D."""
    replays: Path | None = None
    """Take the new camera's frames from these replays of DATA, made by `pes replay`."""
    fresh: Path | None = None
    """Take the new camera's frames from these new demonstrations. Start with five."""
    occlusion: PathOrName = ""
    """Estimate what covers the lens, from a running graph (`live`) or from this dataset."""
    episodes: PositiveInt | None = None
    """The maximum number of episodes with the new camera to use."""
    settings: AdaptationConfig
    overwrite: bool = False
    """Replace an existing --out."""
    namespace: str = NAMESPACE
    """The namespace of the running graph, for `--occlusion live`."""

    def run(self) -> CommandResult:
        from pes_ros.learn.adaptation.pipeline import adapt_encoder

        result = adapt_encoder(
            self.data,
            self.policy,
            self.slot,
            self.out,
            lens=self.lens,
            view=self.view,
            depth=self.depth,
            replays=self.replays,
            fresh=self.fresh,
            occlusion=self._capture_images if self.occlusion == _LIVE_OCCLUSION else self.occlusion,
            episodes=self.episodes,
            overwrite=self.overwrite,
            **vars(self.settings),
        )
        text = (
            f"Adapted on {result.frame_count} frames into {result.encoder}. "
            f"It looks {result.verdict}: {result.reason}."
        )
        data = {"encoder": str(result.encoder), "verdict": result.verdict, **result.provenance}
        return CommandResult(data, text, ok=result.verdict != BAD)

    def _capture_images(self) -> list[ImageArray]:
        from pes_ros.ros.client.graph_listener import capture_live_images

        return capture_live_images(self.slot, _LIVE_CAPTURE_DURATION_S, self.namespace)
