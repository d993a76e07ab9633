"""Recording over the supported range of rates and latencies, on a controlled clock."""

import itertools

import numpy as np
import pytest

from pes_ros.core.actions import ActionChunk, Robot
from pes_ros.core.synchronization.drop_counter import DropCounter
from pes_ros.data.episodes.bag_writer import SUCCESS, EpisodeInfo
from pes_ros.data.episodes.episode import read_episode
from pes_ros.data.episodes.pairing import FramePairer
from pes_ros.data.episodes.summary import format_dataset_summary, summarize_dataset
from pes_ros.data.recording.episode_recorder import EpisodeRecorder
from pes_ros.data.samples.training_set import load_training_set
from pes_ros.messages import codecs, images, topics
from pes_ros.messages.serialization import MessageHeader
from pes_ros.messages.state_codec import StateCodec
from pes_ros.vision.preprocessing import Camera
from support.episodes import ROBOT, make_episode_info, make_linear_steps, make_pose, write_episode
from support.timing import START_NS, StreamTiming, generate_arrivals

VIEWS = {"wrist": "hand", "scene": "side"}
JOINT_ROBOT = Robot("arm", joints=("elbow", "finger"), grippers=("finger",))
CAMERA_RATES_HZ = [(10, 10), (10, 90), (15, 30), (25, 30), (30, 30), (60, 30), (90, 90)]
LATENCIES_S = [(0, 0), (0, 0.25), (0.25, 0), (0.25, 0.25)]


