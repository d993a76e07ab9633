import numpy as np
import pytest

from pes_ros.core.actions import SECOND_NS
from pes_ros.messages import codecs
from pes_ros.messages.serialization import MessageHeader
from pes_ros.sim.mock_controllers import MockCrispController, MockFziController, MockServoController
from pes_ros.sim.mock_joint_controllers import MockForwardController, MockTrajectoryController

INITIAL_POSE = np.array([0, 0, 0, 0, 0, 0, 1.0])
TARGET_POSE = np.array([1, 0, 0, 0, 0, 0, 1.0])
MS = 1_000_000


@pytest.mark.parametrize(
    ("controller_class", "frame", "publisher_count", "expected_x"),
    [
        (MockFziController, "base", 2, 1),
        (MockFziController, "world", 1, 0),
        (MockCrispController, "world", 1, 1),
        (MockCrispController, "base", 2, 0),
    ],
)
def test_pose_controllers_drop_the_same_targets_as_the_real_ones_and_never_time_out(
    controller_class, frame, publisher_count, expected_x
):
    controller = controller_class(INITIAL_POSE, "base")
    controller.receive(MessageHeader(0, frame), TARGET_POSE, publisher_count)
    controller.advance(100 * SECOND_NS, 1.0)
    assert controller.pose[0] == expected_x


@pytest.mark.parametrize(("stamp_s", "expected_x"), [(5, 1), (4, 0), (0, 0)])
def test_the_servo_controller_times_out_a_twist_by_its_stamp(stamp_s, expected_x):
    controller = MockServoController(INITIAL_POSE, "base")
    controller.receive(MessageHeader(stamp_s * SECOND_NS, "base"), np.eye(6)[0], 1)
    controller.advance(5 * SECOND_NS, 1.0)
    assert controller.pose[0] == expected_x


def test_the_forward_controller_drops_nan_and_fails_on_a_wrong_length():
    controller = MockForwardController(["a", "b"], np.zeros(2))
    outputs = []
    for values in ([1, 2], [np.nan, 5], [1, 2, 3], [3, 4]):
        controller.receive(codecs.encode_float_array(np.array(values)), 0)
        output = controller.compute_output(0)
        outputs.append(None if output is None else output.tolist())
    assert outputs == [[1, 2], [1, 2], None, None]


@pytest.mark.parametrize(
    ("names", "stamp_ms", "offset_ms", "expected"),
    [
        ("ba", 0, 0, [2, 1]),
        ("ab", 0, 100, [0.1, 0.2]),
        ("ab", 900, 50, None),
        ("a", 0, 0, None),
        ("ac", 0, 0, None),
    ],
)
def test_the_trajectory_controller_requires_every_joint_and_starts_from_the_measured_state(
    names, stamp_ms, offset_ms, expected
):
    controller = MockTrajectoryController(["a", "b"], np.zeros(2))
    header = MessageHeader(stamp_ms * MS, "")
    positions = np.array([[1.0, 2.0][: len(names)]])
    raw = codecs.encode_trajectory(header, list(names), np.array([offset_ms * MS]), positions)
    controller.receive(raw, 1000 * MS)
    output = controller.compute_output(1010 * MS)
    assert output is None if expected is None else output == pytest.approx(expected)
