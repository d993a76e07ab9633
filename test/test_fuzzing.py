"""Corrupted input yields a result or a `PesError`, and never another exception."""

import json
import random
import shutil
from collections import Counter
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest

from pes_ros.data.anchors.anchor_set import AnchorSet
from pes_ros.data.episodes.episode import read_episode
from pes_ros.data.recording.recovery import recover_episodes
from pes_ros.errors import PesError
from pes_ros.messages import images
from pes_ros.messages.serialization import MessageHeader
from pes_ros.runtime.checkpoint import read_checkpoint, write_checkpoint
from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.encoder import Encoder
from support.episodes import make_linear_steps, write_episode

ITERATION_COUNT = 150
FORMAT_1_DIRECTORY = Path(__file__).parent / "formats/1"
LOADERS = {
    "wrist": Encoder,
    "decoder": Decoder,
    "anchors": lambda path: AnchorSet.load(path).get_summary(),
}
INVALID_VALUES = None, -1, 0, 10**12, 0.5, "", "x", [], {}, True


def corrupt_bytes(content, rng):
    """Overwrite, delete or truncate bytes, mostly near the start, where lengths and names are."""
    data = bytearray(content)
    offset = int(len(content) * rng.random() ** 3)
    length = rng.choice([1, 1, 4, 8, 40])
    patches = rng.randbytes(length), b"\xff" * length, bytes(length), b""
    data[offset : offset + length if rng.random() < 0.85 else None] = rng.choice(patches)
    return bytes(data)


def count_outcomes(run_iteration):
    counts = Counter()
    rng = random.Random(0)
    for _ in range(ITERATION_COUNT):
        try:
            run_iteration(rng)
            counts["accepted"] += 1
        except PesError as error:
            counts["rejected"] += bool(str(error))
    assert counts.total() == ITERATION_COUNT
    return counts


@pytest.mark.parametrize("name", LOADERS)
def test_checkpoint_with_corrupted_bytes(tmp_path, name):
    content = (FORMAT_1_DIRECTORY / f"{name}.safetensors").read_bytes()
    path = tmp_path / "file"

    def run_iteration(rng):
        path.write_bytes(corrupt_bytes(content, rng))
        LOADERS[name](path)

    assert count_outcomes(run_iteration)["rejected"] > 0.9 * ITERATION_COUNT


def iterate_key_paths(value, prefix=()):
    for key in value if isinstance(value, dict) else ():
        if key != "provenance":
            yield (*prefix, key)
            yield from iterate_key_paths(value[key], (*prefix, key))


@pytest.mark.parametrize("name", LOADERS)
def test_checkpoint_with_invalid_content_and_valid_checksum(tmp_path, name):
    file = read_checkpoint(FORMAT_1_DIRECTORY / f"{name}.safetensors")
    loaded_keys = [key for key in file.tensors if "weights/" not in key or "state_mean" in key]

    def run_iteration(rng):
        header = json.loads(json.dumps(file.header))
        tensors = dict(file.tensors)
        if rng.random() < 0.5:
            *parents, key = rng.choice(list(iterate_key_paths(header)))
            reduce(getitem, parents, header)[key] = rng.choice(INVALID_VALUES)
        else:
            key = rng.choice(loaded_keys)
            tensor = tensors.pop(key)
            variants = tensor[:1], tensor[None], tensor.ravel(), tensor.astype(bool), np.zeros(())
            tensors |= {key: rng.choice(variants)} if rng.random() < 0.85 else {}
        write_checkpoint(tmp_path / "file", file.kind, header, tensors)
        LOADERS[name](tmp_path / "file")

    assert count_outcomes(run_iteration)["rejected"] > ITERATION_COUNT / 2


def test_corrupted_image_messages():
    header = MessageHeader(1, "camera")
    rng = np.random.default_rng(0)
    small, large = (rng.integers(256, size=(n, n, 3), dtype=np.uint8) for n in (6, 208))

    def decode_and_decompress(raw):
        return images.decompress_image(images.decode_compressed_image(raw)[1])

    depth = rng.random((6, 6))
    for decode, raw in (
        (images.decode_image, images.encode_image(header, small)),
        (images.decode_depth, images.encode_depth(header, depth)),
        (images.decode_compressed_depth, images.encode_compressed_depth(header, depth)),
        *(
            (decode_and_decompress, images.encode_compressed_image(header, image))
            for image in (small, large)
        ),
    ):
        assert (
            count_outcomes(lambda rng, decode=decode, raw=raw: decode(corrupt_bytes(raw, rng)))[
                "rejected"
            ]
            > 20
        )


def test_recovery_of_a_corrupted_bag(tmp_path):
    original = write_episode(tmp_path / "whole/episode", make_linear_steps(6))
    content = (original.directory / "episode.mcap").read_bytes()
    dataset = tmp_path / "data"

    def run_iteration(rng):
        shutil.rmtree(dataset, ignore_errors=True)
        directory = dataset / ".unfinished/episode/episode"
        directory.mkdir(parents=True)
        (directory / "episode.mcap").write_bytes(corrupt_bytes(content, rng))
        for recovered in recover_episodes(dataset):
            assert (read_episode(recovered).states == original.states).all()

    assert count_outcomes(run_iteration)["accepted"]
