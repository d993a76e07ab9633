"""`pes trial`."""

from dataclasses import dataclass, field
from pathlib import Path

from tyro.conf import UseAppendAction

from pes_ros.cli.options import (
    CommandResult,
    LensOption,
    PolicyOptions,
    RigOptions,
    ViewOption,
    parse_slot_values,
)
from pes_ros.core.success_rate import format_success_rate
from pes_ros.data.recording.trial_log import ConditionName
from pes_ros.messages.topics import NAMESPACE
from pes_ros.validation.field_types import PositiveFloat, PositiveInt

EXAMPLES: tuple[str, ...] = (
    "pes trial --config my_rig.yaml --policy runs/policy --out trial.json",
    "pes trial --policy models/lift/base --encoder wrist=models/lift/broken/wrist.safetensors "
    "--lens wrist=broken --rounds 3 --unattended --out trial.json",
)


@dataclass(frozen=True, kw_only=True)
class TrialCommand(RigOptions, PolicyOptions):
    out: Path
    """The JSON log. It is saved after each run, and repeating the command resumes it."""
    rounds: PositiveInt = 20
    """The number of runs of each condition."""
    timeout_s: PositiveFloat = 30.0
    """The maximum duration of a run."""
    lens: LensOption = field(default_factory=list)
    view: ViewOption = field(default_factory=list)
    skip: UseAppendAction[list[ConditionName]] = field(default_factory=list)
    """A condition to omit."""
    record: Path | None = None
    """A dataset directory to which each run is added with its outcome."""
    namespace: str = NAMESPACE
    """The namespace of the nodes that this command starts."""

    def run(self) -> CommandResult:
        from pes_ros.ros.client.rig_session import RigSessionOptions
        from pes_ros.ros.tools.trial import run_trial

        options = RigSessionOptions(
            config=self.config, task=self.task, unattended=self.unattended, namespace=self.namespace
        )
        summaries = run_trial(
            self.policy,
            self.out,
            options,
            rounds=self.rounds,
            timeout_s=self.timeout_s,
            encoders=parse_slot_values(self.encoder, "--encoder"),
            views=parse_slot_values(self.view, "--view"),
            lenses=parse_slot_values(self.lens, "--lens"),
            skip=self.skip,
            record=self.record,
        )
        lines = [f"{name:9}{format_success_rate(summary)}" for name, summary in summaries.items()]
        return CommandResult({"conditions": summaries}, "\n".join(lines))
