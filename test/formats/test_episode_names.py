"""A repeated import recognizes episodes by name, so no release may change a name.

The expected names were produced by the first release (commit b5af674), which wrote format 1.
"""

import shutil
from pathlib import Path

import pytest
from rosbags.rosbag2 import StoragePlugin

from support.lerobot_datasets import write_v2_dataset
from support.robot_bags import TOPIC_MAP, write_bag

LEROBOT_NAMES = ["episode_000000-3b405e818a87-291d", "episode_000001-5bd8c1933b90-291d"]
COLUMN_MAP_WITH_OPTIONAL_KEYS = """
robot: {name: panda, base_frame: link0, tool_point: tcp, gripper: hand}
rate_hz: 20
task: lift the cube
cameras: {scene: obs/agentview_image}
views: {scene: front}
crops: {scene: [0, 0.1, 1, 0.9]}
bgr: [scene]
bottom_up: [scene]
base_in_world: [-0.56, 0, 0.912, 0, 0, 0, 1]
state:
  frame: world
  position: {source: obs/robot0_eef_pos, unit: m}
  rotation: {source: obs/robot0_eef_quat_site, form: quaternion_xyzw}
  gripper: {source: obs/robot0_gripper_qpos, pick: [0], open: 0.04, closed: 0}
action:
  kind: reached
  gripper: {source: actions, pick: [6], open: -1, closed: 1}
success: rewards
otherwise: kept
"""
OPTIONAL_TOPIC_KEYS = {
    "action.kind": "velocity",
    "action.topic": "/twist",
    "action.frame": "tool0",
    "action.scale": [0.4, 1],
    "depth": {"wrist": "/hand/depth"},
}


def assert_recognized(pes, arguments, names):
    """Assert that importing `arguments` adds nothing to a dataset that has episodes of `names`."""
    for name in names:
        Path("data", name).mkdir(parents=True)
        Path("data", name, "episode.mcap").touch()
    result = pes(f"import {arguments} --out data")
    assert (result["episodes"], result["already_there"]) == (0, len(names))


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ("", "demo_1-5250b112192d-af7f"),
        ("--view scene=sideview --image-size-px 32", "demo_1-5250b112192d-dd29"),
    ],
)
def test_robosuite_episode_is_recognized(pes, options, name):
    assert_recognized(pes, f"robomimic.hdf5 {options}", [name])


def test_robomimic_episode_with_a_column_map_is_recognized(pes):
    option = pes.write_map(COLUMN_MAP_WITH_OPTIONAL_KEYS)
    assert_recognized(pes, f"robomimic.hdf5 {option}", ["demo_1-10aef05d095a-2e61"])


@pytest.mark.parametrize(
    ("storage", "path"),
    [
        (StoragePlugin.MCAP, "bag"),
        (StoragePlugin.MCAP, "bag/bag.mcap"),
        (StoragePlugin.SQLITE3, "bag"),
        (StoragePlugin.SQLITE3, "bag/bag.db3"),
    ],
)
def test_bag_keeps_its_name_in_any_storage(pes, storage, path):
    write_bag(storage=storage)
    (episode,) = pes.import_episodes(f"{path} {pes.write_map(TOPIC_MAP)}")
    assert episode.info.id == "bag-e7ab5ea4c421-4a5c"


def test_bag_with_optional_map_keys_is_recognized(pes):
    write_bag()
    option = pes.write_map(TOPIC_MAP, OPTIONAL_TOPIC_KEYS)
    assert_recognized(pes, f"bag {option}", ["bag-e7ab5ea4c421-8bb6"])


def test_lerobot_import_adds_only_the_missing_episode(pes):
    first, second = pes.import_episodes("lerobot --map lerobot.yaml")
    assert [first.info.id, second.info.id] == LEROBOT_NAMES
    shutil.rmtree(second.directory)
    result = pes("import lerobot --map lerobot.yaml --out data")
    assert (result["episodes"], result["already_there"]) == (1, 1)
    assert second.directory.exists()


@pytest.mark.parametrize(
    ("format_name", "out", "settings_hash"),
    [("lerobot", "exported", "3261"), ("robomimic", "exported.hdf5", "25ec")],
)
def test_embedded_map_of_an_export_keeps_its_hash(pes, format_name, out, settings_hash):
    """The content hash is not compared, because it depends on the libraries that export."""
    pes.import_episodes("lerobot --map lerobot.yaml")
    pes(f"export data --format {format_name} --out {out}")
    (episode,) = pes.import_episodes(out, "reimported")
    assert episode.info.id.endswith(f"-{settings_hash}")


def test_inferred_joint_map_keeps_its_hash(pes):
    """Joint-space import is newer than format 1, so this hash is that of its first version."""
    (episode,) = pes.import_episodes(write_v2_dataset(Path("source"), episode_count=1))
    assert episode.info.id.endswith("-a9bb")
