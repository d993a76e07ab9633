"""A frozen camera is told from a static scene by the robot's state."""

from dataclasses import replace

import numpy as np
import pytest

from pes_ros.core.actions import Robot
from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.monitor.freeze_detector import FreezeDetector
from support.checkpoints import get_shipped_checkpoint

PERIOD_NS = 50_000_000


@pytest.fixture
def decoder():
    return Decoder(get_shipped_checkpoint("base", "decoder", "lift"))


def detect_freezes(decoder, frame_ids, positions):
    detector = FreezeDetector(decoder)
    state_tail = [0] if decoder.robot.joints else [0, 0, 0, 0, 0, 1, 1, 0]
    return [
        detector.update(np.full(4, frame_id), np.array([position, *state_tail]), index * PERIOD_NS)
        for index, (frame_id, position) in enumerate(zip(frame_ids, positions, strict=True))
    ]


def test_a_freeze_is_reported_after_250_ms_and_until_the_image_changes(decoder):
    frame_ids = [0] * 10 + [1]
    positions = [0, 0.01, 0.02, 0.03, 0.04, 0.05, 0.03, 0, 0, 0, 0]
    assert detect_freezes(decoder, frame_ids, positions) == [False] * 5 + [True] * 5 + [False]


def test_identical_frames_of_a_stationary_arm_are_no_fault(decoder):
    assert not any(detect_freezes(decoder, [0] * 40, np.resize([0, 0.001], 40)))


def test_a_camera_at_a_quarter_of_the_control_rate_is_no_fault(decoder):
    assert not any(detect_freezes(decoder, np.arange(40) // 4, np.arange(40) * 0.02))


@pytest.mark.parametrize(("travel", "expected"), [(1, False), (5, True)])
def test_travel_in_unstated_units_is_relative_to_the_joint_ranges(decoder, travel, expected):
    decoder.robot = Robot("arm", joints=("pan", "lift"), units="unstated")
    decoder.info = replace(decoder.info, joint_ranges={"pan": (-80, 80), "lift": (-60, 60)})
    assert any(detect_freezes(decoder, [0] * 10, np.linspace(0, travel, 10))) == expected


@pytest.mark.parametrize(("last_change", "expected_delay"), [(1, 5), (0.2, 40)])
def test_an_arm_that_leaves_the_view_gets_two_seconds(decoder, last_change, expected_delay):
    frame_ids = [*range(10), *[9 + last_change] * 50]
    freezes = detect_freezes(decoder, frame_ids, np.arange(60) * 0.01)
    assert freezes.index(True) == 10 + expected_delay
