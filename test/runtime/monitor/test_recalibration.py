"""Recalibration of a statistical model through the encoder pipeline, on a controlled clock."""

import shutil
import time
from itertools import count, cycle, islice

import cv2
import numpy as np
import pytest

from pes_ros.config.monitor import MonitorSettings
from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.data.episodes.episode import read_episode
from pes_ros.errors import PesError
from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.encoder_pipeline import EncoderPipeline
from pes_ros.runtime.monitor import anomaly_model, recalibration, robust_calibration
from pes_ros.runtime.monitor.anomaly_model import (
    calibrate_anomaly_model,
    extract_batch_features,
)
from pes_ros.runtime.monitor.recalibration_checks import require_sensitivity
from pes_ros.runtime.monitor.robust_calibration import calibrate_robustly
from pes_ros.runtime.monitor.scoring import DEBOUNCE_FRAMES
from pes_ros.runtime.recovery.fallbacks import FallbackEncoders
from pes_ros.vision.lenses.effects import Lens
from support.checkpoints import get_shipped_checkpoint
from support.recovery import write_statistical_encoder

RATE_HZ = 20
BROKEN = get_shipped_checkpoint("broken", "scene", "lift")
SLOT_SPECS = Decoder(get_shipped_checkpoint("base", "decoder", "lift")).slot_specs
FAULTS = {
    "crack": Lens("broken").create_effect(84, 84),
    "defocus": Lens("blur", 3).create_effect(84, 84),
    "darkness": lambda image: image // 5,
    "occlusion": lambda image: cv2.circle(image.copy(), (40, 50), 38, (90, 50, 40), -1),
    "bump": lambda image: np.roll(image, (6, 8), (0, 1)),
}
CRACK = FAULTS["crack"]
ZOOM = Lens("zoom").create_effect(84, 84)


