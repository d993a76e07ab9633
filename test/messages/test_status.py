"""The wire format of status messages."""

import json

import pytest

from pes_ros.control.arm.hold_reason import HoldReason
from pes_ros.errors import PesError
from pes_ros.messages import status
from pes_ros.vision.preprocessing import Camera


@pytest.mark.parametrize(
    ("message", "expected_json"),
    [
        (status.ArmStatus(True), {"enabled": True, "hold": None, "code": None}),
        (
            status.ArmStatus(False, "stopped", HoldReason.STALLED),
            {"enabled": False, "hold": "stopped", "code": "stalled"},
        ),
        (status.RecorderStatus("id"), {"recording": "id", "problem": ""}),
        (status.EpisodeStart(7), {"seed": 7}),
        (status.EpisodeOutcome(7, True, 90), {"seed": 7, "success": True, "steps": 90}),
        (status.PlaybackStart(2**60 + 1), {"offset_ns": 2**60 + 1}),
        (
            status.EncoderFraming((0.0, 0.25, 1.0, 1.0), 1.5),
            {"crop": [0.0, 0.25, 1.0, 1.0], "aspect_ratio": 1.5},
        ),
        (status.RecordedSettings({"lens": "none"}), {"values": {"lens": "none"}}),
    ],
)
def test_status_round_trips_through_its_documented_json(message, expected_json):
    text = status.encode_status(message)
    assert json.loads(text) == expected_json
    assert status.decode_status(type(message), text) == message


@pytest.mark.parametrize(
    "text",
    ["", "null", "[]", "[" * 100_000, '{"crop": [0, 0, 1, 1]}', '{"crop": [0], "aspect_ratio": 1}'],
    ids=["empty", "null", "list", "nested", "missing_key", "short_crop"],
)
def test_malformed_status_raises_pes_error(text):
    with pytest.raises(PesError, match="malformed EncoderFraming"):
        status.decode_status(status.EncoderFraming, text)


def test_camera_settings_round_trip_through_an_episodes_snapshot():
    camera = Camera("hand", crop=(0.1, 0.0, 0.9, 1.0), depth=True)
    raw = status.encode_settings_snapshot({"wrist/camera": status.format_camera_settings(camera)})
    values = status.decode_settings_snapshot(raw)["wrist/camera"]
    assert status.parse_camera_settings(values) == camera
    with pytest.raises(PesError, match="malformed"):
        status.parse_camera_settings({**values, "crop": "3"})
