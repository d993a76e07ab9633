"""A real SO-101's recordings: imported, trained on, evaluated, and played back into the graph."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.evaluation.offline import OfflineEvaluator
from pes_ros.messages import codecs, topics
from pes_ros.messages.status import PlaybackStart
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.ros.bringup.launcher import describe_launch_graph
from pes_ros.ros.framework.node import RECORDING_QOS
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from support.pes_commands import run_pes

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A directory with the dataset, a policy, and an encoder adapted to a cracked front camera."""
    if "PES_TEST_DATA" not in os.environ:
        pytest.skip("PES_TEST_DATA does not name a directory of third-party test data")
    directory = tmp_path_factory.mktemp("so101")
    source = Path(os.environ["PES_TEST_DATA"], "so101_cube_to_bowl")
    dataset = directory / "data"
    policy = directory / "policy"
    summary = run_pes(f"import {source} --out {dataset}")
    assert (summary["episodes"], summary["frames"], summary["gaps"]) == (5, 4148, {})
    run_pes(f"anchors {dataset} --count 32 --probes 16 --out {dataset}/anchors.safetensors")
    # With one thread for each core, any other load on the machine stalls every step.
    torch.set_num_threads(1)
    run_pes(
        f"train {dataset} --out {policy} --steps 250 --batch-size 24 --faults none --no-fallback"
    )
    options = "--slot front --lens broken --episodes 2 --steps 200"
    run_pes(f"adapt {dataset} --policy {policy} {options} --out {directory}/front.safetensors")
    return directory


def test_offline_error_is_below_the_repeat_state_baseline_on_the_held_out_episode(workspace):
    result = run_pes(f"eval --policy {workspace}/policy --dataset {workspace}/data")
    assert (result["episodes"], result["skipped_training_episodes"]) == (1, 4)
    assert result["action_error"] < result["repeat_state_error"]
    assert result["cameras"]["front"]["aspect_ratio"] == pytest.approx(4 / 3)


def predict_offline(episode_directory, checkpoint_paths):
    """Return each frame's predicted actions, by its recorded stamp."""
    policy = PolicyCheckpoints(checkpoint_paths)
    cameras = {slot: encoder.info.camera for slot, encoder in policy.encoders.items()}
    prediction = OfflineEvaluator(policy.files, cameras).predict_episode(episode_directory)
    stamps_ns = prediction.episode.stamps_ns.tolist()
    return dict(zip(stamps_ns, prediction.predicted_actions, strict=True))


class ChunkComparator:
    """Compares the policy node's chunks with offline predictions for the same frames."""

    def __init__(self, client, axes):
        self._client = client
        self._chunks = []
        self._starts = []
        client.subscribe_status(topics.PLAYBACK_START, PlaybackStart, self._starts.append)
        client.subscribe(
            topics.POLICY_ACTIONS,
            lambda raw: self._chunks.append(codecs.decode_chunk(raw, axes=axes)),
            RECORDING_QOS,
        )

    def measure_agreement(self, expected_actions):
        """Return the fraction of 45 new chunks that equal the expected ones, and their rate."""
        self._client.wait_until_moving()
        self._client.spin_for(0.3)
        self._chunks.clear()
        self._client.wait_until(lambda: len(self._chunks) >= 45, "45 chunks")
        matches = [self._is_expected(chunk, expected_actions) for chunk in self._chunks]
        period_ns = np.median(np.diff([chunk.stamp_ns for chunk in self._chunks]))
        return np.mean(matches), 1e9 / period_ns

    def _is_expected(self, chunk, expected_actions):
        recorded_stamps_ns = [chunk.stamp_ns - start.offset_ns for start in self._starts]
        return any(
            np.allclose(chunk.actions, expected_actions.get(stamp_ns, np.nan), atol=1e-4)
            for stamp_ns in recorded_stamps_ns
        )


def test_live_actions_equal_offline_actions_before_and_after_a_swap(workspace):
    episode_directory = list_episode_directories(workspace / "data")[0]
    decoder_path = workspace / "policy/decoder.safetensors"
    adapted_path = workspace / "front.safetensors"
    clean_actions = predict_offline(episode_directory, {"decoder": decoder_path})
    swapped_actions = predict_offline(
        episode_directory, {"decoder": decoder_path, "front": adapted_path}
    )
    assert not any(
        np.allclose(swapped_actions[stamp_ns], actions, atol=1e-4)
        for stamp_ns, actions in clean_actions.items()
    )
    description = describe_launch_graph(
        {"episode": str(episode_directory), "decoder": str(decoder_path), "window": "false"}
    )
    arm_parameters = description.parameters["/pes/arm"]
    assert arm_parameters["dry_run"]
    nodes = [node for node in description.nodes if node.executable != "overlay"]
    with start_graph(replace(description, nodes=nodes), separate_processes=True) as graph:
        client = graph.client
        comparator = ChunkComparator(client, tuple(arm_parameters["robot"]["joints"]))

        # If a loaded machine drops a frame, the other camera's frame is paired with a neighbor.
        agreement, rate_hz = comparator.measure_agreement(clean_actions)
        assert agreement > 0.9
        assert rate_hz == pytest.approx(30)

        client.set_remote_parameter("front/camera", "lens", "broken")
        client.wait_until(lambda: "front camera" in client.get_diagnostic("arm"), "the hold")
        client.set_remote_parameter("front/encoder", "checkpoint", str(adapted_path))
        agreement, _ = comparator.measure_agreement(swapped_actions)
        assert agreement > 0.9
        assert client.count_publishers(topics.JOINT_COMMANDS.name) == 0

        client.create_topic_publisher(topics.CURRENT_POSE)
        client.wait_until(
            lambda: graph.supervisor.poll() is not None, "playback to exit beside a robot", 20
        )
