"""Measure a policy's success rate on a rig under interleaved conditions, judged by the operator."""

import time
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pes_ros.config.monitor import MONITOR_WARN, MonitorSettings
from pes_ros.data.recording.trial_log import ConditionName, TrialLog, TrialRun
from pes_ros.messages.topics import RECORDER_SERVICES
from pes_ros.ros.client.rig_session import RigSession, RigSessionOptions, open_rig_session
from pes_ros.ros.tools.trial_conditions import (
    TrialCondition,
    create_trial_conditions,
    require_equal_views,
)
from pes_ros.runtime.checkpoint import read_checkpoint
from pes_ros.runtime.policy_checkpoints import DECODER, PolicyCheckpoints
from pes_ros.sim.tasks.registry import BUILTIN_TASKS
from pes_ros.system.outputs import reserve_output_file
from pes_ros.system.progress import print_status
from pes_ros.vision.preprocessing import Camera

_RunOutcome = Literal["success", "failure", "discard"]
"""Each is also the name of the recorder's service that ends an episode with that outcome."""

_OUTCOME_BY_ANSWER: dict[str, _RunOutcome] = {"y": "success", "n": "failure", "r": "discard"}
_ENABLE_TIMEOUT_S = 5.0
_POLL_PERIOD_S = 0.01


def run_trial(
    policy: Path,
    out: Path,
    options: RigSessionOptions,
    *,
    rounds: int,
    timeout_s: float,
    encoders: Mapping[str, str | Path] | None = None,
    views: Mapping[str, str] | None = None,
    lenses: Mapping[str, str] | None = None,
    skip: Collection[ConditionName] = (),
    record: Path | None = None,
) -> dict[str, Any]:
    """Run or resume a trial, and return the success counts and 95% interval of each condition.

    Args:
        policy: The policy directory.
        out: The JSON log. It is saved after each run, and an existing one is resumed.
        options: The rig, and how its session runs.
        rounds: The number of runs of each condition.
        timeout_s: The maximum duration of a run.
        encoders: The checkpoints for the `stitched` condition, by slot.
        views: The changed cameras' simulated views, by slot.
        lenses: The changed cameras' lenses, as LENS[:STRENGTH[:SEED]], by slot.
        skip: The conditions to omit.
        record: A dataset directory to which each run is added with its outcome.
    """
    with reserve_output_file(out, overwrite=True) as log_path:
        stitched = PolicyCheckpoints.from_directory(policy, encoders or {})
        stitched.require_compatible_encoders()
        base = PolicyCheckpoints({DECODER: stitched.files[DECODER]})
        rig = options.load_rig(_find_sim_task(base), joints=bool(base.decoder.robot.joints))
        conditions = create_trial_conditions(
            rig,
            base,
            stitched if encoders else None,
            views=views or {},
            lenses=lenses or {},
            skip=skip,
        )
        if record:
            require_equal_views(conditions)
        log = TrialLog(log_path, _describe_setup(stitched, conditions, timeout_s), list(conditions))
        if any(log.iter_remaining_runs(rounds)):
            rig = replace(rig, models={name: str(path) for name, path in base.files.items()})
            if "no-swap" in conditions:
                # The monitor would end every no-swap run with a hold, which measures nothing.
                rig = replace(rig, monitoring=MonitorSettings(MONITOR_WARN))
            record_directory = record.absolute() if record else None
            with open_rig_session(rig, options, record_directory) as session:
                runner = TrialRunner(
                    session=session,
                    conditions=conditions,
                    round_count=rounds,
                    timeout_s=timeout_s,
                    is_recording=bool(record),
                )
                runner.run(log)
        return log.compute_success_rates()


def _find_sim_task(policy: PolicyCheckpoints) -> str:
    """Return the built-in task that has the policy's task text, or "" if none has."""
    task_text = policy.decoder.info.task_text
    return next((name for name, task in BUILTIN_TASKS.items() if task.instruction == task_text), "")


def _describe_setup(
    stitched: PolicyCheckpoints, conditions: Mapping[str, TrialCondition], timeout_s: float
) -> dict[str, Any]:
    """Return the values that must be unchanged for a trial to be resumed."""
    return {
        "timeout_s": timeout_s,
        "decoder": read_checkpoint(stitched.files[DECODER]).digest,
        "encoders": {slot: encoder.label for slot, encoder in stitched.encoders.items()},
        "cameras": {
            name: {slot: _describe_camera(camera) for slot, camera in condition.cameras.items()}
            for name, condition in conditions.items()
        },
    }


