"""Fault detection and the search for a fallback encoder, on recorded Lift images."""

import re
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest

from pes_ros.config.monitor import MonitorSettings
from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.data.episodes.episode import read_episode
from pes_ros.errors import PesError
from pes_ros.runtime.checkpoint import read_checkpoint, write_checkpoint
from pes_ros.runtime.compatibility import SlotContext
from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.encoder_pipeline import EncoderPipeline
from pes_ros.runtime.monitor.anomaly_model import (
    DEBOUNCE_FRAMES,
    calibrate_anomaly_model,
    extract_features,
)
from pes_ros.runtime.monitor.camera_monitor import CameraMonitor
from pes_ros.runtime.monitor.recalibration import write_with_monitor
from pes_ros.runtime.recovery.fallbacks import FallbackEncoders, load_fallback_encoders
from pes_ros.sim.rendering.lighting import sample_lighting
from pes_ros.sim.scene_cache import load_scene
from pes_ros.system.paths import get_share_directory
from pes_ros.vision.lenses.effects import Lens
from support.checkpoints import get_shipped_checkpoint
from support.reference import warp_image

SLOT_SPECS = Decoder(get_shipped_checkpoint("base", "decoder", "lift")).slot_specs
SCENE_SLOT = SlotContext(name="scene", slot_specs={"scene": SLOT_SPECS["scene"]})


def create_effect(lens_text):
    return Lens.from_text(lens_text).create_effect(84, 84)


def load_encoder(policy, slot="scene"):
    return Encoder(get_shipped_checkpoint(policy, slot, "lift"))


def create_monitor(**settings):
    return CameraMonitor(load_encoder("base"), MonitorSettings(**settings))


def process_images(monitor, images, effect=np.copy):
    for image in images:
        monitor.process_image(effect(image), SCENE_SLOT)
    return monitor


def compute_max_score(encoder, image):
    return encoder.anomaly_model.compute_anomaly_scores(extract_features(image)).max()


def read_images(episode, slot, count=None):
    return [
        frames[slot].decode_color() for frames in islice(episode.read_compressed_frames(), count)
    ]


@pytest.fixture(scope="module")
def episode(dataset):
    return read_episode(list_episode_directories(dataset)[0])


@pytest.fixture(scope="module")
def images(episode):
    return read_images(episode, "scene")


