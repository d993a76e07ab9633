"""`pes replay` and `pes trial`, each run as a command in a subprocess."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import cv2
import pytest
from ruamel.yaml import YAML

from pes_ros.cli.main import main
from pes_ros.data.anchors.anchor_set import AnchorSet
from pes_ros.data.anchors.selection import AnchorSettings, select_anchors
from pes_ros.data.episodes.summary import summarize_dataset
from pes_ros.ros.bringup.graph import GraphDescription, NodeSpec
from pes_ros.ros.bringup.graph_runner import start_graph
from support.episodes import make_linear_steps, write_episode
from support.rigs import (
    STANDIN_NODE,
    STANDIN_POSE_TOPIC,
    STANDIN_RIG_PATH,
    capture_messages,
    compute_travel_m,
    create_standin_rig,
)


def create_pes_command(arguments):
    return [sys.executable, "-m", "pes_ros.cli", *arguments.split(), "--json"]


def run_pes(arguments, directory):
    output = subprocess.check_output(create_pes_command(arguments), cwd=directory, timeout=180)
    return json.loads(output.splitlines()[-1])


class InteractiveCommand:
    """A `pes` subprocess whose prompts the test reads and answers."""

    def __init__(self, client, arguments, directory):
        self._client = client
        self._log_path = directory / "stderr.log"
        self._log_offset = 0
        with self._log_path.open("w") as log_file:
            self.process = subprocess.Popen(
                create_pes_command(arguments),
                cwd=directory,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log_file,
                start_new_session=True,
                bufsize=0,
            )

    def wait_for_output(self, text):
        def has_output():
            assert self.process.poll() is None, self._log_path.read_text()
            return text in self._log_path.read_text()[self._log_offset :]

        self._client.wait_until(has_output, repr(text))
        self._log_offset = self._log_path.read_text().index(text, self._log_offset) + len(text)

    def answer_prompt(self, prompt, answer=""):
        self.wait_for_output(prompt)
        self.process.stdin.write(f"{answer}\n".encode())

    def wait_for_result(self):
        self._client.wait_until(lambda: self.process.poll() is not None, "the command to exit", 30)
        assert self.process.returncode == 0, self._log_path.read_text()
        return json.loads(self.process.stdout.read())


@pytest.fixture
def client():
    """A client in a domain where only the stand-in robot runs."""
    graph = GraphDescription([NodeSpec("standin", "/standin")], {STANDIN_NODE: {"fault": "none"}})
    with start_graph(graph, separate_processes=True) as running_graph:
        yield running_graph.client


@pytest.fixture
def start_command(client, tmp_path):
    """A function that starts an `InteractiveCommand` on the stand-in robot's rig."""
    rig = YAML().load(STANDIN_RIG_PATH)
    # The watchdogs are tested elsewhere. Here, CPU load must not trigger them.
    rig["arm"] |= {f"{name}_timeout_s": 0.4 for name in ("action", "state", "stall")}
    rig["arm"]["fade_in_s"] = 0.2
    YAML().dump(rig, tmp_path / "rig.yaml")
    with ExitStack() as stack:

        def start_on_rig(arguments):
            command = InteractiveCommand(client, f"{arguments} --config rig.yaml", tmp_path)
            stack.callback(command.process.kill)
            return command

        yield start_on_rig


@pytest.mark.slow
def test_simulated_replays_give_anchors_for_training_and_further_replays_need_no_retraining(
    dataset, anchors, tmp_path, capfd
):
    anchors.save(shutil.copytree(dataset, tmp_path / "data") / "anchors.safetensors")
    replay_arguments = "replay data --out replays --view scene=sideview --unattended"
    train_options = f"--out {tmp_path}/policy --steps 5 --no-fallback --view scene=sideview".split()

    first_result = run_pes(f"{replay_arguments} --episodes 2", tmp_path)
    train_arguments = [
        "train",
        f"{tmp_path}/data",
        *train_options,
        "--anchors",
        first_result["out"],
    ]
    assert main(train_arguments) == 0

    second_result = run_pes(f"{replay_arguments} --episodes 3", tmp_path)
    assert second_result["out"] == first_result["out"]
    assert main(train_arguments) == 1
    assert main([*train_arguments, "--overwrite"]) == 0
    assert summarize_dataset(tmp_path / "replays")["episodes"] == 3
    assert second_result["anchors"] > first_result["anchors"] > first_result["rejected"]
    assert "Linking them to the new replays" in capfd.readouterr().err
    assert AnchorSet.load(tmp_path / "replays/anchors.safetensors").hash == anchors.hash


def test_a_real_replay_shows_the_overlay_and_keeps_the_arm_disabled_until_confirmation(
    client, start_command, tmp_path
):
    views = {"wrist": "standin_wrist", "scene": "original_scene"}
    write_episode(tmp_path / "data/episode", make_linear_steps(40), views=views)
    select_anchors(tmp_path / "data", AnchorSettings(20, 8), 84).save(tmp_path / "anchors")
    overlay_path = tmp_path / "replays/ghost.png"

    command = start_command("replay data --out replays --anchors anchors")
    command.answer_prompt("Stand clear")
    command.wait_for_output("place the objects")
    with capture_messages(client, STANDIN_POSE_TOPIC) as messages:
        client.wait_until(overlay_path.exists, "the overlay file", 10)
    assert compute_travel_m(messages) < 1e-3
    assert not client.get_arm_status().enabled
    assert cv2.imread(str(overlay_path)).shape[1] == 2 * 448

    command.answer_prompt("Enter starts")
    assert command.wait_for_result()["anchors"] >= 18
    replayed_anchors = AnchorSet.load(tmp_path / "replays/anchors.safetensors")
    assert "standin_scene~1.333" in replayed_anchors.view_images


@pytest.mark.slow
def test_a_simulated_trial_distinguishes_the_three_conditions(tmp_path):
    # Unlike `base`, this policy was trained without faults, so a crack makes it fail.
    arguments = (
        "trial --policy models/lift/fisheye --encoder wrist=models/lift/broken/wrist.safetensors "
        "--lens wrist=broken --rounds 1 --timeout-s 5 --unattended --out log.json --record runs"
    )
    summaries = run_pes(arguments, tmp_path)["conditions"]
    success_counts = {name: summary["successes"] for name, summary in summaries.items()}
    assert success_counts == {"base": 1, "no-swap": 0, "stitched": 1}
    assert summarize_dataset(tmp_path / "runs")["outcomes"] == {"success": 2, "failure": 1}


def test_a_real_trial_logs_the_operators_answers_and_stops_all_nodes_on_sigint(
    client, start_command, tmp_path
):
    for name, path in create_standin_rig(tmp_path).models.items():
        if name != "decoder":
            shutil.copy(path, tmp_path)
    command = start_command("trial --policy . --rounds 3 --timeout-s 0.8 --out log.json")
    command.answer_prompt("Stand clear")
    for answer in ("r", "y"):
        command.answer_prompt("Reset the scene")
        command.answer_prompt("Success?", "maybe")
        command.answer_prompt("Success?", answer)
    command.answer_prompt("Round 2 of 3")
    command.wait_for_output("Running")

    os.killpg(command.process.pid, signal.SIGINT)
    client.wait_until(lambda: command.process.poll() == 130, "the command to exit", 15)
    with pytest.raises(ProcessLookupError):
        os.killpg(command.process.pid, 0)
    (run,) = json.loads((tmp_path / "log.json").read_text())["runs"]
    assert run["success"]
