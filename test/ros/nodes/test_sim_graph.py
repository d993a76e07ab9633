"""One shared graph with the simulator and the shipped Stack policy, one process a node."""

import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from pes_ros.config.monitor import MonitorSettings
from pes_ros.config.rig import SimSettings, load_sim_rig
from pes_ros.core.actions import HOLD
from pes_ros.core.synchronization.synchronizer import Observation
from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.data.episodes.episode import read_episode
from pes_ros.data.samples.views import iterate_camera_frames
from pes_ros.errors import PesError
from pes_ros.messages import codecs, images, topics
from pes_ros.messages.serialization import deserialize_message, read_stamp_ns
from pes_ros.ros.bringup.graph import GraphOptions, NodeSpec, describe_graph
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.sim.scene_cache import render_snapshot
from pes_ros.vision.lenses.effects import Lens
from pes_ros.vision.preprocessing import ImagePreprocessor
from support.checkpoints import REJECTION_REASONS, get_shipped_checkpoint
from support.faults import suspend_process
from support.rigs import capture_messages

RIG = replace(load_sim_rig(), sim=SimSettings(auto_reset=False), monitoring=MonitorSettings("off"))
SLOTS = list(RIG.cameras)
IMAGE_TOPICS = {slot: topics.IMAGE.with_prefix(slot) for slot in SLOTS}
WRIST_LATENT = topics.LATENT.with_prefix("wrist")
SIM_TARGET_POSE = topics.TARGET_POSE.with_prefix(topics.SIM_PREFIX)


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("recordings")


@pytest.fixture(scope="module")
def real_robot_commands():
    """Every message since startup on the topics to which a real controller would subscribe."""
    return []


@pytest.fixture(scope="module")
def graph(dataset_directory, real_robot_commands):
    description = describe_graph(RIG, GraphOptions(record_directory=dataset_directory))
    with start_graph(description, separate_processes=True) as running_graph:
        for topic in (topics.TARGET_POSE, topics.TWIST, topics.GRIPPER_COMMAND):
            running_graph.client.subscribe(topic, real_robot_commands.append)
        yield running_graph


@pytest.fixture
def client(graph):
    """The client of a moving arm, for a test that leaves every parameter as it was."""
    graph.client.wait_until_moving()
    return graph.client


@pytest.fixture
def restore_base_policy(client):
    """Restore the base policy and clean cameras after the test."""
    yield
    client.set_remote_parameter("wrist/encoder", "monitor", "off")
    disable_arm_and_wait_for_policy(client)
    load_checkpoint(client, "policy", get_shipped_checkpoint("base", "decoder"))
    client.spin_for(0.2)
    for slot in SLOTS:
        load_checkpoint(client, f"{slot}/encoder", get_shipped_checkpoint("base", slot))
        client.set_remote_parameter(f"{slot}/camera", "lens", "none")
        client.set_remote_parameter(f"{slot}/camera", "depth", False)
    client.enable_arm(True)


def load_checkpoint(client, node_name, path):
    client.set_remote_parameter(node_name, "checkpoint", str(path))


def disable_arm_and_wait_for_policy(client):
    client.enable_arm(False)
    client.wait_until(
        lambda: client.get_diagnostic("policy", "arm_disabled") == "True",
        "the policy to receive the arm's status",
    )


def decode_images_by_stamp(raw_messages):
    return {header.stamp_ns: image for header, image in map(images.decode_image, raw_messages)}


def assert_wrist_latents_come_from(client, encoder):
    with capture_messages(client, IMAGE_TOPICS["wrist"], WRIST_LATENT) as received:
        client.wait_until(lambda: min(map(len, received.values())) > 10, "10 frames")
    live_images = decode_images_by_stamp(received[IMAGE_TOPICS["wrist"]])
    live_latents = {
        header.stamp_ns: (label, latent)
        for header, label, latent in map(codecs.decode_latent, received[WRIST_LATENT])
    }
    stamp_ns = max(live_images.keys() & live_latents.keys())
    label, latent = live_latents[stamp_ns]
    assert label == encoder.label
    assert np.array_equal(latent, encoder(live_images[stamp_ns]))


@pytest.mark.usefixtures("restore_base_policy")
def test_policy_succeeds_holds_with_a_broken_lens_and_succeeds_after_the_swap(client):
    seeds = (900_001, 900_002, 900_003)
    assert any(map(client.run_episode, seeds))
    client.set_remote_parameter("wrist/encoder", "monitor", "hold")
    client.set_remote_parameter("wrist/camera", "lens", "broken")
    client.wait_until(lambda: client.recovery_steps["wrist"] == "hold", "the hold", 10)
    load_checkpoint(client, "wrist/encoder", "models/stack/broken/wrist.safetensors")
    assert_wrist_latents_come_from(client, Encoder(get_shipped_checkpoint("broken", "wrist")))
    assert any(map(client.run_episode, seeds))


