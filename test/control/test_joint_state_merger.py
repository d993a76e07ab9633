import pytest

from pes_ros.control.joint_state_merger import JointStateMerger
from pes_ros.control.settings.driver import JointControllerSettings
from pes_ros.core.actions import Robot

MS = 1_000_000
ROBOT = Robot("arm", joints=("a", "b", "grip"), grippers=("grip",))


@pytest.fixture
def merger():
    controller = JointControllerSettings("forward", "/arm", ROBOT.joints, "/states")
    return JointStateMerger(ROBOT, [controller])


def add_message(merger, stamp_ms, **positions):
    """Return the merged stamp in milliseconds and the positions, or None."""
    merged = merger.add_positions("/states", stamp_ms * MS, positions, stamp_ms * MS)
    return merged and (merged[0] // MS, merged[1].tolist())


def test_joints_are_read_by_name_and_others_are_ignored(merger):
    assert add_message(merger, 10, grip=3, wheel=9, b=2, a=1) == (10, [1, 2, 3])


def test_joints_from_several_messages_have_the_stamp_of_the_oldest_arm_joint(merger):
    assert add_message(merger, 1000, grip=3) is None
    assert add_message(merger, 1100, a=1) is None
    assert add_message(merger, 1104, b=2) == (1100, [1, 2, 3])
    assert add_message(merger, 1110, a=4) == (1104, [4, 2, 3])


def test_a_gripper_at_2_hz_does_not_reduce_the_state_rate(merger):
    for stamp_ms in range(1000, 3000, 10):
        if stamp_ms % 500 == 0:
            add_message(merger, stamp_ms, grip=3)
        assert add_message(merger, stamp_ms, a=1, b=2) == (stamp_ms, [1, 2, 3])


@pytest.mark.parametrize(("missing", "last_state_ms"), [("b", 1000), ("grip", 2010)])
def test_a_missing_joint_ends_the_states_and_is_reported(merger, missing, last_state_ms):
    positions = {"a": 1, "b": 2, "grip": 3}
    add_message(merger, 1000, **positions)
    del positions[missing]
    states = [add_message(merger, stamp_ms, **positions) for stamp_ms in range(1010, 2400, 10)]
    assert max((state[0] for state in states if state), default=1000) == last_state_ms
    assert merger.find_stale_joints(2400 * MS, 110 * MS) == [missing]


@pytest.mark.parametrize(
    ("other_joints", "is_duplicate"),
    [(["grip"], False), (["wheel"], False), (["a", "b"], True), (["a", "grip"], True)],
)
def test_two_publishers_may_share_a_topic_but_not_a_joint(merger, other_joints, is_duplicate):
    for stamp_ms in (10, 15):
        add_message(merger, stamp_ms, a=1, b=2)
        add_message(merger, stamp_ms, **dict.fromkeys(other_joints, 0))
    assert merger.has_duplicate_publisher("/states", 2, 20 * MS) == is_duplicate
    assert not merger.has_duplicate_publisher("/states", 1, 20 * MS)


def test_two_arms_with_the_same_joint_names_are_distinguished_by_topic():
    robot = Robot("pair", joints=("left_a", "right_a"))
    controllers = [
        JointControllerSettings(
            "forward", f"/{side}", (f"{side}_a",), f"/{side}/states", f"{side}_"
        )
        for side in ("right", "left")
    ]
    merger = JointStateMerger(robot, controllers)
    merger.add_positions("/right/states", MS, {"a": 2.0}, MS)
    _, positions = merger.add_positions("/left/states", MS, {"a": 1.0}, MS)
    assert positions.tolist() == [1, 2]
