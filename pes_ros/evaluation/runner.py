"""Runs the episodes of an evaluation, in the simulator or on a dataset."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any

from pes_ros.config.adaptation import LiveAdaptationSettings
from pes_ros.config.monitor import MONITOR_HOLD, MonitorMode
from pes_ros.errors import PesError
from pes_ros.evaluation.adaptation import adapt_to_faults
from pes_ros.evaluation.fault_plan import FaultPlan, derive_fault_seed
from pes_ros.evaluation.results import OfflineResult, SimulationResult
from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.sim.lazy_renderer import render_on_demand
from pes_ros.sim.tasks.registry import BUILTIN_TASKS, get_task_spec
from pes_ros.sim.tasks.rig_defaults import load_task_rig
from pes_ros.system.outputs import reserve_output_file
from pes_ros.system.parallel import parallel_map
from pes_ros.system.progress import print_status, track_progress
from pes_ros.vision.preprocessing import Camera

_PLOT_SUFFIXES = ".png", ".pdf", ".svg"


@dataclass(frozen=True, kw_only=True)
class EvaluationRunner:
    """The validated arguments that both kinds of evaluation share."""

    checkpoints: PolicyCheckpoints
    cameras: dict[str, Camera]
    """The cameras before any fault begins."""
    faults: FaultPlan
    recover: bool
    adaptation: LiveAdaptationSettings | None
    """The settings with which the damaged cameras' encoders are adapted, if they are."""
    first_seed: int
    blind_slots: tuple[str, ...]
    monitor: MonitorMode | None
    instruction: str
    episode_count: int
    workers: int | None
    overwrite: bool

    def run_simulation(
        self,
        task: str,
        max_steps: int | None,
        config: str | Path | None,
        video: str | Path | None,
    ) -> SimulationResult:
        # The simulator is an optional dependency.
        from pes_ros.evaluation.closed_loop import ClosedLoopEvaluator
        from pes_ros.evaluation.episode_video import open_video_output

        decoder = self.checkpoints.decoder
        scene, rig = load_task_rig(task, config, joints=bool(decoder.robot.joints))
        _require_trained_task(decoder, task)
        decoder.bind_rig(rig.robot, rig.joint_conversions, rig.arm.joint_limits)
        monitoring = replace(rig.monitoring, monitor=self.monitor or rig.monitoring.monitor)
        if self.recover:
            monitoring = monitoring.with_recovery()
        task_spec = get_task_spec(task)
        evaluator = ClosedLoopEvaluator(
            scene=scene,
            rig=replace(rig, cameras=self.cameras),
            files=self.checkpoints.files,
            blind_slots=self.blind_slots,
            max_steps=max_steps or task_spec.max_steps,
            monitoring=monitoring,
            instruction=decoder.resolve_task_instruction(task_spec.instruction, self.instruction),
        )
        seeds = range(self.first_seed, self.first_seed + self.episode_count)
        with ExitStack() as stack:
            writer = None
            if video:
                writer = stack.enter_context(open_video_output(video, self.overwrite))
            run_episode = (
                partial(writer.record_episode, evaluator) if writer else evaluator.run_episode
            )
            # Faults are sampled here, so that a caller's offset function need not be picklable.
            faults = [self.faults.sample_faults(seed) for seed in seeds]
            # An adaptation must not profit from the placement of the objects in its episodes.
            captures = [
                partial(evaluator.capture_outputs, derive_fault_seed(seed, "adaptation"))
                for seed in seeds
            ]
            faults, adaptations = stack.enter_context(
                adapt_to_faults(self.checkpoints, faults, captures, self.adaptation, self.workers)
            )
            jobs = [partial(run_episode, *pair) for pair in zip(seeds, faults, strict=True)]
            outcomes = parallel_map(methodcaller("__call__"), jobs, self.workers)
            results = tuple(track_progress(outcomes, "Evaluating", len(seeds)))
            videos = writer.write_output(results) if writer else ()
        return SimulationResult(
            episode_results=results,
            monitor=monitoring.monitor,
            videos=videos,
            adaptations=adaptations,
            **self._describe_conditions(),
        )

    def run_offline(
        self, dataset: Path, keep_idle: bool, include_trained: bool, plot: str | Path | None
    ) -> OfflineResult:
        from pes_ros.data.episodes.discovery import describe_ignored_entries, find_dataset_episodes
        from pes_ros.evaluation import offline

        evaluator = offline.OfflineEvaluator(
            files=self.checkpoints.files,
            cameras=self.cameras,
            render=render_on_demand,
            blind_slots=self.blind_slots,
            keep_idle=keep_idle,
            instruction=self.instruction,
            monitor_mode=self.monitor or MONITOR_HOLD,
            recover=self.recover,
        )
        with ExitStack() as stack:
            if plot:
                # Matplotlib is optional, and its absence is reported before the evaluation starts.
                from pes_ros.evaluation.action_plot import plot_actions

                reservation = reserve_output_file(
                    plot, overwrite=self.overwrite, suffixes=_PLOT_SUFFIXES, parameter="plot"
                )
                plot_path = stack.enter_context(reservation)
            directories = find_dataset_episodes(dataset)
            for warning in describe_ignored_entries(dataset):
                print_status(warning)
            selected = (
                directories
                if include_trained
                else offline.find_unseen_episodes(dataset, self.checkpoints)
            )
            # Evaluation stops after enough scored episodes, but adaptation comes before it.
            scored = selected[: self.episode_count] if self.adaptation else selected
            seeds = range(self.first_seed, self.first_seed + len(scored))
            faults = [self.faults.sample_faults(seed) for seed in seeds]
            captures = [
                partial(evaluator.capture_outputs, directory.absolute()) for directory in scored
            ]
            faults, adaptations = stack.enter_context(
                adapt_to_faults(self.checkpoints, faults, captures, self.adaptation, self.workers)
            )
            predictions = offline.predict_dataset(
                evaluator, scored, self.episode_count, self.workers, faults
            )
            if plot:
                plot_actions(predictions[0], plot_path)
        return OfflineResult(
            **offline.summarize_errors(predictions),
            monitor=evaluator.monitor_mode,
            adaptations=adaptations,
            skipped_training_episodes=len(directories) - len(selected),
            **self._describe_conditions(),
        )

    def _describe_conditions(self) -> dict[str, Any]:
        """Return the fields of `EvaluationResult` that the arguments determine."""
        cameras = dict(self.cameras)
        self.faults.constant.apply_lenses(cameras)
        return {
            "cameras": cameras,
            "recover": self.recover,
            "applied_faults": self.faults.describe_slots(),
            "fault_start_s": self.faults.constant.start_s,
        }


def _require_trained_task(decoder: Decoder, task: str) -> None:
    """Refuse a single-task policy that was trained on one built-in task, for another."""
    task_text = get_task_spec(task).instruction
    trained_text = decoder.info.task_text
    if decoder.text_encoder_id or task_text == trained_text:
        return
    if {task_text, trained_text} <= {spec.instruction for spec in BUILTIN_TASKS.values()}:
        raise PesError(f"The policy learned to {trained_text}; `task` {task} is to {task_text}.")
