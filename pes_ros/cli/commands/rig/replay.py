"""`pes replay`."""

from dataclasses import dataclass, field
from pathlib import Path

from tyro.conf import Positional

from pes_ros.cli.options import CommandResult, RigOptions, SlotOption, ViewOption, parse_slot_values
from pes_ros.messages.topics import NAMESPACE
from pes_ros.validation.field_types import PositiveInt

EXAMPLES: tuple[str, ...] = (
    "pes replay runs/demos --config new_rig.yaml --out runs/replays",
    "pes replay runs/demos --view scene=sideview --episodes 5 --unattended --out runs/replays",
)


@dataclass(frozen=True, kw_only=True)
class ReplayCommand(RigOptions):
    data: Positional[Path]
    """The dataset from which the anchors were selected."""
    out: Path
    """The directory for the replays and the resulting anchor set. Existing replays are reused."""
    anchors: Path | None = None
    """The anchor set. By default, the dataset's own."""
    episodes: PositiveInt | None = None
    """The number of episodes to replay. By default, a tenth of the dataset."""
    slot: SlotOption = field(default_factory=list)
    """A slot whose camera is new. By default, every slot whose view is not in the dataset."""
    view: ViewOption = field(default_factory=list)
    namespace: str = NAMESPACE
    """The namespace of the nodes that this command starts."""

    def run(self) -> CommandResult:
        from pes_ros.ros.client.rig_session import RigSessionOptions
        from pes_ros.ros.tools.replay import replay_dataset

        options = RigSessionOptions(
            config=self.config, task=self.task, unattended=self.unattended, namespace=self.namespace
        )
        result = replay_dataset(
            self.data,
            self.out,
            options,
            anchors=self.anchors,
            episodes=self.episodes,
            slots=self.slot,
            views=parse_slot_values(self.view, "--view"),
        )
        data = {
            "episodes": result.episode_count,
            "out": str(result.anchors_path),
            "anchors": result.anchor_count,
            "probes": result.probe_count,
            "rejected": result.rejected_count,
        }
        advice = "That is too few probes: increase --episodes."
        if result.has_enough_probes:
            advice = f"Train with --anchors {result.anchors_path}"
        text = (
            f"{result.episode_count} replays captured {result.anchor_count} anchors and "
            f"{result.probe_count} probes; {result.rejected_count} timesteps were rejected because "
            f"the pose did not match. {advice}"
        )
        return CommandResult(data, text, ok=result.has_enough_probes)
