"""`pes collect`."""

from dataclasses import dataclass, field
from pathlib import Path

from pes_ros.cli.options import (
    CameraOffsetOption,
    CommandResult,
    FieldOfViewOption,
    RolloutOptions,
    ViewOption,
    parse_fields_of_view,
    parse_slot_values,
)

EXAMPLES: tuple[str, ...] = (
    "pes collect --task stack --episodes 200 --out data/stack",
    "pes collect --task lift --joints --out data/lift_joints",
    "pes collect --task stack --seed 1000 --view scene=sideview --out data/stack_side",
)


@dataclass(frozen=True, kw_only=True)
class CollectCommand(RolloutOptions):
    """Record a scripted expert's demonstrations in the simulator."""

    out: Path
    """The dataset's directory. Existing episodes are kept, and are not recorded again."""
    view: ViewOption = field(default_factory=list)
    camera_offset: CameraOffsetOption = field(default_factory=list)
    field_of_view_deg: FieldOfViewOption = field(default_factory=list)
    undisturbed: bool = False
    """Omit the action noise that makes the expert demonstrate recoveries."""
    joints: bool = False
    """Record joint positions as states and actions, with the rig config/sim_joints.yaml."""

    def run(self) -> CommandResult:
        from pes_ros.sim.rollouts.collection_pipeline import collect_demonstrations

        result = collect_demonstrations(
            self.task,
            self.out,
            episodes=self.episodes,
            seed=self.seed,
            view=parse_slot_values(self.view, "--view"),
            camera_offset=parse_slot_values(self.camera_offset, "--camera-offset"),
            field_of_view_deg=parse_fields_of_view(self.field_of_view_deg),
            undisturbed=self.undisturbed,
            joints=self.joints,
            config=self.config,
            workers=self.workers,
        )
        data = {
            "episodes": result.recorded_count,
            "successes": result.success_count,
            "already_there": result.existing_count,
        }
        text = (
            f"Recorded {result.recorded_count} episodes in {result.dataset}; "
            f"{result.success_count} succeeded."
        )
        if result.existing_count:
            text += f" {result.existing_count} were already there."
        return CommandResult(data, text)
