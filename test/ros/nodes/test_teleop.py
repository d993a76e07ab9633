"""The operator's workflow through real nodes: drive, record, train, deploy and correct."""

import fcntl
import os
import pty
import signal
import subprocess
import sys
import termios
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from pes_ros.cli.main import main
from pes_ros.config.monitor import MonitorSettings
from pes_ros.config.rig import SimSettings, load_sim_rig
from pes_ros.core.actions import HOLD
from pes_ros.data.episodes.discovery import list_episode_directories, list_unfinished_episodes
from pes_ros.data.episodes.episode import read_episode
from pes_ros.data.episodes.summary import summarize_dataset
from pes_ros.data.recording.recovery import recover_episodes
from pes_ros.data.samples.segments import extract_segments
from pes_ros.errors import PesError
from pes_ros.messages import codecs, topics
from pes_ros.ros.bringup.graph import GraphOptions, NodeSpec, describe_graph
from pes_ros.ros.bringup.graph_runner import RunningGraph, start_graph
from pes_ros.ros.client.virtual_gamepad import VirtualGamepad
from pes_ros.ros.tools.scripted_teleoperator import ScriptedTeleoperator
from support.checkpoints import get_shipped_checkpoint
from support.faults import inject_standin_fault
from support.rigs import (
    STANDIN_POSE_TOPIC,
    capture_messages,
    compute_travel_m,
    create_standin_graph,
    create_standin_rig,
    enable_and_assert_moving,
    wait_until_home,
    wait_until_ready,
)


def sample_command_sources(client):
    """Return the sources that command the arm during the next few cycles, other than holds."""
    with capture_messages(client, topics.EXECUTED_ACTION) as received:
        pass
    return {codecs.decode_chunk(raw).source for raw in received[topics.EXECUTED_ACTION]} - {HOLD}


@pytest.mark.slow
def test_joy_demonstration_trains_a_policy_that_runs_in_the_graph(tmp_path):
    dataset = tmp_path / "data"
    policy = tmp_path / "policy"
    sim = SimSettings("lift", seed=7, camera_lag_s=0.1, vary_lighting=True).to_manual_reset()
    rig = replace(load_sim_rig(), sim=sim, models={"decoder": "none"})
    description = describe_graph(rig, GraphOptions(teleop=True, record_directory=dataset))
    with start_graph(description, separate_processes=True) as graph:
        teleoperator = ScriptedTeleoperator(graph.client)
        assert any(teleoperator.record_episode(seed) for seed in range(3))
    episode = read_episode(list_episode_directories(dataset)[0])
    assert (episode.outcome, episode.info.task_text) == ("success", "lift the cube")
    assert episode.states[:, 2].min() < -0.07 < 0 < episode.states[-1, 2]

    assert (
        main(["train", str(dataset), "--out", str(policy), "--steps", "200", "--no-fallback"]) == 0
    )
    sim = replace(sim, seed=episode.info.seed)
    rig = replace(rig, sim=sim, models={"decoder": str(policy / "decoder.safetensors")})
    with start_graph(describe_graph(rig), separate_processes=True) as graph:
        client = graph.client
        with capture_messages(client, topics.CURRENT_POSE) as received:
            poses = received[topics.CURRENT_POSE]
            client.wait_until(lambda: codecs.decode_pose(poses[-1])[1][2] < 0.03, "the descent", 30)
        assert sample_command_sources(client) == {"policy"}


def test_takeover_and_encoder_swap_during_a_rollout_are_recorded(tmp_path):
    sim = SimSettings().to_manual_reset()
    rig = replace(load_sim_rig(), sim=sim, monitoring=MonitorSettings("off"))
    options = GraphOptions(teleop=True, record_directory=tmp_path, record_automatically=True)
    base_path = str(get_shipped_checkpoint("base", "wrist"))
    mask_path = str(get_shipped_checkpoint("mask", "wrist"))
    with start_graph(describe_graph(rig, options), separate_processes=True) as graph:
        client = graph.client
        gamepad = VirtualGamepad(client)
        client.wait_until(
            lambda: client.get_diagnostic("recorder") and client.get_diagnostic("teleop"),
            "the recorder and the teleop node",
        )
        client.wait_until_moving()
        client.start_episode(900_002)
        client.spin_for(0.2)
        client.wait_until(lambda: client.recorder_status.recording, "an episode to start")
        client.spin_for(0.3)
        gamepad.pressed_buttons.add("deadman")
        gamepad.set_axes(z=0.5)
        client.spin_for(1)
        gamepad.set_axes()
        gamepad.pressed_buttons.clear()
        client.set_remote_parameter("wrist/encoder", "checkpoint", mask_path)
        assert sample_command_sources(client) == {"teleop"}
        gamepad.press_button("go")
        client.wait_until(lambda: not client.recorder_status.recording, "the episode to end", 30)

    summary = summarize_dataset(tmp_path)["each"][-1]
    assert summary["outcome"] == "success"
    assert {"policy", "teleop"} <= set(summary["commanded_by"])
    assert summary["settings"]["wrist/encoder"]["checkpoint"] == base_path
    assert any(mask_path in change for change in summary["changes"])
    episode = read_episode(list_episode_directories(tmp_path)[-1])
    (segment,) = extract_segments(episode, 4)
    assert len(segment.frame_indices) > 10
    assert set(episode.sources[segment.frame_indices]) == {"teleop"}


