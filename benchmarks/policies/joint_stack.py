"""Stack under joint control: success rate through the ROS graph, before and after a zero-shot swap.

Each stage can be resumed. Name stages as arguments to run only those.
"""

from dataclasses import replace
from pathlib import Path

from benchmarks.commands import run_pes
from benchmarks.result_files import load_results, save_results, select_stages
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.config.rig import SimSettings, load_sim_rig
from pes_ros.core.success_rate import summarize_outcomes
from pes_ros.ros.bringup.graph import describe_graph
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.runtime.policy_checkpoints import DECODER, get_checkpoint_path
from pes_ros.system.progress import track_progress

RESULTS_NAME = "joint_stack"
RUN_DIRECTORY = Path("runs") / RESULTS_NAME
SEEDS = range(FIRST_TEST_SEED, FIRST_TEST_SEED + 100)
CONTROL_OPTIONS = {
    "cracked wrist, no swap": "--lens wrist=broken",
    "without wrist": "--blind wrist",
}
CONTROL_EPISODE_COUNT = 50


def train_policies() -> None:
    """Train the base, and a donor with other demonstrations, another seed and cracked lenses."""
    collect_command = "collect --task stack --joints --episodes 400"
    run_pes(f"{collect_command} --seed 0 --out {RUN_DIRECTORY}/base_data")
    run_pes(f"train {RUN_DIRECTORY}/base_data --out {RUN_DIRECTORY}/base --seed 1")
    run_pes(f"{collect_command} --seed 10000 --out {RUN_DIRECTORY}/donor_data")
    run_pes(
        f"train {RUN_DIRECTORY}/donor_data --out {RUN_DIRECTORY}/donor --seed 2 "
        "--lens wrist=broken --lens scene=broken "
        f"--anchors {RUN_DIRECTORY}/base_data/anchors.safetensors"
    )


def measure_in_graph() -> None:
    """Measure with clean cameras, then with a cracked wrist lens and the donor's encoder."""
    models = {DECODER: str(get_checkpoint_path(RUN_DIRECTORY.absolute() / "base", DECODER))}
    rig = replace(load_sim_rig(joints=True), sim=SimSettings(auto_reset=False), models=models)
    with start_graph(describe_graph(rig), separate_processes=True) as graph:
        client = graph.client
        client.wait_until_moving()

        def measure_success(condition: str) -> None:
            if condition not in load_results(RESULTS_NAME):
                outcomes = [client.run_episode(seed) for seed in track_progress(SEEDS, condition)]
                _save_condition(condition, {"through": "the graph", **summarize_outcomes(outcomes)})

        measure_success("clean")
        client.set_remote_parameter("wrist/camera", "lens", "broken")
        donor_path = get_checkpoint_path(RUN_DIRECTORY.absolute() / "donor", "wrist")
        client.set_remote_parameter("wrist/encoder", "checkpoint", str(donor_path))
        measure_success("cracked wrist, stitched")


def measure_controls() -> None:
    """Measure the base policy with a cracked or a blinded wrist camera, and no swap."""
    eval_command = (
        f"eval --task stack --policy {RUN_DIRECTORY}/base --seed {FIRST_TEST_SEED} --monitor off"
    )
    for condition, options in CONTROL_OPTIONS.items():
        if condition not in load_results(RESULTS_NAME):
            result = run_pes(f"{eval_command} --episodes {CONTROL_EPISODE_COUNT} {options}")
            counts = {key: result[key] for key in ("episodes", "successes", "ci95")}
            _save_condition(condition, {"through": "pes eval", **counts})


def _save_condition(condition: str, result: dict[str, object]) -> None:
    save_results(
        RESULTS_NAME,
        load_results(RESULTS_NAME) | {"first_seed": FIRST_TEST_SEED, condition: result},
    )
    print(condition, result, flush=True)


if __name__ == "__main__":
    for stage in select_stages(train_policies, measure_in_graph, measure_controls):
        stage()
