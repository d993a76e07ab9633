"""Codecs for latents, robot state, commands and actions as standard ROS 2 messages.

A pose is an array (7,) of a position in meters and a quaternion (x, y, z, w).
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from pes_ros.core.actions import SECOND_NS, ActionChunk
from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import AXES
from pes_ros.core.transform_tree import LinkTransform
from pes_ros.errors import PesError
from pes_ros.messages.serialization import (
    MessageHeader,
    create_message,
    decode_stamped_message,
    deserialize_message,
    encode_stamped_message,
    serialize_message,
    to_nanoseconds,
)

LATENT_TYPE = "sensor_msgs/msg/PointCloud2"
JOINT_STATE_TYPE = "sensor_msgs/msg/JointState"
POSE_TYPE = "geometry_msgs/msg/PoseStamped"
TWIST_TYPE = "geometry_msgs/msg/TwistStamped"
WRENCH_TYPE = "geometry_msgs/msg/WrenchStamped"
TF_MESSAGE_TYPE = "tf2_msgs/msg/TFMessage"
TRAJECTORY_TYPE = "trajectory_msgs/msg/JointTrajectory"
FLOAT_ARRAY_TYPE = GRIPPER_COMMAND_TYPE = "std_msgs/msg/Float64MultiArray"
JOY_TYPE = "sensor_msgs/msg/Joy"

_POINT_FIELD_FLOAT32 = 7
_EMPTY_ARRAY = np.empty(0)
_SPEED_FRACTION_AXIS = "limits.speed_fraction"
"""No joint has this name, because a joint's name cannot contain a period."""


def encode_latent(header: MessageHeader, label: str, vector: Array) -> bytes:
    """Serialize `vector` (n,) as a PointCloud2 of one point, whose one field is named `label`."""
    data = vector.astype("<f4").view(np.uint8)
    field = create_message(
        "sensor_msgs/msg/PointField", label, 0, _POINT_FIELD_FLOAT32, len(vector)
    )
    height = width = 1
    point_step = row_step = len(data)
    is_bigendian = False
    is_dense = True
    return encode_stamped_message(
        LATENT_TYPE,
        header,
        height,
        width,
        [field],
        is_bigendian,
        point_step,
        row_step,
        data,
        is_dense,
    )


def decode_latent(raw: bytes) -> tuple[MessageHeader, str, Array]:
    """Return the header, the encoder's label and the float32 vector (n,) of a latent message."""
    header, message = decode_stamped_message(LATENT_TYPE, raw)
    field_layouts = [(field.datatype, 4 * field.count) for field in message.fields]
    if field_layouts != [(_POINT_FIELD_FLOAT32, len(message.data))] or message.is_bigendian:
        raise PesError("Expected a latent: one point with one little-endian FLOAT32 field.")
    return header, message.fields[0].name, np.frombuffer(message.data.tobytes(), "<f4")


def encode_pose(header: MessageHeader, pose: Array) -> bytes:
    """Serialize the first seven values of `pose` as a PoseStamped."""
    position = create_message("geometry_msgs/msg/Point", *pose[:3])
    orientation = create_message("geometry_msgs/msg/Quaternion", *pose[3:7])
    return encode_stamped_message(
        POSE_TYPE, header, create_message("geometry_msgs/msg/Pose", position, orientation)
    )


def decode_pose(raw: bytes) -> tuple[MessageHeader, Array]:
    """Return the header and the pose (7,) of a PoseStamped."""
    header, message = decode_stamped_message(POSE_TYPE, raw)
    return header, _to_pose_array(message.pose.position, message.pose.orientation)


def encode_joint_state(header: MessageHeader, names: list[str], positions: Array) -> bytes:
    """Serialize `positions` (n,) as a JointState without velocities or efforts."""
    return encode_stamped_message(
        JOINT_STATE_TYPE, header, names, positions.astype(float), _EMPTY_ARRAY, _EMPTY_ARRAY
    )


