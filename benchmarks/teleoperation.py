"""Lift, learned only from 100 episodes that were driven by Joy messages and saved by the recorder.

A scripted operator imitates a person. Frames arrive 100 ms late and the lighting varies between
episodes, both while recording and while the policy runs. An interrupted recording resumes.
Pass stage names as arguments to run only those stages.
"""

from dataclasses import replace
from pathlib import Path

from benchmarks.commands import run_pes
from benchmarks.result_files import save_results, select_stages
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.config.rig import SimSettings, load_sim_rig
from pes_ros.core.success_rate import summarize_outcomes
from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.data.episodes.summary import summarize_dataset
from pes_ros.ros.bringup.graph import GraphOptions, describe_graph
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.ros.bringup.rig_policy import NO_POLICY
from pes_ros.ros.tools.scripted_teleoperator import ScriptedTeleoperator
from pes_ros.runtime.checkpoint import read_checkpoint
from pes_ros.runtime.policy_checkpoints import DECODER, get_checkpoint_path
from pes_ros.system.progress import track_progress

DATASET_DIRECTORY = Path("runs/data/lift-teleop").absolute()
POLICY_DIRECTORY = Path("runs/lift-teleop").absolute()
EPISODE_COUNT = 100
FIRST_TRAINING_SEED = 100_000
SIM_SETTINGS = SimSettings("lift", auto_reset=False, camera_lag_s=0.1, vary_lighting=True)


def record_episodes() -> None:
    seed = FIRST_TRAINING_SEED + 2 * len(list_episode_directories(DATASET_DIRECTORY))
    sim = replace(SIM_SETTINGS, seed=seed).to_manual_reset()
    rig = replace(load_sim_rig(), sim=sim, models={DECODER: NO_POLICY})
    options = GraphOptions(teleop=True, record_directory=DATASET_DIRECTORY)
    with start_graph(describe_graph(rig, options), separate_processes=True) as graph:
        teleoperator = ScriptedTeleoperator(graph.client)
        while len(list_episode_directories(DATASET_DIRECTORY)) < EPISODE_COUNT:
            print(seed, teleoperator.record_episode(seed), flush=True)
            seed += 1


def run_training() -> None:
    run_pes(f"train {DATASET_DIRECTORY} --out {POLICY_DIRECTORY}")


def evaluate_in_graph() -> None:
    decoder_path = get_checkpoint_path(POLICY_DIRECTORY, DECODER)
    rig = replace(load_sim_rig(), sim=SIM_SETTINGS, models={DECODER: str(decoder_path)})
    seeds = range(FIRST_TEST_SEED, FIRST_TEST_SEED + EPISODE_COUNT)
    with start_graph(describe_graph(rig), separate_processes=True) as graph:
        graph.client.wait_until_moving()
        outcomes = list(map(graph.client.run_episode, track_progress(seeds, "Running the policy")))
    summary = summarize_dataset(DATASET_DIRECTORY)
    results = {
        "data": {key: value for key, value in summary.items() if key not in ("each", "setups")},
        "training": read_checkpoint(decoder_path).header["provenance"],
        "in_the_graph": summarize_outcomes(outcomes),
    }
    save_results("teleoperation", results)


if __name__ == "__main__":
    for run_stage in select_stages(record_episodes, run_training, evaluate_in_graph):
        run_stage()
