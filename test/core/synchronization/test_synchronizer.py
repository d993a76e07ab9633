from itertools import permutations

import numpy as np
import pytest

from pes_ros.core.actions import Robot
from pes_ros.core.synchronization.synchronizer import ObservationSynchronizer
from support.timing import START_NS, StreamTiming, generate_arrivals

MS = 1_000_000
SLOTS = ["wrist", "scene"]


def create_pose(x):
    return np.array([x, 0, 0, 0, 0, 0, 1.0])


def add_messages(synchronizer, stamp_ms, *streams):
    """Add one message to each stream, and return the result of polling after each.

    A pose's x and a view's suffix are the stamp in milliseconds.
    """
    results = []
    for stream in streams:
        if stream == "pose":
            synchronizer.add_pose(stamp_ms * MS, create_pose(stamp_ms))
        elif stream == "gripper":
            synchronizer.add_gripper(stamp_ms * MS, 1.0)
        else:
            synchronizer.add_view(stream, stamp_ms * MS, f"{stream}{stamp_ms}")
        results.append(synchronizer.pop_observation())
    return results


def add_message(synchronizer, stamp_ms, stream):
    return add_messages(synchronizer, stamp_ms, stream)[0]


def replay_arrivals(streams, duration_s=6):
    """Return the synchronizer, its observations and each camera's frame count."""
    synchronizer = ObservationSynchronizer(SLOTS)
    frame_counts = dict.fromkeys(SLOTS, 0)
    observations = []
    for _, name, stamp_ns in generate_arrivals(streams, duration_s):
        if name == "pose":
            synchronizer.add_pose(stamp_ns, create_pose((stamp_ns - START_NS) / MS))
        elif name == "gripper":
            synchronizer.add_gripper(stamp_ns, 1.0)
        else:
            synchronizer.add_view(name, stamp_ns, stamp_ns)
            frame_counts[name] += 1
        if observation := synchronizer.pop_observation():
            observations.append(observation)
    synchronizer.flush()
    return synchronizer, observations, frame_counts


@pytest.mark.parametrize("order", list(permutations(["pose", "wrist", "scene"])))
def test_arrival_order_does_not_change_the_observations(order):
    synchronizer = ObservationSynchronizer(SLOTS)
    results = add_messages(synchronizer, 50, "gripper", *order)
    results += add_messages(synchronizer, 100, "gripper", *order)
    assert [(result.views, result.state[0]) for result in results if result] == [
        ({"wrist": "wrist50", "scene": "scene50"}, 50),
        ({"wrist": "wrist100", "scene": "scene100"}, 100),
    ]


def test_a_failed_camera_is_reported_and_its_last_frame_is_not_reused():
    synchronizer = ObservationSynchronizer(SLOTS)
    assert add_messages(synchronizer, 50, "gripper", "pose", "wrist", "scene")[-1]
    for stamp_ms in (60, 70):
        assert not any(add_messages(synchronizer, stamp_ms, "pose", "wrist"))
    assert synchronizer.blocking_reason == "no new frame from scene"


def test_a_delayed_frame_is_paired_with_the_frame_and_pose_nearest_its_stamp():
    synchronizer = ObservationSynchronizer(SLOTS)
    for stamp_ms in range(0, 200, 33):
        add_messages(synchronizer, stamp_ms, "gripper", "pose", "wrist")
    observation = add_message(synchronizer, 70, "scene")
    assert observation.views == {"wrist": "wrist66", "scene": "scene70"}
    assert observation.state[0] == 66


def test_camera_skew_and_a_missing_state_are_reported():
    synchronizer = ObservationSynchronizer(SLOTS)
    assert not add_message(synchronizer, 0, "wrist")
    assert not add_message(synchronizer, 300, "scene")
    assert synchronizer.blocking_reason == "cameras are 0.30 s apart"
    assert not add_message(synchronizer, 300, "wrist")
    assert "no robot pose" in synchronizer.blocking_reason
    assert not add_message(synchronizer, 300, "pose")
    assert "no gripper state" in synchronizer.blocking_reason
    assert add_message(synchronizer, 290, "gripper")


def test_a_frame_with_a_repeated_stamp_is_dropped():
    synchronizer = ObservationSynchronizer(["wrist"])
    assert add_messages(synchronizer, 50, "gripper", "pose", "wrist")[-1]
    assert not add_message(synchronizer, 50, "wrist")


def test_the_state_distinguishes_a_closing_gripper_from_a_stationary_one():
    synchronizer = ObservationSynchronizer(["wrist"])
    changes = []
    for step, opening in enumerate([1.0, 0.9, 0.8, 0.7, 0.7, 0.7]):
        synchronizer.add_gripper(50 * step * MS, opening)
        changes.append(add_messages(synchronizer, 50 * step, "pose", "wrist")[-1].state[8])
    assert changes == pytest.approx([0, -0.1, -0.2, -0.2, -0.1, 0])


