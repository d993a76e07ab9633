"""Adaptation to a moved or replaced camera, from demonstrations without the old view."""

import math
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from pes_ros import adapt_encoder, check_compatibility
from pes_ros.data.samples import adaptation_pairs
from pes_ros.data.samples.adaptation_pairs import load_simultaneous_pairs
from pes_ros.data.samples.views import load_camera_images
from pes_ros.learn.adaptation.teacher import TeacherPolicy
from pes_ros.learn.adaptation.viewpoint.layout_encoder import LayoutEncoder
from pes_ros.learn.adaptation.viewpoint.layouts import register_table_plane
from pes_ros.learn.adaptation.viewpoint.registration import ImagePairs, register_views, warp_images
from pes_ros.learn.training.augmentation import center_crop
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.sim.lazy_renderer import render_on_demand
from support.checkpoints import get_shipped_checkpoint

POLICY_DIRECTORY = get_shipped_checkpoint("base", "decoder", "lift").parent
POLICY = PolicyCheckpoints.from_directory(POLICY_DIRECTORY)
JOINT_POLICY_DIRECTORY = Path(__file__).parents[2] / "formats/2"
OBJECT_OUTLINE = np.array([[-7, -5], [7, -5], [7, -1], [-2, -1], [-2, 6], [-7, 6]])
TABLE_TO_NEW_VIEW = np.array([[0.0, -1.2, 85], [0.8, 0, 5]])


def create_textures(seed, size):
    noise = torch.randn(6, 1, 10, 10, generator=torch.Generator().manual_seed(seed))
    return torch.nn.functional.interpolate(noise, size, mode="bicubic")


def test_registration_finds_any_rotation_and_zoom_and_no_relation_among_unrelated_views():
    cosine, sine = 1.3 * math.cos(2), 1.3 * math.sin(2)
    expected = torch.tensor([[cosine, -sine, 0.1], [sine, cosine, -0.2], [0.05, 0, 1]])
    old_images = create_textures(0, (48, 48))
    new_images = warp_images(old_images, expected.inverse(), (40, 56))[:, 0]
    weights = torch.ones(48, 48)
    registration = register_views(ImagePairs(old_images, new_images, weights), 16, 1.0)
    homography = registration.homography / registration.homography[2, 2]
    assert homography.numpy() == pytest.approx(expected.numpy(), abs=0.06)
    unrelated_pairs = ImagePairs(old_images, create_textures(1, (40, 56))[:, 0], weights)
    assert register_views(unrelated_pairs, 16, 1.0).correlation < registration.correlation / 2


def draw_table(pose, is_new_view, arm_row):
    """Draw an L at `pose` (x, angle), if there is one, and an arm that is off the table's plane."""
    image = np.full((84, 84, 3), 230, np.uint8)
    if pose is not None:
        x, angle = pose
        rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        outline = OBJECT_OUTLINE @ rotation + [50 + 8 * x, 30]
        if is_new_view:
            outline = cv2.transform(outline[None], TABLE_TO_NEW_VIEW)[0]
        cv2.fillPoly(image, [(16 * outline).astype(np.int32)], (170, 110, 40), cv2.LINE_AA, 4)
    image[arm_row : arm_row + 9, slice(0, 20) if is_new_view else slice(5, 15)] = 90
    return image


def create_frames(poses, is_new_view):
    """Return episodes of six frames, in which the object is grasped after the fourth."""
    images = [
        draw_table(pose if step < 4 else None, is_new_view, 12 * step)
        for pose in poses
        for step in range(6)
    ]
    goals = np.repeat(encode_poses(poses), 6, axis=0)
    goals[np.arange(len(goals)) % 6 >= 4] = np.nan
    episode_indices = np.repeat(np.arange(len(poses)), 6)
    return SimpleNamespace(images=np.array(images), goals=goals, episode_indices=episode_indices)


def encode_poses(poses):
    return np.column_stack([poses[:, 0], np.cos(poses[:, 1]), np.sin(poses[:, 1])])


def test_the_layout_encoder_locates_an_object_in_poses_that_no_demonstration_showed():
    poses = np.random.default_rng(0).uniform([-1, -np.pi], [1, np.pi], (125, 2))
    old_poses, demonstrated_poses, test_poses = np.split(poses, [100, 105])
    frames = SimpleNamespace(
        old=create_frames(old_poses, False), new=create_frames(demonstrated_poses, True)
    )
    encoder = LayoutEncoder(
        TeacherPolicy(POLICY, torch.device("cpu")),
        "scene",
        POLICY.encoders["scene"].info.camera,
        frames,
        register_table_plane(frames),
        layout_features=torch.tensor(encode_poses(old_poses)).float(),
    )

    def encode_images(images):
        return encoder(center_crop(torch.from_numpy(np.array(images)))).numpy()

    features = encode_images([draw_table(pose, True, 30) for pose in test_poses])
    assert np.abs(features - encode_poses(test_poses)).mean() < 0.15
    empty_features = encode_images([draw_table(None, True, row) for row in (10, 78)])
    assert np.abs(empty_features).max() < 0.03
    assert not np.array_equal(*empty_features)

    frames.new.images[:] = draw_table(None, True, 30)
    assert register_table_plane(frames) is None


def test_a_camera_that_is_turned_about_its_axis_is_rectified(dataset, tmp_path):
    original = POLICY.encoders["wrist"]
    result = adapt_encoder(
        dataset,
        POLICY_DIRECTORY,
        "wrist",
        tmp_path / "new.safetensors",
        fresh=dataset,
        view=f"{original.info.camera.view}:0,0,0,0,0,90",
        episodes=2,
    )
    assert (result.provenance["method"], result.verdict) == ("homography", "good")
    adapted = Encoder(result.encoder)
    cameras = {"old": original.info.camera, "new": adapted.info.camera}
    images = load_simultaneous_pairs(
        sorted(dataset.iterdir())[3], cameras, render_on_demand, 1
    ).images

    def compute_features(encoder, view):
        projection = POLICY.decoder.slot_specs["wrist"].projection
        return np.array(list(map(encoder, images[view]))) @ projection

    expected = compute_features(original, "old")
    unadapted_error = np.abs(compute_features(original, "new") - expected).mean()
    assert np.abs(compute_features(adapted, "new") - expected).mean() < 0.3 * unadapted_error
    new_scores, old_scores = (
        [
            score.value
            for score in map(adapted.anomaly_model.create_scorer().score_image, images[view])
        ]
        for view in ("new", "old")
    )
    assert np.median(new_scores) < 1 < np.median(old_scores)
    assert adapted.alignment_reference
    checked = check_compatibility(POLICY_DIRECTORY, encoder={"wrist": result.encoder})
    assert checked.slots["wrist"].action_error_ratio < 0.95


def test_the_only_camera_of_a_joint_policy_is_adapted_and_not_good_if_it_sees_noise(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(adaptation_pairs, "_MIN_PAIR_COUNT", 20)
    dataset = JOINT_POLICY_DIRECTORY / "episode"

    def load_noise_images(*arguments):
        return {
            slot: np.random.default_rng(0).integers(256, size=images.shape, dtype=np.uint8)
            for slot, images in load_camera_images(*arguments).items()
        }

    monkeypatch.setattr(adaptation_pairs, "load_camera_images", load_noise_images)
    result = adapt_encoder(
        dataset,
        JOINT_POLICY_DIRECTORY,
        "top",
        tmp_path / "new.safetensors",
        fresh=dataset,
        steps=3,
    )
    assert result.provenance["method"] == "direct"
    assert result.verdict != "good"
