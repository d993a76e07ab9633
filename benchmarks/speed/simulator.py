"""The time of a Stack step with two 84x84 cameras, compared with stock robosuite."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.speed.harness.comparison import WORK_DIRECTORY, SpeedComparison
from benchmarks.speed.harness.subprocesses import run_pes_process, time_pes_process
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.core.array_types import Array, ImageArray
from pes_ros.core.cartesian_space import GRIPPER, POSITION, QUATERNION
from pes_ros.evaluation.pipeline import evaluate_policy
from pes_ros.sim.scene_cache import load_scene
from pes_ros.system.paths import get_shipped_policy_path

TRAJECTORY_COUNT = 3
COMMAND_EPISODE_COUNT = 100

_VIEWS = ["robot0_eye_in_hand", "agentview"]
_IMAGE_SIZE_PX = 84
_WARMUP_STEP_COUNT = 5
_BASELINE_NAME = "stock robosuite"

_Trajectories = Sequence[list[Array]]
"""The expert's actions for each seed, from 0."""


@dataclass(frozen=True)
class StepTiming:
    """The mean time of a step, and the images (steps, views, height, width, 3) it rendered."""

    step_ms: float
    images: Array


def compare_simulators() -> list[SpeedComparison]:
    """Compare single steps, and the throughput of `pes collect` and `pes eval`."""
    trajectories = [_record_expert_actions(seed) for seed in range(TRAJECTORY_COUNT)]
    core_count = len(os.sched_getaffinity(0))
    timing = _time_pes_simulator(trajectories)
    command_rates = _measure_command_rates()
    rows = []
    for match_rendering, suffix, goal in ((False, "", 15), (True, ", equal render settings", None)):
        # The baseline uses the faster of Mesa without threads, as in pes_ros, and one per core.
        candidates = [
            _time_robosuite_processes(trajectories, thread_count, match_rendering, 1)[0]
            for thread_count in (0, core_count)
        ]
        baseline = min(candidates, key=lambda candidate: candidate.step_ms)
        difference = float(np.abs(timing.images - baseline.images.astype(int)).mean())
        step_row = SpeedComparison(
            name=f"simulator step{suffix}",
            ours=timing.step_ms,
            peer=baseline.step_ms,
            goal=goal,
            unit="ms",
            beside=_BASELINE_NAME,
            details={"steps": len(baseline.images), "mean_pixel_difference": round(difference, 2)},
        )
        rows.append(step_row)
        parallel_timings = _time_robosuite_processes(trajectories, 0, match_rendering, core_count)
        rows += [
            SpeedComparison(
                name=f"{name}{suffix}",
                ours=rate,
                peer=sum(1000 / process_timing.step_ms for process_timing in parallel_timings),
                goal=goal,
                unit="steps/s",
                beside=_BASELINE_NAME,
            )
            for name, rate in command_rates.items()
        ]
    return rows


def _record_expert_actions(seed: int) -> list[Array]:
    environment, _ = load_scene("stack")
    environment.reset(seed)
    actions = []
    while not environment.is_success():
        actions.append(environment.compute_expert_action())
        environment.step(actions[-1])
    return actions


def _time_steps(
    reset_scene: Callable[[int], None],
    run_step: Callable[[Array], list[ImageArray]],
    trajectories: _Trajectories,
) -> StepTiming:
    reset_scene(0)
    for action in trajectories[0][:_WARMUP_STEP_COUNT]:
        run_step(action)
    times_s = []
    images = []
    for seed, actions in enumerate(trajectories):
        reset_scene(seed)
        for action in actions:
            start_s = time.perf_counter()
            images.append(run_step(action))
            times_s.append(time.perf_counter() - start_s)
    return StepTiming(1000 * float(np.mean(times_s)), np.array(images))


def _time_pes_simulator(trajectories: _Trajectories) -> StepTiming:
    environment, renderer = load_scene("stack")

    def run_step(action: Array) -> list[ImageArray]:
        environment.step(action)
        environment.get_robot_state()
        environment.is_success()
        return [
            renderer.render_image(environment.get_snapshot(), view, _IMAGE_SIZE_PX)
            for view in _VIEWS
        ]

    return _time_steps(environment.reset, run_step, trajectories)


def _time_robosuite(
    trajectories: _Trajectories, mesa_thread_count: int, match_rendering: bool
) -> StepTiming:
    """`match_rendering` disables multisampling, shadows, reflections and the sky, as in pes_ros."""
    os.environ["LP_NUM_THREADS"] = str(mesa_thread_count)
    import mujoco
    import robosuite

    env = robosuite.make(
        "Stack",
        robots="Panda",
        hard_reset=False,
        ignore_done=True,
        camera_names=_VIEWS,
        camera_heights=_IMAGE_SIZE_PX,
        camera_widths=_IMAGE_SIZE_PX,
    )
    if match_rendering:
        quality = env.sim.model._model.vis.quality
        quality.offsamples = 0
        quality.shadowsize = 0
        context = env.sim._render_context_offscreen
        context.con.free()
        context._set_mujoco_context_and_buffers()
        for name in ("SHADOW", "REFLECTION", "SKYBOX"):
            context.scn.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{name}")] = False

    def reset_scene(seed: int) -> None:
        env.rng.bit_generator.state = np.random.default_rng(seed).bit_generator.state
        env.reset()
        env.robots[0].part_controllers["right"].input_type = "absolute"

    def run_step(action: Array) -> list[ImageArray]:
        rotation_vector = Rotation.from_quat(action[QUATERNION]).as_rotvec()
        gripper_command = 1 - 2 * action[GRIPPER]
        observation, *_ = env.step(np.r_[action[POSITION], rotation_vector, gripper_command])
        return [observation[f"{view}_image"][::-1] for view in _VIEWS]

    timing = _time_steps(reset_scene, run_step, trajectories)
    env.close()
    return timing


def _time_robosuite_processes(
    trajectories: _Trajectories, mesa_thread_count: int, match_rendering: bool, process_count: int
) -> list[StepTiming]:
    """Run `_time_robosuite` in `process_count` concurrent processes."""
    with ProcessPoolExecutor(process_count, multiprocessing.get_context("spawn")) as pool:
        futures = [
            pool.submit(_time_robosuite, trajectories, mesa_thread_count, match_rendering)
            for _ in range(process_count)
        ]
        timings = [future.result() for future in futures]
    # A lost GL context returns stale images, quickly and without an error.
    if not all(np.diff(timing.images, axis=0).any(axis=(2, 3, 4)).all() for timing in timings):
        raise SystemExit("Stock robosuite returned a repeated image, so its timing is invalid.")
    return timings


def _measure_command_rates() -> dict[str, float]:
    """Return the steps per second of each command, including its startup."""
    flags = "--task=stack", f"--seed={FIRST_TEST_SEED}", f"--episodes={COMMAND_EPISODE_COUNT}"
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as dataset:
        collect_s, _ = time_pes_process("collect", *flags, "--out", dataset)
        collect_step_count = run_pes_process("inspect", dataset)["frames"]
    policy_directory = get_shipped_policy_path("stack", "base")
    eval_s, _ = time_pes_process("eval", *flags, "--policy", policy_directory, "--monitor=off")
    # The command's JSON has no step count, so the same episodes are run again, untimed.
    result = evaluate_policy(
        policy_directory,
        task="stack",
        seed=FIRST_TEST_SEED,
        episodes=COMMAND_EPISODE_COUNT,
        monitor="off",
    )
    eval_step_count = sum(episode.step_count for episode in result.episode_results)
    return {"pes collect": collect_step_count / collect_s, "pes eval": eval_step_count / eval_s}
