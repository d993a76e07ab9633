"""The camera monitor, and the commands that subscribe to a running graph."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from pes_ros.config.rig import SimSettings, load_sim_rig
from pes_ros.messages import codecs, topics
from pes_ros.ros.bringup.graph import GraphOptions, describe_graph
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.ros.client.virtual_gamepad import VirtualGamepad
from pes_ros.runtime.encoder import Encoder
from support.checkpoints import get_shipped_checkpoint
from support.rigs import capture_messages

ENCODER_NODE = "wrist/encoder"
BASE_PATH = str(get_shipped_checkpoint("base", "wrist", "lift"))
FALLBACK_PATH = str(get_shipped_checkpoint("base/fallback", "wrist", "lift"))


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    rig = replace(load_sim_rig(), sim=SimSettings("lift").to_manual_reset())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROS_HOME", str(tmp_path_factory.mktemp("ros_home")))
        with start_graph(
            describe_graph(rig, GraphOptions(teleop=True)), separate_processes=True
        ) as running_graph:
            yield running_graph, VirtualGamepad(running_graph.client)


@pytest.fixture
def client(graph):
    """The arm is disabled, at the start of an episode, and neither camera has a fault."""
    client = graph[0].client
    client.wait_until(
        lambda: client.get_diagnostic("policy") and client.get_diagnostic("teleop"), "the nodes"
    )
    client.enable_arm(False)
    client.spin_for(0.5)
    for name, value in {"auto_swap": False, "encoders": "", "checkpoint": BASE_PATH}.items():
        client.set_remote_parameter(ENCODER_NODE, name, value)
    client.set_remote_parameter("wrist/camera", "lens", "none")
    client.start_episode(900_002)
    client.spin_for(0.6)
    return client


def inject_fault(client, lens="broken"):
    client.set_remote_parameter("wrist/camera", "lens", lens)
    client.wait_until(lambda: client.get_diagnostic(ENCODER_NODE) != "ok", "the monitor", 10)


def wait_for_encoder(client, path):
    """Wait until the policy decodes latents from the encoder in `path`."""
    label = Encoder(Path(path)).label
    client.wait_until(
        lambda: client.get_diagnostic("policy", "encoder/wrist") == label,
        "the new encoder's latents",
        10,
    )


def run_pes(client, line):
    with subprocess.Popen([sys.executable, "-m", "pes_ros.cli", *line.split()]) as process:
        client.wait_until(lambda: process.poll() is not None, line, 120)
    return process.returncode


def test_a_crack_holds_the_arm_until_a_fallback_encoder_is_swapped_in(client):
    inject_fault(client)
    client.enable_arm(True)
    client.wait_until(
        lambda: "wrist camera: the lens is cracked" in client.get_diagnostic("arm"),
        "the hold reason",
        10,
    )
    # These have another anchor set, so they must not be preferred.
    client.set_remote_parameter(ENCODER_NODE, "encoders", "models/stack")
    client.wait_until(
        lambda: f"{FALLBACK_PATH} matches" in client.get_diagnostic("arm"), "the recommendation", 10
    )
    client.set_remote_parameter(ENCODER_NODE, "auto_swap", True)
    assert client.wait_for_outcome(900_002)
    assert client.get_diagnostic(ENCODER_NODE, "checkpoint") == FALLBACK_PATH
    wait_for_encoder(client, FALLBACK_PATH)


def test_an_unquoted_off_which_ros_sends_as_false_disables_the_monitor(client):
    inject_fault(client)
    client.set_remote_parameter(ENCODER_NODE, "monitor", False)
    client.wait_until(lambda: client.get_diagnostic(ENCODER_NODE) == "ok", "the fault to clear", 10)
    assert client.get_diagnostic(ENCODER_NODE, "monitor") == "off"
    client.set_remote_parameter(ENCODER_NODE, "monitor", "hold")


def test_a_hold_by_the_monitor_still_allows_teleoperation(client, graph):
    inject_fault(client)
    client.enable_arm(True)
    _, gamepad = graph
    gamepad.pressed_buttons.add("deadman")
    client.wait_until(lambda: client.get_diagnostic("arm") == "ok", "the takeover", 10)
    with capture_messages(client, topics.EXECUTED_ACTION) as received:
        gamepad.pressed_buttons.clear()
    assert "teleop" in {codecs.decode_chunk(raw).source for raw in received[topics.EXECUTED_ACTION]}
    gamepad.press_button("go")
    client.wait_until(lambda: "wrist camera" in client.get_diagnostic("arm"), "the hold again", 10)


def test_recalibration_accepts_the_live_frames_and_saves_a_checkpoint(client):
    inject_fault(client, "grayscale")
    client.set_remote_parameter(ENCODER_NODE, "recalibration_s", 1.5)
    client.call_trigger(f"wrist/{topics.RECALIBRATE}")
    client.wait_until(
        lambda: "ros_home" in client.get_diagnostic(ENCODER_NODE, "checkpoint"),
        "the recalibrated checkpoint",
        20,
    )
    client.wait_until(lambda: client.get_diagnostic(ENCODER_NODE) == "ok", "the fault to clear", 10)
    assert (
        Encoder(Path(client.get_diagnostic(ENCODER_NODE, "checkpoint"))).label
        == Encoder(Path(BASE_PATH)).label
    )
    inject_fault(client)


def test_align_reports_whether_the_camera_matches_its_reference(client, dataset, tmp_path):
    line = f"align {dataset} --slot scene --timeout-s"
    assert run_pes(client, f"{line} 20") == 0
    client.set_remote_parameter("scene/camera", "view", "frontview")
    assert run_pes(client, f"{line} 2 --ghost {tmp_path}/g.png") == 1
    client.set_remote_parameter("scene/camera", "view", "agentview")
    assert (tmp_path / "g.png").exists()


@pytest.mark.slow
def test_an_occlusion_is_estimated_from_the_running_camera(client, dataset, tmp_path):
    client.set_remote_parameter("wrist/camera", "lens_strength", 3.0)
    client.set_remote_parameter("wrist/camera", "lens", "mask")
    output_path = tmp_path / "new.safetensors"
    line = f"adapt {dataset} --policy models/lift/base --slot wrist --occlusion live --steps 60"
    assert run_pes(client, f"{line} --out {output_path}") == 0
    client.set_remote_parameter(ENCODER_NODE, "checkpoint", str(output_path))
    wait_for_encoder(client, output_path)
    client.spin_for(0.6)
    assert client.get_diagnostic(ENCODER_NODE) == "ok"
    client.set_remote_parameter("wrist/camera", "lens_strength", 1.0)
