"""Intact bags with unusual stamps or values."""

import cv2
import numpy as np
import pytest

from pes_ros.messages import codecs, images
from pes_ros.messages.serialization import (
    MessageHeader,
    create_message,
    encode_stamped_message,
    serialize_message,
    shift_stamp,
)
from support.robot_bags import (
    MS,
    START_NS,
    TOPIC_MAP,
    RecordedMessage,
    compute_tool_pose,
    create_messages,
    write_bag,
    write_messages,
)

MESSAGES = create_messages(duration_ms=1000)
MESSAGE_TIMES_MS = range(0, 1001, 10)
CAMERA_TOPICS = "/hand/image_raw", "/hand/depth", "/top/image_raw/compressed"
ROBOT_TOPICS = "/pose", "/joint_states"
ALL_SENSOR_TOPICS = *ROBOT_TOPICS, *CAMERA_TOPICS
SIM_START_NS = 12_000 * MS
DEPTH_CHANGES = {"depth": {"wrist": "/hand/depth"}}


def shift_stamps(messages, topics, get_offset_ms):
    """Shift the stamps on `topics` by a function of the time since the start of the bag."""

    def shift_message(message):
        offset_ns = get_offset_ms((message.arrival_ns - START_NS) // MS) * MS
        return message._replace(serialized=shift_stamp(message.serialized, offset_ns))

    return [shift_message(message) if message.topic in topics else message for message in messages]


def replace_arrivals(messages, get_arrival_ns):
    return [message._replace(arrival_ns=get_arrival_ns(message)) for message in messages]


def replace_topic(topic, message_type, encode):
    """Return `MESSAGES` with `encode(header, time_ms)` on `topic`, at 100 Hz."""
    messages = [message for message in MESSAGES if message.topic != topic]
    for time_ms in MESSAGE_TIMES_MS:
        header = MessageHeader(START_NS + time_ms * MS, "base_link")
        serialized = encode(header, time_ms)
        messages.append(RecordedMessage(topic, message_type, header.stamp_ns, serialized))
    return messages


def drop_messages(topic, start_ms, stop_ms):
    dropped_ns = range(START_NS + start_ms * MS, START_NS + stop_ms * MS)
    return [
        message
        for message in MESSAGES
        if message.topic != topic or message.arrival_ns not in dropped_ns
    ]


def create_clock_message(time_ms):
    message_type = "rosgraph_msgs/msg/Clock"
    sim_time = divmod(SIM_START_NS + time_ms * MS, 10**9)
    clock = serialize_message(
        message_type, create_message("builtin_interfaces/msg/Time", *sim_time)
    )
    return RecordedMessage("/clock", message_type, START_NS + time_ms * MS, clock)


def import_bag(pes, map_changes=None):
    (episode,) = pes.import_episodes(f"bag {pes.write_map(TOPIC_MAP, map_changes)}")
    return episode


def get_bag_error(pes, map_changes=None):
    return pes.get_import_error(f"bag {pes.write_map(TOPIC_MAP, map_changes)}")


def assert_original_timing(episode):
    """Assert that each image is paired with its own pose, and that the gripper closes at 0.3 s."""
    times_ms = np.arange(0, 1001, 50)
    np.testing.assert_allclose((episode.stamps_ns - episode.stamps_ns[0]) / MS, times_ms, atol=1)
    expected_x = [compute_tool_pose(time)[0] for time in times_ms]
    np.testing.assert_allclose(episode.states[:, 0], expected_x, atol=1e-4)
    openings = episode.interpolate_actions(episode.stamps_ns)[:, 7]
    np.testing.assert_allclose(openings, np.where(times_ms < 300, 0.75, 0), atol=0.02)


@pytest.mark.parametrize(
    ("stamps", "has_clock", "sim_time_topics"),
    [
        ("header", True, ALL_SENSOR_TOPICS),
        ("header", False, ALL_SENSOR_TOPICS),
        ("arrival", True, ALL_SENSOR_TOPICS),
        ("header", True, ROBOT_TOPICS),
    ],
)
def test_slow_simulation_is_imported_in_simulated_time(pes, stamps, has_clock, sim_time_topics):
    """The simulation takes 2.5 times as long as real time."""
    wall_time_topics = set(CAMERA_TOPICS) - set(sim_time_topics)
    messages = shift_stamps(MESSAGES, sim_time_topics, lambda _: (SIM_START_NS - START_NS) // MS)
    messages = shift_stamps(messages, wall_time_topics, lambda time: 3 * time // 2)
    if has_clock:
        messages += map(create_clock_message, MESSAGE_TIMES_MS)
    messages = replace_arrivals(
        messages, lambda message: START_NS + (message.arrival_ns - START_NS) * 5 // 2
    )
    write_messages(messages)
    assert_original_timing(import_bag(pes, {"stamps": stamps}))


def test_robot_clock_offset_does_not_change_the_timing(pes):
    write_messages(shift_stamps(MESSAGES, ROBOT_TOPICS, lambda _: -600))
    assert_original_timing(import_bag(pes))
    assert "/pose are stamped 0.60 s before" in pes.get_warnings("bag --map map.yaml", "other")


@pytest.mark.parametrize(
    ("get_offset_ms", "expected_message"),
    [
        (lambda _: -600, "0.60 s before their arrival"),
        (lambda _: 400, "0.40 s after their arrival"),
        (lambda time: -600 if time > 700 else 0, "6 of 21 messages"),
        (lambda time: -600 if time < 300 else 0, "6 of 21 messages"),
        (lambda time: -time, "14 of 21 messages"),
    ],
)
def test_wrong_camera_clock_requires_arrival_times(pes, get_offset_ms, expected_message):
    write_messages(shift_stamps(MESSAGES, CAMERA_TOPICS, get_offset_ms))
    assert expected_message in get_bag_error(pes)
    assert_original_timing(import_bag(pes, {"stamps": "arrival"}))


def test_true_latency_is_reported_and_can_be_declared(pes):
    def delay_images(message):
        return message.arrival_ns + (400 * MS if message.topic in CAMERA_TOPICS else 0)

    write_messages(replace_arrivals(MESSAGES, delay_images))
    assert_original_timing(import_bag(pes, {"max_delay_s": 0.5}))
    assert "0.40 s before their arrival" in pes.get_warnings("bag --map map.yaml", "other")


def test_stalled_recorder_loses_no_frames(pes):
    stall_ns = range(START_NS + 350 * MS, START_NS + 900 * MS)

    def delay_until_stall_ends(message):
        return stall_ns.stop if message.arrival_ns in stall_ns else message.arrival_ns

    write_messages(replace_arrivals(MESSAGES, delay_until_stall_ends))
    assert len(import_bag(pes)) == 21


def test_one_outlier_stamp_drops_one_frame(pes):
    topics = "/hand/image_raw", "/pose"
    write_messages(shift_stamps(MESSAGES, topics, lambda time: 10**9 if time == 500 else 0))
    result = pes(f"import bag {pes.write_map(TOPIC_MAP)} --out data")
    assert result["frames"] >= 20
    assert "1 of 21 messages on /hand" in str(result["warnings"])


def test_simulator_reset_is_rejected(pes):
    write_messages(
        shift_stamps(MESSAGES, ALL_SENSOR_TOPICS, lambda time: -9000 if time < 500 else -9500)
    )
    assert "jump by -0.49 s" in get_bag_error(pes)


@pytest.mark.parametrize("stamps", ["header", "arrival"])
def test_depth_with_a_stamp_offset_is_paired_with_its_color_image(pes, stamps):
    write_messages(shift_stamps(MESSAGES, ["/hand/depth"], lambda _: -4))
    assert_original_timing(import_bag(pes, {"stamps": stamps, **DEPTH_CHANGES}))


def test_float_depth_in_millimeters_is_rejected(pes):
    def encode_depth_mm(header, time_ms):
        return images.encode_depth(header, np.full((4, 4), 300.0))

    write_messages(replace_topic("/hand/depth", images.IMAGE, encode_depth_mm))
    assert "must be in meters" in get_bag_error(pes, DEPTH_CHANGES)


def test_compressed_bayer_topic_is_stored_in_color(pes):
    png = cv2.imencode(".png", np.tile(np.uint8([[200, 90], [90, 30]]), (4, 4)))[1].ravel()

    def encode_mosaic(header, time_ms):
        format_name = "bayer_rggb8; png compressed "
        return encode_stamped_message(images.COMPRESSED_IMAGE, header, format_name, png)

    topic = "/top/image_raw/compressed"
    write_messages(replace_topic(topic, images.COMPRESSED_IMAGE, encode_mosaic))
    image = next(import_bag(pes).read_compressed_frames())["scene"].decode_color()
    assert (image == (200, 90, 30)).all()


@pytest.mark.parametrize("pick", [[0], []])
def test_index_that_selects_different_joints_is_rejected(pes, pick):
    write_bag()
    assert "is elbow or knuckle" in get_bag_error(pes, {"state.gripper.pick": pick})


def test_index_must_select_the_gripper_joint(pes):
    def encode_both_joints(header, time_ms):
        return codecs.encode_joint_state(header, ["elbow", "knuckle"], np.array([0.4, 0.2]))

    write_messages(replace_topic("/joint_states", codecs.JOINT_STATE_TYPE, encode_both_joints))
    assert "is elbow. Pick" in get_bag_error(pes, {"state.gripper.pick": [0]})
    np.testing.assert_allclose(import_bag(pes, {"state.gripper.pick": [1]}).states[:, 7], 0.75)


def test_empty_trajectory_is_not_a_gripper_command(pes):
    def encode_command(header, time_ms):
        point_count = 1 if time_ms == 300 else 0
        positions = np.full((point_count, 1), 0.8)
        return codecs.encode_trajectory(header, ["knuckle"], np.zeros(point_count), positions)

    write_messages(replace_topic("/gripper/commands", codecs.TRAJECTORY_TYPE, encode_command))
    assert_original_timing(import_bag(pes))


def test_pasted_task_text_is_normalized(pes):
    write_bag()
    episode = import_bag(pes, {"task": "pour\u00a0the cafe\u0301"})
    assert episode.info.task_text == "pour the caf\u00e9"


def test_two_arms_on_one_topic_are_rejected(pes):
    def encode_alternating_pose(header, time_ms):
        return codecs.encode_pose(header, compute_tool_pose(time_ms, 0.2 if time_ms % 20 else 0))

    write_messages(replace_topic("/pose", codecs.POSE_TYPE, encode_alternating_pose))
    assert "jump back and forth" in get_bag_error(pes)


def encode_tracking_gripper(header, time_ms):
    return codecs.encode_joint_state(header, ["knuckle"], np.array([0.8 if time_ms > 350 else 0.0]))


def encode_fingertip_pose(header, time_ms):
    return codecs.encode_pose(header, compute_tool_pose(time_ms) - [0, 0, 0.15, 0, 0, 0, 0])


TRACKING_MESSAGES = replace_topic("/joint_states", codecs.JOINT_STATE_TYPE, encode_tracking_gripper)
OPEN_COMMAND = RecordedMessage(
    "/gripper/commands", codecs.GRIPPER_COMMAND_TYPE, START_NS, codecs.encode_gripper_command(0)
)
INVERTED_GRIPPER_CHANGES = {"state.gripper.open": 0.8, "state.gripper.closed": 0}


@pytest.mark.parametrize(
    ("messages", "changes", "expected_warning"),
    [
        ([*TRACKING_MESSAGES, OPEN_COMMAND], INVERTED_GRIPPER_CHANGES, "opens when"),
        (TRACKING_MESSAGES, {"state.gripper.closed": 85}, "measured opening varies by 0.01"),
        (replace_topic("/pose", codecs.POSE_TYPE, encode_fingertip_pose), {}, "same tool point"),
        (drop_messages("/pose", 300, 2000), {}, "s of 1.0 s) have an image"),
        (drop_messages("/hand/image_raw", 300, 2000), {}, "frames (0.2 s of 1.0 s)"),
        (drop_messages("/target", 0, 900), {}, "of 21 frames have an action"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anomalous_import_has_a_warning(pes, messages, changes, expected_warning):
    write_messages(messages)
    assert expected_warning in pes.get_warnings(f"bag {pes.write_map(TOPIC_MAP, changes)}")


def test_correct_import_has_no_warnings(pes):
    write_messages(TRACKING_MESSAGES)
    assert pes.get_warnings(f"bag {pes.write_map(TOPIC_MAP)}") == ""
