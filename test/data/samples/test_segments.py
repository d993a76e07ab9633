import numpy as np
import pytest

from pes_ros.data.samples.segments import extract_segments
from support.episodes import make_linear_steps, write_episode


def test_pauses_are_removed_from_frames_and_action_chunks(tmp_path):
    steps = [{"x": 0.0}] * 20 + make_linear_steps(10)
    steps += [{"x": 0.018}] * 30 + make_linear_steps(10, 0.02)
    episode = write_episode(tmp_path / "e", steps)
    (segment,) = extract_segments(episode, 6)
    assert 18 <= len(segment.frame_indices) <= 22
    assert segment.idle_frame_count == 70 - len(segment.frame_indices)
    assert np.diff(segment.action_chunks[3:12, :, 0]) == pytest.approx(0.002)
    (full_segment,) = extract_segments(episode, 6, keep_idle=True)
    assert full_segment.action_chunks == pytest.approx(episode.compute_action_chunks(6))


def test_waiting_for_a_slow_gripper_is_not_a_pause(tmp_path):
    openings = [1.0] * 10 + list(np.linspace(1, 0.4, 8)) + [0.4] * 30
    steps = make_linear_steps(10)
    steps += [{"x": 0.018, "commanded_opening": 0.0, "opening": opening} for opening in openings]
    steps += make_linear_steps(10, 0.02, commanded_opening=0.0, opening=0.4)
    (segment,) = extract_segments(write_episode(tmp_path / "e", steps), 4)
    assert set(range(27)) <= set(segment.frame_indices)
    assert not set(range(32, 55)) & set(segment.frame_indices)


def test_policy_rollout_contributes_only_its_intervention(tmp_path):
    steps = make_linear_steps(10, source="policy")
    steps += make_linear_steps(12, 0.1)
    steps += make_linear_steps(10, 0.3, source="policy")
    (segment,) = extract_segments(write_episode(tmp_path / "e", steps), 8)
    assert segment.frame_indices.tolist() == list(range(10, 22))
    positions_m = segment.action_chunks[..., 0]
    assert 0.5 <= positions_m.min() <= positions_m.max() < 0.523