def decode_joint_positions(raw: bytes) -> tuple[MessageHeader, Array]:
    """Return the header and the positions (n,) of a JointState, in the message's order."""
    header, message = decode_stamped_message(JOINT_STATE_TYPE, raw)
    return header, message.position.copy()


def decode_named_joint_positions(raw: bytes) -> tuple[MessageHeader, dict[str, float]]:
    """Return the header of a JointState, and its positions by joint name."""
    header, message = decode_stamped_message(JOINT_STATE_TYPE, raw)
    return header, dict(zip(message.name, message.position.tolist(), strict=False))


def encode_spatial_vector(message_type: str, header: MessageHeader, values: Array) -> bytes:
    """Serialize `values` (6,), linear then angular, as a `TWIST_TYPE` or a `WRENCH_TYPE`."""
    vectors = (create_message("geometry_msgs/msg/Vector3", *xyz) for xyz in values.reshape(2, 3))
    return encode_stamped_message(
        message_type, header, create_message(message_type.removesuffix("Stamped"), *vectors)
    )


def decode_twist(raw: bytes) -> tuple[MessageHeader, Array]:
    """Return the header and the velocity (6,) of a TwistStamped, in m/s and then rad/s."""
    header, message = decode_stamped_message(TWIST_TYPE, raw)
    return header, np.array(_to_xyz(message.twist.linear) + _to_xyz(message.twist.angular))


def decode_wrench(raw: bytes) -> tuple[MessageHeader, Array]:
    """Return the header and the wrench (6,) of a WrenchStamped, in N and then N m."""
    header, message = decode_stamped_message(WRENCH_TYPE, raw)
    return header, np.array(_to_xyz(message.wrench.force) + _to_xyz(message.wrench.torque))


def decode_transforms(raw: bytes, is_static: bool) -> list[LinkTransform]:
    """Return the transforms of a TFMessage. They have no stamp if `is_static`."""
    return [
        LinkTransform(
            stamped_transform.header.frame_id,
            stamped_transform.child_frame_id,
            _to_pose_array(
                stamped_transform.transform.translation, stamped_transform.transform.rotation
            ),
            None if is_static else to_nanoseconds(stamped_transform.header.stamp),
        )
        for stamped_transform in deserialize_message(TF_MESSAGE_TYPE, raw).transforms
    ]


def encode_gripper_state(header: MessageHeader, opening: float) -> bytes:
    """Serialize `opening` as a JointState with the one joint `gripper`."""
    return encode_joint_state(header, ["gripper"], np.array([opening]))


def decode_gripper_state(raw: bytes) -> tuple[MessageHeader, float]:
    """Return the header and the opening, which is NaN unless there is exactly one position."""
    header, positions = decode_joint_positions(raw)
    return header, _get_single_value(positions)


def encode_float_array(values: Array) -> bytes:
    """Serialize `values` (n,) as a Float64MultiArray with an empty layout."""
    layout = create_message("std_msgs/msg/MultiArrayLayout", [], 0)
    return serialize_message(FLOAT_ARRAY_TYPE, layout, values.astype(float))


def decode_float_array(raw: bytes) -> Array:
    """Return the data (n,) of a Float64MultiArray."""
    return np.array(deserialize_message(FLOAT_ARRAY_TYPE, raw).data)


def encode_gripper_command(opening: float) -> bytes:
    """Serialize `opening` as a Float64MultiArray of one element."""
    return encode_float_array(np.array([opening]))


def decode_gripper_command(raw: bytes) -> float:
    """Return the commanded opening, which is NaN unless there is exactly one element."""
    return _get_single_value(decode_float_array(raw))


def decode_joy(raw: bytes) -> tuple[list[float], list[int]]:
    """Return the axes and the buttons of a Joy message."""
    message = deserialize_message(JOY_TYPE, raw)
    return message.axes.tolist(), message.buttons.tolist()


