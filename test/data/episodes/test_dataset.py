import pickle

import numpy as np
import pytest
from torch.utils.data import DataLoader

from pes_ros.data.episodes.dataset import Dataset
from pes_ros.data.management.removal import remove_episodes
from pes_ros.data.recording.recovery import recover_episodes
from pes_ros.data.samples.training_set import load_training_set
from pes_ros.errors import PesError
from pes_ros.messages import topics
from pes_ros.vision.preprocessing import Camera
from support.episodes import (
    PERIOD_NS,
    START_NS,
    make_linear_steps,
    write_episode,
    write_unfinished_bag,
)

VIEWS = {"wrist": "hand", "scene": "side"}


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "data"
    write_episode(path / "a", make_linear_steps(6), "failure", views=VIEWS)
    write_episode(path / "b", [{}] * 10 + make_linear_steps(8), "success", views=VIEWS)
    write_episode(path / "c", make_linear_steps(4, 0.1), views=VIEWS, seed=7)
    return path


def test_dataset_is_a_sequence_of_episodes(path):
    dataset = Dataset(str(path))
    assert len(dataset) == 3
    assert [episode.outcome for episode in dataset] == ["failure", "success", "kept"]
    assert [dataset[key].id for key in (0, -1, np.int64(1), "b")] == ["a", "c", "b", "b"]
    assert [episode.id for episode in dataset[1:]] == ["b", "c"]
    assert Dataset(path / "b").ids == ["b"]
    with pytest.raises(IndexError, match="3 episodes"):
        dataset[3]
    with pytest.raises(PesError, match="Unknown episode 'd'"):
        dataset["d"]
    with pytest.raises(PesError, match="no such directory"):
        Dataset(path / "missing")


def test_episode_arrays_have_one_row_per_frame(path):
    episode = Dataset(path)["c"]
    assert episode.stamps_ns.tolist() == [START_NS + index * PERIOD_NS for index in range(4)]
    assert episode.states.shape == episode.actions.shape == (4, len(episode.axes)) == (4, 8)
    assert episode.actions[:, 0] == pytest.approx([0.5, 0.502, 0.504, 0.506])
    assert episode.images["scene"].shape == (4, 48, 64, 3)
    assert episode.images["scene"][:, 0, 0, 0].tolist() == [40, 41, 42, 43]
    assert (episode.metadata["seed"], episode.metadata["robot"]["name"]) == (7, "standin")
    assert (episode.sources.tolist(), episode.depths) == (["teleop"] * 4, {})


def test_episodes_without_frames_or_actions_are_readable(tmp_path):
    write_episode(tmp_path / "empty", [])
    write_episode(
        tmp_path / "passive",
        make_linear_steps(3),
        should_drop=lambda index, topic: topic == topics.EXECUTED_ACTION,
    )
    empty, passive = Dataset(tmp_path)
    assert (empty.actions.shape, len(empty.images["wrist"])) == ((0, 8), 0)
    assert np.isnan(passive.actions).all()
    assert len(Dataset(tmp_path).get_training_frames()) == 0


def test_data_loader_batches_episodes_and_shuffled_frames(path):
    dataset = pickle.loads(pickle.dumps(Dataset(path)))
    batches = list(DataLoader(dataset))
    assert [batch["id"] for batch in batches] == [["a"], ["b"], ["c"]]
    assert batches[0]["images"]["wrist"].shape == (1, 6, 48, 64, 3)
    assert [len(episode) for episode in DataLoader(dataset, batch_size=None)] == [6, 18, 4]

    frames = pickle.loads(pickle.dumps(dataset.get_training_frames(3, keep_idle=True)))
    (batch,) = DataLoader(frames, batch_size=32, shuffle=True)
    assert batch["actions"].shape == (22, 3, 8)
    assert set(batch["episode_index"].tolist()) == {1, 2}
    assert batch["images"]["scene"][:, 0, 0, 0].tolist() == (batch["frame_index"] + 40).tolist()


def test_training_frames_equal_those_of_training(path, tmp_path):
    training_set = load_training_set(path, {"wrist": Camera("hand", 32)}, 3, None, tmp_path)
    samples = list(Dataset(path).get_training_frames(3))
    assert 4 < len(samples) < 22
    actions = np.array([sample["actions"] for sample in samples])
    assert actions == pytest.approx(training_set.action_chunks)
    gray_levels = [sample["images"]["wrist"][0, 0, 0] for sample in samples]
    assert gray_levels == training_set.images["wrist"][:, 0, 0, 0].tolist()


def test_frames_are_found_in_a_bag_with_many_chunks(tmp_path, monkeypatch):
    write_unfinished_bag(tmp_path)
    monkeypatch.setattr("pes_ros.data.recording.recovery.INTERRUPTED", "kept")
    recover_episodes(tmp_path)
    frames = Dataset(tmp_path).get_training_frames(keep_idle=True)
    assert [sample["images"]["wrist"].shape for sample in frames] == [(48, 64, 3)] * 4


def test_open_dataset_is_unaffected_by_a_removal(path):
    dataset = Dataset(path)
    frames = dataset.get_training_frames()
    remove_episodes(path, "c")
    assert len(dataset[-1].images["wrist"]) == 4
    assert frames[-1]["images"]["wrist"][0, 0, 0] == 3
    assert Dataset(path).ids == ["a", "b"]
