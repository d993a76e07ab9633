"""A harm model, trained for a shipped policy: its scores, its storage and its recalibration."""

import shutil
from itertools import cycle

import cv2
import numpy as np
import pytest

from pes_ros.errors import PesError
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.monitoring import pipeline
from pes_ros.runtime.checkpoint import read_checkpoint, write_checkpoint
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.monitor.harm_model import HarmModel
from pes_ros.runtime.monitor.recalibration import recalibrate_model
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints, get_fallback_path
from pes_ros.system.paths import get_shipped_policy_path
from pes_ros.vision.lenses.effects import Lens
from support.checkpoints import get_shipped_checkpoint

BASE_POLICY = get_shipped_policy_path("lift", "base")
CRACK = Lens("crack", 1.3, 2).create_effect(84, 84)
ZOOM = Lens("zoom").create_effect(84, 84)


def cover_center(image):
    return cv2.circle(image.copy(), (40, 46), 30, (90, 50, 40), -1)


def score_images(model, images, effect=np.copy):
    scorer = model.create_scorer()
    return [scorer.score_image(effect(image)) for image in images]


def get_alarm_rate(model, images, effect=np.copy):
    return np.mean([score.value > 1 for score in score_images(model, images, effect)])


@pytest.fixture(scope="module")
def policy_directory(training_set, tmp_path_factory):
    """The scene slot's fallback is a copy of its encoder. The training is the shortest there is."""
    directory = shutil.copytree(BASE_POLICY, tmp_path_factory.mktemp("policies") / "base")
    fallback_path = get_fallback_path(directory, "scene")
    fallback_path.parent.mkdir(exist_ok=True)
    shutil.copy(directory / "scene.safetensors", fallback_path)
    pipeline.train_monitors(directory, training_set, TrainingConfig(steps=pipeline.MIN_STEP_COUNT))
    return directory


@pytest.fixture(scope="module")
def model(policy_directory):
    return Encoder(policy_directory / "scene.safetensors").anomaly_model


@pytest.fixture(scope="module")
def images(training_set):
    return np.array(training_set.images["scene"][::3][:60])


def test_every_encoder_gets_a_harm_model_and_keeps_its_label(policy_directory, model):
    for slot, encoder in PolicyCheckpoints.from_directory(policy_directory).encoders.items():
        assert isinstance(encoder.anomaly_model, HarmModel)
        assert encoder.label == Encoder(get_shipped_checkpoint("base", slot, "lift")).label
    fallback = Encoder(get_fallback_path(policy_directory, "scene"))
    assert fallback.anomaly_model.threshold > model.threshold


@pytest.mark.parametrize("settings", [{"steps": 999}, {"blind": True}], ids=str)
def test_a_short_or_blind_training_keeps_its_checkpoints(training_set, tmp_path, settings):
    directory = shutil.copytree(BASE_POLICY, tmp_path / "base")
    pipeline.train_monitors(directory, training_set, TrainingConfig(**settings))
    for path in directory.glob("*.safetensors"):
        assert path.read_bytes() == (BASE_POLICY / path.name).read_bytes()


@pytest.mark.parametrize("lens", [Lens(), Lens("noise", 0.1)], ids=str)
def test_clean_frames_and_slight_noise_raise_no_alarm(model, images, lens):
    assert get_alarm_rate(model, images, lens.create_effect(84, 84)) == 0


@pytest.mark.parametrize(
    "effect",
    [CRACK, cover_center, np.zeros_like, np.flipud],
    ids=["crack", "cover", "black", "flip"],
)
def test_a_harmful_fault_raises_an_alarm(model, images, effect):
    assert get_alarm_rate(model, images[::4], effect) == 1


def test_another_camera_raises_an_alarm(model, training_set):
    assert get_alarm_rate(model, training_set.images["wrist"][::20]) == 1


def test_the_description_names_the_cause(model, images):
    assert "cracked" in score_images(model, images[:1], CRACK)[0].description
    assert score_images(model, images[:1])[0].description == ""


def test_flicker_is_a_fault_in_its_normal_frames_too(model, images):
    gains = cycle([1, 0])
    scores = score_images(model, images[:12], lambda image: image * next(gains))
    assert all(score.value > 1 for score in scores[3:])
    assert "flickers" in scores[-2].description


@pytest.mark.parametrize("name", ["template", "head.1", "normal_summary"])
def test_a_malformed_tensor_is_refused(policy_directory, tmp_path, name):
    checkpoint = read_checkpoint(policy_directory / "scene.safetensors")
    tensors = checkpoint.tensors | {f"monitor/{name}": checkpoint.tensors[f"monitor/{name}"][1:]}
    write_checkpoint(tmp_path / "scene.safetensors", "encoder", checkpoint.header, tensors)
    with pytest.raises(PesError, match="calibration is damaged"):
        Encoder(tmp_path / "scene.safetensors")


def test_recalibration_makes_a_new_view_normal_but_not_a_brief_fault(model, images):
    zoomed = np.array(list(map(ZOOM, images)))
    contaminated = np.array([*zoomed[:30], *map(cover_center, zoomed[30:38]), *zoomed[38:]])
    recalibrated, outlier_count = recalibrate_model(contaminated, model)
    assert outlier_count == 8
    assert get_alarm_rate(model, zoomed) > 0.9 and get_alarm_rate(recalibrated, zoomed) == 0
    assert get_alarm_rate(recalibrated, zoomed[::4], CRACK) == 1


@pytest.mark.parametrize(
    ("effect", "first_index", "reason"),
    [
        (CRACK, 0, "cracked"),
        (np.zeros_like, 0, "covered or out of focus"),
        (cover_center, 20, "frames are outliers"),
    ],
    ids=["crack", "black", "cover"],
)
def test_recalibration_refuses_a_lasting_fault(model, images, effect, first_index, reason):
    frames = np.array([*images[:first_index], *map(effect, images[first_index:])])
    with pytest.raises(PesError, match=reason):
        recalibrate_model(frames, model)
