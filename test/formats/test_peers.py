"""Tests against robomimic and LeRobot themselves, each installed in a separate environment."""

import json
import os
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from support.recordings import compute_commanded_action, compute_measured_state, record_episode
from support.reference import assert_same_poses, decode_episode_numbers, decode_image_number

TIMES_MS = [*range(0, 500, 50), *range(0, 300, 50)]
IMAGE_NUMBERS = [*range(10), *range(6)]
EXPECTED_STATES = np.array([compute_measured_state(time) for time in TIMES_MS])
EXPECTED_ACTIONS = np.array([compute_commanded_action(time + 50) for time in TIMES_MS])


def run_peer_script(name, *arguments):
    """Run peers/`name`.py with the interpreter of the tool that ends its name."""
    variable = f"PES_{name.partition('_')[2].upper()}_PYTHON"
    if variable not in os.environ:
        pytest.skip(f"{variable} is not set to an interpreter that has the tool")
    script_path = Path(__file__).parent / "peers" / f"{name}.py"
    environment = {
        key: value
        for key, value in os.environ.items()
        if key not in ("PYTHONPATH", "LD_LIBRARY_PATH")
    }
    subprocess.run([os.environ[variable], script_path, *arguments], env=environment, check=True)


def export_and_load(pes, format_name, out):
    """Return the arrays that the tool's own loader reads from an export."""
    record_episode("a", TIMES_MS[:10])
    record_episode("b", TIMES_MS[10:])
    pes(f"export ours --format {format_name} --out {out}")
    run_peer_script(f"read_{format_name}", out, "loaded.npz")
    return np.load("loaded.npz")


def test_lerobot_loads_and_edits_an_export(pes):
    arrays = export_and_load(pes, "lerobot", "out")
    assert_same_poses(arrays["states"], EXPECTED_STATES)
    assert_same_poses(arrays["actions"], EXPECTED_ACTIONS)
    assert [decode_image_number(image) for image in arrays["wrist"]] == IMAGE_NUMBERS
    assert arrays["tasks"].tolist() == ["task a"] * 10 + ["task b"] * 6
    np.testing.assert_allclose(arrays["mean_action"], arrays["actions"].mean(axis=0), atol=1e-6)
    assert arrays["frames_without_the_first_episode"] == 6


def test_robomimic_validates_and_loads_an_export(pes):
    arrays = export_and_load(pes, "robomimic", "out.hdf5")
    np.testing.assert_allclose(arrays["positions"], EXPECTED_STATES[:, :3])
    np.testing.assert_allclose(arrays["targets"][:, :3], EXPECTED_ACTIONS[:, :3])
    assert [decode_image_number(image) for image in arrays["wrist"]] == IMAGE_NUMBERS


def test_dataset_written_by_lerobot_is_imported(pes):
    run_peer_script("write_lerobot", "written")
    _, episode = pes.import_episodes("written --map lerobot.yaml")
    assert decode_episode_numbers(episode, "wrist") == list(range(6, 12))


@pytest.mark.parametrize(
    "setup", ["UR5e delta base", "Sawyer delta world", "Panda absolute base", "UR5e absolute world"]
)
def test_other_arms_and_controller_settings_give_robosuites_targets(pes, setup):
    run_peer_script("write_robomimic", ".", *setup.split())
    (episode,) = pes.import_episodes("robomimic.hdf5")
    assert_same_poses(episode.actions, json.loads(Path("robomimic.json").read_text()), atol=2e-3)
    with h5py.File("robomimic.hdf5") as file:
        assert file["data/demo_1/actions"][-1, -1] == -1
    assert episode.states[-1, 7] > episode.states[5, 7] + 0.4
