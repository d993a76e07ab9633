import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.spatial.transform import Rotation

from support.reference import assert_same_poses, decode_episode_numbers, decode_image_number

MAP_PATH = Path("lerobot.yaml")
SAMPLE = f"lerobot --map {MAP_PATH}"
INFO_PATH = Path("lerobot/meta/info.json")
DATA_PATH = Path("lerobot/data/chunk-000/file-000.parquet")
VIDEO_PATH = Path("lerobot/videos/observation.images.hand/chunk-000/file-000.mp4")
VELOCITY_CHANGES = {
    "action.kind": "velocity",
    "action.position.scale": 400,
    "action.rotation.scale": 200,
}
REACHED_CHANGES = {
    "action.kind": "reached",
    "action.frame": None,
    "action.position": None,
    "action.rotation": None,
}
NON_UNIT_QUATERNION = {"source": "action", "pick": [2, 3, 4, 5], "form": "quaternion_xyzw"}


def compute_sample_poses(steps, y=0.0):
    """The sample's tool points down. It moves 10 mm and rotates 5 degrees per step."""
    half_angles = np.radians(2.5 * np.array(steps))
    return np.array(
        [
            [0.4 + step / 100, y, 0.2, np.cos(half_angle), np.sin(half_angle), 0, 0]
            for step, half_angle in zip(steps, half_angles, strict=True)
        ]
    )


def import_first_episode(pes, map_changes):
    episode, _ = pes.import_episodes(f"lerobot {pes.write_map(MAP_PATH, map_changes)}")
    return episode


def update_info(**changes):
    INFO_PATH.write_text(json.dumps(json.loads(INFO_PATH.read_text()) | changes))


def replace_video_with_link(target):
    VIDEO_PATH.symlink_to(Path(shutil.move(VIDEO_PATH, target)).absolute())


def test_units_poses_images_and_outcomes_are_converted(pes):
    first, second = pes.import_episodes(SAMPLE)
    assert (first.outcome, second.outcome) == ("success", "failure")
    assert (second.info.task_text, second.info.rate_hz) == ("pull the block", 10)
    assert_same_poses(second.states, compute_sample_poses(range(6), y=0.1))
    next_actions = second.compute_action_chunks(1)[:, 0]
    assert_same_poses(next_actions, compute_sample_poses(range(1, 7), y=0.1))
    np.testing.assert_allclose(second.states[:, 7], [1, 0.8, 0.6, 0.4, 0.2, 0])
    assert second.actions[:, 7].tolist() == [1, 1, 1, 0, 0, 0]
    assert decode_episode_numbers(second, "wrist") == list(range(6, 12))
    assert decode_episode_numbers(second, "scene") == list(range(7, 13))


@pytest.mark.parametrize(
    ("changes", "steps"), [(VELOCITY_CHANGES, range(2, 8)), (REACHED_CHANGES, [1, 2, 3, 4, 5, 5])]
)
def test_velocity_and_reached_actions_are_converted(pes, changes, steps):
    assert_same_poses(import_first_episode(pes, changes).actions, compute_sample_poses(steps))


def test_delta_in_the_tool_frame_follows_the_tool(pes):
    episode = import_first_episode(pes, {"action.frame": "tool"})
    yaws = np.radians(5 * np.arange(6))
    # The tool's z axis points down, so the same rotation has the opposite sign in the base frame.
    expected = compute_sample_poses(range(-1, 5))
    expected[:, :3] = episode.states[:, :3] + np.c_[np.cos(yaws), np.sin(yaws), np.zeros(6)] / 100
    assert_same_poses(episode.actions, expected)


def test_world_poses_are_transformed_to_the_base_frame(pes):
    base_rotation = Rotation.from_euler("z", 90, degrees=True)
    base_pose = [0.1, 0.0, 0.05, *base_rotation.as_quat().tolist()]
    changes = {"state.frame": "world", "action.frame": "world", "base_in_world": base_pose}
    episode = import_first_episode(pes, changes)
    for actual, first_step in ((episode.states, 0), (episode.actions, 1)):
        steps = np.arange(first_step, first_step + 6)
        expected = compute_sample_poses(steps - 18)
        expected[:, :3] = [[0, -0.3 - step / 100, 0.15] for step in steps]
        assert_same_poses(actual, expected)


def test_bottom_up_and_bgr_images_are_corrected(pes):
    episode = import_first_episode(pes, {"bgr": ["wrist"], "bottom_up": ["scene"]})
    frames = next(episode.read_compressed_frames())
    assert decode_image_number(frames["wrist"].decode_color()[..., ::-1]) == 0
    assert decode_image_number(frames["scene"].decode_color()[::-1]) == 1