def generate_messages(info, streams, duration_s, seed=0):
    """Yield (topic, arrival_ns, raw). The robot moves at 0.01 per second along its first axis."""
    codec = StateCodec(info.robot)
    for arrival_ns, name, stamp_ns in generate_arrivals(streams, duration_s, seed):
        header = MessageHeader(stamp_ns, info.robot.action_frame)
        offset = (stamp_ns - START_NS) / 1e11
        pose = np.array([0.4 + offset, 1]) if info.robot.joints else make_pose(offset)
        if name == "pose":
            yield codec.pose_topic, arrival_ns, codec.encode_pose(header, pose)
        elif name == "gripper":
            yield topics.GRIPPER_STATE, arrival_ns, codecs.encode_gripper_state(header, 1.0)
        elif name == "action":
            action = info.robot.action_space.join_action(pose, 1.0)
            chunk = ActionChunk.from_rate(
                stamp_ns, action[None], info.rate_hz, info.robot, "teleop"
            )
            yield topics.EXECUTED_ACTION, arrival_ns, codecs.encode_chunk(chunk)
        else:
            image = np.full((6, 8, 3), stamp_ns // 10**6 % 256, np.uint8)
            raw = images.encode_compressed_image(header, image)
            yield topics.IMAGE_COMPRESSED.with_prefix(name), arrival_ns, raw


def record_episode(dataset, duration_s=4, name="episode", camera_rates_hz=None, **timings):
    streams = dict.fromkeys([*VIEWS, "pose", "gripper", "action"], StreamTiming(30)) | timings
    info = make_episode_info(name, views=VIEWS, camera_rates_hz=camera_rates_hz or {})
    recorder = EpisodeRecorder(dataset, info)
    for message in generate_messages(info, streams, duration_s):
        recorder.add(*message)
    live_problems = recorder.describe_problems()
    episode = read_episode(recorder.finish(SUCCESS))
    return episode, recorder.describe_frames(), live_problems


def list_timing_cases():
    """Cross the cameras' rates and latencies, and cycle through the other factors."""
    other_factors = zip(
        itertools.cycle([10, 30, 10, 100, 10, 50, 10, 250, 10, 100, 10, 50, 10, 1000]),
        itertools.cycle([5, 20, 50]),
        itertools.cycle([ROBOT, ROBOT, JOINT_ROBOT, ROBOT, JOINT_ROBOT]),
    )
    cameras = itertools.product(CAMERA_RATES_HZ, LATENCIES_S)
    return [(*camera, *other) for camera, other in zip(cameras, other_factors, strict=False)]


@pytest.mark.parametrize(
    ("rates_hz", "latencies_s", "state_hz", "policy_hz", "robot"), list_timing_cases()
)
def test_episode_keeps_95_percent_of_the_slowest_cameras_frames_and_counts_the_rest(
    rates_hz, latencies_s, state_hz, policy_hz, robot
):
    info = EpisodeInfo("episode", "push", robot, policy_hz, VIEWS)
    streams = {
        slot: StreamTiming(rate_hz, latency_s, loss_fraction=0.05, jitter_s=0.002)
        for slot, rate_hz, latency_s in zip(VIEWS, rates_hz, latencies_s, strict=True)
    }
    streams |= {"pose": StreamTiming(state_hz, 0.005), "gripper": StreamTiming(2)}
    pairer = FramePairer(info)
    frames = []
    image_counts = dict.fromkeys(VIEWS, 0)
    for topic, _, raw in generate_messages(info, streams, duration_s=10):
        frames += pairer.add(topic, raw)
        for slot in VIEWS:
            image_counts[slot] += topic == topics.IMAGE_COMPRESSED.with_prefix(slot)
    pairer.close()

    # No frame is dropped for the policy's rate, so this bound is at least the policy's.
    assert len(frames) >= 0.95 * min(image_counts.values())
    for slot, image_count in image_counts.items():
        used_count = len({frame.views[slot] for frame in frames})
        assert used_count + sum(pairer.count_unused_frames()[slot].values()) == image_count
    max_skew_ns = max(40e6, 1.2e9 / max(rates_hz))
    assert max(abs(frame.views["wrist"] - frame.views["scene"]) for frame in frames) <= max_skew_ns
    stamps_ns = np.array([frame.stamp_ns for frame in frames])
    assert (np.diff(stamps_ns) > 0).all()
    expected_positions = 0.4 + (stamps_ns - START_NS) / 1e11
    assert [frame.state[0] for frame in frames] == pytest.approx(expected_positions, abs=4e-4)


def test_recorder_inspect_and_training_report_the_same_unused_images(tmp_path, capfd):
    timings = {
        "wrist": StreamTiming(60),
        "scene": StreamTiming(30, 0.2),
        "gripper": StreamTiming(2),
    }
    episode, final_report, live_problems = record_episode(tmp_path, **timings)
    unused = episode.unused_frames
    assert len(episode) + sum(unused["scene"].values()) == 120
    assert len(episode) >= 113
    assert set(unused["scene"]) == {"boundary"}
    assert set(unused["wrist"]) == {"surplus", "boundary"}
    expected = f"Unused images: wrist {unused['wrist']['surplus']} surplus to the slowest camera"
    assert final_report.startswith(f"{len(episode)} frames. {expected}")
    assert not live_problems
    summary = summarize_dataset(tmp_path)
    assert summary["unused_frames"] == unused
    assert expected in format_dataset_summary(summary)
    load_training_set(tmp_path, {"wrist": Camera("hand", 32)}, 2, None, tmp_path)
    stderr = capfd.readouterr().err
    assert expected in stderr
    assert "Episode" not in stderr


def test_substitute_for_a_lost_frame_is_read_with_its_own_image(tmp_path):
    lossy = StreamTiming(30, loss_fraction=0.1)
    episode, _, _ = record_episode(tmp_path, wrist=lossy, scene=lossy)
    assert (np.diff(episode.view_stamps_ns, axis=0) == 0).any()
    gray_levels = [
        [frame.decode_color()[0, 0, 0] for frame in frames.values()]
        for frames in episode.read_compressed_frames()
    ]
    assert gray_levels == (episode.view_stamps_ns // 10**6 % 256).tolist()


@pytest.mark.parametrize(
    ("declared_rates_hz", "expected_lost", "expected_text"),
    [({}, 57, "(5 Hz, expected 20 Hz)"), ({"scene": 10}, 19, "(5 Hz, expected 10 Hz)")],
)
def test_steady_stream_below_its_declared_rate_is_reported(
    tmp_path, capfd, declared_rates_hz, expected_lost, expected_text
):
    episode, final_report, live_problems = record_episode(
        tmp_path, name="slow", camera_rates_hz=declared_rates_hz, scene=StreamTiming(5)
    )
    record_episode(tmp_path, duration_s=1, name="healthy")
    assert episode.streams["scene/image_raw/compressed"].lost == expected_lost
    assert expected_text in final_report
    assert expected_text in live_problems
    assert expected_text in format_dataset_summary(summarize_dataset(tmp_path))
    load_training_set(tmp_path, {"wrist": Camera("hand", 32)}, 2, None, tmp_path)
    stderr = capfd.readouterr().err
    assert "Episode slow: scene/image_raw/compressed lacks" in stderr
    assert "healthy" not in stderr


def test_slow_camera_at_its_declared_rate_has_no_losses(tmp_path):
    timings = {"scene": StreamTiming(10), "pose": StreamTiming(10), "gripper": StreamTiming(2)}
    episode, _, live_problems = record_episode(tmp_path, camera_rates_hz={"scene": 10}, **timings)
    assert not live_problems
    assert not any(stream.lost for stream in episode.streams.values())


def test_clock_error_of_a_tenth_of_a_percent_is_not_a_loss():
    counter = DropCounter(rate_hz=30)
    for index in range(9000):
        counter.add_stamp(round(index * 1e9 / 29.97))
    assert counter.lost_count == 0


def test_cameras_that_cannot_be_paired_are_reported_while_recording_and_after(tmp_path):
    info = make_episode_info("episode", views=VIEWS)
    recorder = EpisodeRecorder(tmp_path, info)
    streams = dict.fromkeys(["wrist", "pose", "gripper"], StreamTiming(30))
    for message in generate_messages(info, streams, duration_s=2):
        recorder.add(*message)
    assert "not being paired: no new frame from scene" in recorder.describe_problems()
    recorder.finish(SUCCESS)
    assert recorder.describe_frames().startswith(
        "0 frames. Unused images: wrist 60 with no frame from another camera."
    )


def test_images_without_depth_or_robot_state_are_counted(tmp_path):
    def should_drop(index, topic):
        is_depth = topic == topics.DEPTH_COMPRESSED.with_prefix("wrist")
        return (is_depth and index in (3, 4)) or (topic == topics.CURRENT_POSE and 20 <= index < 30)

    episode = write_episode(
        tmp_path / "e", make_linear_steps(40), should_drop=should_drop, depth=("wrist",)
    )
    assert (len(episode), episode.unused_frames) == (28, {"wrist": {"no_depth": 2, "no_state": 10}})
    assert "10 with no robot state" in episode.describe_heavy_losses()[-1]
