"""CDR serialization of ROS 2 messages, without a ROS installation.

Nodes publish and receive serialized messages, and bags store them, so live and recorded input
pass through the same decoders.
"""

import struct
from typing import Any, NamedTuple

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from pes_ros.core.actions import SECOND_NS
from pes_ros.errors import PesError

TYPESTORE = get_typestore(Stores.ROS2_JAZZY)
_ENCAPSULATION_BYTES = 4
_LITTLE_ENDIAN_STAMP = struct.Struct("<iI")
_BIG_ENDIAN_STAMP = struct.Struct(">iI")


class MessageHeader(NamedTuple):
    """The content of a std_msgs/Header."""

    stamp_ns: int
    frame_id: str


def create_message(message_type: str, *fields: Any) -> Any:
    """Return a message object of a type such as "std_msgs/msg/Bool", from its fields in order."""
    return TYPESTORE.types[message_type](*fields)


def serialize_message(message_type: str, *fields: object) -> bytes:
    """Return the CDR bytes of the message that has `fields`."""
    return bytes(TYPESTORE.serialize_cdr(create_message(message_type, *fields), message_type))


def deserialize_message(message_type: str, serialized: bytes) -> Any:
    """Return the message object in `serialized`, or raise `PesError` if it is malformed."""
    try:
        return TYPESTORE.deserialize_cdr(memoryview(serialized), message_type)
    except SerdeError as error:
        raise PesError(str(error)) from error


def encode_stamped_message(message_type: str, header: MessageHeader, *fields: object) -> bytes:
    """Return the CDR bytes of a message whose first field is a header."""
    stamp = create_message("builtin_interfaces/msg/Time", *divmod(header.stamp_ns, SECOND_NS))
    header_message = create_message("std_msgs/msg/Header", stamp, header.frame_id)
    return serialize_message(message_type, header_message, *fields)


def decode_stamped_message(message_type: str, serialized: bytes) -> tuple[MessageHeader, Any]:
    """Return the header and the object of a message whose first field is a header."""
    message = deserialize_message(message_type, serialized)
    return MessageHeader(to_nanoseconds(message.header.stamp), message.header.frame_id), message


def read_stamp_ns(serialized: bytes) -> int:
    """Return the stamp of a message that begins with a header, without decoding the rest."""
    layout = _get_stamp_layout(serialized)
    seconds, nanoseconds = layout.unpack_from(serialized, _ENCAPSULATION_BYTES)
    return int(seconds * SECOND_NS + nanoseconds)


def shift_stamp(serialized: bytes, offset_ns: int) -> bytes:
    """Return a message that begins with a header, with `offset_ns` added to its stamp."""
    stamp_ns = read_stamp_ns(serialized) + offset_ns
    stamp = _get_stamp_layout(serialized).pack(*divmod(stamp_ns, SECOND_NS))
    stamp_end = _ENCAPSULATION_BYTES + len(stamp)
    return serialized[:_ENCAPSULATION_BYTES] + stamp + serialized[stamp_end:]


def to_nanoseconds(time: Any) -> int:
    """Convert a builtin_interfaces Time or Duration to nanoseconds."""
    return int(time.sec * SECOND_NS + time.nanosec)


def _get_stamp_layout(serialized: bytes) -> struct.Struct:
    """The second byte of the encapsulation header gives the byte order."""
    return _LITTLE_ENDIAN_STAMP if serialized[1] else _BIG_ENDIAN_STAMP
