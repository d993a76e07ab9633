"""`pes eval`."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any

import tyro
from tyro.conf import UseAppendAction

from pes_ros.cli.options import (
    CommandResult,
    FieldOfViewOption,
    PolicyOptions,
    RolloutOptions,
    SlotOption,
    ViewOption,
    parse_fields_of_view,
    parse_slot_values,
)
from pes_ros.config.adaptation import LiveAdaptationSettings
from pes_ros.config.monitor import MONITOR_OFF, MonitorMode
from pes_ros.config.rig import SimSettings
from pes_ros.core.success_rate import format_success_rate
from pes_ros.evaluation.pipeline import DEFAULT_EPISODE_COUNT, evaluate_policy
from pes_ros.evaluation.results import EvaluationResult, OfflineResult, SimulationResult
from pes_ros.validation.field_types import NonNegativeFloat, NonNegativeInt, PositiveInt
from pes_ros.vision.lenses.effects import LENSES

EXAMPLES = (
    "pes eval --task lift --policy models/lift/base --episodes 10 --video lift.mp4",
    "pes eval --task lift --policy models/lift/base --lens wrist=broken",
    "pes eval --task lift --policy models/lift/base"
    " --encoder wrist=models/lift/broken/wrist.safetensors",
    "pes eval --task stack --policy models/stack/base --camera-offset scene=0,0,0,0,8,0"
    " --fault-start-s 1 --recover",
    "pes eval --dataset data/so101 --policy runs/so101 --plot actions.png",
    "pes eval --dataset data/so101 --policy runs/so101 --overlay wrist=crack.png --recover",
)

_LensOption = Annotated[
    UseAppendAction[list[str]],
    tyro.conf.arg(
        metavar="SLOT=LENS[:STRENGTH[:SEED]]",
        help=f"Apply a lens effect to a slot's camera: {', '.join(LENSES)}. The seed `random` "
        "gives each episode another instance.",
    ),
]
_OverlayOption = Annotated[UseAppendAction[list[str]], tyro.conf.arg(metavar="SLOT=FILE")]
_OffsetOption = Annotated[UseAppendAction[list[str]], tyro.conf.arg(metavar="SLOT=X,Y,Z,RX,RY,RZ")]


@dataclass(frozen=True, kw_only=True)
class EvalCommand(RolloutOptions, PolicyOptions):
    task: str = ""
    """Measure the success rate on this simulated task, such as lift, stack or robosuite:Door."""
    dataset: Path | None = None
    """Measure the action error on this dataset's episodes that the policy was not trained on."""
    episodes: PositiveInt = DEFAULT_EPISODE_COUNT
    """The number of simulated episodes, or the maximum number of episodes of --dataset."""
    seed: NonNegativeInt = SimSettings.seed
    """The first episode's seed, for its initial state and faults. Avoid those of training data."""
    lens: _LensOption = field(default_factory=list)
    overlay: _OverlayOption = field(default_factory=list)
    """Composite an RGBA image over a slot's frames, stretched to cover all of each."""
    camera_offset: _OffsetOption = field(default_factory=list)
    """Move a camera from its mount: meters, then a rotation vector in degrees, with x right, y down
    and z forward. `random:METERS:DEGREES` gives each episode other directions. Episodes without
    simulator states take only a rotation, and an uncalibrated camera is assumed to have a vertical
    field of view of 45 degrees."""
    field_of_view_deg: FieldOfViewOption = field(default_factory=list)
    disconnect: SlotOption = field(default_factory=list)
    """Make a slot's camera send nothing."""
    fault_start_s: NonNegativeFloat = 0.0
    """The time in each episode at which the faults above begin."""
    recover: bool = False
    """Enable all recovery that needs no operator: realign, swap, and run without a camera."""
    adapt: bool = False
    """Adapt each damaged camera's encoder first, from its live frames, as the service
    `encoder/adapt` does. Episodes with equal faults share one adaptation."""
    adaptation_steps: PositiveInt = LiveAdaptationSettings.steps
    """With --adapt: the number of optimizer steps."""
    view: ViewOption = field(default_factory=list)
    blind: SlotOption = field(default_factory=list)
    """Give the decoder a slot's mean latent instead of the latents of its images."""
    monitor: MonitorMode | None = None
    """The response to a camera fault. By default, that of --config, or else hold."""
    allow_misfit: bool = False
    """Run encoders that are incompatible with the decoder, as a baseline."""
    max_steps: PositiveInt | None = None
    """With --task: the control periods after which an episode fails. By default, the task's."""
    instruction: str = ""
    """For a language-conditioned policy. By default, the task's or the episode's text."""
    video: Path | None = None
    """With --task: record the cameras to one video file, failures first, or to a directory."""
    plot: Path | None = None
    """With --dataset: plot the first episode's predicted and demonstrated actions in this file."""
    keep_idle: bool = False
    """With --dataset: also score the demonstrator's pauses, which training excludes."""
    include_trained: bool = False
    """With --dataset: also score the episodes that the policy was trained on."""
    overwrite: bool = False
    """Replace the output of --video or --plot."""

    def run(self) -> CommandResult:
        arguments: dict[str, Any] = {item.name: getattr(self, item.name) for item in fields(self)}
        del arguments["json"]
        for name in ("encoder", "lens", "overlay", "camera_offset", "view"):
            arguments[name] = parse_slot_values(arguments[name], f"--{name.replace('_', '-')}")
        arguments["field_of_view_deg"] = parse_fields_of_view(self.field_of_view_deg)
        result: SimulationResult | OfflineResult = evaluate_policy(**arguments)
        if isinstance(result, SimulationResult):
            lines = _describe_simulation(result)
        else:
            lines = _describe_offline(result)
        lines += _describe_recovery(result)
        lines += _describe_cameras(result)
        if self.video:
            lines.append(f"Wrote the video of each episode to {self.video}, failures first.")
        return CommandResult(result.to_dict(), "\n".join(lines))


