"""The package's message codecs, checked decodedst rclpy's serializer."""

import array

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image, PointCloud2
from trajectory_msgs.msg import JointTrajectory

from pes_ros.core.actions import ActionChunk, Robot
from pes_ros.errors import PesError
from pes_ros.messages import codecs, images
from pes_ros.messages.serialization import MessageHeader

HEADER = MessageHeader(1_800_000_000_123_456_789, "frame")
RED_CORNER = np.zeros((4, 6, 3), np.uint8)
RED_CORNER[0, 0, 0] = 255


def test_channel_order_and_row_order_survive_raw_and_compressed_round_trips():
    message = deserialize_message(images.encode_image(HEADER, RED_CORNER), Image)
    assert (message.encoding, message.step, list(message.data[:3])) == ("rgb8", 18, [255, 0, 0])
    header, image = images.decode_image(serialize_message(message))
    assert header == HEADER
    assert (image == RED_CORNER).all()
    _, png = images.decode_compressed_image(images.encode_compressed_image(HEADER, RED_CORNER))
    assert (images.decompress_image(png) == RED_CORNER).all()


def test_bgr_with_padded_rows_is_decoded_and_unknown_encodings_are_named():
    rows = np.pad(RED_CORNER[..., ::-1].reshape(4, 18), ((0, 0), (0, 2)), constant_values=9)
    message = Image(
        height=4, width=6, step=20, encoding="bgr8", data=array.array("B", rows.tobytes())
    )
    assert (images.decode_image(serialize_message(message))[1] == RED_CORNER).all()
    message.encoding = "h264"
    with pytest.raises(PesError, match="h264"):
        images.decode_image(serialize_message(message))


def test_latent_is_one_point_whose_field_names_the_encoder():
    vector = np.linspace(-1, 1, 33, dtype=np.float32)
    message = deserialize_message(codecs.encode_latent(HEADER, "id@kind", vector), PointCloud2)
    assert (message.width, message.height, message.point_step) == (1, 1, 4 * 33)
    assert [(field.name, field.datatype, field.count) for field in message.fields] == [
        ("id@kind", 7, 33)
    ]
    header, label, decoded = codecs.decode_latent(serialize_message(message))
    assert (header, label) == (HEADER, "id@kind")
    assert (decoded == vector).all()
    with pytest.raises(PesError, match="Expected a latent"):
        codecs.decode_latent(serialize_message(PointCloud2()))


def test_single_precision_pose_is_encoded_correctly():
    raw = codecs.encode_pose(HEADER, np.array([1.5, 2, 3, 0, 0, 0, 1], np.float32))
    pose = deserialize_message(raw, PoseStamped).pose
    assert (pose.position.x, pose.orientation.w) == (1.5, 1.0)


def test_chunk_is_decoded_by_axis_name():
    actions = np.arange(16.0).reshape(2, 8)
    chunk = ActionChunk.from_rate(
        HEADER.stamp_ns, actions, 20, Robot("ur", "base", "t", "g"), "policy"
    )
    raw = codecs.encode_chunk(chunk)
    message = deserialize_message(raw, JointTrajectory)
    message.joint_names = message.joint_names[::-1]
    for point in message.points:
        point.positions = point.positions[::-1]
    # `serialize_message` returns the whole buffer, whose size Fast DDS overestimates.
    decoded = codecs.decode_chunk(serialize_message(message)[: len(raw)])
    assert (decoded.robot_name, decoded.frame_id, decoded.source) == ("ur", "base", "policy")
    assert (decoded.actions == actions).all()
    assert (decoded.times_ns == chunk.times_ns).all()
    with pytest.raises(PesError, match=r"needs a position named .* qw"):
        codecs.decode_chunk(raw.replace(b"/qw", b"/qq"))