@pytest.mark.usefixtures("restore_base_policy")
def test_recording_reproduces_the_live_images_and_actions(client, dataset_directory):
    lenses = {"wrist": "broken", "scene": "fisheye"}
    for slot, lens in lenses.items():
        client.set_remote_parameter(f"{slot}/camera", "lens", lens)
    client.start_episode(900_002)
    client.spin_for(0.5)
    with capture_messages(client, *IMAGE_TOPICS.values(), topics.POLICY_ACTIONS) as received:
        client.call_trigger(topics.RECORDER_SERVICES["start"])
        client.wait_until(lambda: len(received[topics.POLICY_ACTIONS]) > 50, "50 chunks")
        client.call_trigger(topics.RECORDER_SERVICES["keep"])

    episode = read_episode(list_episode_directories(dataset_directory)[-1])
    cameras = {slot: camera.with_lens(Lens(lenses[slot])) for slot, camera in RIG.cameras.items()}
    preprocessors = {slot: ImagePreprocessor(camera) for slot, camera in cameras.items()}
    frames = list(iterate_camera_frames(episode, range(len(episode)), cameras, None))
    live_images = {slot: decode_images_by_stamp(received[IMAGE_TOPICS[slot]]) for slot in SLOTS}
    live_chunks = {
        chunk.stamp_ns: chunk for chunk in map(codecs.decode_chunk, received[topics.POLICY_ACTIONS])
    }
    live_stamps_ns = set(live_chunks).intersection(*live_images.values())
    policy = PolicyCheckpoints({"decoder": get_shipped_checkpoint("base", "decoder")})
    compared_count = 0
    for index, stamp_ns in enumerate(episode.stamps_ns):
        if index <= 2 or stamp_ns not in live_stamps_ns:
            continue
        latents = {}
        for slot in SLOTS:
            image = preprocessors[slot](frames[index][slot])
            assert np.array_equal(image, live_images[slot][stamp_ns])
            latents[slot] = policy.encoders[slot](image)
        offline_chunk = policy.decoder(Observation(stamp_ns, latents, episode.states[index]))
        assert np.array_equal(offline_chunk.actions, live_chunks[stamp_ns].actions)
        compared_count += 1
    assert compared_count > 30


def test_invalid_encoder_files_are_rejected_while_the_old_encoder_runs(client, bad_encoders):
    with capture_messages(client, WRIST_LATENT) as received:
        for case, expected_reason in REJECTION_REASONS.items():
            with pytest.raises(PesError, match=expected_reason):
                load_checkpoint(client, "wrist/encoder", bad_encoders[case])
        latent_count = len(received[WRIST_LATENT])
        client.wait_until(lambda: len(received[WRIST_LATENT]) > latent_count + 2, "more latents")
    labels = {codecs.decode_latent(raw)[1] for raw in received[WRIST_LATENT]}
    assert labels == {Encoder(get_shipped_checkpoint("base", "wrist")).label}
    assert not (bad_encoders["pickle"].parent / "unpickled").exists()


@pytest.mark.parametrize(
    ("node_name", "parameter", "value", "expected_reason"),
    [
        ("wrist/camera", "lens", "fishey", "Did you mean 'fisheye'"),
        ("wrist/camera", "lens_strength", 99, "strength`? must be"),
        ("wrist/camera", "view", "nowhere", "sideview"),
        ("wrist/camera", "image_size_px", 96, "read-only"),
        ("wrist/encoder", "checkpoint", 7, "expected a string"),
        ("wrist/encoder", "checkpoint", "models/stack/base/scene.safetensors", "the scene camera"),
        ("wrist/encoder", "chekpoint", "x", "not declared|Invalid access"),
        ("policy", "checkpoint", "models/stack/base/wrist.safetensors", "expected decoder"),
        ("policy", "checkpoint", "models/lift/base/decoder.safetensors", "disable the arm"),
        ("arm", "limits.max_speed_m_s", 9.0, "read-only"),
    ],
)
def test_invalid_parameter_is_rejected(client, node_name, parameter, value, expected_reason):
    with pytest.raises(PesError, match=expected_reason):
        client.set_remote_parameter(node_name, parameter, value)


@pytest.mark.usefixtures("restore_base_policy")
def test_policy_can_change_its_anchor_set_while_the_arm_is_disabled(client):
    disable_arm_and_wait_for_policy(client)
    load_checkpoint(client, "policy", get_shipped_checkpoint("base", "decoder", "lift"))
    client.enable_arm(True)
    client.wait_until(
        lambda: "has the anchor set" in client.get_diagnostic("policy"), "the incompatibility"
    )
    client.wait_until(lambda: client.get_diagnostic("arm").startswith("hold"), "a hold")
    for slot in SLOTS:
        load_checkpoint(client, f"{slot}/encoder", get_shipped_checkpoint("base", slot, "lift"))
    assert_wrist_latents_come_from(client, Encoder(get_shipped_checkpoint("base", "wrist", "lift")))
    client.wait_until_moving()


