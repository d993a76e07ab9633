from dataclasses import replace

import numpy as np
import pytest

from pes_ros.data.anchors.anchor_set import AnchorInfo, AnchorSet
from pes_ros.data.anchors.replay_plan import sort_by_anchor_coverage
from pes_ros.data.anchors.selection import AnchorSettings, select_anchors
from pes_ros.data.episodes.dataset import get_dataset_cameras, iterate_usable_episodes
from pes_ros.data.episodes.episode import read_episode
from pes_ros.errors import PesError
from pes_ros.sim.scene_cache import render_snapshot
from pes_ros.vision.depth import append_depth_channel
from pes_ros.vision.preprocessing import Camera
from support.episodes import make_linear_steps, write_episode


def test_anchors_and_probes_are_distinct_recorded_frames(dataset, anchors):
    timesteps = list(zip(anchors.info.episodes, anchors.stamps_ns, strict=True))
    assert (anchors.info.count, len(set(timesteps))) == (48, 64)
    episode_id, stamp_ns = timesteps[0]
    episode = read_episode(dataset / episode_id)
    frames = list(episode.read_compressed_frames())[list(episode.stamps_ns).index(stamp_ns)]
    assert (anchors.view_images["agentview"][0] == frames["scene"].decode_color()).all()
    assert select_anchors(dataset, AnchorSettings(count=48, probes=16), 84).hash == anchors.hash


@pytest.mark.parametrize("mismatch", ["snapshots", "stamps", "missing episode"])
def test_images_are_rendered_unless_all_source_episodes_match(dataset, anchors, mismatch):
    stripped = replace(anchors, view_images={})
    camera = Camera("agentview")
    episodes = list(iterate_usable_episodes(dataset))
    assert stripped.add_recorded_images(episodes, [camera]).view_images["agentview"].any()
    if mismatch == "snapshots":
        stripped = replace(stripped, snapshots=stripped.snapshots + 1e-6)
    elif mismatch == "stamps":
        stripped = replace(stripped, stamps_ns=stripped.stamps_ns + 10**11)
    else:
        episodes.pop()
    expected_source_count = 3 if mismatch == "missing episode" else 0
    assert len(sort_by_anchor_coverage(stripped, episodes)) == expected_source_count
    restored = stripped.add_recorded_images(episodes, [camera])
    result = restored.get_encoder_images({"scene": camera}, render_snapshot)["scene"]
    assert result.valid_mask.all()
    assert np.abs(result.images - anchors.view_images["agentview"].astype(int)).mean() < 0.1


def test_hash_covers_timesteps_and_their_order_but_not_images(anchors, tmp_path):
    anchors.add_rendered_images(Camera("sideview"), render_snapshot).save(tmp_path / "a")
    loaded = AnchorSet.load(tmp_path / "a")
    assert loaded.hash == anchors.hash
    assert "sideview" in loaded.view_images
    assert replace(anchors, stamps_ns=np.roll(anchors.stamps_ns, 1)).hash != anchors.hash
    with pytest.raises(PesError, match="no simulator states"):
        replace(anchors, snapshots=None).add_rendered_images(Camera("sideview"), render_snapshot)


def test_cameras_recorded_together_share_anchors_with_their_crops_and_depth(tmp_path):
    write_episode(
        tmp_path / "e",
        make_linear_steps(40),
        views={"wrist": "hand", "spare": "side"},
        crops={"spare": (0.5, 0, 1, 1)},
        depth=("spare",),
    )
    anchors = select_anchors(tmp_path, AnchorSettings(count=12, probes=4), 32)
    cameras = get_dataset_cameras(tmp_path, 48)
    resized = anchors.add_recorded_images(iterate_usable_episodes(tmp_path), cameras.values())
    slot_images = resized.get_encoder_images(cameras, None)
    wrist_images = slot_images["wrist"].images
    spare_images = slot_images["spare"].images
    assert list(anchors.view_images) == ["hand~1.333", "side+depth@0.5,0,1,1~0.667"]
    assert (wrist_images.shape, spare_images.shape) == ((16, 40, 56, 3), (16, 60, 40, 4))
    assert (spare_images[..., :3] == wrist_images[:, :1, :1] + 40).all()
    expected_depth = append_depth_channel(wrist_images[0], np.full((40, 56), 0.5))[0, 0, 3]
    assert (spare_images[..., 3] == expected_depth).all()


def test_anchors_selected_under_another_pairing_find_their_frames(tmp_path):
    episode = write_episode(tmp_path / "e", make_linear_steps(10))
    stamps_ns = episode.stamps_ns[[2, 5, 5]] + [10**7, -(10**7), 10**7]
    anchors = AnchorSet(AnchorInfo(3, ("e",) * 3, None), stamps_ns, None, {})
    images = anchors.add_recorded_images([episode], [Camera("hand", 32)]).view_images["hand"]
    assert images[:, 0, 0, 0].tolist() == [2, 5, 5]
    with pytest.raises(PesError, match="is not the episode"):
        replace(anchors, stamps_ns=stamps_ns + 10**9).find_frame_indices(episode, [0])