@pytest.mark.parametrize(
    ("effect", "pattern"),
    [
        (create_effect("broken:1:5"), "crack"),
        (create_effect("blur:3"), "focus"),
        (lambda image: warp_image(image, 2, -6), "moved|view"),
        (lambda image: cv2.circle(image, (40, 50), 38, (90, 50, 40), -1), "occluded|covered"),
        (lambda image: image // 5, "dark"),
    ],
    ids=["cracked", "defocused", "bumped", "covered", "dark"],
)
def test_a_fault_is_set_at_its_third_frame_and_cleared_after_three_normal_ones(
    images, effect, pattern
):
    monitor = process_images(create_monitor(), images)
    faulty_images = [effect(image.copy()) for image in images[: DEBOUNCE_FRAMES - 1]]
    assert not process_images(monitor, faulty_images).is_holding
    assert process_images(monitor, faulty_images[:1]).is_holding
    assert re.search(pattern, monitor.describe_fault())
    assert process_images(monitor, images[: DEBOUNCE_FRAMES - 1]).is_holding
    assert not process_images(monitor, images[:1]).is_holding


def test_the_other_cameras_images_are_a_fault(episode):
    assert process_images(create_monitor(), read_images(episode, "wrist", 3)).is_holding


def test_a_change_of_lighting_is_not_a_fault(episode):
    monitor = create_monitor()
    _, renderer = load_scene("lift")
    for seed in range(12):
        for snapshot in episode.snapshots[seed : seed + 12 : 3]:
            image = renderer.render_image(snapshot, "agentview", 84, sample_lighting(seed))
            monitor.process_image(image)
            assert not monitor.fault


def test_warn_reports_without_holding_and_off_reports_nothing(images):
    warning = process_images(create_monitor(monitor="warn"), images, create_effect("broken"))
    disabled = process_images(create_monitor(monitor="off"), images, create_effect("broken"))
    assert warning.describe_fault()
    assert not warning.is_holding
    assert not disabled.describe_fault()


def test_a_matching_fallback_is_recommended_and_swapped_in_only_with_auto_swap(images):
    known_crack = create_effect("broken")
    unknown_crack = create_effect("broken:1:9")
    fallback_path = get_shipped_checkpoint("broken", "scene", "lift")
    monitor = create_monitor()
    monitor.fallbacks = FallbackEncoders(
        from_directory=load_fallback_encoders(get_share_directory() / "models")
    )
    process_images(monitor, images[:4], unknown_crack)
    assert "no fallback encoder matches" in monitor.describe_fault()
    assert process_images(monitor, images[:4], known_crack).is_holding
    assert f"{fallback_path} matches" in monitor.describe_fault()
    monitor.settings = replace(monitor.settings, auto_swap=True)
    assert not process_images(monitor, images[:1], known_crack).is_holding
    assert monitor.encoder.path == fallback_path
    assert process_images(monitor, images[:4], unknown_crack).is_holding


@pytest.mark.parametrize(("strength", "is_swapped"), [(1, True), (1.25, False)])
def test_a_fallback_for_a_weaker_crack_is_not_swapped_in(episode, strength, is_swapped):
    fallback = load_encoder("broken", "wrist")
    monitor = CameraMonitor(load_encoder("base", "wrist"), MonitorSettings(auto_swap=True))
    monitor.fallbacks = FallbackEncoders(from_directory=[fallback])
    slot = SlotContext(name="wrist", slot_specs=SLOT_SPECS)
    for image in map(create_effect(f"broken:{strength}"), read_images(episode, "wrist", 10)):
        monitor.process_image(image, slot)
    assert compute_max_score(fallback, image) < 1
    assert (monitor.encoder is fallback, monitor.is_holding) == (is_swapped, not is_swapped)


@pytest.mark.parametrize("difference", ["crop", "slot"])
def test_a_fallback_for_another_crop_or_slot_is_not_swapped_in(images, difference):
    fallback = load_encoder("broken")
    if difference == "crop":
        camera = replace(fallback.info.camera, crop=(0.2, 0, 1, 1))
        fallback.info = replace(fallback.info, camera=camera)
    else:
        fallback.info = replace(fallback.info, slot="wrist")
    monitor = create_monitor(auto_swap=True)
    monitor.fallbacks = FallbackEncoders(from_directory=[fallback])
    slot = replace(SCENE_SLOT, slot_specs=dict.fromkeys(SLOT_SPECS, SLOT_SPECS["scene"]))
    for image in map(create_effect("broken"), images[:5]):
        monitor.process_image(image, slot)
    assert monitor.is_holding
    assert "no fallback encoder matches" in monitor.describe_fault()


def test_a_recalibrated_copy_is_the_same_encoder_with_another_anomaly_model(images, tmp_path):
    shifted_images = np.array([warp_image(image, 0, 8) for image in images])
    original = load_encoder("base")
    model = calibrate_anomaly_model(shifted_images, np.zeros(len(shifted_images), int))
    write_with_monitor(read_checkpoint(original.path), model, tmp_path / "encoder")
    recalibrated = Encoder(tmp_path / "encoder")
    assert recalibrated.label == original.label
    assert (recalibrated(shifted_images[0]) == original(shifted_images[0])).all()
    assert compute_max_score(recalibrated, shifted_images[5]) < 1
    assert compute_max_score(recalibrated, images[5]) > 1


def test_a_damaged_calibration_and_a_directory_without_encoders_are_refused(tmp_path):
    with pytest.raises(PesError, match="no encoder with a calibrated monitor"):
        load_fallback_encoders(tmp_path)
    checkpoint = read_checkpoint(get_shipped_checkpoint("base", "scene"))
    tensors = checkpoint.tensors | {"monitor/thresholds": np.full(5, np.nan)}
    write_checkpoint(tmp_path / "encoder", "encoder", checkpoint.header, tensors)
    with pytest.raises(PesError, match="calibration is damaged"):
        Encoder(tmp_path / "encoder")


@pytest.mark.parametrize("auto_swap", [False, True])
def test_while_the_monitor_is_settled_the_next_frame_causes_no_hold_or_swap(images, auto_swap):
    monitor = create_monitor(auto_swap=auto_swap)
    monitor.fallbacks = FallbackEncoders(
        from_directory=load_fallback_encoders(get_share_directory() / "models/lift")
    )
    apply_crack = create_effect("broken")
    unsettled_count = 0
    for index, image in enumerate(images):
        was_settled = monitor.is_settled
        previous_encoder = monitor.encoder
        monitor.process_image(apply_crack(image) if index % 16 > 7 else image, SCENE_SLOT)
        assert not was_settled or (monitor.encoder is previous_encoder and not monitor.is_holding)
        unsettled_count += not was_settled
    assert 0 < unsettled_count < len(images)


def test_a_latent_is_emitted_before_the_monitor_runs_unless_it_may_be_withheld(images):
    pipeline = EncoderPipeline("scene", load_encoder("base"), MonitorSettings())
    scores_at_emission = []
    outputs = [
        pipeline.process_image(
            image // 5,
            on_latent=lambda _: scores_at_emission.append(pipeline.monitor.anomaly_score),
        )
        for image in images[:DEBOUNCE_FRAMES]
    ]
    assert scores_at_emission == [None, outputs[0].monitor_status.anomaly_score]
    assert [output.latent is None for output in outputs] == [False, False, True]
    assert outputs[-1].monitor_status.is_holding