@pytest.mark.usefixtures("restore_base_policy")
def test_rgbd_encoder_is_rejected_until_the_camera_publishes_depth(client):
    rgbd_path = get_shipped_checkpoint("rgbd", "wrist")
    depth_topic = topics.DEPTH.with_prefix("wrist")
    info_topic = topics.CAMERA_INFO.with_prefix("wrist")
    with pytest.raises(PesError, match="needs depth"):
        load_checkpoint(client, "wrist/encoder", rgbd_path)
    client.set_remote_parameter("wrist/camera", "depth", True)
    with capture_messages(client, depth_topic, info_topic) as received:
        load_checkpoint(client, "wrist/encoder", rgbd_path)
        label = Encoder(rgbd_path).label
        client.wait_until(
            lambda: client.get_diagnostic("policy", "encoder/wrist") == label, "RGB-D latents"
        )
    assert images.decode_depth(received[depth_topic][0])[1].shape == (84, 84)
    focal_length_px = images.decode_calibration(received[info_topic][0]).k[0]
    assert focal_length_px == pytest.approx(42 / np.tan(np.radians(75 / 2)))


def test_a_simulated_camera_is_moved_and_disconnected_by_its_parameters(client):
    offset = [-0.05, 0.0, 0.02, 0.0, 10.0, 0.0]
    image_topic = IMAGE_TOPICS["scene"]
    try:
        client.set_remote_parameter("scene/camera", "camera_offset", offset)
        client.set_remote_parameter("scene/camera", "field_of_view_deg", 60)
        client.spin_for(0.2)
        with capture_messages(client, image_topic, topics.SIM_SNAPSHOT) as received:
            client.wait_until(lambda: len(received[image_topic]) > 3, "4 images")
            client.set_remote_parameter("scene/camera", "disconnect", True)
            client.wait_until(lambda: client.arm_status.hold, "a hold")
    finally:
        client.set_remote_parameter("scene/camera", "camera_offset", [0.0] * 6)
        client.set_remote_parameter("scene/camera", "field_of_view_deg", 0)
        client.set_remote_parameter("scene/camera", "disconnect", False)
    header, image = images.decode_image(received[image_topic][-1])
    snapshot_by_stamp = {read_stamp_ns(raw): raw for raw in received[topics.SIM_SNAPSHOT]}
    message = deserialize_message(topics.SIM_SNAPSHOT.type, snapshot_by_stamp[header.stamp_ns])
    expected = render_snapshot(RIG.sim.task, message.position, RIG.cameras["scene"], offset, 60)
    assert header.frame_id == "agentview"
    assert np.array_equal(image, expected)


@pytest.mark.usefixtures("restore_base_policy")
def test_overlay_is_rendered_only_for_a_subscriber(client):
    assert client.get_diagnostic("overlay", "rate_hz") in ("", "0.0")
    client.set_remote_parameter("wrist/camera", "lens", "mask")
    with capture_messages(client, topics.OVERLAY) as received:
        client.wait_until(lambda: len(received[topics.OVERLAY]) > 10, "10 overlays")
    _, overlay = images.decode_image(received[topics.OVERLAY][-1])
    assert overlay.shape[1] == 2 * 252
    assert not overlay[24:60, :40].any()
    assert overlay[24:60, 252:292].any()
    client.wait_until(
        lambda: client.get_diagnostic("overlay", "rate_hz") == "0.0", "rendering to stop"
    )


@pytest.mark.usefixtures("client")
def test_second_simulator_refuses_to_start():
    remap_arguments = ["--ros-args", "-r", "__ns:=/pes", "-r", "__node:=second"]
    command = [sys.executable, "-m", "pes_ros.ros.nodes.sim", *remap_arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert result.returncode == 1
    assert "Another node publishes /pes/robot/current_pose" in result.stderr


def test_suspended_encoder_holds_the_arm_and_is_named_as_the_cause(graph, client):
    with suspend_process(graph.process_ids[NodeSpec("encoder", "/pes/scene")]):
        # Diagnostics from before the suspension may report the same hold.
        client.spin_for(0.5)
        client.diagnostics.clear()
        client.wait_until(
            lambda: client.get_diagnostic("arm").startswith("hold: actions are stale"), "a hold"
        )
        client.wait_until(
            lambda: client.get_diagnostic("policy").startswith("no new frame from scene. Check"),
            "the cause",
        )
        with capture_messages(client, SIM_TARGET_POSE) as received:
            client.spin_for(0.2)
    target_poses = {tuple(codecs.decode_pose(raw)[1]) for raw in received[SIM_TARGET_POSE]}
    assert len(target_poses) == 1


def test_simulation_publishes_nothing_on_a_real_controllers_topics(client, real_robot_commands):
    with capture_messages(client, SIM_TARGET_POSE):
        assert not client.count_publishers(topics.TARGET_POSE.name)
    assert real_robot_commands == []


def test_on_sigint_the_arm_sends_a_stop_and_every_node_exits_cleanly(graph, client):
    with capture_messages(client, topics.EXECUTED_ACTION) as received:
        graph.supervisor.send_signal(signal.SIGINT)
        client.wait_until(lambda: graph.supervisor.poll() is not None, "the supervisor to exit")
    assert codecs.decode_chunk(received[topics.EXECUTED_ACTION][-1]).source == HOLD
    assert graph.supervisor.returncode == 0
