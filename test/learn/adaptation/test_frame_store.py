"""The sample of training frames in a policy's directory."""

from dataclasses import replace

import numpy as np
import pytest

from pes_ros.data.samples.frame_store import MAX_FRAME_COUNT, FrameStore, select_frames
from pes_ros.errors import PesError
from pes_ros.learn.adaptation.frame_source import create_frame_store, load_frame_store
from pes_ros.runtime.policy_checkpoints import get_frame_store_path
from pes_ros.vision.image_sequence_codec import compress_images, decompress_images


def test_training_stores_its_frames_and_a_store_never_outlives_its_policy(
    train_small_policy, dataset, tmp_path
):
    policy = train_small_policy(steps=3, fallback=True, faults="severe")
    store, expected = load_frame_store(policy), create_frame_store(dataset, policy)
    assert len(set(store.episode_indices)) == 3
    assert store.states == pytest.approx(expected.states, abs=1e-6)
    assert store.goals == pytest.approx(expected.goals, abs=0.01, nan_ok=True)
    for slot, images in store.images.items():
        assert np.abs(images.astype(int) - expected.images[slot]).mean() < 2

    path = get_frame_store_path(tmp_path / "policy")
    replace(store, states=store.states[1:]).save(path.parent, policy.decoder.info.provenance["run"])
    with pytest.raises(PesError, match="'states' has shape"):
        FrameStore.load(policy)
    store.save(path.parent, "other")
    with pytest.raises(PesError, match="another training run"):
        FrameStore.load(policy)
    with pytest.raises(PesError, match="Train the policy again"):
        load_frame_store(train_small_policy(steps=3, overwrite=True))


def test_the_selection_follows_the_weights_and_keeps_the_first_frames():
    episode_indices, timesteps = np.divmod(np.arange(100_000), 100)
    rows = select_frames(episode_indices, np.where(timesteps < 50, 3.0, 1.0))
    assert 0.9 * MAX_FRAME_COUNT < len(rows) <= MAX_FRAME_COUNT
    assert set(episode_indices[rows]) == set(episode_indices[rows[timesteps[rows] == 0]])
    assert (timesteps[rows] < 50).mean() == pytest.approx(0.77, abs=0.05)


def test_the_codec_keeps_depth_and_odd_sizes_and_refuses_other_streams():
    images = np.broadcast_to(np.arange(35, dtype=np.uint8)[:, None] * 5, (4, 33, 35, 4)).copy()
    images[2, ..., 3] = 200
    streams = compress_images(images)
    assert np.abs(decompress_images(streams, images.shape).astype(int) - images).mean() < 1.5
    with pytest.raises(PesError, match="expected a stream of shape"):
        decompress_images(streams, (3, 33, 35, 4))
    with pytest.raises(PesError, match="FFmpeg exited"):
        decompress_images({"color": np.zeros(99, np.uint8)}, (4, 33, 35, 3))
