"""The package in examples/plugin, built, installed and used in separate processes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pes_ros.data.episodes.episode import read_episode
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints

SOURCE_DIRECTORY = Path(__file__).parents[1] / "examples/plugin"

SIM_NODE_SCRIPT = """
import json, sys
from pes_ros.config.rig import SimSettings, load_sim_rig
from pes_ros.sim.rollouts.sim_pipeline import SimPipeline

rig = load_sim_rig()
settings = SimSettings(task="unlatched-door", seed=4)
pipeline = SimPipeline(settings, rig.robot)
pipeline.reset(settings)
(outcome,) = filter(None, (pipeline.step(max_steps=2) for _ in range(10)))
shapes = [frame.color.shape for frame in pipeline.render_frames(1, rig.cameras).values()]
print(json.dumps([outcome.seed, outcome.success, shapes, "torch" in sys.modules]))
"""


@pytest.fixture(scope="module")
def run_python(tmp_path_factory):
    """Install the plugin, and return a function that runs an interpreter which can import it."""
    pytest.importorskip("setuptools", minversion="61")
    directory = tmp_path_factory.mktemp("plugin")
    # The build writes into the source tree, so it uses a copy.
    source = shutil.copytree(SOURCE_DIRECTORY, directory / "source")
    site_directory = directory / "site"
    install = ["install", "--no-index", "--no-build-isolation", "--target", site_directory, source]
    subprocess.run([sys.executable, "-m", "pip", "--isolated", *install], check=True)
    search_path = os.pathsep.join([str(site_directory), os.environ.get("PYTHONPATH", "")])

    def run(*arguments):
        """Return the JSON value on the last line of the output."""
        process = subprocess.run(
            [sys.executable, *map(str, arguments)],
            env={**os.environ, "PYTHONPATH": search_path},
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout.splitlines()[-1])

    return run


def test_a_plugin_is_used_to_collect_train_and_evaluate(run_python, tmp_path):
    def run_pes(command, **paths):
        arguments = [word.format(**paths) for word in command.split()]
        return run_python("-m", "pes_ros.cli", *arguments, "--json")

    data = tmp_path / "data"
    policy = tmp_path / "policy"
    collection = run_pes("collect --task touch --episodes 6 --undisturbed --out {data}", data=data)
    assert (collection["episodes"], collection["successes"]) == (6, 6)
    info = read_episode(data / "touch-0000000").info
    assert (info.task_text, info.sim_task) == ("touch the cube", "touch")

    run_pes(
        "train {data} --encoder patches --method rbf --lens scene=vignette --steps 5 "
        "--trained-anchors 16 --out {policy}",
        data=data,
        policy=policy,
    )
    # This process cannot import the plugin, and must not need it to load the checkpoints.
    encoder_info = PolicyCheckpoints.from_directory(policy).encoders["scene"].info
    config = encoder_info.provenance["config"]
    assert (config["encoder"], config["method"]) == ("patches", "rbf")
    assert encoder_info.camera.lens == "vignette"

    evaluation = run_pes(
        "eval --policy {policy} --task touch --lens wrist=vignette:2 --episodes 2 --workers 2 "
        "--max-steps 3 --seed 7",
        policy=policy,
    )
    assert (evaluation["episodes"], evaluation["failed_seeds"]) == (2, [7, 8])
    assert evaluation["cameras"]["wrist"]["lens"] == "vignette"


def test_the_sim_nodes_pipeline_runs_a_plugin_task_that_has_no_expert(run_python):
    seed, success, image_shapes, has_imported_torch = run_python("-c", SIM_NODE_SCRIPT)
    assert (seed, success) == (4, False)
    assert image_shapes == [[84, 84, 3]] * 2
    assert not has_imported_torch
