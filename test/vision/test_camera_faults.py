"""Overlay files, rotations of frames, and the names of moved views."""

import os

import cv2
import numpy as np
import pytest
from PIL import Image

from pes_ros.errors import PesError
from pes_ros.vision.faults.camera_fault import CameraFault, FaultInjector
from pes_ros.vision.faults.viewpoint import Viewpoint, move_view, parse_offset

FRAME = np.full((48, 64, 3), (10, 200, 90), np.uint8)
GRAY_LEVEL = 120
ALPHA = np.repeat([[255, 0]], 8, axis=1).repeat(12, axis=0).astype(np.uint8)
"""The left half of an overlay is opaque, and its right half is transparent."""
RGBA = np.dstack([np.where(ALPHA, GRAY_LEVEL, 255)] * 3 + [ALPHA]).astype(np.uint8)


def apply_fault(frame, **fault):
    return FaultInjector(CameraFault(**fault), is_rendered=False)(frame)


def save_rotated_by_exif(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RGBA)).save(path, exif=exif)


def save_gray_16_with_color_key(path):
    Image.fromarray(RGBA[..., 0].astype(np.uint16) * 257).save(path, transparency=65535)


@pytest.mark.parametrize(
    "save_overlay",
    [
        lambda path: Image.fromarray(RGBA).save(path),
        lambda path: Image.fromarray(RGBA).resize((1600, 300), Image.Resampling.NEAREST).save(path),
        lambda path: Image.fromarray(RGBA).quantize().save(path),
        lambda path: Image.fromarray(RGBA).convert("LA").save(path),
        lambda path: Image.fromarray(RGBA[..., :3]).save(path, transparency=(255, 255, 255)),
        lambda path: Image.fromarray(RGBA).save(path, "webp", lossless=True),
        lambda path: cv2.imwrite(str(path), RGBA.astype(np.uint16) * 257),
        save_gray_16_with_color_key,
        save_rotated_by_exif,
    ],
)
def test_an_overlay_has_the_same_effect_however_it_is_saved(tmp_path, save_overlay):
    save_overlay(tmp_path / "overlay.png")
    result = apply_fault(FRAME, overlay=str(tmp_path / "overlay.png"))
    assert np.abs(result[:, :28].astype(int) - GRAY_LEVEL).max() <= 1
    assert (result[:, 36:] == FRAME[:, 36:]).all()
    # The white of the transparent pixels does not leak into the edge.
    assert result[..., 0].max() <= GRAY_LEVEL + 1


def test_partial_alpha_blends_the_color_and_keeps_the_depth_and_the_input(tmp_path):
    Image.new("RGBA", (1, 1), (250, 0, 50, 51)).save(tmp_path / "tint.png")
    frame = np.dstack([FRAME, np.full(FRAME.shape[:2], 77, np.uint8)])
    result = apply_fault(frame, overlay=str(tmp_path / "tint.png"))
    assert (result == (58, 160, 82, 77)).all()
    assert (frame[..., :3] == FRAME).all()


def test_a_jpeg_is_opaque_and_a_changed_file_is_read_again(tmp_path):
    path = tmp_path / "photo.jpg"
    for version, color in enumerate([(200, 30, 30), (30, 30, 200)]):
        Image.new("RGB", (20, 20), color).save(path)
        os.utime(path, (version, version))
        assert np.abs(apply_fault(FRAME, overlay=str(path)).astype(int) - color).max() <= 3


def test_an_unreadable_overlay_is_refused_with_its_path(tmp_path):
    (tmp_path / "text.png").write_text("text")
    Image.fromarray(RGBA).save(tmp_path / "cut.png")
    os.truncate(tmp_path / "cut.png", 50)
    for name, message in (
        ("absent.png", r"absent\.png: No such file"),
        ("text.png", r"text\.png is not an image"),
        ("cut.png", r"cannot read .*cut\.png"),
    ):
        with pytest.raises(PesError, match=message):
            apply_fault(FRAME, overlay=str(tmp_path / name))


@pytest.mark.parametrize(
    ("rotation_deg", "direction"), [((0, 10, 0), (0, -1)), ((10, 0, 0), (1, 0))]
)
def test_a_rotation_moves_the_image_against_the_camera(rotation_deg, direction):
    frame = np.zeros((101, 161, 3), np.uint8)
    frame[49:52, 79:82] = 255
    result = apply_fault(frame, camera_offset=(0, 0, 0, *rotation_deg))
    shift_px = 50.5 / np.tan(np.radians(22.5)) * np.tan(np.radians(10))
    expected = np.add((50, 80), np.multiply(direction, shift_px))
    assert np.argwhere(result[..., 0] > 100).mean(0) == pytest.approx(expected, abs=0.6)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"camera_offset": (0.01, 0, 0, 0, 0, 0)}, "A translation .* needs a simulator"),
        ({"camera_offset": (0, 0, 0, 0, 60, 0)}, "A pan or tilt of over 30 degrees"),
        ({"field_of_view_deg": 60}, "`field_of_view_deg` needs a simulator"),
    ],
)
def test_a_fault_that_no_warp_can_show_is_refused(fault, message):
    with pytest.raises(PesError, match=message):
        apply_fault(FRAME, **fault)


def test_a_view_name_holds_its_offset_and_field_of_view_and_later_ones_replace_them():
    view = move_view("agentview", "-0.05, -0, 1e-5, 0, 10, 0", 62.5)
    assert view == "agentview:-0.05,0,1e-05,0,10,0:fov62.5"
    assert Viewpoint.from_view(view) == Viewpoint("agentview", (-0.05, 0, 1e-5, 0, 10, 0), 62.5)
    assert move_view(view) == view
    assert move_view(view, np.array([0, 0, 0, 1, 2, 3])) == "agentview:0,0,0,1,2,3:fov62.5"
    assert move_view("rig:left") == "rig:left"


@pytest.mark.parametrize("offset", ["1,2,3", "0,0,0,0,0,x", "nan,0,0,0,0,0", "50,0,0,0,0,0", 5])
def test_an_invalid_offset_is_refused(offset):
    with pytest.raises(PesError, match="`camera_offset`"):
        parse_offset(offset)
