"""The built-in lens effects, and lenses from other packages."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.ndimage import correlate1d, map_coordinates

from pes_ros.errors import PesError
from pes_ros.runtime.checkpoint import read_checkpoint, write_checkpoint
from pes_ros.runtime.encoder import Encoder
from pes_ros.validation.parser import parse_value
from pes_ros.vision.lenses.effects import LENSES, Lens
from pes_ros.vision.preprocessing import Camera, ImagePreprocessor
from support.checkpoints import get_shipped_checkpoint

EFFECTS = [name for name in LENSES if name != "none"]


def create_image(height=84, width=84):
    coarse = np.random.default_rng(0).integers(30, 226, (9, 9, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_LINEAR)


def apply_lens(image, *lens):
    return Lens(*lens).create_effect(*image.shape[:2])(image)


def compute_difference(first, second):
    return np.abs(first.astype(float) - second)


def test_fisheye_samples_at_r_plus_half_r_cubed_and_fills_the_corners_uniformly():
    image = create_image()
    y, x = np.mgrid[-1:1:84j, -1:1:84j]
    radius = np.hypot(x, y)
    angle = np.arctan2(y, x)
    source = [
        ((radius + 0.5 * radius**3) * project(angle) + 1) * 41.5 for project in (np.sin, np.cos)
    ]
    expected = map_coordinates(image[..., 0].astype(float), source, order=1, mode="nearest")
    result = apply_lens(image, "fisheye")
    assert compute_difference(result[..., 0], expected)[radius <= 1].max() < 1.5
    assert (result[(radius > 1) & (x > 0) & (y < 0)] == image[0, -1]).all()


def test_mask_zeroes_14_pixels_at_the_top_left():
    changed = compute_difference(apply_lens(create_image(), "mask"), create_image()).any(axis=2)
    assert changed[:14, :14].all() and changed.sum() == 14 * 14
    assert not apply_lens(create_image(), "mask")[:14, :14].any()


def test_zoom_is_the_central_60_pixels_resized():
    expected = cv2.resize(create_image()[12:72, 12:72], (84, 84), interpolation=cv2.INTER_LINEAR)
    assert compute_difference(apply_lens(create_image(), "zoom"), expected).max() <= 1


def test_blur_is_a_5_by_5_gaussian_of_sigma_2():
    image = np.random.default_rng(0).integers(0, 256, (84, 84, 3), np.uint8)
    kernel = np.exp(-(np.arange(-2, 3) ** 2) / 8)
    expected = image.astype(float)
    for axis in (0, 1):
        expected = correlate1d(expected, kernel / kernel.sum(), axis, mode="mirror")
    assert compute_difference(apply_lens(image, "blur"), expected).max() < 1.5


def test_noise_has_sigma_3_percent_differs_in_each_frame_and_clips():
    noise = Lens("noise").create_effect(84, 84)
    first = noise(create_image())
    second = noise(create_image())
    assert (first.astype(float) - create_image()).std() == pytest.approx(0.03 * 255, rel=0.03)
    assert (first != second).mean() > 0.9
    assert noise(np.full((84, 84, 3), 255, np.uint8)).min() > 200


def test_a_crack_depends_on_its_seed_alone_and_causes_refraction_and_glare():
    assert (apply_lens(create_image(), "broken") == apply_lens(create_image(), "broken")).all()
    assert (
        compute_difference(
            apply_lens(create_image(), "broken"), apply_lens(create_image(), "broken", 1, 1)
        ).mean()
        > 10
    )
    black, spot = np.zeros((2, 84, 84, 3), np.uint8)
    glare = apply_lens(black, "broken")
    assert glare.max() > 230
    spot[10:30, 10:30] = 255
    is_lit = compute_difference(apply_lens(spot, "broken"), glare).any(axis=2)
    assert is_lit[~spot[..., 0].astype(bool)].sum() > 20


@pytest.mark.parametrize("name", EFFECTS)
def test_strength_zero_changes_nothing_and_the_change_grows_with_strength(name):
    is_complete_at_one = name in ("grayscale", "channel_swap")
    changes = [
        compute_difference(apply_lens(create_image(), name, strength), create_image()).mean()
        for strength in ((0, 0.5, 1) if is_complete_at_one else (0, 0.5, 1, 2))
    ]
    assert changes[0] == 0 and (np.diff(changes) > 0).all()


@pytest.mark.parametrize("name", sorted(set(EFFECTS) - {"noise"}))
def test_a_lens_is_the_same_at_a_higher_resolution(name):
    large = cv2.resize(
        apply_lens(create_image(336, 336), name), (84, 84), interpolation=cv2.INTER_AREA
    )
    assert compute_difference(large, apply_lens(create_image(), name)).mean() < 5


@pytest.mark.parametrize("name", EFFECTS)
def test_a_lens_accepts_a_wide_image_and_does_not_modify_it(name):
    image = create_image(90, 161)
    result = apply_lens(image, name)
    assert (result.shape, result.dtype) == (image.shape, np.uint8)
    assert (image == create_image(90, 161)).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [("fishey", "Did you mean 'fisheye'"), ("blur:x", "NAME"), ("blur:nan", "strength")],
)
def test_an_invalid_lens_is_refused_with_the_reason(text, message):
    with pytest.raises(PesError, match=message):
        Lens.from_text(text)


PLUGIN_SOURCE = """
import numpy as np

def create_invert(lens, height, width):
    return lambda image: np.subtract(255, image, out=image)

def create_gray(lens, height, width):
    return lambda image: image.mean(-1)
"""


@pytest.fixture
def lens_plugin(tmp_path, monkeypatch):
    """An installed package with the lenses `invert` and `gray`."""
    (tmp_path / "example_lenses.py").write_text(PLUGIN_SOURCE)
    metadata_directory = tmp_path / "example_lenses-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: example-lenses\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(
        "[pes_ros.lenses]\n"
        "invert = example_lenses:create_invert\n"
        "gray = example_lenses:create_gray\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    # The registry caches the entry points, and the original cache is restored afterwards.
    assert "invert" not in LENSES
    monkeypatch.delitem(vars(LENSES), "_plugin_references")


def test_a_plugin_lens_applies_to_a_copy_of_the_image(lens_plugin):
    camera = parse_value(Camera, {"view": "any", "lens": "invert"})
    image = create_image()
    assert (ImagePreprocessor(camera).apply_lens(image) == 255 - create_image()).all()
    assert (image == create_image()).all()
    assert (apply_lens(image, "invert", 0) == image).all()


def test_a_plugin_lens_with_an_invalid_output_is_refused_by_name(lens_plugin):
    with pytest.raises(PesError, match=r"lens 'gray' must return .* \(84, 84, 3\), got float64"):
        apply_lens(create_image(), "gray")


def test_an_encoder_runs_without_the_lens_plugin_that_it_was_trained_with(tmp_path):
    original = Encoder(get_shipped_checkpoint("base", "wrist"))
    info = replace(original.info, camera=replace(original.info.camera, lens="frost"))
    write_checkpoint(tmp_path / "encoder", "encoder", info, read_checkpoint(original.path).tensors)
    encoder = Encoder(tmp_path / "encoder")
    assert (encoder(create_image()) == original(create_image())).all()
    with pytest.raises(PesError, match="Unknown lens 'frost'"):
        ImagePreprocessor(encoder.info.camera)
    with pytest.raises(PesError, match="Unknown lens 'frost'"):
        parse_value(Camera, {"view": "any", "lens": "frost"})
