"""Extraction of a gripper's position from the messages of a bag's topic."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.errors import PesError
from pes_ros.formats.import_map import GRIPPER_NAME, GripperSelector
from pes_ros.messages.codecs import JOINT_STATE_TYPE, TRAJECTORY_TYPE
from pes_ros.messages.serialization import deserialize_message, read_stamp_ns

GRIPPER_TYPES = (
    JOINT_STATE_TYPE,
    TRAJECTORY_TYPE,
    *(f"std_msgs/msg/Float{bit_count}MultiArray" for bit_count in (64, 32)),
    *(f"std_msgs/msg/{name}" for name in ("Float64", "Float32", "Bool", "Int32")),
)
_ARM_JOINT_NAME = re.compile(r"shoulder|elbow|wrist|joint_?a?\d+$", re.IGNORECASE)


class _PositionSample(NamedTuple):
    arrival_ns: int
    stamp_ns: int
    """Zero if the message has no stamp."""
    names: tuple[str, ...]
    """Empty if the message does not name its joints."""
    positions: Array


def read_gripper_positions(
    gripper: GripperSelector, message_type: str, messages: Iterable[tuple[int, bytes]]
) -> list[tuple[int, int, float]]:
    """Return the arrival, the stamp (or 0) and the position of each message with the gripper."""
    decoded = (_decode_sample(message_type, *message) for message in messages)
    # An empty trajectory cancels a goal, and a JointState may hold only velocities.
    samples = [sample for sample in decoded if len(sample.positions) >= max(1, len(sample.names))]
    name_lists = {sample.names for sample in samples}
    expected_names = {entry for entry in gripper.pick if isinstance(entry, str)}
    if not expected_names:
        _require_one_gripper_joint(gripper, name_lists - {()})
    rows = [
        (arrival_ns, stamp_ns, float(gripper.select_values(positions[None], names, 1)[0, 0]))
        for arrival_ns, stamp_ns, names, positions in samples
        # Several drivers often share /joint_states, each with its own joints.
        if expected_names <= set(names)
    ]
    if expected_names and not rows:
        raise PesError(
            f"it has no message with {', '.join(expected_names)} on {gripper.source}, whose "
            f"joints are: {', '.join(_collect_names(name_lists)) or 'unnamed'}."
        )
    return rows


def _decode_sample(message_type: str, arrival_ns: int, serialized: bytes) -> _PositionSample:
    message = deserialize_message(message_type, serialized)
    if message_type == JOINT_STATE_TYPE:
        stamp_ns = read_stamp_ns(serialized)
        return _PositionSample(arrival_ns, stamp_ns, tuple(message.name), message.position)
    if message_type == TRAJECTORY_TYPE:
        positions = message.points[-1].positions if message.points else np.empty(0)
        return _PositionSample(arrival_ns, 0, tuple(message.joint_names), positions)
    return _PositionSample(arrival_ns, 0, (), np.atleast_1d(message.data))


def _require_one_gripper_joint(
    gripper: GripperSelector, name_lists: Collection[tuple[str, ...]]
) -> None:
    """Reject an index that selects different joints in different messages, or an arm's joint."""
    index = gripper.pick[0] if gripper.pick else 0
    if type(index) is not int or index < 0:
        return
    selected_names = sorted({names[index] for names in name_lists if index < len(names)})
    all_names = _collect_names(name_lists)
    is_arm_joint = any(
        _ARM_JOINT_NAME.search(name) and not GRIPPER_NAME.search(name) for name in selected_names
    )
    if len(selected_names) > 1 or (is_arm_joint and any(map(GRIPPER_NAME.search, all_names))):
        raise PesError(
            f"index {index} of the messages on {gripper.source} is {' or '.join(selected_names)}. "
            f"Pick the gripper's joint by its name, from: {', '.join(all_names)}."
        )


def _collect_names(name_lists: Iterable[tuple[str, ...]]) -> list[str]:
    return sorted({name for names in name_lists for name in names})
