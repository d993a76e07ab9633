"""Realigning a stream of simulated images, from a static camera and from a wrist camera."""

from typing import NamedTuple

import cv2
import numpy as np
import pytest

from pes_ros.data.episodes.dataset import Dataset
from pes_ros.errors import PesError
from pes_ros.vision.alignment.calibration import compute_alignment_reference
from pes_ros.vision.alignment.realigner import Realigner
from pes_ros.vision.alignment.reference import AlignmentReference
from pes_ros.vision.lenses.effects import Lens
from pes_ros.vision.lenses.families import FAULT_FAMILIES
from support.reference import warp_image


class View(NamedTuple):
    training_images: np.ndarray
    reference: AlignmentReference
    images: np.ndarray
    """An episode that `reference` was not computed from."""


@pytest.fixture(scope="module", params=["wrist", "scene"])
def view(request, dataset):
    *training_episodes, images = (episode.images[request.param] for episode in Dataset(dataset))
    training_images = np.concatenate(training_episodes)
    return View(training_images, compute_alignment_reference(training_images), images)


def process_images(realigner, images, *bump):
    return [realigner.process_image(warp_image(image, *bump)) for image in images]


def assert_offset(realigner, right_px, down_px, clockwise_deg):
    offset = realigner.warp.offset
    assert (84 * offset.right, 84 * offset.down) == pytest.approx((right_px, down_px), abs=1.5)
    assert offset.clockwise_deg == pytest.approx(clockwise_deg, abs=2)


def read_tensor_group(reference):
    return {name.partition("/")[2]: tensor for name, tensor in reference.to_tensors().items()}


def test_clean_images_pass_unchanged(view):
    realigner = Realigner(view.reference)
    assert all(realigner.process_image(image) is image for image in view.images)


def test_a_bump_is_corrected_from_the_second_image(view):
    realigner = Realigner(view.reference)
    process_images(realigner, view.images[:1], 9, -5, 6)
    assert realigner.is_estimating
    assert realigner.warp is None
    (corrected,) = process_images(realigner, view.images[1:2], 9, -5, 6)
    assert not realigner.is_estimating
    assert_offset(realigner, 9, -5, 6)
    bumped = warp_image(view.images[1], 9, -5, 6)
    assert (
        cv2.absdiff(corrected, view.images[1]).mean()
        < 0.3 * cv2.absdiff(bumped, view.images[1]).mean()
    )


def test_a_second_bump_replaces_the_warp_and_putting_the_camera_back_ends_it(view):
    realigner = Realigner(view.reference)
    process_images(realigner, view.images[:3])
    process_images(realigner, view.images[3:6], -8, -4, 3)
    assert_offset(realigner, -8, -4, 3)
    process_images(realigner, view.images[6:10], 6, -4, -7)
    assert_offset(realigner, 6, -4, -7)
    process_images(realigner, view.images[10:12])
    assert realigner.warp is None


def test_a_camera_that_is_slowly_put_back_is_tracked_until_the_warp_ends(view):
    realigner = Realigner(view.reference)
    for fraction in (*np.linspace(1, 0, 40), *np.zeros(20)):
        process_images(realigner, view.images[:1], 6 * fraction, -5 * fraction)
        assert realigner.warp or realigner.is_estimating or fraction < 0.5
    assert realigner.warp is None


def test_a_warp_outlasts_a_cover_but_not_a_reset(view):
    realigner = Realigner(view.reference)
    process_images(realigner, view.images[:2], 9, -5, 6)
    process_images(realigner, np.zeros_like(view.images[:6]))
    assert not realigner.is_estimating
    assert_offset(realigner, 9, -5, 6)
    realigner.reset()
    assert realigner.warp is None


@pytest.mark.parametrize("family", FAULT_FAMILIES)
def test_a_lens_fault_without_a_bump_gives_no_warp(view, family):
    realigner = Realigner(view.reference)
    for seed in range(3):
        effect = Lens(family, 1.0, seed).create_effect(84, 84)
        realigner.reset()
        for image in view.images[10 * seed :][:3]:
            realigner.process_image(effect(image))
            assert realigner.warp is None


@pytest.mark.parametrize("family", ["light", "grayscale", "defocus", "dust"])
def test_a_bump_is_corrected_under_a_mild_fault(view, family):
    effect = Lens(family, 0.4, 0).create_effect(84, 84)
    realigner = Realigner(view.reference)
    for image in view.images[:4]:
        realigner.process_image(effect(warp_image(image, 9, -5, 6)))
    assert_offset(realigner, 9, -5, 6)


def test_large_rectangular_images_with_depth_are_realigned(view):
    def enlarge_image(image):
        color = cv2.resize(image, (320, 240))
        return np.dstack([color, np.full((240, 320), 90, np.uint8)])

    reference = compute_alignment_reference([enlarge_image(i) for i in view.training_images[::3]])
    realigner = Realigner(reference)
    for image in view.images[:3]:
        corrected = realigner.process_image(enlarge_image(warp_image(image, 7, -5)))
    assert corrected.shape == (240, 320, 4)
    assert (corrected[..., 3] == 90).all()
    assert_offset(realigner, 7, -5 * 240 / 320, 0)
    realigner.reset()
    with pytest.raises(PesError, match="aspect ratio"):
        realigner.process_image(view.images[0])


def test_a_reference_is_deterministic_small_and_survives_storage(view):
    tensors = read_tensor_group(view.reference)
    assert sum(tensor.nbytes for tensor in tensors.values()) < 64_000
    assert AlignmentReference.from_tensors(tensors) == compute_alignment_reference(
        view.training_images
    )
    assert AlignmentReference.from_tensors(tensors) != compute_alignment_reference(view.images)
    assert AlignmentReference.from_tensors({}) is None


@pytest.mark.parametrize("name", ["background", "edges", "line_weights", "line_density"])
def test_a_malformed_reference_is_refused(view, name):
    tensors = read_tensor_group(view.reference)
    with pytest.raises(PesError, match="`alignment` tensors are invalid"):
        AlignmentReference.from_tensors(tensors | {name: tensors[name][..., 1:]})


def test_a_view_with_nothing_fixed_has_no_reference():
    noise = np.random.default_rng(0).integers(0, 256, (30, 84, 84, 3), np.uint8)
    assert compute_alignment_reference(noise) is None
    assert compute_alignment_reference(np.zeros_like(noise)) is None
    assert compute_alignment_reference(noise[:0]) is None


def test_the_first_frames_of_the_episodes_are_always_sampled():
    episode_indices = np.repeat(np.arange(20), 1000)
    read_indices = set()

    class RecordedImages(list):
        def __getitem__(self, index):
            read_indices.add(index)
            return np.zeros((84, 84, 3), np.uint8)

    compute_alignment_reference(RecordedImages(episode_indices), episode_indices)
    assert read_indices >= set(range(0, 20_000, 1000))
    assert len(read_indices) < 600
