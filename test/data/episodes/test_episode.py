import shutil
from importlib.metadata import version

import pytest
from rosbags.highlevel import AnyReader

from pes_ros.config.rig import load_sim_rig
from pes_ros.data.episodes import bag_writer
from pes_ros.data.episodes.bag_reader import read_episode_info
from pes_ros.data.episodes.bag_writer import KEPT, MCAP_NAME, BagWriter
from pes_ros.data.episodes.discovery import find_dataset_episodes
from pes_ros.data.episodes.episode import read_episode
from pes_ros.data.episodes.summary import format_dataset_summary, summarize_dataset
from pes_ros.data.samples.training_set import load_training_set
from pes_ros.errors import PesError
from pes_ros.sim.rollouts.collection import DemonstrationRecorder
from pes_ros.vision.preprocessing import Camera
from support.episodes import make_episode_info, make_linear_steps, write_episode


def test_rosbags_reads_every_message_of_an_episode(dataset):
    directory = find_dataset_episodes(dataset)[0]
    with AnyReader([directory]) as reader:
        messages = [
            reader.deserialize(raw, connection.msgtype) for connection, _, raw in reader.messages()
        ]
        assert len(messages) == reader.message_count
        image_count = reader.topics["/pes/wrist/image_raw/compressed"].msgcount
        assert image_count == len(read_episode(directory))
        assert {"/pes/robot/current_pose", "/pes/arm/action"} <= set(reader.topics)


def test_action_chunk_starts_with_the_frames_own_action_and_holds_the_last(dataset):
    episode = read_episode(find_dataset_episodes(dataset)[0])
    chunks = episode.compute_action_chunks(3)
    assert chunks[:, 0] == pytest.approx(episode.actions)
    assert chunks[:-2, 2] == pytest.approx(episode.actions[2:])
    assert chunks[-1, 2] == pytest.approx(episode.actions[-1])


def test_same_seed_gives_the_same_episode(dataset, tmp_path):
    recorder = DemonstrationRecorder("lift", load_sim_rig(), tmp_path)
    recorder(2)
    expected_digest = read_episode(dataset / "lift-0000002").digest
    assert read_episode(recorder.get_episode_directory(2)).digest == expected_digest


def test_gaps_are_reported_and_never_filled(tmp_path):
    def should_drop(index, topic):
        return topic.name.startswith("wrist") and (index in (10, 11) or index >= 25)

    episode = write_episode(tmp_path / "e", make_linear_steps(40), should_drop=should_drop)
    gray_levels = [
        frames["wrist"].decode_color()[0, 0, 0] for frames in episode.read_compressed_frames()
    ]
    assert gray_levels == [*range(10), *range(12, 25)]
    stream = summarize_dataset(tmp_path)["streams"]["wrist/image_raw/compressed"]
    assert (stream["gaps"], stream["messages"]) == (2, 23)
    assert stream["lost"] >= 16


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: content[: len(content) // 2],
        lambda content: content[:-9],
        lambda content: content[:5000] + b"xx" + content[5002:],
        lambda content: b"",
    ],
    ids=["halved", "no footer", "overwritten", "empty"],
)
def test_damaged_episode_is_named_and_never_read_partially(dataset, tmp_path, corrupt):
    directory = shutil.copytree(dataset / "lift-0000002", tmp_path / "lift-0000002")
    path = directory / MCAP_NAME
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(PesError, match="lift-0000002 is truncated or damaged"):
        read_episode(directory)


def test_newer_episode_format_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(bag_writer, "FORMAT_VERSION", 3)
    BagWriter(tmp_path / "e", make_episode_info("e")).finish("success")
    with pytest.raises(PesError, match="format 3, newer"):
        read_episode(tmp_path / "e")


def test_third_party_bag_is_rejected_with_its_topics(external_data, tmp_path):
    shutil.copy(external_data / "rosbag2_talker.mcap", tmp_path / MCAP_NAME)
    with pytest.raises(PesError, match=r"not written by pes_ros.*/rosout"):
        read_episode(tmp_path)


def test_only_simulated_episodes_record_the_simulator_versions(tmp_path):
    expected_versions = {name: version(name) for name in ("mujoco", "robosuite")}
    BagWriter(tmp_path / "real", make_episode_info("real")).finish(KEPT)
    assert read_episode_info(tmp_path / "real").versions == {}
    dataset = tmp_path / "data"
    episode = write_episode(dataset / "e", make_linear_steps(10), sim_task="lift")
    assert episode.info.versions == expected_versions
    text = format_dataset_summary(summarize_dataset(dataset))
    assert f"Simulated with mujoco {expected_versions['mujoco']}" in text
    training_set = load_training_set(dataset, {"wrist": Camera("hand", 32)}, 2, None, tmp_path)
    assert training_set.versions == {name: [value] for name, value in expected_versions.items()}