def test_a_joint_state_includes_each_grippers_recent_change():
    robot = Robot("arm", joints=("a", "b", "grip"), grippers=("grip",))
    synchronizer = ObservationSynchronizer(["wrist"], robot.action_space)
    for step in range(4):
        synchronizer.add_pose(50 * step * MS, np.array([step, 0.0, 10.0 * step]))
    synchronizer.add_view("wrist", 150 * MS, None)
    assert synchronizer.pop_observation().state.tolist() == [3, 0, 30, 20]


@pytest.mark.parametrize(
    ("wrist", "scene", "pose_hz", "gripper_hz"),
    [
        (StreamTiming(60, 0.01), StreamTiming(30, 0.2), 50, 25),
        (StreamTiming(90, 0.25, 0.05), StreamTiming(10, 0, 0.05), 1000, 2),
        (StreamTiming(90, 0, 0.05), StreamTiming(10, 0.25, 0.05), 10, 2),
        (StreamTiming(30, 0.25, 0.05, 0.004), StreamTiming(30, 0, 0.05, 0.004), 10, 2),
    ],
)
def test_live_pairing_follows_the_slowest_camera_and_counts_all_unused_frames(
    wrist, scene, pose_hz, gripper_hz
):
    streams = {
        "wrist": wrist,
        "scene": scene,
        "pose": StreamTiming(pose_hz),
        "gripper": StreamTiming(gripper_hz),
    }
    synchronizer, observations, frame_counts = replay_arrivals(streams)
    startup_frame_count = 0.75 * scene.rate_hz
    assert len(observations) >= 0.95 * (min(frame_counts.values()) - startup_frame_count)
    for slot, frame_count in frame_counts.items():
        used_count = len({observation.views[slot] for observation in observations})
        assert used_count + sum(synchronizer.drop_counts[slot].values()) == frame_count
    for observation in observations:
        assert abs(observation.views["wrist"] - observation.views["scene"]) <= 40 * MS
        assert observation.state[0] == pytest.approx((observation.stamp_ns - START_NS) / MS, abs=40)


def test_unused_frames_are_counted_by_cause():
    synchronizer = ObservationSynchronizer(SLOTS)
    for stamp_ms in range(0, 4000, 25):
        if not 1000 <= stamp_ms < 2000:
            add_message(synchronizer, stamp_ms, "pose")
        add_messages(synchronizer, stamp_ms, "gripper", "wrist")
        if stamp_ms % 50 == 0 and not 3000 <= stamp_ms < 3500:
            add_message(synchronizer, stamp_ms, "scene")
    add_message(synchronizer, 3900, "scene")
    expected = {"surplus": 50, "no_state": 38, "no_partner": 21}
    assert synchronizer.drop_counts["wrist"] == pytest.approx(expected, abs=2)
    assert synchronizer.drop_counts["scene"] == {"no_state": 19, "out_of_order": 1}


def test_a_low_rate_pose_is_interpolated_at_the_frames_stamp():
    synchronizer = ObservationSynchronizer(["wrist"])
    assert not any(add_messages(synchronizer, 0, "gripper", "pose"))
    assert not add_message(synchronizer, 55, "wrist")
    assert add_message(synchronizer, 100, "pose").state[0] == pytest.approx(55)


@pytest.mark.parametrize(("period_ms", "max_age_ms"), [(20, 200), (500, 1100)])
def test_the_gripper_timeout_depends_on_its_rate(period_ms, max_age_ms):
    synchronizer = ObservationSynchronizer(["wrist"])
    for stamp_ms in range(0, 1001, period_ms):
        add_message(synchronizer, stamp_ms, "gripper")
    observed_stamps_ms = [
        stamp_ms
        for stamp_ms in range(1000, 3000, 50)
        if any(add_messages(synchronizer, stamp_ms, "pose", "wrist"))
    ]
    assert max(observed_stamps_ms) == 1000 + max_age_ms
    assert "no gripper state" in synchronizer.blocking_reason


def test_a_low_rate_gripper_reports_its_change_from_its_last_slope():
    synchronizer = ObservationSynchronizer(["wrist"])
    synchronizer.add_gripper(0, 1.0)
    synchronizer.add_gripper(500 * MS, 0.5)
    observation = add_messages(synchronizer, 800, "pose", "wrist")[-1]
    assert observation.state[7:] == pytest.approx([0.5, -0.1])


def test_a_failed_fast_camera_is_reported_although_it_has_a_pending_frame():
    synchronizer = ObservationSynchronizer(SLOTS)
    for stamp_ms in range(0, 800, 10):
        streams = ["gripper", "pose"]
        if stamp_ms <= 420:
            streams.append("wrist")
        if stamp_ms % 100 == 0:
            streams.append("scene")
        results = add_messages(synchronizer, stamp_ms, *streams)
        assert not any(results) or stamp_ms <= 400
    assert synchronizer.blocking_reason == "no new frame from wrist"


def test_observations_resume_after_a_clock_reset():
    synchronizer = ObservationSynchronizer(SLOTS)
    for stamp_ms in (9000, 9050, 0, 50):
        results = add_messages(synchronizer, stamp_ms, "gripper", "pose", "wrist", "scene")
        assert results[-1].stamp_ns == stamp_ms * MS