def _describe_camera(camera: Camera) -> dict[str, Any]:
    # The encoder determines the aspect ratio, and logs from earlier versions do not contain it.
    return {key: value for key, value in asdict(camera).items() if key != "aspect_ratio"}


@dataclass(frozen=True, kw_only=True)
class TrialRunner:
    """Runs a trial's conditions in a rig session."""

    session: RigSession
    conditions: Mapping[str, TrialCondition]
    round_count: int
    timeout_s: float
    is_recording: bool

    def run(self, log: TrialLog) -> None:
        """Execute each run that `log` lacks, and add it."""
        for round_index, condition_name in log.iter_remaining_runs(self.round_count):
            while not (run := self._run_condition(round_index, condition_name)):
                print_status("That run is discarded and will be repeated.")
            log.add_run(run)

    def _run_condition(self, round_index: int, condition_name: str) -> TrialRun | None:
        """Return the result of one run, or None if the operator discards it."""
        client = self.session.client
        condition = self.conditions[condition_name]
        self._apply_condition(condition)
        self._reset_scene(round_index, condition)
        client.wait_for_policy()
        if self.is_recording:
            client.call_trigger(RECORDER_SERVICES["start"])
        start_s = time.monotonic()
        ended_by = self._run_policy(deadline_s=start_s + self.timeout_s)
        duration_s = time.monotonic() - start_s
        outcome = self._determine_outcome(ended_by)
        if self.is_recording:
            client.call_trigger(RECORDER_SERVICES[outcome])
        if outcome == "discard":
            return None
        return TrialRun(
            round=round_index,
            condition=condition_name,
            success=outcome == "success",
            seconds=round(duration_s, 2),
            ended_by=ended_by,
        )

    def _apply_condition(self, condition: TrialCondition) -> None:
        client = self.session.client
        client.wait_until(lambda: client.policy_problem is not None, "the policy node")
        parameter_names = ["lens", "lens_strength", "lens_seed"]
        if self.session.rig.sim:
            parameter_names.append("view")
        for slot, checkpoint in condition.encoders.items():
            camera = condition.cameras[slot]
            for name in parameter_names:
                client.set_remote_parameter(f"{slot}/camera", name, getattr(camera, name))
            client.set_remote_parameter(f"{slot}/camera", "crop", list(camera.crop))
            client.set_remote_parameter(f"{slot}/encoder", "checkpoint", str(checkpoint))

    def _reset_scene(self, round_index: int, condition: TrialCondition) -> None:
        sim = self.session.rig.sim
        self.session.move_home(sim.seed + round_index if sim else None)
        # The prompt omits the condition's name, which could bias the reset or the judgment.
        sentences = (
            f"Round {round_index + 1} of {self.round_count}.",
            condition.operator_instruction,
            "Reset the scene.",
        )
        self.session.wait_for_scene_reset(" ".join(filter(None, sentences)))

    def _run_policy(self, deadline_s: float) -> str:
        """Enable the arm until the run ends, and return the value for `TrialRun.ended_by`."""
        session = self.session
        client = session.client
        if session.prompter:
            print_status("Running. Press Enter to stop.")
        try:
            client.enable_arm(True)
            client.wait_until(
                lambda: client.get_arm_status().enabled, "the arm to be enabled", _ENABLE_TIMEOUT_S
            )
            while time.monotonic() < deadline_s:
                if session.is_stop_requested():
                    return "operator"
                status = client.get_arm_status()
                if not status.enabled:
                    return f"hold: {status.hold}"
                if not session.prompter and client.outcomes:
                    return "simulator"
                client.spin_for(_POLL_PERIOD_S)
            return "timeout"
        finally:
            client.stop_arm()

    def _determine_outcome(self, ended_by: str) -> _RunOutcome:
        prompter = self.session.prompter
        if not prompter:
            return "success" if ended_by == "simulator" else "failure"
        question = f"Ended by: {ended_by}. Success? y, n, or r to discard and repeat the run."
        return _OUTCOME_BY_ANSWER[prompter.ask(question, _OUTCOME_BY_ANSWER)]
