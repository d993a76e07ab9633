"""Training on 200 Lift demonstrations, compared with robomimic's BC-RNN and LeRobot's ACT."""

import json
import pickle
import time
from dataclasses import dataclass
from functools import cache
from subprocess import PIPE, Popen

import h5py
import numpy as np

from benchmarks.speed.harness import models
from benchmarks.speed.harness.comparison import WORK_DIRECTORY, SpeedComparison
from benchmarks.speed.harness.subprocesses import (
    create_peer_command,
    run_json_command,
    run_pes_process,
    time_pes_process,
)
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.config.rig import SimSettings, load_sim_rig
from pes_ros.core.actions import POLICY, ActionChunk
from pes_ros.core.cartesian_space import CARTESIAN, GRIPPER, POSITION, QUATERNION
from pes_ros.core.success_rate import summarize_outcomes
from pes_ros.data.anchors.anchor_set import ANCHORS_FILE_NAME, AnchorSet
from pes_ros.data.samples.training_set import load_training_set
from pes_ros.learn.config import TrainingConfig
from pes_ros.sim.lazy_renderer import render_on_demand
from pes_ros.system.parallel import parallel_map
from pes_ros.system.paths import resolve_path

TRAINING_STEP_COUNT = 150
"""The smallest of 50, 100, 150 and 300 whose 95% interval is above 80% on development seeds."""
TIMED_STEP_COUNT_BY_ENCODER = {"compact": 200, "resnet18": 5}
PEER_EPISODE_COUNT = 50

_TARGET_SUCCESS_RATE = 0.8
_PEER_TIME_FACTOR = 10


@cache
def _start_policy_server() -> "Popen[bytes]":
    """Start this worker's robomimic server. It exits when its standard input is closed."""
    command = create_peer_command("robomimic", "robomimic_server", models.BC_RNN_CHECKPOINT)
    return Popen(command, stdin=PIPE, stdout=PIPE)


@dataclass(frozen=True)
class RobomimicEvaluator:
    """Runs robomimic's policy with the same initial states, cameras and limits as `pes eval`."""

    action_scale: list[float]

    def __call__(self, seed: int) -> bool:
        from pes_ros.sim.environment import SIM_RATE_HZ
        from pes_ros.sim.rollouts.lockstep import LockstepSimulation
        from pes_ros.sim.scene_cache import load_scene

        environment, renderer = load_scene("lift")
        rig = load_sim_rig()
        simulation = LockstepSimulation(environment, rig, seed)
        server = _start_policy_server()
        assert server.stdin and server.stdout
        pickle.dump(None, server.stdin)
        for _ in range(SimSettings.max_steps):
            state = simulation.state
            observation = {
                f"{slot}_image": renderer.render_frame(environment.get_snapshot(), camera).color
                for slot, camera in rig.cameras.items()
            }
            observation["robot0_eef_pos"] = state[POSITION]
            observation["robot0_eef_quat"] = state[QUATERNION]
            observation["robot0_gripper_opening"] = state[[GRIPPER]]
            pickle.dump(observation, server.stdin)
            server.stdin.flush()
            *normalized_delta, gripper_command = pickle.load(server.stdout)
            delta = np.multiply(normalized_delta, self.action_scale)
            relative_action = np.append(delta, (1 - gripper_command) / 2)
            actions = CARTESIAN.to_absolute(relative_action[None], state)
            simulation.step(
                ActionChunk.from_rate(simulation.now_ns, actions, SIM_RATE_HZ, rig.robot, POLICY)
            )
            if environment.is_success():
                return True
        return False


def compare_training_time() -> list[SpeedComparison]:
    """Time `pes train`, including anchor selection, and give robomimic ten times as long."""
    dataset = models.collect_lift_dataset()
    (dataset / ANCHORS_FILE_NAME).unlink(missing_ok=True)
    hdf5_path = models.export_lift_dataset()
    policy_directory = WORK_DIRECTORY / "short-training"
    training_s, _ = time_pes_process(
        "train", dataset, "--out", policy_directory, "--steps", TRAINING_STEP_COUNT, "--overwrite"
    )
    evaluation_flags = "--task=lift", f"--seed={FIRST_TEST_SEED}", "--monitor=off"
    result = run_pes_process("eval", "--policy", policy_directory, *evaluation_flags)
    if result["successes"] < _TARGET_SUCCESS_RATE * result["episodes"]:
        raise SystemExit(f"{TRAINING_STEP_COUNT} steps must reach 80% success, got {result}.")

    peer_training_s = _PEER_TIME_FACTOR * training_s
    peer_training = models.train_robomimic_policy(peer_training_s)
    with h5py.File(hdf5_path) as file:
        action_scale = json.loads(file["data"].attrs["env_args"])["env_kwargs"]["action_scale"]
    seeds = range(FIRST_TEST_SEED, FIRST_TEST_SEED + PEER_EPISODE_COUNT)
    peer_result = summarize_outcomes(list(parallel_map(RobomimicEvaluator(action_scale), seeds)))
    if peer_result["successes"] >= _TARGET_SUCCESS_RATE * peer_result["episodes"]:
        raise SystemExit(
            f"robomimic reached 80% success, so its time is not a lower bound: {peer_result}."
        )
    row = SpeedComparison(
        name="training to 80% on Lift",
        ours=training_s,
        peer=peer_training_s,
        goal=10,
        unit="s",
        beside="robomimic BC-RNN, stopped short of 80%",
        details={
            "ours": {"steps": TRAINING_STEP_COUNT, **{key: result[key] for key in peer_result}},
            "peer": peer_training | peer_result,
        },
    )
    return [row]


def compare_training_throughput() -> list[SpeedComparison]:
    """Compare the training samples per second with ACT's at its fastest batch size."""
    rates = _measure_samples_per_second()
    peer_result = run_json_command(create_peer_command("lerobot", "lerobot_act"))
    return [
        SpeedComparison(
            name=name,
            ours=rates[encoder],
            peer=max(peer_result["by_batch_size"].values()),
            goal=goal,
            unit="samples/s",
            beside="LeRobot ACT",
            details=peer_result,
        )
        for name, encoder, goal in (
            ("training samples", "compact", 10),
            ("training samples, resnet18", "resnet18", None),
        )
    ]


def _measure_samples_per_second() -> dict[str, float]:
    from pes_ros.learn.training.bc_trainer import BehaviorCloningTrainer

    cameras = load_sim_rig().cameras
    anchors = AnchorSet.load(resolve_path(models.LIFT_ANCHORS))
    training_set = load_training_set(
        models.collect_lift_dataset(),
        cameras,
        TrainingConfig().action_count,
        render_on_demand,
        WORK_DIRECTORY,
    )
    anchor_images = anchors.get_encoder_images(cameras, render_on_demand)
    rates = {}
    for encoder, step_count in TIMED_STEP_COUNT_BY_ENCODER.items():
        config = TrainingConfig(encoder=encoder)
        trainer = BehaviorCloningTrainer(training_set, anchor_images, anchors.info.count, config)
        # The first step includes one-time allocations.
        trainer.run_step(0)
        start_s = time.perf_counter()
        for step in range(step_count):
            trainer.run_step(step)
        rates[encoder] = step_count * config.batch_size / (time.perf_counter() - start_s)
    return rates