def _describe_simulation(result: SimulationResult) -> list[str]:
    lines = [f"{format_success_rate(result.to_dict())}."]
    if result.alarm_episodes:
        line = f"A monitor reported a fault in {result.alarm_episodes} episodes"
        if result.swap_episodes:
            line += f", and swapped an encoder in {result.swap_episodes}"
        if result.held_seeds:
            line += f", and held the arm in {len(result.held_seeds)}"
        lines.append(f"{line}.")
    return lines


def _describe_recovery(result: EvaluationResult) -> list[str]:
    lines = [f"{slot} camera: {fault.rstrip('.')}." for slot, fault in result.faults.items()]
    for slot, counts in result.recovery_steps.items():
        steps = ", ".join(f"{step} in {count}" for step, count in counts.items())
        lines.append(f"{slot} recovery: {steps} of {len(result.episode_results)} episodes.")
    if outcomes := result.adaptations:
        refusals = [outcome for outcome in outcomes if outcome.refusal]
        lines.append(f"Adapted {len(outcomes) - len(refusals)} of {len(outcomes)} encoders.")
        lines += [
            f"Not adapted: {item.slot}, {item.applied_fault}: {item.refusal}." for item in refusals
        ]
    return lines


def _describe_cameras(result: EvaluationResult) -> list[str]:
    cameras = []
    for slot, camera in result.cameras.items():
        has_applied_lens = "lens " in result.applied_faults.get(slot, "")
        lens_text = "" if has_applied_lens else f", lens {camera.get_lens()}"
        cameras.append(f"{slot}: {camera.view}{lens_text}")
    lines = [f"Cameras: {'; '.join(cameras)}."]
    if result.applied_faults:
        onset_text = f" from {result.fault_start_s:g} s" if result.fault_start_s else ""
        faults = "; ".join(f"{slot}: {text}" for slot, text in result.applied_faults.items())
        lines.append(f"Faults applied{onset_text}: {faults}.")
        if clean_count := sum(not item.applied_faults for item in result.episode_results):
            lines.append(f"Warning: {clean_count} episodes ended before the faults began.")
    return lines


def _describe_offline(result: OfflineResult) -> list[str]:
    lines = [
        f"Action error over {result.horizon_s:.2f} s: {result.action_error:.3g} "
        f"{result.distance_unit}. Repeating the state gives {result.repeat_state_error:.3g}.",
        f"Scored {result.frames} frames of {result.episodes} episodes, and skipped "
        f"{result.skipped_training_episodes} training episodes.",
    ]
    if result.monitor == MONITOR_OFF:
        lines.append("The monitor was off.")
    else:
        lines.append(f"A monitor reported a fault in {result.alarm_episodes} episodes.")
    if result.held_episodes:
        lines.append(
            f"It would hold the arm in {result.held_episodes} episodes and {result.held_frames} "
            f"scored frames, which makes the error {result.executed_action_error:.3g}."
        )
    return lines
