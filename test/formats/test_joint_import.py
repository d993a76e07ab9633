import json
from pathlib import Path

import numpy as np
import pytest

from pes_ros.core.actions import Robot
from support.lerobot_datasets import (
    JOINTS,
    RATE_HZ,
    STEP_COUNT,
    compute_actions,
    compute_states,
    write_v2_dataset,
)
from support.reference import decode_episode_numbers

ROBOT = Robot("arm", joints=("pan", "lift", "gripper"), grippers=("gripper",), units="unstated")
JOINT_MAP = """
robot: {name: arm, joints: [pan, lift, gripper], grippers: [gripper], units: unstated}
cameras: {top: observation.images.top}
state: {source: observation.state}
action: {source: action, kind: absolute}
"""


def compute_deltas(episode_index):
    return compute_actions(episode_index) - compute_states(episode_index) * [1, 1, 0]


def assert_motion(episode, episode_index):
    assert episode.states[:, :3] == pytest.approx(compute_states(episode_index))
    assert episode.actions == pytest.approx(compute_actions(episode_index))


@pytest.mark.parametrize("version", ["v2.0", "v2.1"])
def test_joint_dataset_is_imported_without_a_map(pes, version):
    episodes = pes.import_episodes(write_v2_dataset(Path("source"), version))
    assert len(episodes) == 3
    for index, episode in enumerate(episodes):
        info = episode.info
        assert (info.robot, info.views, info.task_text) == (ROBOT, {"top": "top"}, "push")
        assert_motion(episode, index)
        expected_numbers = [(index + step) % 16 for step in range(STEP_COUNT)]
        assert decode_episode_numbers(episode, "top") == expected_numbers
    assert pes("import source --out data")["already_there"] == 3


def test_positions_are_selected_by_name_among_other_values(pes):
    def add_velocity(values):
        return np.column_stack([np.zeros(STEP_COUNT), values])

    source = write_v2_dataset(
        Path("source"),
        state_names={"motors": ["pan.vel", *JOINTS[::-1]]},
        action_names=["pan.vel", *JOINTS],
        get_states=lambda index: add_velocity(compute_states(index)[:, ::-1]),
        get_actions=lambda index: add_velocity(compute_actions(index)),
    )
    assert_motion(pes.import_episodes(source)[1], 1)


def test_unused_gripper_with_noise_is_accepted(pes):
    noise = np.arange(STEP_COUNT) % 2
    source = write_v2_dataset(
        Path("source"),
        get_states=lambda index: np.column_stack([compute_states(index)[:, :2], 2 + noise]),
        get_actions=lambda index: np.column_stack([compute_actions(index)[:, :2], noise / 50]),
    )
    assert len(pes.import_episodes(source)) == 3


@pytest.mark.parametrize(
    ("keys", "slots"),
    [
        (["left.rgb", "right.rgb"], ["left_rgb", "right_rgb"]),
        (["0", "arm"], ["camera_0", "camera_arm"]),
    ],
)
def test_camera_keys_give_valid_and_distinct_slots(pes, keys, slots):
    cameras = [f"observation.images.{key}" for key in keys]
    episodes = pes.import_episodes(write_v2_dataset(Path("source"), cameras=cameras))
    assert list(episodes[0].info.views) == slots


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"get_actions": compute_deltas}, "not positions that the joint tracks"),
        ({"get_actions": lambda index: np.radians(compute_actions(index))}, "not positions"),
        ({"get_actions": lambda index: compute_actions(index)[:, [1, 0, 2]]}, "not positions"),
        ({"get_actions": lambda index: compute_actions(index) / [1, 1, 52]}, "of gripper range"),
        ({"action_names": ["pan.vel", "lift.vel", "gripper.pos"]}, "pan.vel, lift.vel are not"),
        ({"action_names": ["x", "y", "gripper"], "state_names": ["x", "y", "gripper"]}, "x, y are"),
        ({"action_names": None}, "do not both name their values"),
        ({"action_names": ["pan", "elbow", "gripper"]}, "no value named elbow"),
    ],
)
def test_actions_that_are_not_joint_positions_require_a_map(pes, arguments, expected_message):
    write_v2_dataset(Path("source"), **arguments)
    assert expected_message in pes.get_import_error("source")


@pytest.mark.parametrize(
    ("action", "factor"), [({"kind": "delta"}, 1), ({"kind": "velocity", "scale": 2}, RATE_HZ / 2)]
)
def test_map_converts_deltas_and_velocities(pes, action, factor):
    scale = [factor, factor, 1]
    write_v2_dataset(Path("source"), get_actions=lambda index: compute_deltas(index) * scale)
    option = pes.write_map(JOINT_MAP, {"action": {"source": "action", **action}})
    assert_motion(pes.import_episodes(f"source {option}")[2], 2)


def test_map_converts_to_si_units_and_the_rigs_joint_names(pes):
    write_v2_dataset(Path("source"))
    conversions = {
        "base": {"source": "pan", "source_range": [0, 180], "joint_range": [0, np.pi]},
        "lift": {"scale": -0.01, "offset": 1},
        "gripper": {"scale": 0.001},
    }
    robot = {"name": "arm", "joints": ["lift", "base", "gripper"], "grippers": ["gripper"]}
    option = pes.write_map(JOINT_MAP, {"robot": robot})
    assert "give robot.units" in pes.get_import_error(f"source {option}")
    option = pes.write_map(JOINT_MAP, {"robot": robot, "joint_conversions": conversions})
    episode = pes.import_episodes(f"source {option}")[0]
    assert episode.info.robot.units == "si"
    assert episode.actions[0] == pytest.approx([1.59, np.radians(22), 0.052])


@pytest.mark.parametrize("keeps_embedded_map", [True, False])
def test_joint_export_round_trips_through_lerobot_v3(pes, keeps_embedded_map):
    pes.import_episodes(write_v2_dataset(Path("source")))
    message = pes.get_error("export data --format robomimic --out a.hdf5")
    assert "For joint positions, set --format to lerobot" in message
    assert pes("export data --format lerobot --out exported")["frames"] == 3 * STEP_COUNT
    features = json.loads(Path("exported/meta/info.json").read_text())["features"]
    assert features["action"]["names"] == features["observation.state"]["names"] == JOINTS
    if not keeps_embedded_map:
        Path("exported/meta/pes_ros.json").unlink()
    episode = pes.import_episodes("exported", "reimported")[2]
    assert episode.info.robot == ROBOT
    assert_motion(episode, 2)


@pytest.mark.parametrize("version", ["v20", "v21"])
def test_cartesian_v2_dataset_is_imported_with_its_map(pes, external_data, version):
    directory = external_data / "cases/lerobot_v2"
    assert "x, y, z are not named as joint" in pes.get_import_error(directory / version)
    episodes = pes.import_episodes(f"{directory / version} --map {directory}/map.yaml")
    assert [len(episode) for episode in episodes] == [10] * 3