def encode_trajectory(
    header: MessageHeader, names: list[str], offsets_ns: Array, positions: Array
) -> bytes:
    """Serialize a JointTrajectory of `positions` (n, names) at `offsets_ns` (n,) from its stamp."""
    points = [
        create_message(
            "trajectory_msgs/msg/JointTrajectoryPoint",
            *(position, _EMPTY_ARRAY, _EMPTY_ARRAY, _EMPTY_ARRAY),
            create_message("builtin_interfaces/msg/Duration", *divmod(int(offset_ns), SECOND_NS)),
        )
        for offset_ns, position in zip(
            offsets_ns.tolist(), positions.astype(float, "C"), strict=True
        )
    ]
    return encode_stamped_message(TRAJECTORY_TYPE, header, names, points)


def encode_chunk(chunk: ActionChunk) -> bytes:
    """Serialize `chunk` as a JointTrajectory with joint names `<robot>/<source>/<axis>`.

    The message's stamp is the observation's, and each point's time is relative to it. A reduced
    speed is the further axis `limits.speed_fraction`, so a receiver that does not know it refuses
    the chunk.
    """
    axes = chunk.axes
    positions = chunk.actions
    if chunk.speed_fraction != 1:
        axes = *axes, _SPEED_FRACTION_AXIS
        positions = np.column_stack([positions, np.full(len(positions), chunk.speed_fraction)])
    names = [f"{chunk.robot_name}/{chunk.source}/{axis}" for axis in axes]
    header = MessageHeader(chunk.stamp_ns, chunk.frame_id)
    return encode_trajectory(header, names, chunk.times_ns - chunk.stamp_ns, positions)


def decode_chunk(raw: bytes, source: str = "", axes: tuple[str, ...] = AXES) -> ActionChunk:
    """Parse a JointTrajectory as a chunk whose columns are in the order of `axes`.

    A non-empty `source` overrides the source in the message's joint names.
    """
    (stamp_ns, frame_id), message = decode_stamped_message(TRAJECTORY_TYPE, raw)
    points = message.points
    has_speed_fraction = len(message.joint_names) > len(axes)
    columns = (*axes, _SPEED_FRACTION_AXIS) if has_speed_fraction else axes
    parsed_names = _parse_axis_names(columns, *message.joint_names)
    if parsed_names is None or any(len(point.positions) != len(columns) for point in points):
        raise PesError(
            f"each action needs a position named <robot>/<source>/<axis> for {', '.join(axes)}"
        )
    robot_name, message_source, column_indices = parsed_names
    positions = np.array([point.positions for point in points]).reshape(-1, len(columns))
    speed_fraction = positions[:, column_indices[-1]].min(initial=1) if has_speed_fraction else 1
    times_ns = np.array(
        [stamp_ns + to_nanoseconds(point.time_from_start) for point in points], np.int64
    )
    return ActionChunk(
        stamp_ns=stamp_ns,
        times_ns=times_ns,
        actions=positions.take(column_indices[: len(axes)], axis=1),
        robot_name=robot_name,
        frame_id=frame_id,
        source=source or message_source,
        axes=axes,
        speed_fraction=float(speed_fraction),
    )


@lru_cache(16)
def _parse_axis_names(axes: tuple[str, ...], *names: str) -> tuple[str, str, Array] | None:
    """Return the robot, the source and each axis's index in `names`, or None on a mismatch."""
    # A joint's name may contain slashes, so each axis is tried as the first name's suffix.
    for axis in axes if names else ():
        prefix = names[0].removesuffix(f"/{axis}")
        expected_names = [f"{prefix}/{name}" for name in axes]
        if sorted(names) == sorted(expected_names):
            robot_name, _, source = prefix.rpartition("/")
            return robot_name, source, np.array(list(map(names.index, expected_names)))
    return None


def _get_single_value(values: Array) -> float:
    return float(values[0]) if len(values) == 1 else math.nan


def _to_xyz(vector: Any) -> list[float]:
    return [vector.x, vector.y, vector.z]


def _to_pose_array(position: Any, rotation: Any) -> Array:
    return np.array([*_to_xyz(position), *_to_xyz(rotation), rotation.w])