def test_error_without_a_map_shows_the_columns_and_a_template(pes):
    message = pes.get_import_error("lerobot")
    assert "observation.state: 7 values (x, y, z, roll, pitch, yaw, width)" in message
    assert "observation.images.hand: images" in message
    assert "pass it as --map" in message
    Path("blank.yaml").write_text(message[message.index("\nrobot:") :])
    assert "robot.name: expected a string" in pes.get_import_error("lerobot --map blank.yaml")


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"state.position.unit": "m"}, "from the robot's base"),
        ({"state.position.unit": None}, "state.position.unit"),
        ({"action.kind": "absolute"}, "from the measured pose"),
        ({"action.kind": "absolute", "action.frame": "tool"}, "Choose from: base, world."),
        ({"action.rotation.unit": None}, "requires a unit"),
        ({"action.frame": "world"}, "base_in_world"),
        ({"state.gripper.open": 0.085}, "ranges from 0 to 85"),
        ({"state.gripper.pick": ["jaw"]}, "named x, y, z"),
        ({"action.position.pick": [0, 1]}, "expected 3 values"),
        ({"action.rotation": NON_UNIT_QUATERNION}, "length 0.5"),
        ({"action.position.source": "actions"}, "Did you mean 'action'"),
        ({"cameras": {"../up": "observation.images.top"}}, "cannot name a slot"),
        ({"rate_hz": 30}, "10 steps per second"),
        ({"otherwise": "success"}, "Choose from: failure, kept."),
    ],
)
def test_invalid_map_is_rejected(pes, changes, expected_message):
    assert expected_message in pes.get_import_error(f"lerobot {pes.write_map(MAP_PATH, changes)}")


def test_repeated_import_adds_nothing_and_restores_no_discarded_episode(pes):
    first, _ = pes.import_episodes(SAMPLE)
    shutil.move(first.directory, Path("data/discarded", first.directory.name))
    shutil.move("lerobot", "renamed")
    result = pes(f"import renamed --map {MAP_PATH} --out data")
    assert (result["episodes"], result["already_there"]) == (0, 2)
    other_map = pes.write_map(MAP_PATH, {"action.position.scale": 10})
    assert "another map" in pes.get_import_error(f"renamed {other_map}")


def test_import_into_another_robots_dataset_is_rejected(pes):
    pes.import_episodes(SAMPLE)
    assert "cannot mix setups" in pes.get_import_error("robomimic.hdf5")


def test_missing_steps_remain_gaps(pes):
    rows = pq.read_table(DATA_PATH)
    timestamps = rows["timestamp"].to_numpy() + 0.3 * (rows["frame_index"].to_numpy() > 3)
    rows = rows.drop_columns("timestamp").append_column("timestamp", [timestamps])
    pq.write_table(rows, DATA_PATH)
    option = pes.write_map(MAP_PATH, {"cameras": {"scene": "observation.images.top"}})
    assert pes(f"import lerobot {option} --out data")["gaps"]["scene/image_raw/compressed"] == 2


@pytest.mark.parametrize(
    ("corrupt_dataset", "expected_message"),
    [
        (lambda: update_info(codebase_version="v1.6"), "got v1.6"),
        (lambda: update_info(total_episodes=3), "finalize"),
        (lambda: update_info(data_path="../robomimic.hdf5"), "resolves to a path outside"),
        (lambda: update_info(data_path="{chunk_index.real}"), "unknown placeholder"),
        (lambda: replace_video_with_link("outside.mp4"), "resolves to a path outside"),
        (VIDEO_PATH.unlink, "there is no file videos/"),
        (lambda: VIDEO_PATH.write_text("ffconcat version 1.0\nfile other.mp4\n"), "is damaged"),
        (lambda: DATA_PATH.write_bytes(DATA_PATH.read_bytes()[:-100]), "is damaged"),
        (lambda: INFO_PATH.write_text("[]"), "is damaged"),
    ],
)
def test_damaged_dataset_is_rejected(pes, corrupt_dataset, expected_message):
    corrupt_dataset()
    assert expected_message in pes.get_import_error(SAMPLE)


def test_snapshot_in_the_hugging_face_cache_is_imported(pes):
    Path("cache/blobs").mkdir(parents=True)
    replace_video_with_link("cache/blobs/0a1b")
    shutil.move("lerobot", "cache/snapshots/main")
    assert len(pes.import_episodes(f"cache/snapshots/main --map {MAP_PATH}")) == 2
