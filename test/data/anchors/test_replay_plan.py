import numpy as np

from pes_ros.data.anchors.replay_plan import (
    add_replayed_images,
    match_replay_frames,
    sort_by_anchor_coverage,
)
from pes_ros.data.anchors.selection import AnchorSettings, select_anchors
from pes_ros.data.episodes.dataset import get_dataset_cameras
from support.episodes import make_linear_steps, write_episode

VIEW_KEY = "hand~1.333"


def test_replay_captures_only_the_timesteps_whose_pose_it_reached(tmp_path):
    original = write_episode(tmp_path / "data/e", make_linear_steps(60))
    steps = [{"x": 0.0}] * 4 + make_linear_steps(30) + make_linear_steps(30, 0.06, opening=0.5)
    replay = write_episode(tmp_path / "replays/r", [{**step, "source": "replay"} for step in steps])
    replay_indices = match_replay_frames(original, np.arange(1, 60), replay)
    assert replay_indices[:29].tolist() == list(range(5, 34))
    assert (replay_indices[34:] == -1).all()

    anchors = select_anchors(tmp_path / "data", AnchorSettings(count=20, probes=6), 32)
    cameras = get_dataset_cameras(replay.directory, 32)
    result = add_replayed_images(anchors, [(original, replay)], cameras)
    valid_mask = result.anchors.valid_masks[VIEW_KEY]
    assert result.anchors.hash == anchors.hash
    assert 0 < (~valid_mask).sum() == result.counts["rejected"]
    # An image's gray level is its frame index.
    frame_offsets = result.anchors.view_images[VIEW_KEY] - anchors.view_images[VIEW_KEY]
    assert np.median(frame_offsets[valid_mask]) == 4


def test_replay_order_covers_distant_states_early(tmp_path):
    start_positions = {"a": 0.0, "b": 0.001, "c": 0.002, "distant": 0.3}
    episodes = [
        write_episode(tmp_path / name, make_linear_steps(20, start))
        for name, start in start_positions.items()
    ]
    anchors = select_anchors(tmp_path, AnchorSettings(count=60, probes=4), 32)
    assert sort_by_anchor_coverage(anchors, episodes)[1].info.id == "distant"