@dataclass(frozen=True)
class TeleopStation:
    graph: RunningGraph
    gamepad: VirtualGamepad
    keyboard_fd: int
    dataset: Path


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    """A real rig without a policy. As under launch, its teleop node has a terminal but no stdin."""
    directory = tmp_path_factory.mktemp("station")
    dataset = directory / "data"
    rig = replace(create_standin_rig(directory, "servo"), models={"decoder": "none"})
    options = GraphOptions(teleop=True, keyboard=True, record_directory=dataset)
    description = create_standin_graph(rig, "servo", options)
    parameters_path = directory / "parameters.yaml"
    description.write_parameters(parameters_path)
    description.nodes.remove(NodeSpec("teleop", "/pes"))
    keyboard_fd, terminal_fd = pty.openpty()
    ros_arguments = "--ros-args", "--params-file", parameters_path, "-r", "__ns:=/pes"
    with (
        start_graph(description, separate_processes=True) as graph,
        subprocess.Popen(
            [sys.executable, "-m", "pes_ros.ros.nodes.teleop", *ros_arguments],
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            pass_fds=[terminal_fd],
            preexec_fn=lambda: fcntl.ioctl(terminal_fd, termios.TIOCSCTTY, 0),
        ) as teleop_process,
    ):
        try:
            client = graph.client
            client.wait_for_recorder()
            client.wait_until(lambda: client.get_diagnostic("teleop"), "the teleop node")
            yield TeleopStation(graph, VirtualGamepad(client), keyboard_fd, dataset)
        finally:
            teleop_process.terminate()
    local_flags = termios.tcgetattr(terminal_fd)[3]
    assert local_flags & termios.ECHO


def enable_with_input(client, send_input):
    wait_until_ready(client)
    enable_and_assert_moving(client, send_input, duration_s=0.9)


@pytest.mark.parametrize("is_unplugged", [False, True], ids=["released", "unplugged"])
def test_real_arm_moves_only_while_enabled_and_the_deadman_is_held(station, is_unplugged):
    client = station.graph.client
    gamepad = station.gamepad
    gamepad.is_connected = True
    gamepad.pressed_buttons.clear()
    gamepad.set_axes()
    client.spin_for(0.2)
    gamepad.press_button("halt")
    gamepad.pressed_buttons.add("deadman")
    gamepad.set_axes(x=1)
    with capture_messages(client, STANDIN_POSE_TOPIC) as received:
        client.spin_for(0.3)
    assert compute_travel_m(received) == 0

    enable_with_input(client, lambda: gamepad.press_button("go"))
    with capture_messages(client, STANDIN_POSE_TOPIC) as received:
        client.spin_for(0.3)
        gamepad.is_connected = not is_unplugged
        gamepad.pressed_buttons.clear()
        release_ns = client.get_time_ns()
        client.spin_for(1.2)
    assert compute_travel_m(received) > 0.02
    assert compute_travel_m(received, release_ns + 900_000_000) < 0.001
    with pytest.raises(PesError, match="teleoperation is in command"):
        client.send_arm_home()


def test_keys_record_discard_and_restore_an_episode_and_the_arm_goes_home(station):
    client = station.graph.client

    def press_key(key, expected_response):
        os.write(station.keyboard_fd, key)
        client.wait_until(
            lambda: expected_response in client.get_diagnostic("teleop", "last_answer"),
            repr(expected_response),
            10,
        )

    press_key(b"y", "No episode")
    press_key(b"b", "enabled")
    enable_with_input(client, lambda: os.write(station.keyboard_fd, b"o"))
    for _ in range(25):
        os.write(station.keyboard_fd, b"a")
        client.spin_for(0.03)
    press_key(b"x", "going home")
    wait_until_home(client, timeout_s=30)
    assert not list_episode_directories(station.dataset)

    press_key(b"u", "Restored")
    (episode,) = map(read_episode, list_episode_directories(station.dataset))
    assert episode.outcome == "kept"
    assert episode.states[-1, 1] - episode.states[0, 1] > 0.02
    assert next(episode.read_compressed_frames())["scene"].decode_color().shape == (120, 160, 3)


def test_recorder_reports_a_lost_camera_and_its_crash_does_not_affect_the_arm(station):
    client = station.graph.client
    station.gamepad.is_connected = True
    client.call_trigger(topics.RECORDER_SERVICES["start"])
    client.spin_for(1)
    with inject_standin_fault(client, "camera_unplugged"):
        client.wait_until(
            lambda: "no messages on scene" in client.get_diagnostic("recorder"), "a warning", 10
        )
    client.wait_until(
        lambda: "in scene/image_raw" in client.get_diagnostic("recorder"), "the gap count", 10
    )
    enable_with_input(client, lambda: station.gamepad.press_button("go"))
    os.kill(station.graph.process_ids[NodeSpec("recorder", "/pes")], signal.SIGKILL)
    client.spin_for(1.5)
    assert client.get_diagnostic("arm", "enabled") == "True"

    recover_episodes(station.dataset)
    client.wait_until(
        lambda: not list_unfinished_episodes(station.dataset), "the episode's recovery", 30
    )
    summary = summarize_dataset(station.dataset)["each"][-1]
    assert summary["outcome"] == "interrupted"
    assert summary["frames"] > 20
    assert summary["streams"]["scene/image_raw/compressed"]["lost"] > 10
