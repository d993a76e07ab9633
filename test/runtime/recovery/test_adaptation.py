"""The phases of a live adaptation, with a shell script as the interpreter that trains."""

import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from pes_ros.config.adaptation import AdaptationState
from pes_ros.config.monitor import SlotMonitorSettings
from pes_ros.core.actions import SECOND_NS
from pes_ros.errors import PesError
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.encoder_pipeline import EncoderOutput, EncoderPipeline
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints, get_frame_store_path
from pes_ros.runtime.recovery.adaptation import FrameCapture, LiveAdaptation
from support.checkpoints import get_shipped_checkpoint

BASE_PATH = get_shipped_checkpoint("base", "wrist", "lift")
BLACK_IMAGE = np.zeros((84, 84, 3), np.uint8)


@pytest.fixture
def pipeline():
    policy = PolicyCheckpoints.from_directory(BASE_PATH.parent)
    slot_specs = policy.decoder.slot_specs
    return EncoderPipeline(
        "wrist", Encoder(BASE_PATH), SlotMonitorSettings(), slot_specs=slot_specs
    )


@pytest.fixture
def adaptation(pipeline, tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    get_frame_store_path(tmp_path).touch()
    return LiveAdaptation("wrist", pipeline, tmp_path)


@pytest.fixture
def start_training(adaptation, pipeline, tmp_path):
    """A function that captures black frames, and starts a process with the given shell code."""

    def start_training(code):
        script = tmp_path / "python"
        script.write_text(f"#!/bin/sh\n{code}\n")
        script.chmod(0o755)
        adaptation.start(0, duration_s=1, steps=1, python=str(script))
        for _ in range(8):
            adaptation.add_output(pipeline.process_image(BLACK_IMAGE))
        adaptation.update(SECOND_NS)

    return start_training


def wait_until(condition):
    deadline_s = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("echo \"No module named 'torch'\" >&2; exit 1", "Set `adaptation_python`"),
        ("""echo 'pes_ros adaptation: {"error": "Too dark."}'; exit 1""", "Too dark"),
        ("kill -9 $$", "exited with status -9"),
        ("exit 0", "found no such file"),
        (
            'out=$(head -n 1 | sed \'s/.*"out": "\\([^"]*\\)".*/\\1/\'); '
            f'mkdir -p "$(dirname "$out")"; cp {BASE_PATH} "$out"',
            "does not match the latest frames",
        ),
    ],
)
def test_a_failure_has_its_reason_and_changes_nothing(
    adaptation, pipeline, start_training, code, message
):
    start_training(code)
    wait_until(lambda: adaptation.update(SECOND_NS) or not adaptation.is_running)
    assert adaptation.status.state == AdaptationState.FAILED
    assert message in adaptation.status.detail
    assert pipeline.encoder.path == BASE_PATH


def test_a_second_call_is_refused_and_a_manual_swap_ends_the_process(
    adaptation, pipeline, start_training, tmp_path
):
    pid_path = tmp_path / "pid"
    start_training(f"echo $$ > {pid_path}.new; mv {pid_path}.new {pid_path}; exec sleep 60")
    with pytest.raises(PesError, match=r"already in progress \(training: 0%\)"):
        adaptation.start(0, duration_s=1, steps=1)
    wait_until(pid_path.exists)
    pipeline.swap_encoder(Encoder(shutil.copy(BASE_PATH, tmp_path / "other")))
    adaptation.update(SECOND_NS)
    assert adaptation.status.state == AdaptationState.CANCELLED
    wait_until(lambda: not Path("/proc", pid_path.read_text().strip()).exists())


def test_a_missing_interpreter_store_or_camera_is_reported(adaptation, tmp_path):
    with pytest.raises(PesError, match="`adaptation_python` must name an executable"):
        adaptation.start(0, duration_s=1, steps=1, python=str(tmp_path / "missing"))
    adaptation.start(0, duration_s=1, steps=1)
    adaptation.update(SECOND_NS)
    assert str(adaptation.status).startswith("failed: only 0 frames arrived")
    get_frame_store_path(tmp_path).unlink()
    with pytest.raises(PesError, match="Train the policy again"):
        adaptation.start(0, duration_s=1, steps=1)


def test_a_capture_spans_its_duration_and_restarts_when_realignment_begins():
    capture = FrameCapture()
    for index in range(600):
        image = np.full((1, 1, 3), index)
        capture.add_output(EncoderOutput(None, None, False, image, is_realigned=index >= 100))
    indices = capture.get_frames()[:, 0, 0, 0]
    assert indices.tolist() == list(range(100, 600, 4))
