"""Oversized input is rejected quickly, by a process whose memory limit could not hold it."""

import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest

from pes_ros.errors import PesError
from pes_ros.messages import images
from pes_ros.messages.serialization import MessageHeader, encode_stamped_message
from support import episodes
from support.episodes import make_linear_steps, write_episode

# OpenCV is imported first, as a host program may do, so that no setting of ours can affect it.
DECOMPRESS_SCRIPT = (
    "import cv2, numpy; from pes_ros.messages.images import decompress_image;"
    "decompress_image(numpy.fromfile('png', 'u1'))"
)
RESOURCE_LIMITS = "prlimit", "--data=1500000000", "--cpu=30"


def run_failing_script(directory, code, *arguments):
    command = [*RESOURCE_LIMITS, sys.executable, "-c", code, *map(str, arguments)]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert process.returncode == 1, process.stderr
    return process.stderr


def run_failing_command(directory, line):
    stderr = run_failing_script(
        directory, "from pes_ros.cli.main import main; exit(main())", *line.split()
    )
    assert "Traceback" not in stderr
    return stderr


def test_oversized_checkpoint_is_rejected(tmp_path):
    with (tmp_path / "huge.safetensors").open("wb") as file:
        file.truncate(50 * 10**9)
    assert "limit is 2,000,000,000" in run_failing_command(tmp_path, "inspect huge.safetensors")


@pytest.mark.parametrize(
    ("options", "message"),
    [("--count 1000000", "limit is 20,000"), ("--image-size-px 1024", "smaller --count")],
)
def test_oversized_anchor_set_is_rejected(dataset, tmp_path, options, message):
    assert message in run_failing_command(
        tmp_path, f"anchors {dataset} --out a.safetensors {options}"
    )


def test_episode_spanning_a_clock_jump_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(episodes, "PERIOD_NS", 10**16)
    monkeypatch.setattr(episodes, "read_episode", lambda _: None)
    write_episode(tmp_path / "data/jump", make_linear_steps(12))
    assert "limit is 14,400" in run_failing_command(tmp_path, "anchors data --out a.safetensors")


def test_fifth_camera_is_rejected(tmp_path):
    write_episode(
        tmp_path / "data/one", make_linear_steps(3), views={name: name for name in "abcde"}
    )
    assert "limit is 4, got 5" in run_failing_command(tmp_path, "train data --out policy")


@pytest.mark.parametrize("case", ["aliases", "nesting", "length"])
def test_yaml_bomb_is_rejected(tmp_path, case):
    aliases = "".join(f"  - &{n + 1} [{f'*{n}, ' * 9}]\n" for n in range(14))
    content_by_case = {
        "aliases": f"cameras:\n  - &0 x\n{aliases}",
        "nesting": "[" * 1000,
        "length": "#" * 2**20,
    }
    (tmp_path / "rig.yaml").write_text(content_by_case[case])
    stderr = run_failing_command(tmp_path, "collect --task lift --out data --config rig.yaml")
    assert "rig.yaml" in stderr and len(stderr) < 2000


def test_png_header_with_900_megapixels_is_rejected(tmp_path):
    png = bytearray(images.compress_image(np.zeros((4, 4, 3), np.uint8)))
    png[16:24] = struct.pack(">II", 30_000, 30_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "png").write_bytes(png)
    assert "PesError: A compressed image has over 67,108,864 pixels" in run_failing_script(
        tmp_path, DECOMPRESS_SCRIPT
    )


def test_png_chunk_length_of_two_gigabytes_is_rejected(tmp_path):
    png = bytearray(images.compress_image(np.zeros((4, 4, 3), np.uint8)))
    png[33] = 0x7F
    (tmp_path / "png").write_bytes(png)
    assert "PesError: A compressed image is damaged" in run_failing_script(
        tmp_path, DECOMPRESS_SCRIPT
    )


def test_oversized_raw_image_is_rejected():
    fields = 30_000, 30_000, "rgb8", 0, 90_000, np.zeros(3, np.uint8)
    with pytest.raises(PesError, match="limit is 67,108,864"):
        images.decode_image(encode_stamped_message(images.IMAGE, MessageHeader(0, ""), *fields))