class CameraFeed:
    """Sends `images` cyclically to an encoder pipeline, at `RATE_HZ` of simulated time."""

    def __init__(self, images, checkpoint, **settings):
        self.pipeline = EncoderPipeline(
            "scene",
            Encoder(checkpoint),
            MonitorSettings(**settings),
            fallbacks=FallbackEncoders(from_directory=[Encoder(BROKEN)]),
            slot_specs=SLOT_SPECS,
        )
        self._images = cycle(images)
        self._stamps_ns = count(0, 10**9 // RATE_HZ)

    def send_frames(self, frame_count, effect=np.copy):
        """Return the number of latents that the pipeline emitted."""
        latents = []
        for image in islice(self._images, frame_count):
            self.pipeline.process_image(effect(image), next(self._stamps_ns), latents.append)
        return len(latents)

    def finish_recalibration(self, effect=np.copy):
        deadline = time.monotonic() + 120
        while self.pipeline.is_recalibrating:
            assert time.monotonic() < deadline
            self.send_frames(1, effect)
            time.sleep(0.001)
        return self.pipeline.recalibration_status


@pytest.fixture(autouse=True)
def ros_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros_home"))
    return tmp_path / "ros_home"


@pytest.fixture(scope="module")
def images(dataset):
    episodes = map(read_episode, list_episode_directories(dataset))
    return np.array(
        [
            frames["scene"].decode_color()
            for episode in episodes
            for frames in episode.read_compressed_frames()
        ]
    )


@pytest.fixture(scope="module")
def base_path(images, tmp_path_factory):
    path = tmp_path_factory.mktemp("statistical") / "scene.safetensors"
    return write_statistical_encoder(path, get_shipped_checkpoint("base", "scene", "lift"), images)


@pytest.fixture
def feed(images, base_path):
    feed = CameraFeed(images, base_path)
    feed.pipeline.start_recalibration(8.0)
    return feed


def test_an_automatic_swap_cancels_the_recalibration(images, ros_home, base_path):
    feed = CameraFeed(images, base_path, auto_swap=True)
    feed.pipeline.start_recalibration(3.0)
    feed.send_frames(20)
    assert feed.send_frames(5 * RATE_HZ, CRACK) == 5 * RATE_HZ
    assert feed.finish_recalibration(CRACK) == "cancelled by a swap"
    assert feed.pipeline.encoder.path == BROKEN and not ros_home.exists()


@pytest.mark.parametrize("is_same", [True, False], ids=["same", "other"])
def test_a_manual_swap_cancels_the_recalibration(feed, is_same, base_path):
    feed.pipeline.swap_encoder(Encoder(base_path if is_same else BROKEN))
    assert feed.finish_recalibration() == "cancelled by a swap"


def test_a_refused_swap_does_not_cancel_the_recalibration(feed, base_path):
    with pytest.raises(PesError, match="trained for the wrist camera"):
        feed.pipeline.swap_encoder(Encoder(get_shipped_checkpoint("base", "wrist", "lift")))
    assert feed.pipeline.is_recalibrating and feed.pipeline.encoder.path == base_path


@pytest.mark.parametrize("fault", FAULTS)
def test_a_one_second_fault_holds_is_rejected_and_is_detected_afterwards(feed, fault, base_path):
    assert feed.send_frames(60) == 60
    assert feed.send_frames(RATE_HZ, FAULTS[fault]) == DEBOUNCE_FRAMES - 1
    assert feed.finish_recalibration() == "done: 20 of 161 frames were outliers"
    assert feed.pipeline.encoder.path != base_path and feed.send_frames(40) == 40
    assert feed.send_frames(10, FAULTS[fault]) == DEBOUNCE_FRAMES - 1


@pytest.mark.parametrize("clean_frame_count", [5, 80])
def test_a_crack_that_persists_is_refused_and_the_hold_stays(feed, clean_frame_count, ros_home):
    feed.send_frames(clean_frame_count)
    assert "frames are outliers" in feed.finish_recalibration(CRACK)
    assert feed.send_frames(10, CRACK) == 0 and not ros_home.exists()


def test_a_new_view_is_held_until_it_is_calibrated_and_then_monitored(feed):
    assert feed.send_frames(60, ZOOM) == DEBOUNCE_FRAMES - 1
    feed.send_frames(RATE_HZ, lambda image: CRACK(ZOOM(image)))
    assert feed.finish_recalibration(ZOOM).startswith("done")
    assert feed.send_frames(40, ZOOM) == 40 - (DEBOUNCE_FRAMES - 1)
    assert feed.send_frames(10, lambda image: CRACK(ZOOM(image))) == DEBOUNCE_FRAMES - 1


@pytest.mark.parametrize("effect", [FAULTS["defocus"], lambda image: image // 60])
def test_a_defocused_or_covered_camera_cannot_become_normal(feed, effect):
    assert "covered or out of focus" in feed.finish_recalibration(effect)
    assert feed.send_frames(10, effect) == 0


def test_a_calibration_that_has_lost_sensitivity_is_refused(images, base_path):
    contaminated = np.array([*images[:100], *map(CRACK, images[100:120])])
    insensitive = calibrate_anomaly_model(contaminated, np.zeros(len(contaminated), int))
    with pytest.raises(PesError, match="detects a crack in 0%"):
        require_sensitivity(insensitive, Encoder(base_path).anomaly_model, images)


def test_frames_that_only_the_previous_monitor_rejects_are_outliers(images, monkeypatch, base_path):
    def accept_all_frames(features, seed_rows, previous):
        return np.ones(len(features.brightness), bool)

    monkeypatch.setattr(robust_calibration, "_grow_inliers", accept_all_frames)
    contaminated = np.array([*images[:100], *map(FAULTS["defocus"], images[100:120])])
    assert calibrate_robustly(contaminated, Encoder(base_path).anomaly_model)[1] == 20


def test_lighting_that_dims_gradually_does_not_become_normal(images, base_path):
    gains = np.geomspace(1, 0.2, 200)[:, None, None, None]
    fading = (np.resize(images, (200, 84, 84, 3)) * gains).astype(np.uint8)
    with pytest.raises(PesError, match="frames are outliers"):
        calibrate_robustly(fading, Encoder(base_path).anomaly_model)


def test_a_checkpoint_that_was_overwritten_meanwhile_is_not_swapped_in(images, tmp_path, base_path):
    feed = CameraFeed(images, shutil.copy(base_path, tmp_path / "scene.safetensors"))
    feed.pipeline.start_recalibration(3.0)
    shutil.copy(BROKEN, tmp_path / "scene.safetensors")
    assert "was overwritten" in feed.finish_recalibration()
    assert feed.pipeline.encoder.label == Encoder(base_path).label


def test_a_long_recalibration_samples_its_whole_duration_in_bounded_memory(monkeypatch, base_path):
    sampled = []

    def record_images(images, previous):
        sampled.extend(images[:, 0, 0, 0])
        return previous, 0

    monkeypatch.setattr(recalibration, "calibrate_robustly", record_images)
    session = recalibration.Recalibration(Encoder(base_path), 600.0)
    for index in count():
        minute = min(index // 1800, 9)
        if session.add_image(np.full((1, 1, 3), minute, np.uint8), index * 10**9 // 30):
            break
    assert len(sampled) <= anomaly_model.MAX_CALIBRATION_FRAMES
    assert np.bincount(sampled) == pytest.approx([450] * 10, abs=12)


def test_the_end_of_a_long_training_episode_counts_in_the_calibration(images, monkeypatch):
    monkeypatch.setattr(anomaly_model, "MAX_CALIBRATION_FRAMES", 60)
    episode = np.concatenate([images[:60], images[:60] // 5])
    calibrated = calibrate_anomaly_model(episode, np.zeros(len(episode), int))
    assert calibrated.compute_anomaly_scores(extract_batch_features(episode[-5:])).max() < 1
