"""Faults that arrive while the simulated graph runs with `recover`, and then clear."""

from dataclasses import replace

import numpy as np
import pytest

from pes_ros.config.rig import SimSettings, load_sim_rig
from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.data.episodes.episode import read_episode
from pes_ros.messages import images, topics
from pes_ros.ros.bringup.graph import describe_graph
from pes_ros.ros.bringup.graph_runner import start_graph
from support.recovery import add_alignment_reference, write_recovery_policy
from support.rigs import capture_messages

SEED = 900_002
RAW_TOPIC = topics.IMAGE_RAW.with_prefix("scene")
ALIGNED_TOPIC = topics.IMAGE_ALIGNED.with_prefix("scene")


@pytest.fixture(scope="module")
def client(tmp_path_factory, dataset):
    directory = write_recovery_policy(tmp_path_factory.mktemp("policy"))
    episode = read_episode(list_episode_directories(dataset)[0])
    scene_images = [frames["scene"].decode_color() for frames in episode.read_compressed_frames()]
    add_alignment_reference(directory / "scene.safetensors", scene_images)
    rig = load_sim_rig()
    rig = replace(
        rig,
        sim=SimSettings("lift").to_manual_reset(),
        monitoring=rig.monitoring.with_recovery(),
        models={"decoder": str(directory / "decoder.safetensors")},
    )
    with start_graph(describe_graph(rig), separate_processes=True) as running_graph:
        running_graph.client.wait_until_moving()
        yield running_graph.client


def wait_for_step(client, slot, step):
    client.wait_until(
        lambda: client.get_diagnostic("policy", f"recovery/{slot}") == step, f"{slot}: {step}", 20
    )


def capture_frames(client):
    """Return a raw and an aligned frame of the scene camera, as floats."""
    with capture_messages(client, RAW_TOPIC, ALIGNED_TOPIC) as received:
        pass
    return [
        images.decode_image(received[topic][-1])[1] * 1.0 for topic in (RAW_TOPIC, ALIGNED_TOPIC)
    ]


def test_a_crack_in_mid_episode_is_swapped_around_until_the_lens_is_replaced(client):
    client.start_episode(SEED)
    client.spin_for(0.3)
    client.set_remote_parameter("wrist/camera", "lens", "broken")
    wait_for_step(client, "wrist", "swap")
    assert client.wait_for_outcome(SEED)
    assert "/fallback/" in client.get_diagnostic("wrist/encoder", "checkpoint")
    client.set_remote_parameter("wrist/camera", "lens", "none")
    client.start_episode(SEED)
    wait_for_step(client, "wrist", "none")
    assert "/fallback/" not in client.get_diagnostic("wrist/encoder", "checkpoint")


def test_a_bump_is_corrected_for_the_policy_and_on_the_aligned_topic(client):
    client.enable_arm(False)
    client.start_episode(SEED)
    reference, _ = capture_frames(client)
    client.set_remote_parameter("scene/camera", "camera_offset", [0.0, 0.0, 0.0, 3.0, 0.0, 4.0])
    wait_for_step(client, "scene", "realign")
    raw, aligned = capture_frames(client)
    assert np.abs(aligned - reference).mean() < 0.5 * np.abs(raw - reference).mean()
    client.enable_arm(True)
    client.start_episode(SEED)
    assert client.wait_for_outcome(SEED)
    client.set_remote_parameter("scene/camera", "camera_offset", [0.0] * 6)
    wait_for_step(client, "scene", "none")
