"""When the overlay is rendered, and what it says."""

import numpy as np
import pytest

from pes_ros.core.actions import SECOND_NS
from pes_ros.vision.overlay import draw_caption, wrap_lines
from pes_ros.vision.overlay_pipeline import OverlayPipeline

NOW_NS = 1000 * SECOND_NS
IMAGE = np.full((84, 84, 3), 200, np.uint8)


def test_overlay_is_rendered_for_the_last_slot_and_after_images_stop():
    pipeline = OverlayPipeline(["wrist", "scene"], "/pes")
    assert pipeline.process_image("wrist", IMAGE, NOW_NS) is None
    live_overlay = pipeline.process_image("scene", IMAGE, NOW_NS)
    assert pipeline.refresh_if_stale(NOW_NS + SECOND_NS // 4) is None
    stale_overlay = pipeline.refresh_if_stale(NOW_NS + SECOND_NS)
    assert (live_overlay[100] == 200).all()
    assert not stale_overlay[100].any()


def test_a_long_hold_message_is_shown_once_and_in_full():
    pipeline = OverlayPipeline(["wrist"], "/pes")
    short_overlay = pipeline.process_image("wrist", IMAGE, NOW_NS)
    problem = "wrist camera: it is cracked. Run: ros2 param set /pes/wrist/encoder checkpoint /a/b"
    diagnostics = {
        "/pes/arm": {"message": f"hold: actions are stale; policy: {problem}"},
        "/pes/policy": {"message": problem, "recovery/wrist": "hold"},
    }
    pipeline.process_diagnostics(diagnostics, NOW_NS)
    rows = [text for text, _ in wrap_lines(pipeline.format_status_lines(NOW_NS), 1)]
    assert " ".join(rows) == f"arm hold: actions are stale; policy: {problem}"
    assert len(pipeline.process_image("wrist", IMAGE, NOW_NS)) > len(short_overlay)
    assert pipeline.create_tile("wrist", NOW_NS).recovery == "hold"


def test_status_lines_describe_only_this_graphs_nodes_until_they_time_out():
    pipeline = OverlayPipeline(["wrist"], "/pes")
    diagnostics = {
        "/pes/arm": {"message": "hold: actions are stale"},
        "/pes/policy": {"message": "no new frame from wrist"},
        "/pes/recorder": {"message": "ok", "recording": "id", "saved": "3"},
        "/pes/wrist/encoder": {"checkpoint": "/models/stack/base/wrist.safetensors"},
        "/other/teleop": {"message": "ok"},
    }
    pipeline.process_diagnostics(diagnostics, NOW_NS)
    assert pipeline.create_tile("wrist", NOW_NS).encoder == "base/wrist"
    assert pipeline.format_status_lines(NOW_NS) == [
        ("arm hold: actions are stale; policy: no new frame from wrist", False),
        ("recorder: RECORDING, 3 saved", True),
    ]
    assert pipeline.format_status_lines(NOW_NS + 3 * SECOND_NS) == [
        ("arm silent; policy: silent", False),
        ("recorder: silent", False),
    ]


def test_the_overlay_follows_another_camera_when_the_last_one_is_lost():
    pipeline = OverlayPipeline(["wrist", "scene"], "/pes")
    image = np.zeros((84, 84, 3), np.uint8)
    assert pipeline.process_image("scene", image, 0) is not None
    assert pipeline.process_image("wrist", image, 10**8) is None
    assert pipeline.process_image("wrist", image, 10**9) is not None


@pytest.mark.parametrize("length", [20, 72, 84, 100])
def test_a_caption_ends_within_its_image(length):
    caption = draw_caption(("ros2 service call /pes/scene/encoder/adapt " * 3)[:length], 504)
    assert np.ptp(caption) > 100
    assert np.ptp(caption[:, -4:]) == 0
