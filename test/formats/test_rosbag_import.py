from pathlib import Path

import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin

from pes_ros.messages import images
from support.reference import assert_same_poses, create_numbered_image, decode_episode_numbers
from support.robot_bags import (
    MS,
    START_NS,
    TOPIC_MAP,
    TWIST_MAP_CHANGES,
    compute_tool_pose,
    write_bag,
)


def import_bag(pes, map_changes):
    (episode,) = pes.import_episodes(f"bag {pes.write_map(TOPIC_MAP, map_changes)}")
    return episode


@pytest.mark.parametrize("storage", [StoragePlugin.MCAP, StoragePlugin.SQLITE3])
@pytest.mark.parametrize("topic", ["/pose", "/tf"])
def test_bag_is_imported_in_the_base_frame_with_its_own_stamps(pes, storage, topic):
    write_bag(storage=storage)
    episode = import_bag(pes, {"state.topic": topic})
    times_ms = range(0, 601, 50)
    assert episode.stamps_ns.tolist() == [START_NS + time * MS for time in times_ms]
    assert_same_poses(episode.states, [[*compute_tool_pose(time), 0.75] for time in times_ms])
    expected_actions = [
        [*compute_tool_pose(time, 0.02), 0.75 if time < 300 else 0] for time in times_ms
    ]
    assert_same_poses(episode.interpolate_actions(episode.stamps_ns), expected_actions)
    assert decode_episode_numbers(episode, "wrist") == list(range(13))
    assert decode_episode_numbers(episode, "scene") == list(range(1, 14))
    scene_frame = next(episode.read_compressed_frames())["scene"]
    _, stored_jpeg = images.decode_compressed_image(scene_frame.image)
    assert bytes(stored_jpeg) == bytes(images.compress_image(create_numbered_image(1), "jpeg"))
    assert (episode.outcome, episode.info.task_text) == ("kept", "wipe the table")


def test_twists_in_the_tool_frame_are_scaled_and_time_out(pes):
    write_bag()
    episode = import_bag(pes, TWIST_MAP_CHANGES)
    descent_per_period = [0, 0, 0.5 * 0.4 / 20, 0, 0, 0, 0]
    expected = [compute_tool_pose(time) - descent_per_period for time in range(0, 451, 50)]
    assert_same_poses(episode.actions, expected)


def test_reached_action_is_the_next_measured_pose(pes):
    write_bag()
    episode = import_bag(pes, {"action.kind": "reached", "action.topic": None})
    assert_same_poses(episode.compute_action_chunks(1)[:-1, 0], episode.states[1:, :7])


def test_depth_is_imported(pes):
    write_bag()
    episode = import_bag(pes, {"depth": {"wrist": "/hand/depth"}})
    depth_messages = [frames["wrist"].depth for frames in episode.read_compressed_frames()]
    assert len(depth_messages) == 13
    np.testing.assert_allclose(images.decode_compressed_depth(depth_messages[-1])[1], 0.3)


def test_directory_of_bags_and_a_single_file_give_the_same_episodes(pes):
    write_bag("bags/one")
    write_bag("bags/two", duration_ms=400)
    episodes = pes.import_episodes(f"bags {pes.write_map(TOPIC_MAP)}")
    assert [len(episode) for episode in episodes] == [13, 9]
    assert pes("import bags/two/two.mcap --map map.yaml --out data")["already_there"] == 1


def test_unsynchronized_clocks_are_rejected_unless_arrival_times_are_used(pes):
    write_bag(camera_clock_offset_ms=-5000)
    assert "stamps: arrival" in pes.get_import_error(f"bag {pes.write_map(TOPIC_MAP)}")
    assert len(import_bag(pes, {"stamps": "arrival"})) == 13


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"robot.base_frame": "world"}, "does not connect"),
        ({"state.topic": "/tf", "robot.tool_point": "tcp"}, "from base_link to tcp"),
        ({"state.topic": "/poses"}, "Did you mean '/pose'"),
        ({"action.topic": "/twist"}, "got geometry_msgs/msg/TwistStamped"),
        (TWIST_MAP_CHANGES | {"action.scale": None}, "[1, 1] for SI"),
        ({"state.gripper.pick": ["finger"]}, "elbow, knuckle"),
        ({"cameras.wrist": "/hand/depth"}, "32FC1"),
        ({"rate_hz": None}, "must give rate_hz"),
        ({"max_delay_s": 0}, "max_delay_s must be positive"),
    ],
)
def test_invalid_map_is_rejected(pes, changes, expected_message):
    write_bag()
    assert expected_message in pes.get_import_error(f"bag {pes.write_map(TOPIC_MAP, changes)}")


def test_error_without_a_map_shows_the_topics_and_a_template(pes):
    write_bag()
    message = pes.get_import_error("bag")
    assert "/twist: geometry_msgs/msg/TwistStamped, 21 messages" in message
    Path("blank.yaml").write_text(message[message.index("\nrobot:") :])
    assert "robot.name: expected a string" in pes.get_import_error("bag --map blank.yaml")


def test_truncated_bag_or_link_to_an_outside_file_is_rejected(pes):
    write_bag()
    arguments = f"bag {pes.write_map(TOPIC_MAP)}"
    storage_path = Path("bag/bag.mcap")
    storage_path.symlink_to(storage_path.rename("outside.mcap").absolute())
    assert "resolves to a path outside" in pes.get_import_error(arguments)
    storage_path.unlink()
    storage_path.write_bytes(Path("outside.mcap").read_bytes()[:20_000])
    assert "is damaged" in pes.get_import_error(arguments)


def test_bag_without_images_is_rejected_with_its_topics(pes, external_data):
    message = pes.get_import_error(f"'{external_data}/rosbag2_talker.mcap'")
    assert "/topic: std_msgs/msg/String" in message and "/rosout" in message
